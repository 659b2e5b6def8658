#include "tracepoints/module.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <lttng/urcu/urcu-ust.h>
#include <lttng/ust-fork.h>
#include <lttng/ust-getcpu.h>
#include <lttng/ust-thread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <pthread.h>

#include "base/reachable.h"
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

static bool threads_starting = true;
static bool is_parents; /* LTTng's state is that of the process that this one was forked from */
static pthread_mutex_t restarting = PTHREAD_MUTEX_INITIALIZER;

/* Each of lttng-ust's threads calls this first, and its constructor waits for them. */
__attribute__((visibility("default"))) void lttng_ust_common_alloc_tls(void);
void lttng_ust_common_alloc_tls(void)
{
	static void (*real)(void);

	if (!RT_READ(real))
		RT_WRITE(real,
			 rt_find_definition("lttng_ust_common_alloc_tls", NULL, leave_open, false));
	if (RT_READ(threads_starting))
		rt_keep_thread_reachable();
	RT_READ(real)();
}

/*
 * Most children only run another program. So this just frees LTTng's locks and forgets the other
 * threads, and leaves the tens of milliseconds of a new registration until they are needed.
 */
static void after_fork_child(sigset_t *saved)
{
	lttng_ust_after_fork_parent(saved);
	lttng_ust_urcu_before_fork();
	lttng_ust_urcu_after_fork_child();
	is_parents = true;
	restarting = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static void restart_in_child(void)
{
	sigset_t saved;

	if (!RT_ACQUIRE(is_parents))
		return;
	pthread_mutex_lock(&restarting);
	if (is_parents) {
		RT_WRITE(threads_starting, true);
		lttng_ust_before_fork(&saved);
		lttng_ust_after_fork_child(&saved);
		RT_WRITE(threads_starting, false);
		RT_RELEASE(is_parents, false);
	}
	pthread_mutex_unlock(&restarting);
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

__attribute__((visibility("default"))) struct rt_lttng rdmatrace_lttng = {
	.version = RT_VERSION,
	.event_size = sizeof(struct rt_event),
	.prepare_thread = lttng_ust_init_thread,
	.emit_control = rt_emit_control,
	.emit_traffic = rt_emit_traffic,
	.emit_batch = rt_emit_batch,
	.before_fork = lttng_ust_before_fork,
	.after_fork_parent = lttng_ust_after_fork_parent,
	.after_fork_child = after_fork_child,
	.restart_in_child = restart_in_child,
	.owns_descriptor = owns_descriptor,
	.sessions = rt_list_sessions,
};

__attribute__((constructor)) static void load(void)
{
	RT_WRITE(threads_starting, false);
	rt_keep_tracepoints_at_exit();
	share_buffers_if_asked();

	/* LTTng's own fork wrapper makes the same calls, and making them twice deadlocks. */
	if (dlopen("liblttng-ust-fork.so.1", RTLD_LAZY | RTLD_NOLOAD)) {
		rdmatrace_lttng.before_fork = already_handled;
		rdmatrace_lttng.after_fork_parent = already_handled;
		rdmatrace_lttng.after_fork_child = already_handled;
	}
}

/* This file is linked last, so this runs before the probes' destructors. */
__attribute__((destructor)) static void unload(void)
{
	if (rdmatrace_lttng.on_unload)
		rdmatrace_lttng.on_unload();
	/* A signal handler called exit() in mid-event, which LTTng would wait for forever. */
	while (lttng_ust_urcu_read_ongoing())
		lttng_ust_urcu_read_unlock();
	/* LTTng's own destructor cancels its threads, which must therefore be this process's. */
	restart_in_child();
}
