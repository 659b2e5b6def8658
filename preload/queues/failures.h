/* Completions with an error, and polls that fail. */
#pragma once

#include "preload/queues/tracked.h"

/*
 * attribution.c. With the CQ's guard held: works out which requests in a ring the completion can
 * belong to, and adds it to cq->failed if it is worth an event.
 */
void rt_count_failed_completion(struct rt_tracked_cq *cq, const struct ibv_wc *wc, bool has_qp_num);

/* With the lock held. Counts it on its queue, and says whether it is worth an event. */
bool rt_count_failure(struct rt_tracked_qp *qp, struct rt_failed_completion *failed);
bool rt_is_worth_an_event(uint64_t count, enum ibv_wc_status status);
/* After rt_lock_for_failed_completion(), which has read the host facts for it. */
void rt_record_failed_completion(const struct rt_failed_completion *failed, struct rt_site site);

/* These take the lock, so no guard may be held. */
bool rt_lock_for_failed_completion(const struct rt_failed_completion *failed);
void rt_report_failed_poll(struct rt_tracked_cq *cq, enum rt_event_type call, int result,
			   struct rt_caller caller);
