/*
 * Fork protection keeps a region's pages from a child, and with them whatever else lies there. The
 * child then crashes with no RDMA call of its own, so only its parent's wait can show that.
 */
#include <sys/resource.h>
#include <sys/wait.h>

#include "host/host.h"
#include "preload/loader/real.h"
#include "preload/monitor/monitor.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/record.h"
#include "base/compiler.h"

static __typeof__(wait4) *next_wait4;
static __typeof__(waitpid) *next_waitpid;
static pid_t crashed;

/* Early, because programs wait in signal handlers, where dlsym is not safe. */
__attribute__((constructor)) static void find_waits(void)
{
	RT_WRITE(next_wait4, rt_next_symbol("wait4"));
	RT_WRITE(next_waitpid, rt_next_symbol("waitpid"));
}

static pid_t note(pid_t child, const int *status)
{
	if (child > 0 && status && WIFSIGNALED(*status) && WTERMSIG(*status) == SIGSEGV)
		RT_WRITE(crashed, child);
	return child;
}

RT_API pid_t wait4(pid_t pid, int *status, int options, struct rusage *usage)
{
	if (!RT_READ(next_wait4))
		find_waits();
	return note(RT_READ(next_wait4)(pid, status, options, usage), status);
}

RT_API pid_t waitpid(pid_t pid, int *status, int options)
{
	if (!RT_READ(next_waitpid))
		find_waits();
	return note(RT_READ(next_waitpid)(pid, status, options), status);
}

RT_API pid_t wait(int *status)
{
	return waitpid(-1, status, 0);
}

void rt_look_at_crashed_child(void)
{
	pid_t child = __atomic_exchange_n(&crashed, 0, __ATOMIC_RELAXED);
	struct rt_ev_child_crashed crash = { .child = child };
	uint64_t page = 0;

	if (!child || !rt_lock())
		return;
	RT_EACH_OBJECT(const struct rt_mr, mr, &rt_live.process, RT_KIND_MR) {
		uint64_t shared = rt_shared_page(&rt_live.process, mr);

		if (rt_alive(&mr->object) && shared) {
			crash.mr = mr->object.handle;
			page = shared;
		}
	}
	rt_unlock();
	rt_enter();
	page = page && rt_is_kept_from_children(page) ? page : 0;
	rt_leave();
	if (!page || !rt_lock())
		return;
	rt_record(&(struct rt_event){ .type = RT_EV_child_crashed, .child_crashed = crash });
	rt_unlock();
}
