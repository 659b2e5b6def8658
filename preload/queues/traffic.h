/* The `full` level: an event for each request and completion. The queue's guard is held. */
#pragma once

#include "preload/queues/tracked.h"
#include "preload/runtime/lttng.h"

/* Those from `first` on. qp_num is 0 for an SRQ. */
void rt_trace_requests(const struct rt_ring *ring, uint64_t first, uint64_t queue, uint32_t qp_num);
void rt_trace_completions(const struct rt_tracked_cq *cq, const struct ibv_wc *wc, int count);

/* An extended CQ gives one completion at a time. They are kept until end_poll flushes them. */
struct rt_untraced {
	int count;
	struct ibv_wc wc[RT_BATCH_LIMIT];
};

void rt_trace_later(struct rt_tracked_cq *cq, const struct ibv_wc *wc);
void rt_trace_untraced(struct rt_tracked_cq *cq);
