/*
 * glibc points into the middle of each thread's table of thread-local storage. So Valgrind calls
 * that table "possibly lost" if the thread is still running at the exit, and fails the program.
 */
#pragma once

#include "base/compiler.h"

/* Keeps a pointer to the start of the calling thread's table. The pointer is never followed. */
static inline void rt_keep_thread_reachable(void)
{
	static uintptr_t tables[8];
	static unsigned int kept;
#ifdef __x86_64__
	uintptr_t table = ((const uintptr_t *)rt_this_thread())[1] - 2 * sizeof(void *);
#elif defined(__aarch64__)
	uintptr_t table = ((const uintptr_t *)rt_this_thread())[0] - 2 * sizeof(void *);
#else
	uintptr_t table = 0;
#endif

	for (int i = 0; i < 8; i++)
		if (RT_READ(tables[i]) == table)
			return;
	RT_WRITE(tables[__atomic_fetch_add(&kept, 1, __ATOMIC_RELAXED) % 8], table);
}
