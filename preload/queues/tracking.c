/* Starts and ends the tracking of queues. */
#include <stdlib.h>
#include <string.h>

#include "preload/queues/queues.h"

#define ADOPTED_DEPTH 1024 /* when the provider will not say */

struct rt_table rt_cqs, rt_qps, rt_srqs;

static bool lock_if_tracking(void)
{
	return rt_active() && rt_config.level >= RT_LEVEL_ERRORS && rt_lock();
}

static struct rt_tracked_cq *track_cq(struct ibv_cq *cq, const struct rt_ev_create_cq *made)
{
	const struct rt_tracked_context *context = rt_context_of(cq->context);
	struct rt_tracked_cq *tracked =
		context ? rt_table_allocate(&rt_cqs, sizeof(*tracked)) : NULL;

	if (!tracked)
		return NULL;
	tracked->poll_cq = context->ops.poll_cq;
	tracked->context = cq->context;
	tracked->traced = rt_config.level == RT_LEVEL_FULL;
	tracked->channel = cq->channel;
	tracked->made = *made;
	tracked->wc_flags = made->wc_flags;
	rt_table_insert(&rt_cqs, &tracked->entry, cq, 0);
	return tracked;
}

void rt_track_cq(struct ibv_cq *cq, const struct rt_ev_create_cq *made, bool extended)
{
	struct rt_tracked_cq *tracked;

	if (!lock_if_tracking())
		return;
	tracked = track_cq(cq, made);
	if (tracked && extended)
		rt_hook_cq_ex(tracked, (struct ibv_cq_ex *)cq);
	rt_unlock();
}

static void count_user(uint64_t handle, struct rt_tracked_qp *qp, int change)
{
	struct rt_tracked_cq *cq = rt_table_find(&rt_cqs, (const void *)(uintptr_t)handle, 0);

	if (!cq) {
		qp->inexact |= handle != 0;
		return;
	}
	cq->qp_count += change;
	RT_WRITE(cq->only_qp, change > 0 && cq->qp_count == 1 ? qp : NULL);
}

static void count_users(struct rt_tracked_qp *qp, int change)
{
	count_user(qp->made.send_cq, qp, change);
	if (qp->made.recv_cq != qp->made.send_cq)
		count_user(qp->made.recv_cq, qp, change);
}

/* On iWARP a completed request can still be the guilty one, so that ring keeps all it can. */
static bool make_rings(struct rt_tracked_qp *qp)
{
	const struct rt_qp_made *made = &qp->made;

	qp->send.sends = true;
	return rt_ring_init(&qp->send, made->max_send_wr, made->max_send_sge,
			    qp->iwarp ? NULL : &qp->send_completed) &&
	       rt_ring_init(&qp->recv, made->srq ? 0 : made->max_recv_wr, made->max_recv_sge,
			    &qp->recv_completed);
}

static uint16_t at_most_16_bits(uint32_t value)
{
	return value < UINT16_MAX ? value : UINT16_MAX;
}

static struct rt_tracked_qp *track_qp(struct ibv_qp *qp, const struct rt_ev_create_qp *made)
{
	const struct rt_tracked_context *context = rt_context_of(qp->context);
	struct rt_tracked_qp *tracked =
		context ? rt_table_allocate(&rt_qps, sizeof(*tracked)) : NULL;

	if (!tracked)
		return NULL;
	tracked->post_send = context->ops.post_send;
	tracked->post_recv = context->ops.post_recv;
	tracked->send.forced_flags = made->sq_sig_all ? IBV_SEND_SIGNALED : 0;
	tracked->datagram = made->qp_type == IBV_QPT_UD;
	tracked->iwarp = qp->context->device->transport_type == IBV_TRANSPORT_IWARP;
	tracked->made =
		(struct rt_qp_made){ .qp = made->qp,
				     .send_cq = made->send_cq,
				     .recv_cq = made->recv_cq,
				     .srq = made->srq,
				     .max_send_wr = made->max_send_wr,
				     .max_recv_wr = made->max_recv_wr,
				     .max_send_sge = at_most_16_bits(made->max_send_sge),
				     .max_recv_sge = at_most_16_bits(made->max_recv_sge),
				     .max_inline_data = at_most_16_bits(made->max_inline_data),
				     .send_ops_flags = (uint16_t)made->send_ops_flags };
	if (tracked->datagram)
		tracked->destinations = calloc(1, sizeof(*tracked->destinations));
	if ((!tracked->datagram || tracked->destinations) && make_rings(tracked))
		RT_RELEASE(tracked->qp, qp);
	else
		rt_note_blind_spot(RT_BLIND_OUT_OF_MEMORY, "");
	/* Without its rings it stays in the table, unmatched, so that it is not adopted again. */
	count_users(tracked, 1);
	rt_table_insert(&rt_qps, &tracked->entry, qp->context, qp->qp_num);
	rt_add_by_address(tracked);
	return tracked->qp ? tracked : NULL;
}

void rt_track_qp(struct ibv_qp *qp, const struct rt_ev_create_qp *made)
{
	if (!lock_if_tracking())
		return;
	track_qp(qp, made);
	rt_unlock();
}

void rt_track_srq(struct ibv_srq *srq, const struct ibv_srq_attr *attr)
{
	const struct rt_tracked_context *context = rt_context_of(srq->context);
	struct rt_tracked_srq *tracked;

	if (!context || !lock_if_tracking())
		return;
	tracked = rt_table_allocate(&rt_srqs, sizeof(*tracked));
	if (tracked && rt_ring_init(&tracked->recv, attr->max_wr, attr->max_sge, NULL)) {
		tracked->post_srq_recv = context->ops.post_srq_recv;
		rt_table_insert(&rt_srqs, &tracked->entry, srq, 0);
	} else {
		rt_note_blind_spot(RT_BLIND_OUT_OF_MEMORY, "");
	}
	rt_unlock();
}

static struct rt_tracked_cq *adopt_cq(struct ibv_cq *cq)
{
	struct rt_tracked_cq *tracked = rt_table_find(&rt_cqs, cq, 0);
	struct rt_event event = { .type = RT_EV_cq_adopted,
				  .begin_seq = rt_last_seq,
				  .create_cq = { .context = RT_HANDLE(cq->context),
						 .cqe = cq->cqe,
						 .channel = RT_HANDLE(cq->channel),
						 .cq = RT_HANDLE(cq),
						 .granted_cqe = cq->cqe } };

	if (!rt_find(&rt_live.process, RT_KIND_CQ, RT_HANDLE(cq)))
		rt_record(&event);
	if (tracked)
		RT_WRITE(tracked->entry.epoch, rt_epoch);
	return tracked || rt_config.level < RT_LEVEL_ERRORS ? tracked
							    : track_cq(cq, &event.create_cq);
}

struct rt_tracked_cq *rt_adopt_cq(struct ibv_cq *cq)
{
	struct rt_tracked_cq *tracked;

	if (!cq)
		return NULL;
	rt_see_context(cq->context);
	if (!rt_lock())
		return NULL;
	tracked = adopt_cq(cq);
	rt_unlock();
	return tracked;
}

static struct rt_ev_create_qp describe(const struct ibv_qp *qp, struct ibv_qp_cap cap,
				       int sq_sig_all)
{
	return (struct rt_ev_create_qp){ .pd = RT_HANDLE(qp->pd),
					 .context = RT_HANDLE(qp->context),
					 .qp_type = qp->qp_type,
					 .send_cq = RT_HANDLE(qp->send_cq),
					 .recv_cq = RT_HANDLE(qp->recv_cq),
					 .srq = RT_HANDLE(qp->srq),
					 .max_send_wr = cap.max_send_wr,
					 .max_recv_wr = cap.max_recv_wr,
					 .max_send_sge = cap.max_send_sge,
					 .max_recv_sge = cap.max_recv_sge,
					 .max_inline_data = cap.max_inline_data,
					 .sq_sig_all = sq_sig_all,
					 .qp = RT_HANDLE(qp),
					 .qp_num = qp->qp_num };
}

/* Without IBV_QP_STATE in the mask, ibv_query_qp leaves qp->state alone. */
static struct rt_ev_create_qp describe_adopted(struct ibv_qp *qp, bool *known)
{
	__typeof__(ibv_query_qp) *query = rt_real(RT_SYMBOL_ibv_query_qp);
	struct ibv_qp_init_attr init = { 0 };
	struct ibv_qp_attr attr;
	int saved_errno = errno;

	*known = query && !query(qp, &attr, IBV_QP_CAP, &init);
	if (!*known)
		init = (struct ibv_qp_init_attr){ .cap = { ADOPTED_DEPTH, ADOPTED_DEPTH, 1, 1,
							   0 } };
	errno = saved_errno;
	return describe(qp, init.cap, init.sq_sig_all);
}

static struct rt_ev_create_qp describe_inherited(const struct ibv_qp *qp,
						 const struct rt_tracked_qp *tracked)
{
	const struct rt_qp_made *made = &tracked->made;
	struct ibv_qp_cap cap = { made->max_send_wr, made->max_recv_wr, made->max_send_sge,
				  made->max_recv_sge, made->max_inline_data };
	struct rt_ev_create_qp described = describe(qp, cap, tracked->send.forced_flags != 0);

	/* A QP can point to queues that its type does not use. */
	described.send_cq = made->send_cq;
	described.recv_cq = made->recv_cq;
	described.srq = made->srq;
	described.send_ops_flags = made->send_ops_flags;
	return described;
}

static bool is_known(struct ibv_qp *qp)
{
	bool known = true;

	if (rt_lock()) {
		known = rt_find(&rt_live.process, RT_KIND_QP, RT_HANDLE(qp)) ||
			rt_live.process.blind_spots & 1U << RT_BLIND_OUT_OF_MEMORY;
		rt_unlock();
	}
	return known;
}

struct rt_tracked_qp *rt_adopt_qp(struct ibv_qp *qp)
{
	struct rt_tracked_qp *tracked = rt_tracked_qp(qp);
	struct rt_event event = { .type = RT_EV_qp_adopted };
	bool sizes_known = true;

	if ((tracked && RT_READ(tracked->entry.epoch) == rt_epoch) || is_known(qp))
		return tracked;
	rt_see_context(qp->context);
	rt_adopt_cq(qp->send_cq);
	rt_adopt_cq(qp->recv_cq);
	event.create_qp =
		tracked ? describe_inherited(qp, tracked) : describe_adopted(qp, &sizes_known);
	if (!rt_lock())
		return tracked;
	if (!rt_find(&rt_live.process, RT_KIND_QP, RT_HANDLE(qp))) {
		rt_record(&event);
		if (tracked)
			RT_WRITE(tracked->entry.epoch, rt_epoch);
		else if (rt_config.level >= RT_LEVEL_ERRORS &&
			 (tracked = track_qp(qp, &event.create_qp)))
			tracked->inexact |= !sizes_known;
	}
	rt_unlock();
	return rt_tracked_qp(qp);
}

void rt_untrack_cq(struct rt_tracked_cq *cq)
{
	if (!cq || !rt_lock())
		return;
	rt_table_remove(&rt_cqs, &cq->entry);
	free(cq->bad);
	free(cq->untraced);
	rt_unlock();
}

void rt_untrack_qp(struct rt_tracked_qp *qp)
{
	if (!qp || !rt_lock())
		return;
	rt_remove_by_address(qp);
	count_users(qp, -1);
	rt_table_remove(&rt_qps, &qp->entry);
	rt_ring_free(&qp->send);
	rt_ring_free(&qp->recv);
	if (qp->destinations)
		rt_map_free(qp->destinations);
	free(qp->destinations);
	rt_unlock();
}

void rt_untrack_srq(struct rt_tracked_srq *srq)
{
	if (!srq || !rt_lock())
		return;
	rt_table_remove(&rt_srqs, &srq->entry);
	rt_ring_free(&srq->recv);
	rt_unlock();
}

void rt_reset_qp(struct rt_tracked_qp *qp)
{
	if (!qp || !rt_lock())
		return;
	qp->was_reset = true;
	rt_ring_reset(&qp->send);
	rt_ring_reset(&qp->recv);
	RT_WRITE(qp->send_completed, 0);
	RT_WRITE(qp->recv_completed, 0);
	RT_WRITE(qp->recv_bytes, 0);
	qp->send_allowance = qp->recv_allowance = 0;
	qp->send_failed = qp->recv_failed = qp->flushed = 0;
	qp->completed_seen = qp->largest_acked = qp->listed_up_to = 0;
	qp->stalled_since = qp->reported_ms = 0;
	qp->watch = (struct rt_watch){ 0 };
	rt_unlock();
}

struct rt_tracked_qp *rt_snapshot_pointer(const struct ibv_qp *qp, enum rt_snapshot_reason reason)
{
	struct rt_tracked_qp *tracked;

	if (!qp || !lock_if_tracking())
		return NULL;
	tracked = *rt_qps_at(RT_HANDLE(qp));
	while (tracked && tracked->made.qp != RT_HANDLE(qp))
		tracked = tracked->next_at_address;
	if (tracked)
		rt_snapshot_qp(tracked, reason);
	rt_unlock();
	return tracked;
}

static void reset_guard(struct rt_guard *guard)
{
	if (guard->busy || guard->holder)
		*guard = (struct rt_guard){ .overtaken = true };
}

/* The threads that held these guards are not in the child. */
void rt_queues_after_fork(void)
{
	rt_forget_watch();
	RT_EACH_TRACKED(struct rt_tracked_qp, qp, &rt_qps) {
		reset_guard(&qp->send.guard);
		reset_guard(&qp->recv.guard);
	}
	RT_EACH_TRACKED(struct rt_tracked_cq, cq, &rt_cqs)
		reset_guard(&cq->guard);
	RT_EACH_TRACKED(struct rt_tracked_srq, srq, &rt_srqs)
		reset_guard(&srq->recv.guard);
}
