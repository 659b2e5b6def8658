/*
 * A second preload, which finds the next function only when it is called, as I/O profilers do. It
 * also says whether the lookups of LTTng's threads give what the loader gave at start-up.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#ifdef __x86_64__
#define OLDEST_LIBC "GLIBC_2.2.5"
#else
#define OLDEST_LIBC "GLIBC_2.17"
#endif

static struct lookup {
	void *handle;
	const char *name, *version;
	void *at_start;
} lookups[] = {
	{ .handle = RTLD_NEXT, .name = "close" },
	{ .handle = RTLD_DEFAULT, .name = "close" },
	{ .handle = RTLD_NEXT, .name = "strlen" },	     /* chosen for the CPU */
	{ .handle = RTLD_DEFAULT, .name = "clock_gettime" }, /* also in the vDSO */
	{ .handle = RTLD_NEXT, .name = "glob" },	     /* these have two versions */
	{ .handle = RTLD_NEXT, .name = "posix_spawn" },
	{ .handle = RTLD_NEXT, .name = "fmemopen" },
	{ .handle = RTLD_NEXT, .name = "glob", .version = OLDEST_LIBC },
	{ .handle = RTLD_NEXT, .name = "glob", .version = "GLIBC_2.27" },
	{ .handle = RTLD_NEXT, .name = "glob", .version = "NO_SUCH_VERSION" },
	{ .handle = RTLD_NEXT, .name = "ibv_alloc_pd" },
	{ .handle = RTLD_DEFAULT, .name = "ibv_alloc_pd" },
	{ .handle = RTLD_NEXT, .name = "no_such_function" },
	{ 0 },
};

static void *find(const struct lookup *lookup)
{
	return lookup->version ? dlvsym(lookup->handle, lookup->name, lookup->version)
			       : dlsym(lookup->handle, lookup->name);
}

__attribute__((constructor)) static void ask_the_loader(void)
{
	for (struct lookup *lookup = lookups; lookup->name; lookup++)
		lookup->at_start = find(lookup);
}

static void compare_lookups(void)
{
	for (const struct lookup *lookup = lookups; lookup->name; lookup++)
		dprintf(STDOUT_FILENO, "%s: %s\n", lookup->name,
			find(lookup) == lookup->at_start ? "same" : "differs");
}

/* In the test's program, only LTTng calls this. */
ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
	static __thread __typeof__(recvmsg) *next;

	if (!next) {
		next = dlsym(RTLD_NEXT, "recvmsg");
		compare_lookups();
	}
	return next(fd, message, flags);
}

int close(int fd)
{
	__typeof__(close) *next = dlsym(RTLD_NEXT, "close");

	return next(fd);
}
