/* Finds where a wrapper was called from, without unwinding. */
#pragma once

#include "base/compiler.h"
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

/* All that is needed to find an origin, should one be wanted. */
struct rt_caller {
	const void *address;
	const struct rt_frame *frame; /* the caller's, if it keeps frame pointers */
	const void *stack;
};

/* This must be expanded in the function that the application called. */
#define RT_CALLER()                                                                     \
	((struct rt_caller){ __builtin_return_address(0),                               \
			     ((const struct rt_frame *)__builtin_frame_address(0))->up, \
			     __builtin_dwarf_cfa() })

/* In optimised code the frame pointer can hold anything, so only nearby stack is ever read. */
RT_INLINE bool rt_frame_is_near(const struct rt_frame *frame, const void *floor)
{
	return RT_UNLIKELY((uintptr_t)frame - (uintptr_t)floor <= RT_HELPER_FRAME_LIMIT) &&
	       !((uintptr_t)frame % 16);
}

RT_INLINE void rt_find_origin(struct rt_origin *origin, struct rt_caller caller)
{
	const struct rt_frame *frame = caller.frame;
	const void *floor = caller.stack;

	*origin = (struct rt_origin){ .caller = RT_HANDLE(caller.address) };
	for (int i = 0; i < RT_SITE_PARENTS && rt_frame_is_near(frame, floor); i++) {
		int64_t distance = (int64_t)(frame->return_address - origin->caller);

		if (distance != (int32_t)distance)
			break;
		origin->parents[i] = (int32_t)distance;
		floor = frame + 1;
		frame = frame->up;
	}
}

RT_INLINE struct rt_origin rt_origin(struct rt_caller caller)
{
	struct rt_origin origin;

	rt_find_origin(&origin, caller);
	return origin;
}

static inline struct rt_site rt_site_of(const struct rt_origin *origin)
{
	struct rt_site site = { .caller = origin->caller };

	for (int i = 0; i < RT_SITE_PARENTS && origin->parents[i]; i++)
		site.parents[site.parent_count++] = origin->caller + origin->parents[i];
	return site;
}
