/* What a poll does besides counting, with RDMATRACE_CHECK or RDMATRACE_INJECT. */
#pragma once

#include "preload/queues/tracked.h"

/* With the CQ's guard held, before the completions are counted. They can be turned into errors. */
void rt_watch_completions(struct rt_tracked_cq *cq, struct ibv_wc *wc, int count);
void rt_watch_current(struct rt_tracked_cq *tracked, struct ibv_cq_ex *cq, bool begins_poll);
/* While it is being counted. True if a fault made this error, which is then noted in `failed`. */
bool rt_claim_injected(const struct rt_tracked_qp *qp, const struct ibv_wc *wc,
		       struct rt_failed_completion *failed);
/* With no lock or guard. Puts the QP of an injected error in the error state. */
void rt_break_qp(const struct rt_failed_completion *failed);
