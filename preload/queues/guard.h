/* A spin lock that keeps a queue's records in the provider's order, held across its call. */
#pragma once

#include <stdbool.h>

#include "base/compiler.h"

struct rt_guard {
	uintptr_t holder; /* the thread inside, or 0 */
	bool overtaken;	  /* a thread never left, so the order is no longer certain */
};

void rt_guard_wait(struct rt_guard *guard);

/* Returns 0 if this thread now has the guard, and otherwise the thread that has it. */
RT_INLINE uintptr_t rt_guard_try(struct rt_guard *guard)
{
	uintptr_t holder = 0;

	__atomic_compare_exchange_n(&guard->holder, &holder, rt_this_thread(), false,
				    __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
	return holder;
}

RT_INLINE void rt_guard_enter(struct rt_guard *guard)
{
	if (RT_UNLIKELY(rt_guard_try(guard)))
		rt_guard_wait(guard);
}

RT_INLINE void rt_guard_leave(struct rt_guard *guard)
{
	RT_RELEASE(guard->holder, 0);
}
