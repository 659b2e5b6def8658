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
	uintptr_t holder; /* of the spin lock */
	uint32_t busy;	  /* written only by the owner */
	bool overtaken;	  /* a holder never let go, so the order is no longer certain */
};

#define RT_GUARD_SHARED 1

enum rt_hold {
	RT_HOLD_OWNED,
	RT_HOLD_LOCKED,
};

extern RT_THREAD_LOCAL char rt_thread_mark;

enum rt_hold rt_guard_lock(struct rt_guard *guard);

RT_INLINE enum rt_hold rt_guard_enter(struct rt_guard *guard)
{
	uintptr_t self = (uintptr_t)&rt_thread_mark;

	if (RT_UNLIKELY(RT_READ(guard->owner) != self))
		return rt_guard_lock(guard);
	RT_WRITE(guard->busy, 1);
	/* The thread that takes the guard away supplies the other half of this barrier. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	if (RT_UNLIKELY(RT_READ(guard->owner) != self)) {
		RT_RELEASE(guard->busy, 0);
		return rt_guard_lock(guard);
	}
	return RT_HOLD_OWNED;
}

RT_INLINE void rt_guard_leave(struct rt_guard *guard, enum rt_hold hold)
{
	if (hold == RT_HOLD_OWNED)
		RT_RELEASE(guard->busy, 0);
	else
		RT_RELEASE(guard->holder, 0);
}

#endif
