/* Starts and ends the tracking of queues. These take the lock themselves, unless they say so. */
#pragma once

#include "preload/queues/tracked.h"

/* Below the `errors` level a queue is only known; its traffic is not recorded. */
struct rt_tracked_cq *rt_track_cq(struct ibv_cq *cq, const struct rt_ev_create_cq *made);
void rt_track_srq(struct ibv_srq *srq, const struct ibv_srq_attr *attr);

/* With the lock held. The QP's pointer is NULL if DEVX made it. */
struct rt_tracked_cq *rt_track_new_cq(const struct rt_ev_create_cq *made, int channel_fd);
struct rt_tracked_qp *rt_track_new_qp(struct ibv_qp *qp, const struct rt_ev_create_qp *made,
				      enum rt_transport transport);
/* With the lock held, for a QP whose queues were read from memory until verbs posted to it. */
void rt_leave_direct_path(struct rt_tracked_qp *qp);
/* A DC target gets its number only at RTR. */
void rt_renumber_qp(const struct ibv_qp *qp);

/*
 * For objects that were made where we could not see, as in a provider's own call or before a fork.
 * Each records the object if it is new, and returns NULL unless its traffic is recorded.
 */
struct rt_tracked_cq *rt_adopt_cq(struct ibv_cq *cq);
struct rt_tracked_qp *rt_adopt_qp(struct ibv_qp *qp);

/* With the lock held. It does not follow the pointer, so the QP may have been destroyed. */
struct rt_tracked_qp *rt_qp_with_handle(uint64_t handle);

/* Each takes a last look before the call. The first is true if the move stops the QP's traffic. */
bool rt_begin_qp_move(const void *qp, enum ibv_qp_state state);
struct rt_tracked_qp *rt_begin_qp_destroy(const void *qp);
struct rt_tracked_cq *rt_begin_cq_destroy(const void *cq);

/* These accept NULL. */
void rt_untrack_cq(struct rt_tracked_cq *cq);
void rt_untrack_qp(struct rt_tracked_qp *qp);
void rt_untrack_srq(struct rt_tracked_srq *srq);
void rt_reset_qp(struct rt_tracked_qp *qp);

/* In the child. `intact` is false if another thread was changing the tables. */
void rt_queues_after_fork(bool intact);
