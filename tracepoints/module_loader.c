#include "tracepoints/module.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The 8 is the oldest protocol version that lttng-ust 2.13 speaks. */
#define SOCKET_NAME "lttng-ust-sock-8"
#define WAIT_FILE "/dev/shm/lttng-ust-wait-8"

bool rt_daemon_present(void)
{
	const char *home = getenv("LTTNG_HOME") ?: getenv("HOME");
	char path[PATH_MAX];

	if (getenv("LTTNG_UST_APP_PATH") || !access("/var/run/lttng/" SOCKET_NAME, F_OK))
		return true;
	if (!home)
		return false;
	snprintf(path, sizeof(path), "%s/.lttng/" SOCKET_NAME, home);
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

struct rt_provider *rt_provider_load(const char *library_folder)
{
	struct rt_provider *provider;
	char path[PATH_MAX];
	void *module;

	make_wait_file(WAIT_FILE, 0666);
	snprintf(path, sizeof(path), WAIT_FILE "-%u", getuid());
	make_wait_file(path, 0640);

	/* lttng-ust cancels its threads at exit, and glibc aborts if it cannot then open this. */
	if (!dlopen("libgcc_s.so.1", RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE))
		return NULL;
	snprintf(path, sizeof(path), "%s/" RT_PROVIDER_MODULE, library_folder);
	module = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
	provider = module ? dlsym(module, "rdmatrace_provider") : NULL;
	if (provider && (strcmp(provider->version, RT_VERSION) != 0 ||
			 provider->event_size != sizeof(struct rt_event)))
		return NULL;
	return provider;
}
