#include "tracepoints/module.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define WAIT_FILE "/dev/shm/lttng-ust-wait-" RT_LTTNG_PROTOCOL

bool rt_daemon_present(void)
{
	const char *home = getenv("LTTNG_HOME") ?: getenv("HOME");
	char path[PATH_MAX];

	if (getenv("LTTNG_UST_APP_PATH") || !access("/var/run/lttng/" RT_LTTNG_SOCKET, F_OK))
		return true;
	if (!home)
		return false;
	snprintf(path, sizeof(path), "%s/.lttng/" RT_LTTNG_SOCKET, home);
	return !access(path, F_OK);
}

/* lttng-ust forks a helper to make a missing wait file, and the program would get its SIGCHLD. */
static void make_wait_file(const char *path, mode_t mode)
{
	int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC | O_NOFOLLOW, mode);

	if (fd < 0)
		return;
	if (fchmod(fd, mode) || ftruncate(fd, sysconf(_SC_PAGESIZE)))
		unlink(path);
	close(fd);
}

struct rt_lttng *rt_load_lttng(const char *library_folder)
{
	struct rt_lttng *lttng;
	char path[PATH_MAX];
	void *module;

	make_wait_file(WAIT_FILE, 0666);
	snprintf(path, sizeof(path), WAIT_FILE "-%u", getuid());
	make_wait_file(path, 0640);

	/* lttng-ust cancels its threads at exit, and glibc aborts if it cannot then open this. */
	if (!dlopen("libgcc_s.so.1", RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE))
		return NULL;
	snprintf(path, sizeof(path), "%s/" RT_LTTNG_MODULE, library_folder);
	module = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
	lttng = module ? dlsym(module, "rdmatrace_lttng") : NULL;
	if (lttng && (strcmp(lttng->version, RT_VERSION) != 0 ||
		      lttng->event_size != sizeof(struct rt_event)))
		return NULL;
	return lttng;
}
