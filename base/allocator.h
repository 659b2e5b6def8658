/*
 * The tracer's allocator. An application may hook malloc, free or munmap, and hold a lock there
 * while it calls verbs, so the tracer must not call those under its own lock. The linker redirects
 * every allocation in librdmatrace.so here. So that code must not free what libc has allocated.
 *
 * Every block starts on a cache line, so threads that use different queues share none.
 */
#pragma once

/* For a forked child, in which the thread that was allocating does not exist. */
void rt_allocator_after_fork(void);
