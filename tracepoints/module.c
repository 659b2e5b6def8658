#include "tracepoints/module.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <lttng/urcu/urcu-ust.h>
#include <lttng/ust-fork.h>
#include <lttng/ust-getcpu.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tracepoints/symbols.h"

#define HIGH_DESCRIPTORS 512

/* liblttng-ust-common exports this for liblttng-ust-fd.so, but installs no header for it. */
int lttng_ust_safe_close_fd(int fd, int (*close_callback)(int fd));

static int leave_open(int fd)
{
	(void)fd;
	return 0;
}

static bool owns_descriptor(int fd)
{
	return lttng_ust_safe_close_fd(fd, leave_open) != 0;
}

/*
 * lttng-ust passes each new descriptor to this function of its own, and then uses the number that
 * it returns. Standing in front of it moves them away from the numbers that a program expects
 * open() to give it, or takes with dup2(), and keeps them from the programs that it runs.
 */
__attribute__((visibility("default"))) int lttng_ust_add_fd_to_tracker(int fd);
int lttng_ust_add_fd_to_tracker(int fd)
{
	/* Not dlsym: this runs in LTTng's thread while the dlopen of this module waits for it. */
	int (*add)(int fd) =
		rt_find_definition("lttng_ust_add_fd_to_tracker", NULL, leave_open, false);
	int half = getdtablesize() / 2;
	int moved = fcntl(fd, F_DUPFD_CLOEXEC, half < HIGH_DESCRIPTORS ? half : HIGH_DESCRIPTORS);
	int result = add(moved < 0 ? fd : moved);

	if (moved >= 0)
		syscall(SYS_close, result < 0 ? moved : fd); /* close() would ask the tracker */
	return result;
}

static void already_handled(sigset_t *saved)
{
	(void)saved;
}

static unsigned int shared_cpus;

static int shared_cpu(void)
{
	return (int)((unsigned int)sched_getcpu() % shared_cpus);
}

static void share_buffers_if_asked(void)
{
	const char *home = secure_getenv("LTTNG_HOME");
	char path[PATH_MAX], list[16];
	FILE *file;

	if (!home || snprintf(path, sizeof(path), "%s/" RT_SHARED_CPUS_FILE, home) < 0)
		return;
	file = fopen(path, "re");
	if (!file)
		return;
	if (fgets(list, sizeof(list), file) && !strncmp(list, "0-", 2)) {
		shared_cpus = (uint16_t)strtoul(list + 2, NULL, 10) + 1;
		lttng_ust_getcpu_override(shared_cpu);
	}
	(void)fclose(file);
}

__attribute__((visibility("default"))) struct rt_provider rdmatrace_provider = {
	.version = RT_VERSION,
	.event_size = sizeof(struct rt_event),
	.emit_control = rt_emit_control,
	.emit_traffic = rt_emit_traffic,
	.emit_batch = rt_emit_batch,
	.before_fork = lttng_ust_before_fork,
	.after_fork_parent = lttng_ust_after_fork_parent,
	.after_fork_child = lttng_ust_after_fork_child,
	.owns_descriptor = owns_descriptor,
};

__attribute__((constructor)) static void load(void)
{
	rt_keep_tracepoints_at_exit();
	share_buffers_if_asked();

	/* LTTng's own fork wrapper makes the same calls, and making them twice deadlocks. */
	if (dlopen("liblttng-ust-fork.so.1", RTLD_LAZY | RTLD_NOLOAD)) {
		rdmatrace_provider.before_fork = already_handled;
		rdmatrace_provider.after_fork_parent = already_handled;
		rdmatrace_provider.after_fork_child = already_handled;
	}
}

/* This file is linked last, so this runs before the probes' destructors. */
__attribute__((destructor)) static void unload(void)
{
	if (rdmatrace_provider.on_unload)
		rdmatrace_provider.on_unload();
	/* A signal handler called exit() in mid-event, and LTTng would wait for that event forever.
	 */
	while (lttng_ust_urcu_read_ongoing())
		lttng_ust_urcu_read_unlock();
}
