#include "preload/runtime/log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool expand(const char *pattern, char path[PATH_MAX])
{
	char host[HOST_NAME_MAX + 1] = "";
	size_t used = 0;

	*path = '\0';
	gethostname(host, sizeof(host) - 1);
	for (const char *c = pattern; *c && used < PATH_MAX; c++) {
		if (c[0] == '%' && c[1] == 'h')
			used += snprintf(path + used, PATH_MAX - used, "%s", host);
		else if (c[0] == '%' && c[1] == 'p')
			used += snprintf(path + used, PATH_MAX - used, "%d", getpid());
		else
			used += snprintf(path + used, PATH_MAX - used, "%c", *c);
		c += c[0] == '%' && (c[1] == 'h' || c[1] == 'p' || c[1] == '%');
	}
	errno = ENAMETOOLONG;
	return used < PATH_MAX;
}

/*
 * In a shared folder, another user can plant a link that leads to one of this user's files. Returns
 * the flags that the path may be opened with, or -1.
 */
static int check_links(char *path)
{
	bool is_link = false;

	for (char *end = path; *end;) {
		struct stat status;
		char after;

		end = strchrnul(end + 1, '/');
		after = *end;
		*end = '\0';
		is_link = !lstat(path, &status) && S_ISLNK(status.st_mode);
		*end = after;
		errno = ELOOP;
		if (is_link && status.st_uid && status.st_uid != geteuid())
			return -1;
	}
	/* A link could be planted between this check and the opening. */
	return is_link ? 0 : O_NOFOLLOW;
}

int rt_open_log(const char *pattern)
{
	char path[PATH_MAX];
	int flags = expand(pattern, path) ? check_links(path) : -1;

	return flags < 0 ? -1
			 : open(path,
				flags | O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY |
					O_NONBLOCK,
				0600);
}

bool rt_log_is_writable(const char *pattern)
{
	char path[PATH_MAX];
	struct stat status;

	if (!expand(pattern, path) || check_links(path) < 0)
		return false;
	if (!stat(path, &status)) {
		errno = EISDIR;
		return !S_ISDIR(status.st_mode) && !access(path, W_OK);
	}
	strrchr(path, '/')[1] = '\0';
	return !access(path, W_OK | X_OK);
}
