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

/* All that is needed to find an origin, should one be wanted. */
struct rt_caller {
	const void *address;
	const struct rt_frame *frame; /* the caller's, if it keeps frame pointers */
	const void *stack;
};

/* These must be expanded in the function that the application called. */
#define RT_CALLER()                                                                     \
	((struct rt_caller){ __builtin_return_address(0),                               \
			     ((const struct rt_frame *)__builtin_frame_address(0))->up, \
			     __builtin_dwarf_cfa() })
#define RT_ORIGIN() rt_origin(RT_CALLER())

/* For a hook that hands its call on: as three arguments, the caller stays in registers. */
#define RT_LONG_PATH static __attribute__((noinline))
#define RT_CALLER_PARAMETERS const void *address, const struct rt_frame *frame, const void *stack
#define RT_PASS_CALLER() RT_CALLER().address, RT_CALLER().frame, RT_CALLER().stack
#define RT_PASSED_CALLER() ((struct rt_caller){ address, frame, stack })
#define RT_PASSED_ORIGIN() rt_origin(RT_PASSED_CALLER())

/* In optimised code the frame pointer can hold anything, so only nearby stack is ever read. */
RT_INLINE bool rt_frame_is_near(const struct rt_frame *frame, const void *floor)
{
	return RT_UNLIKELY((uintptr_t)frame - (uintptr_t)floor <= RT_HELPER_FRAME_LIMIT) &&
	       !((uintptr_t)frame % 16);
}

/* Writes the parents up to the first 0. Another thread may be reading them. */
RT_INLINE void rt_find_parents(struct rt_caller caller, int32_t *parents)
{
	const struct rt_frame *frame = caller.frame;
	const void *floor = caller.stack;

#pragma GCC unroll 3
	for (int i = 0; i < RT_SITE_PARENTS; i++) {
		int64_t distance;

		if (!rt_frame_is_near(frame, floor)) {
			RT_WRITE(parents[i], 0);
			break;
		}
		distance = (int64_t)(frame->return_address - RT_HANDLE(caller.address));
		if (distance != (int32_t)distance) {
			RT_WRITE(parents[i], 0);
			break;
		}
		RT_WRITE(parents[i], (int32_t)distance);
		floor = frame + 1;
		frame = frame->up;
	}
}

/* For posts: a copy of the result would have to wait for its stores. */
RT_INLINE void rt_find_origin(struct rt_origin *origin, struct rt_caller caller)
{
	*origin = (struct rt_origin){ .caller = RT_HANDLE(caller.address) };
	rt_find_parents(caller, origin->parents);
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

#endif
