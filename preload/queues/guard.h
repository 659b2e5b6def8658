/*
 * Keeps a queue's records in the provider's order. While one thread uses the queue this costs two
 * plain stores. A second thread turns it into a spin lock for good.
 */
#ifndef RT_GUARD_H
#define RT_GUARD_H

#include <stdbool.h>

#include "preload/core/shared.h"

struct rt_guard {
	uintptr_t owner;  /* the only user so far, 0 before the first, or RT_GUARD_SHARED */
	uint32_t holder;  /* the thread that has the spin lock */
	bool busy;	  /* written only by the owner */
	bool unclaimable; /* for now, so that it stays a spin lock with no owner */
	bool overtaken;	  /* a holder never let go, so the order is no longer certain */
};

#define RT_GUARD_SHARED 1

enum rt_hold {
	RT_HOLD_OWNED,
	RT_HOLD_LOCKED,
};

/* The address of the calling thread's control block. */
RT_INLINE uintptr_t rt_this_thread(void)
{
	uintptr_t self;

#ifdef __x86_64__
	__asm__("mov %%fs:0, %0" : "=r"(self)); /* GCC has the built-in only from version 11 */
#else
	self = (uintptr_t)__builtin_thread_pointer();
#endif
	return self;
}

RT_INLINE bool rt_guard_is_mine(const struct rt_guard *guard)
{
	return RT_LIKELY(RT_HOLDS(guard->owner, rt_this_thread()));
}

/* After rt_guard_is_mine. If this succeeds, what was read between the two is valid. */
RT_INLINE bool rt_guard_confirm(struct rt_guard *guard)
{
	RT_WRITE(guard->busy, true);
	/* The thread that takes the guard away supplies the other half of this barrier. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	if (!rt_guard_is_mine(guard)) {
		RT_RELEASE(guard->busy, false);
		return false;
	}
	return true;
}

/* Takes the guard as RT_HOLD_OWNED, if this thread is its only user. */
RT_INLINE bool rt_guard_try(struct rt_guard *guard)
{
	return rt_guard_is_mine(guard) && rt_guard_confirm(guard);
}

enum rt_hold rt_guard_lock(struct rt_guard *guard);

RT_INLINE enum rt_hold rt_guard_enter(struct rt_guard *guard)
{
	return rt_guard_try(guard) ? RT_HOLD_OWNED : rt_guard_lock(guard);
}

RT_INLINE void rt_guard_leave(struct rt_guard *guard, enum rt_hold hold)
{
	if (hold == RT_HOLD_OWNED)
		RT_RELEASE(guard->busy, false);
	else
		RT_RELEASE(guard->holder, 0);
}

#endif
