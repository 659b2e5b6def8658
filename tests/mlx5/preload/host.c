/* Makes a process see its emulated host: the name, boot id, device nodes and RDMA sysfs. */
#undef _FORTIFY_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "tests/mlx5/preload/preload.h"
#include "tests/mlx5/protocol.h"

#define NODE_PREFIX "/dev/infiniband/uverbs"

const char *fabric_folder(void)
{
	return getenv(FABRIC_VARIABLE) ?: "/nonexistent";
}

int host_number(void)
{
	return atoi(getenv("MLX5EMU_HOST") ?: "0");
}

static int starts_with(const char *text, const char *prefix)
{
	return text && !strncmp(text, prefix, strlen(prefix));
}

/* libibverbs and rdmatrace honour SYSFS_PATH, but UCX reads some files from /sys itself. */
static const char *on_host(const char *path, char moved[PATH_MAX])
{
	if (!starts_with(path, "/dev/infiniband") && !starts_with(path, "/sys/class/infiniband") &&
	    !starts_with(path, "/proc/sys/kernel/random/boot_id"))
		return path;
	snprintf(moved, PATH_MAX, HOST_FOLDER "%s", fabric_folder(), host_number(), path);
	return moved;
}

int open(const char *path, int flags, ...)
{
	char moved[PATH_MAX];
	va_list arguments;
	int mode = 0, fd;

	va_start(arguments, flags);
	if (flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE)
		mode = va_arg(arguments, int);
	va_end(arguments);
	fd = openat(AT_FDCWD, on_host(path, moved), flags, mode);
	if (fd >= 0 && starts_with(path, NODE_PREFIX))
		node_opened(fd, atoi(path + strlen(NODE_PREFIX)));
	return fd;
}
int open64(const char *path, int flags, ...) __attribute__((alias("open")));

int stat(const char *path, struct stat *status)
{
	char moved[PATH_MAX];

	return fstatat(AT_FDCWD, on_host(path, moved), status, 0);
}

/* What `stat` is called in libraries that were built for a glibc before 2.33. */
int __xstat(int version, const char *path, struct stat *status)
{
	(void)version;
	return stat(path, status);
}

int access(const char *path, int mode)
{
	char moved[PATH_MAX];

	return syscall(SYS_faccessat, AT_FDCWD, on_host(path, moved), mode);
}

int faccessat(int folder, const char *path, int mode, int flags)
{
	char moved[PATH_MAX];

	return syscall(SYS_faccessat2, folder, on_host(path, moved), mode, flags);
}

int gethostname(char *name, size_t size)
{
	if ((size_t)snprintf(name, size, HOST_NAME, host_number()) < size)
		return 0;
	errno = ENAMETOOLONG;
	return -1;
}

int uname(struct utsname *names)
{
	return syscall(SYS_uname, names) ?: gethostname(names->nodename, sizeof(names->nodename));
}
