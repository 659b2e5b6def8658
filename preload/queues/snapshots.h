/* Turns a queue's counts and requests into events. With the lock held, unless it says otherwise. */
#pragma once

#include "preload/queues/tracked.h"

/* not_before is a time before its post, or 0 if none is known. */
void rt_list_request(uint64_t queue, enum rt_queue kind, const struct rt_posted *posted,
		     int64_t not_before);
/* The last request of each QP that ends in an unsignaled one. */
void rt_list_unsignaled_tails(void);

void rt_snapshot_qp(struct rt_tracked_qp *qp, enum rt_snapshot_reason reason);
/* The same, with a waited_ms that the caller took earlier from rt_waited_ms(). */
void rt_snapshot_after_wait(struct rt_tracked_qp *qp, enum rt_snapshot_reason reason,
			    uint64_t waited_ms);
void rt_snapshot_cq(struct rt_tracked_cq *cq, enum rt_snapshot_reason reason);
void rt_snapshot_srq(struct rt_tracked_srq *srq, enum rt_snapshot_reason reason);
void rt_snapshot_all(enum rt_snapshot_reason reason);

/* For how long the program has waited for its next send completion, as of the last look. */
uint64_t rt_waited_ms(const struct rt_tracked_qp *qp);
/* True if every completion of its sends can be tied to a request. */
bool rt_counts_are_exact(const struct rt_tracked_qp *qp);
bool rt_is_readable(int fd);

/* These two take the lock. The first accepts a destroyed QP, and returns its record, if any. */
struct rt_tracked_qp *rt_snapshot_pointer(const void *qp, enum rt_snapshot_reason reason);
void rt_snapshot_overrun(const struct ibv_cq *pointer);
