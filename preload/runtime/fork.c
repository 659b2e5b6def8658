/*
 * The tracer's lock is not held across a fork. Other libraries' fork handlers take their own locks,
 * whose holders may be waiting for ours. Instead the child finds out whether the lock was held.
 */
#include "preload/runtime/fork.h"

#include <pthread.h>

#include "base/allocator.h"
#include "preload/runtime/call.h"
#include "preload/runtime/exit.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/lttng.h"
#include "preload/runtime/observer.h"
#include "preload/runtime/output.h"
#include "preload/runtime/process.h"
#include "preload/runtime/relay.h"

static unsigned int forks, holding_off;

static RT_THREAD_LOCAL struct {
	bool forking;
	const struct rt_lttng *lttng;
	sigset_t signal_mask;
} self;

bool rt_fork_is_under_way(void)
{
	return __atomic_load_n(&forks, __ATOMIC_SEQ_CST);
}

bool rt_hold_off_forks(void)
{
	__atomic_fetch_add(&holding_off, 1, __ATOMIC_SEQ_CST);
	if (!rt_fork_is_under_way())
		return true;
	rt_allow_forks();
	return false;
}

void rt_allow_forks(void)
{
	__atomic_fetch_sub(&holding_off, 1, __ATOMIC_SEQ_CST);
}

static void before_fork(void)
{
	int64_t deadline = rt_now() + RT_NS_PER_SECOND;

	self.forking = !rt_is_inside();
	if (!self.forking)
		return;
	rt_enter();
	__atomic_fetch_add(&forks, 1, __ATOMIC_SEQ_CST);
	while (__atomic_load_n(&holding_off, __ATOMIC_SEQ_CST) && rt_now() < deadline)
		rt_sleep(RT_NS_PER_MS / 10);
	/* This waits for the heartbeat, which does not take the lock again during a fork. */
	rt_take_lock();
	rt_free_lock();
	self.lttng = rt_loaded_lttng();
	if (self.lttng)
		self.lttng->before_fork(&self.signal_mask);
}

static void after_fork_in_parent(void)
{
	int fork_errno = errno;

	if (!self.forking)
		return;
	if (self.lttng)
		self.lttng->after_fork_parent(&self.signal_mask);
	__atomic_fetch_sub(&forks, 1, __ATOMIC_SEQ_CST);
	rt_leave();
	errno = fork_errno;
}

static void after_fork_in_child(void)
{
	if (!self.forking)
		return;
	forks = holding_off = 0;
	rt_allocator_after_fork();
	rt_process_after_fork();
	rt_exit_after_fork();
	rt_output_after_fork();
	rt_relays_after_fork();
	rt_forget_threads();
	rt_observer.forked(rt_reset_lock());
	if (self.lttng)
		self.lttng->after_fork_child(&self.signal_mask);
	rt_leave();
}

/*
 * Handlers that were registered earlier, as an allocator's are, take their locks after LTTng's and
 * free them first. That is the order that LTTng needs.
 */
void rt_watch_forks(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
