/* Where the time goes, measured without reading the clock in a usual post or poll. */
#pragma once

#include "preload/queues/post.h"

#define RT_POLLS_PER_READING 32

extern RT_HIDDEN RT_THREAD_LOCAL struct rt_polling {
	uint32_t in_vain;
	bool has_found; /* a completion, since the clock was last read */
} rt_polling;

void rt_time_vain_polls(void);
void rt_add_wait(int64_t ns);

RT_INLINE void rt_count_vain_poll(void)
{
	if (RT_UNLIKELY(++rt_polling.in_vain % RT_POLLS_PER_READING == 0))
		rt_time_vain_polls();
}

/* Under the guards: of the send queue just before the provider's post, and of the CQ. */
void rt_begin_timing(const struct rt_post *post);
void rt_end_timing(struct rt_tracked_qp *qp);

/* With the lock held. These are the totals of the `throughput` event that the queues supply. */
void rt_add_to_totals(struct rt_tracked_qp *qp);
struct rt_ev_throughput rt_totals(void);
void rt_forget_totals(void);
