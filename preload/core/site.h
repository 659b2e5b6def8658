/* Finds where a wrapper was called from, without unwinding. */
#ifndef RT_SITE_H
#define RT_SITE_H

#include "preload/core/shared.h"
#include "tracepoints/event.h"

/* The frames of rdma-core's inline helpers are smaller than this. */
#define RT_HELPER_FRAME_LIMIT 320

/* The parents are stored as distances from the caller: a static helper is in the same binary. */
struct rt_origin {
	uint64_t caller;
	int32_t parents[RT_SITE_PARENTS];
};

struct rt_frame {
	const struct rt_frame *up;
	uint64_t return_address;
};

/* Must be expanded in the function that the application called. */
#define RT_ORIGIN() \
	rt_origin(__builtin_return_address(0), __builtin_frame_address(0), __builtin_dwarf_cfa())

/* In optimised code the frame pointer can hold anything, so only nearby stack is ever read. */
RT_INLINE struct rt_origin rt_origin(const void *caller, const struct rt_frame *own,
				     const void *stack)
{
	struct rt_origin origin = { .caller = RT_HANDLE(caller) };
	const struct rt_frame *frame = own->up;
	uintptr_t floor = (uintptr_t)stack;

#pragma GCC unroll 3
	for (int i = 0; i < RT_SITE_PARENTS; i++) {
		int64_t distance;

		if ((uintptr_t)frame - floor > RT_HELPER_FRAME_LIMIT || (uintptr_t)frame % 16)
			break;
		distance = (int64_t)(frame->return_address - origin.caller);
		if (distance != (int32_t)distance)
			break;
		origin.parents[i] = (int32_t)distance;
		floor = (uintptr_t)(frame + 1);
		frame = frame->up;
	}
	return origin;
}

static inline struct rt_site rt_site_of(const struct rt_origin *origin)
{
	struct rt_site site = { .caller = origin->caller };

	for (int i = 0; i < RT_SITE_PARENTS && origin->parents[i]; i++)
		site.parents[site.parent_count++] = origin->caller + origin->parents[i];
	return site;
}

#endif
