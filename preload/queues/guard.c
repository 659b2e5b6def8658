#include "preload/queues/guard.h"

#include "base/clock.h"
#include "base/syscall.h"

#define SPINS_BEFORE_YIELDING 200
#define PATIENCE_NS RT_NS_PER_SECOND

/*
 * A thread can be cancelled inside the provider and never leave, which must not hang the others.
 * And a thread meets its own hold in a signal handler, or after a longjmp.
 */
void rt_guard_wait(struct rt_guard *guard)
{
	uintptr_t holder, last_holder = 0;
	int64_t since = 0;

	for (unsigned int spins = 0; (holder = rt_guard_try(guard)); spins++) {
		if (holder == rt_this_thread())
			return;
		if (spins < SPINS_BEFORE_YIELDING)
			continue;
		if (holder != last_holder)
			since = rt_now(); /* it is changing hands, so nobody is stuck */
		last_holder = holder;
		RT_SYSCALL(sched_yield, 0);
		if (rt_now() - since >= PATIENCE_NS) {
			RT_WRITE(guard->overtaken, true);
			RT_WRITE(guard->holder, rt_this_thread());
			return;
		}
	}
}
