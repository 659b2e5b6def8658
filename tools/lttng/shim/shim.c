/*
 * Preloaded into a keeper's private lttng-sessiond and its consumer, never into the application,
 * to make the changes that LTTng has no option for.
 */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "tracepoints/module.h"

#define EXPORT __attribute__((visibility("default")))

/* A consumer that outlived its daemon would delete the buffers that `recover` needs. */
__attribute__((constructor)) static void die_with_parent(void)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/* A member of `tracing` could otherwise start no daemon while the system's runs. */
EXPORT int no_groups(int size, gid_t *groups) __asm__("getgroups");
int no_groups(int size, gid_t *groups) // NOLINT(readability-non-const-parameter)
{
	(void)size, (void)groups;
	return 0;
}

/* The daemon would listen on a TCP port for Java and Python agents, which any user could reach. */
EXPORT int bind_no_port(int fd, const struct sockaddr *address, socklen_t size) __asm__("bind");
int bind_no_port(int fd, const struct sockaddr *address, socklen_t size)
{
	errno = EADDRINUSE;
	return address->sa_family == AF_UNIX ? (int)syscall(SYS_bind, fd, address, size) : -1;
}

/* LTTng makes buffers, and descriptors in every process, for each CPU that this file lists. */
EXPORT int open_with_fewer_cpus(const char *path, int flags, ...) __asm__("open");
int open_with_fewer_cpus(const char *path, int flags, ...)
{
	const char *home = getenv("LTTNG_HOME");
	char fewer[PATH_MAX];
	mode_t mode = 0;
	va_list args;

	va_start(args, flags);
	if (flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE)
		mode = va_arg(args, mode_t);
	va_end(args);
	if (home && !strcmp(path, "/sys/devices/system/cpu/possible") &&
	    snprintf(fewer, sizeof(fewer), "%s/" RT_SHARED_CPUS_FILE, home) > 0 &&
	    !access(fewer, R_OK))
		path = fewer;
	return openat(AT_FDCWD, path, flags, mode);
}
