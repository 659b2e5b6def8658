/* Attributes and atomic accesses, for the code that is loaded into the application. */
#pragma once

#include <stdint.h>

#define RT_API __attribute__((visibility("default")))
#define RT_HIDDEN __attribute__((visibility("hidden"))) /* reached without the GOT */
#define RT_INLINE static inline __attribute__((always_inline))
#define RT_COLD __attribute__((cold, noinline))
#define RT_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define RT_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define RT_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* For values that one thread writes while others may read. They compile to plain moves. */
#define RT_READ(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define RT_WRITE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define RT_ADD(place, amount) RT_WRITE(place, RT_READ(place) + (amount))
#define RT_ACQUIRE(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define RT_RELEASE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

#define RT_HANDLE(pointer) ((uint64_t)(uintptr_t)(pointer))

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
