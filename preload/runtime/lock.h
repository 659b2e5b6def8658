/*
 * The tracer's one lock. It puts the control events in one order, and protects the tracer's tables.
 *
 * An application thread may wait for it while holding a lock of its own, such as a registration
 * cache's. So nothing that an application can hook may run under it: no allocator but the tracer's,
 * no libc I/O, no stdio and no dl* call. Such work is done before it is taken or after it is freed.
 */
#pragma once

#include "tracepoints/event.h"

/* Returns false when rt_active() does. rt_unlock() prints what was found, and restores errno. */
bool rt_lock(void);
void rt_unlock(void);
/*
 * The same, having first read the host facts that could explain the event that is about to be
 * recorded. Unless `buffer` is 0, they include what is mapped at that address.
 */
bool rt_lock_for(const struct rt_event *coming, uint64_t buffer);

/* For a thread that holds a queue's guard. These do nothing but take and free the lock. */
bool rt_lock_in_guard(void);
void rt_unlock_in_guard(void);

/* Between these, signals wait, errno is kept, and wrappers only forward. They do not nest. */
void rt_enter(void);
void rt_leave(void);
bool rt_is_inside(void);

/* The bare lock, for a thread that has entered. */
void rt_take_lock(void);
void rt_free_lock(void);
/* For a forked child. Returns false if another thread held the lock at the time of the fork. */
bool rt_reset_lock(void);
