/* Small things that all of the preloaded code uses. */
#ifndef RT_SHARED_H
#define RT_SHARED_H

#include <stdint.h>

#define RT_API __attribute__((visibility("default")))
#define RT_INLINE static inline __attribute__((always_inline))
#define RT_COLD __attribute__((cold, noinline))
#define RT_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define RT_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* For values that one thread writes while others may read: plain moves, and no data race. */
#define RT_READ(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define RT_WRITE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define RT_ADD(place, amount) RT_WRITE(place, RT_READ(place) + (amount))
#define RT_ACQUIRE(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define RT_RELEASE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

#define RT_HANDLE(pointer) ((uint64_t)(uintptr_t)(pointer))

#endif
