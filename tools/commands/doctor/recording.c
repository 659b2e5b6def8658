/* Finds out whether LTTng can record, by recording. */
#include <ftw.h>
#include <stdio.h>
#include <string.h>

#include "tools/commands/doctor/doctor.h"
#include "tools/common/temporary.h"

#define FOLDERS_OPEN 16

static bool found_metadata;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *where)
{
	found_metadata |=
		kind == FTW_F && status->st_size && !strcmp(path + where->base, "metadata");
	(void)remove(path);
	return 0;
}

static char *record_nothing(char *folder)
{
	g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
	char *argv[] = { self, "record", "-o", folder, "--", self, "--version", NULL };
	g_autoptr(GError) error = NULL;
	char *said = NULL;

	if (!self)
		return g_strdup("/proc is not mounted");
	if (!g_spawn_sync(NULL, argv, NULL, G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL, &said,
			  NULL, &error))
		return g_strdup(error->message);
	said[strcspn(said, "\n")] = '\0';
	return said;
}

void rt_try_recording(struct rt_checkup *checkup)
{
	/* A signal waits until the trial has ended and its folder is gone. */
	sigset_t old = rt_block_signals();
	g_autoptr(GError) error = NULL;
	g_autofree char *folder = g_dir_make_tmp("rdmatrace-doctor-XXXXXX", &error);
	g_autofree char *said = folder ? record_nothing(folder) : g_strdup(error->message);
	struct rt_finding finding = { 0 };

	if (folder)
		nftw(folder, remove_entry, FOLDERS_OPEN, FTW_DEPTH | FTW_PHYS);
	sigprocmask(SIG_SETMASK, &old, NULL);
	checkup->can_record = found_metadata;
	if (checkup->can_record)
		return;
	rt_conclude(&finding, RT_CAUSE_CANNOT_RECORD, RT_CONFIRMED,
		    "a trial recording left no trace. Live diagnosis does not need one.");
	if (*said)
		rt_evidence(&finding, "%s", said);
	rt_fix(&finding, "install lttng-tools and liblttng-ust, with lttng-sessiond in PATH.");
	rt_add_finding(checkup, &finding, RT_WARNING, "`rdmatrace record` cannot record");
}
