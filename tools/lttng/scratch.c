/*
 * `recover` deletes folders that a status file names, and a damaged file could name any folder. So
 * each has a mark inside, a subfolder with the session's name, and only those are deleted.
 */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "tools/lttng/recording.h"

#define PREFIX "rdmatrace-"

uint64_t rt_room_in(const char *folder)
{
	struct statvfs space;

	if (statvfs(folder, &space) || !space.f_blocks)
		return UINT64_MAX;
	return (uint64_t)(geteuid() ? space.f_bavail : space.f_bfree) * space.f_frsize;
}

bool rt_scratch_make(const char *const *parents, uint64_t room, const char *session,
		     struct rt_name *folder)
{
	for (; *parents; parents++) {
		g_autofree char *mark = NULL;

		g_snprintf(folder->text, sizeof(folder->text), "%s/" PREFIX "XXXXXX", *parents);
		errno = ENOSPC;
		if (rt_room_in(*parents) < room || !mkdtemp(folder->text))
			continue;
		mark = g_build_filename(folder->text, session, NULL);
		if (!mkdir(mark, 0700))
			return true;
		rmdir(folder->text);
	}
	folder->text[0] = '\0';
	return false;
}

static bool is_own_folder(const char *path)
{
	struct stat status;

	return !lstat(path, &status) && S_ISDIR(status.st_mode) && status.st_uid == geteuid();
}

bool rt_scratch_is_ours(const char *folder, const char *session)
{
	g_autofree char *mark = g_build_filename(folder, session, NULL);
	const char *name = strrchr(folder, '/');

	return name && g_str_has_prefix(name + 1, PREFIX) &&
	       strlen(name + 1) == strlen(PREFIX "XXXXXX") && g_str_has_prefix(session, PREFIX) &&
	       !strchr(session, '/') && is_own_folder(folder) && is_own_folder(mark);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	(void)remove(path);
	return 0;
}

void rt_scratch_remove(const char *folder, const char *session)
{
	if (rt_scratch_is_ours(folder, session))
		nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
