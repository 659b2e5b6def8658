/* Makes the faults of RDMATRACE_INJECT happen. */
#pragma once

#include "preload/runtime/config.h"

void rt_announce_faults(void);
/* Counts a call, and sleeps if a delay is due. Returns the errno that it must fail with, or 0. */
int rt_inject(enum rt_event_type call);
/* Sets errno, and gives what this call returns when it fails, unless that is a pointer. */
int rt_fail_as(enum rt_event_type call, int error);
/* Counts a completion that succeeded. Returns the fault that strikes it, or NULL. */
const struct rt_fault *rt_fault_for_completion(bool is_receive, uint64_t *occurrence);
/* Says that the next failure which this thread records was made by this fault. */
void rt_blame_fault(const struct rt_fault *fault, uint64_t occurrence);
/* True from an injected failure in this thread until that has been recorded. */
bool rt_was_injected(void);
/* With the lock held, just before a failure is recorded. */
void rt_record_injected_failure(void);

#define RT_POINTER_CLASS 5 /* of __builtin_classify_type */

/* Evaluates `forward`, the real function's call, unless a fault is to take its place. */
#define RT_UNLESS_INJECTED(call, forward)                                               \
	({                                                                              \
		int error_ = RT_UNLIKELY(rt_config.faults.count) ? rt_inject(call) : 0; \
		intptr_t failed_ = error_ ? rt_fail_as(call, error_) : 0;               \
		bool pointer_ = __builtin_classify_type(forward) == RT_POINTER_CLASS;   \
		error_ ? (__typeof__(forward))(pointer_ ? 0 : failed_) : (forward);     \
	})
