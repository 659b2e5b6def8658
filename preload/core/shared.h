/* Small things that all of the preloaded code uses. */
#ifndef RT_SHARED_H
#define RT_SHARED_H

#include <stdint.h>

#define RT_API __attribute__((visibility("default")))
#define RT_HIDDEN __attribute__((visibility("hidden"))) /* reached without the GOT */
#define RT_INLINE static inline __attribute__((always_inline))
#define RT_COLD __attribute__((cold, noinline))
#define RT_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define RT_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define RT_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* For values that one thread writes while others may read: plain moves, and no data race. */
#define RT_READ(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define RT_ADD(place, amount) RT_WRITE(place, RT_READ(place) + (amount))
#define RT_ACQUIRE(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)

/*
 * For the data path. GCC folds no atomic access into another instruction, which costs a tenth of a
 * post. On x86 plain ones make the same accesses, and the barrier keeps each where it is written.
 */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define RT_BARRIER() __asm__ volatile("" ::: "memory")
#define RT_WRITE(place, value) ((void)(*(volatile __typeof__(place) *)&(place) = (value)))
#define RT_RELEASE(place, value) (({ RT_BARRIER(); }), RT_WRITE(place, value))
#define RT_FRESH(place) (({ RT_BARRIER(); }), (place))
#define RT_BUMP(place, amount) (({ RT_BARRIER(); }), (void)((place) += (amount)))
#define RT_BUMP_LAST(place) RT_BUMP(place, 1)
#else
#define RT_WRITE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define RT_RELEASE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define RT_FRESH(place) RT_READ(place)
#define RT_BUMP(place, amount) RT_ADD(place, amount)
#define RT_BUMP_LAST(place) RT_RELEASE(place, RT_READ(place) + 1)
#endif

#define RT_HOLDS(place, value) (RT_FRESH(place) == (value))

#define RT_HANDLE(pointer) ((uint64_t)(uintptr_t)(pointer))

#endif
