#include "preload/queues/guard.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "preload/core/tracer.h"
#include "tracepoints/launcher.h"

#define SPINS_BEFORE_YIELDING 200
#define PATIENCE_NS RT_NS_PER_SECOND

struct wait {
	unsigned int spins;
	int64_t since;
};

/* A thread can be cancelled inside the provider and never let go. That must not hang the others. */
static bool keep_waiting(struct rt_guard *guard, struct wait *wait)
{
	if (wait->spins++ < SPINS_BEFORE_YIELDING)
		return true;
	if (!wait->since)
		wait->since = rt_now();
	sched_yield();
	if (rt_now() - wait->since < PATIENCE_NS)
		return true;
	RT_WRITE(guard->overtaken, true);
	return false;
}

static void interrupt_other_threads(void)
{
	static const struct timespec long_enough = { .tv_nsec = RT_NS_PER_MS };
	int saved_errno = errno;

	/* Without membarrier, wait for the owner's store to become visible by itself. */
	if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) &&
	    (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) ||
	     syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0)))
		syscall(SYS_nanosleep, &long_enough, NULL);
	errno = saved_errno;
}

static RT_COLD enum rt_hold claim(struct rt_guard *guard)
{
	struct wait wait = { 0 };

	if (!RT_READ(guard->owner)) {
		RT_WRITE(guard->busy, true);
		RT_WRITE(guard->owner, rt_this_thread());
		RT_RELEASE(guard->holder, 0);
		return RT_HOLD_OWNED;
	}
	__atomic_store_n(&guard->owner, RT_GUARD_SHARED, __ATOMIC_SEQ_CST);
	interrupt_other_threads();
	while (RT_ACQUIRE(guard->busy) && keep_waiting(guard, &wait))
		;
	return RT_HOLD_LOCKED;
}

static __attribute__((noinline)) void wait_for_lock(struct rt_guard *guard, uint32_t self)
{
	uint32_t holder = 0, last_holder = 0;
	struct wait wait = { 0 };

	while (!__atomic_compare_exchange_n(&guard->holder, &holder, self, false, __ATOMIC_ACQUIRE,
					    __ATOMIC_RELAXED)) {
		if (holder != last_holder)
			wait.since = 0; /* it is changing hands, so nobody is stuck */
		last_holder = holder;
		if (holder == self || !keep_waiting(guard, &wait)) {
			RT_WRITE(guard->holder, self);
			break;
		}
		holder = 0;
	}
}

enum rt_hold rt_guard_lock(struct rt_guard *guard)
{
	uint32_t self = rt_thread_id(), holder = 0;

	if (!__atomic_compare_exchange_n(&guard->holder, &holder, self, false, __ATOMIC_ACQUIRE,
					 __ATOMIC_RELAXED))
		wait_for_lock(guard, self);
	return RT_READ(guard->owner) == RT_GUARD_SHARED || guard->unclaimable ? RT_HOLD_LOCKED
									      : claim(guard);
}
