#include "alone.h"

#include <linux/capability.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sched.h>
#include <sys/mount.h>

void expect_cause(const char *severity_and_confidence, const char *id)
{
	expect("finding", "%s %s", severity_and_confidence, id);
	expect("live", "[%s]", id);
}

void give_up_unless_fixed(struct end *end)
{
	if (!end->fixed)
		exit(1);
}

void drop_capability(int capability)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	MUST(!syscall(SYS_capget, &header, sets));
	sets[0].effective &= ~(1U << capability);
	sets[0].permitted &= ~(1U << capability);
	MUST(!syscall(SYS_capset, &header, sets));
}

struct remote own_buffer(const struct end *end)
{
	return (struct remote){ (uintptr_t)end->buffer, end->mr->rkey };
}

/* It waits on a futex, as a thread that does no work of its own would. */
static void *watch_log(void *text)
{
	pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	pthread_cond_t never = PTHREAD_COND_INITIALIZER;
	struct timespec until;

	pthread_mutex_lock(&lock);
	while (!live_log_has(text)) {
		clock_gettime(CLOCK_REALTIME, &until);
		until.tv_sec += 4;
		pthread_cond_timedwait(&never, &lock, &until);
	}
	raise(SIGKILL);
	return NULL;
}

void kill_when_logged(const char *text)
{
	pthread_t thread;

	MUST(!pthread_create(&thread, NULL, watch_log, (void *)text));
}

void private_mounts(void)
{
	MUST(!unshare(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
}

void limit_objects(int most)
{
	private_mounts();
	shell("mount -t cgroup2 none /sys/fs/cgroup && cd /sys/fs/cgroup && "
	      "echo +rdma >cgroup.subtree_control && mkdir %d && cd %d && "
	      "echo rxe0 hca_object=%d >rdma.max && echo %d >cgroup.procs",
	      getpid(), getpid(), most, getpid());
}
