/* With RDMATRACE_CHECK, follows each request from its post to its completion. */
#pragma once

#include "preload/queues/tracked.h"

/* With the tracer's lock held. Without the variable, they do nothing. */
void rt_begin_checking_qp(struct rt_tracked_qp *qp);
void rt_begin_checking_srq(struct rt_tracked_srq *srq, const struct ibv_srq *handle);
void rt_restart_checking(struct rt_ring *ring);
void rt_end_checking(struct rt_ring *ring);
void rt_forget_checked_queues(void);
/* Records what the checker has noticed since the last time. */
void rt_record_news(void);

/* With the ring's guard held: before the provider's call, and once its refusals are taken back. */
void rt_check_post(struct rt_ring *ring, uint64_t first, uint32_t stack);
void rt_check_accepted(struct rt_ring *ring);
/* With the CQ's guard held. */
void rt_check_completion(const struct rt_tracked_cq *cq, const struct rt_tracked_qp *qp,
			 const struct ibv_wc *wc, bool begins_poll);
