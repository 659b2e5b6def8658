#include "preload/queues/tracking.h"

#include <stdlib.h>

#include "preload/loader/real.h"
#include "preload/runtime/config.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/process.h"
#include "preload/runtime/record.h"
#include "preload/queues/direct.h"
#include "preload/queues/snapshots.h"
#include "preload/queues/check.h"
#include "preload/queues/first_posts.h"
#include "preload/check/news.h"

#define ADOPTED_DEPTH 1024 /* when the provider will not say */

struct rt_table rt_contexts, rt_cqs, rt_qps, rt_srqs;
static struct rt_map qps_by_handle;

struct rt_tracked_qp *rt_qp_with_handle(uint64_t handle)
{
	return rt_map_get(&qps_by_handle, 0, handle);
}

static bool records_traffic(void)
{
	return rt_config.level >= RT_LEVEL_ERRORS;
}

struct rt_tracked_cq *rt_track_new_cq(const struct rt_ev_create_cq *made, int channel_fd)
{
	const struct rt_tracked_context *context = rt_context_of((void *)made->context);
	struct rt_tracked_cq *tracked =
		context ? rt_table_allocate(&rt_cqs, sizeof(*tracked)) : NULL;

	if (!tracked)
		return NULL;
	tracked->context = context->entry.key;
	tracked->poll_cq = context->ops.poll_cq;
	tracked->traced = rt_config.level == RT_LEVEL_FULL;
	tracked->watched = rt_config.check || rt_config.faults.count;
	tracked->prepares = rt_sees_every_request();
	tracked->channel_fd = channel_fd;
	tracked->made = *made;
	rt_table_insert(&rt_cqs, &tracked->entry, (void *)made->cq, 0);
	return tracked;
}

static struct rt_tracked_cq *track_cq(struct ibv_cq *cq, const struct rt_ev_create_cq *made)
{
	return rt_track_new_cq(made, cq->channel ? cq->channel->fd : -1);
}

struct rt_tracked_cq *rt_track_cq(struct ibv_cq *cq, const struct rt_ev_create_cq *made)
{
	struct rt_tracked_cq *tracked;

	if (!rt_lock())
		return NULL;
	tracked = track_cq(cq, made);
	rt_unlock();
	return records_traffic() ? tracked : NULL;
}

static void count_user(uint64_t handle, struct rt_tracked_qp *qp, int change)
{
	struct rt_tracked_cq *cq = rt_tracked_cq(handle);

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

static bool make_receive_ring(struct rt_ring *ring, uint32_t depth, uint32_t max_sge)
{
	ring->forced_flags = IBV_SEND_SIGNALED;
	ring->prepares = rt_sees_every_request();
	return rt_ring_init(ring, depth, max_sge, false);
}

static bool make_rings(struct rt_tracked_qp *qp)
{
	const struct rt_ev_create_qp *made = &qp->made;
	bool unordered = qp->transport == RT_TRANSPORT_SRD;

	qp->send.addressed = unordered || qp->transport == RT_TRANSPORT_DCI;
	if ((made->qp_type == IBV_QPT_UD || qp->send.addressed) &&
	    !(qp->destinations = calloc(1, sizeof(struct rt_map))))
		return false;
	qp->send.forced_flags = made->sq_sig_all ? IBV_SEND_SIGNALED : 0;
	qp->send.prepares = qp->destinations || rt_sees_every_request();
	if (!rt_ring_init(&qp->send, made->max_send_wr, made->max_send_sge,
			  qp->adapter->completes_before_ack || unordered) ||
	    !make_receive_ring(&qp->recv, made->srq ? 0 : made->max_recv_wr, made->max_recv_sge))
		return false;
	qp->sends = &qp->send.source;
	qp->receives = &qp->recv.source;
	rt_begin_checking_qp(qp);
	return true;
}

struct rt_tracked_qp *rt_track_new_qp(struct ibv_qp *qp, const struct rt_ev_create_qp *made,
				      enum rt_transport transport)
{
	const struct rt_tracked_context *context = rt_context_of((void *)made->context);
	struct rt_tracked_qp *tracked =
		context ? rt_table_allocate(&rt_qps, sizeof(*tracked)) : NULL;

	if (transport != RT_TRANSPORT_STANDARD)
		RT_RECORD(qp_transport, made->qp, transport);
	if (!tracked)
		return NULL;
	tracked->post_send = context->ops.post_send;
	tracked->post_recv = context->ops.post_recv;
	tracked->adapter = context->adapter;
	tracked->made = *made;
	tracked->transport = transport;
	/* Without its rings it is still known, so that it is not adopted again at each post. */
	if (!rt_map_put(&qps_by_handle, 0, made->qp, tracked) ||
	    (qp && records_traffic() && !make_rings(tracked)))
		rt_note_out_of_memory();
	RT_RELEASE(tracked->qp, tracked->sends ? qp : NULL);
	count_users(tracked, 1);
	rt_table_insert(&rt_qps, &tracked->entry, context->entry.key, made->qp_num);
	return tracked;
}

void rt_renumber_qp(const struct ibv_qp *qp)
{
	struct rt_tracked_qp *tracked;

	if (!rt_lock())
		return;
	tracked = rt_qp_with_handle(RT_HANDLE(qp));
	if (tracked)
		rt_table_renumber(&rt_qps, &tracked->entry, qp->qp_num);
	rt_unlock();
}

void rt_leave_direct_path(struct rt_tracked_qp *qp)
{
	free(qp->direct);
	qp->direct = NULL;
	qp->sends = &qp->send.source;
	qp->receives = &qp->recv.source;
	rt_note_blind_spot(RT_BLIND_DIRECT_QUEUES, "");
}

void rt_track_srq(struct ibv_srq *srq, const struct ibv_srq_attr *attr)
{
	const struct rt_tracked_context *context = rt_context_of(srq->context);
	struct rt_tracked_srq *tracked;

	if (!context || !records_traffic() || !rt_lock())
		return;
	tracked = rt_table_allocate(&rt_srqs, sizeof(*tracked));
	if (tracked && make_receive_ring(&tracked->recv, attr->max_wr, attr->max_sge)) {
		tracked->post_srq_recv = context->ops.post_srq_recv;
		rt_begin_checking_srq(tracked, srq);
		rt_table_insert(&rt_srqs, &tracked->entry, srq, 0);
	} else {
		rt_note_out_of_memory();
	}
	rt_unlock();
}

struct rt_tracked_cq *rt_adopt_cq(struct ibv_cq *cq)
{
	struct rt_event event = { .type = RT_EV_cq_adopted };
	struct rt_tracked_cq *tracked;

	if (!cq || !rt_lock())
		return NULL;
	tracked = rt_tracked_cq(RT_HANDLE(cq));
	if (!tracked || tracked->entry.epoch != rt_epoch) {
		event.begin_seq = rt_last_seq();
		event.create_cq = (struct rt_ev_create_cq){ .context = RT_HANDLE(cq->context),
							    .cqe = cq->cqe,
							    .channel = RT_HANDLE(cq->channel),
							    .cq = RT_HANDLE(cq),
							    .granted_cqe = cq->cqe };
		tracked = tracked ?: track_cq(cq, &event.create_cq);
	}
	if (tracked && event.create_cq.cq) {
		RT_WRITE(tracked->entry.epoch, rt_epoch);
		rt_record(&event);
	}
	rt_unlock();
	return records_traffic() ? tracked : NULL;
}

/* False if the sizes are a guess. Without IBV_QP_STATE, the query leaves qp->state alone. */
static bool describe(struct ibv_qp *qp, struct rt_ev_create_qp *made)
{
	__typeof__(ibv_query_qp) *query = rt_real(RT_SYMBOL_ibv_query_qp);
	struct ibv_qp_init_attr init = { 0 };
	struct ibv_qp_attr attr;
	int saved_errno = errno;
	bool known = query && !query(qp, &attr, IBV_QP_CAP, &init);

	errno = saved_errno;
	if (!known)
		init = (struct ibv_qp_init_attr){ .cap = { ADOPTED_DEPTH, ADOPTED_DEPTH, 1, 1,
							   0 } };
	*made = (struct rt_ev_create_qp){ .pd = RT_HANDLE(qp->pd),
					  .context = RT_HANDLE(qp->context),
					  .qp_type = qp->qp_type,
					  .send_cq = RT_HANDLE(qp->send_cq),
					  .recv_cq = RT_HANDLE(qp->recv_cq),
					  .srq = RT_HANDLE(qp->srq),
					  .max_send_wr = init.cap.max_send_wr,
					  .max_recv_wr = init.cap.max_recv_wr,
					  .max_send_sge = init.cap.max_send_sge,
					  .max_recv_sge = init.cap.max_recv_sge,
					  .max_inline_data = init.cap.max_inline_data,
					  .sq_sig_all = init.sq_sig_all,
					  .qp = RT_HANDLE(qp),
					  .qp_num = qp->qp_num };
	return known;
}

static bool is_recorded(const struct rt_tracked_qp *qp)
{
	return qp && RT_READ(qp->entry.epoch) == rt_epoch;
}

struct rt_tracked_qp *rt_adopt_qp(struct ibv_qp *qp)
{
	struct rt_tracked_qp *tracked = rt_tracked_qp(qp);
	struct rt_event event = { .type = RT_EV_qp_adopted };
	bool exact = true;

	if (is_recorded(tracked) || !rt_lock())
		return tracked;
	tracked = rt_qp_with_handle(RT_HANDLE(qp));
	rt_unlock();
	if (is_recorded(tracked))
		return tracked->qp ? tracked : NULL;
	rt_adopt_cq(qp->send_cq);
	rt_adopt_cq(qp->recv_cq);
	/* The kernel answers no query about a QP that a forked child has inherited. */
	if (tracked)
		event.create_qp = tracked->made;
	else
		exact = describe(qp, &event.create_qp);
	if (!rt_lock())
		return NULL;
	if (!is_recorded(rt_qp_with_handle(RT_HANDLE(qp))) &&
	    (tracked = tracked ?: rt_track_new_qp(qp, &event.create_qp, RT_TRANSPORT_STANDARD))) {
		RT_WRITE(tracked->entry.epoch, rt_epoch);
		tracked->inexact |= !exact;
		rt_record(&event);
	}
	rt_unlock();
	return rt_tracked_qp(qp);
}

/* Flushes are no surprise from here on. */
static struct rt_tracked_qp *begin_closing(const void *qp, enum rt_snapshot_reason reason)
{
	struct rt_tracked_qp *tracked = rt_snapshot_pointer(qp, reason);

	if (tracked && rt_lock()) {
		tracked->connection.closing = true;
		rt_unlock();
	}
	return tracked;
}

bool rt_begin_qp_move(const void *qp, enum ibv_qp_state state)
{
	if (state == IBV_QPS_SQD)
		rt_snapshot_pointer(qp, RT_SNAPSHOT_DISCONNECT);
	else if (state == IBV_QPS_RESET || state == IBV_QPS_ERR)
		begin_closing(qp,
			      state == IBV_QPS_ERR ? RT_SNAPSHOT_DISCONNECT : RT_SNAPSHOT_RESET);
	else
		return false;
	return true;
}

struct rt_tracked_qp *rt_begin_qp_destroy(const void *qp)
{
	return begin_closing(qp, RT_SNAPSHOT_DESTROY);
}

struct rt_tracked_cq *rt_begin_cq_destroy(const void *cq)
{
	struct rt_tracked_cq *tracked = rt_tracked_cq(RT_HANDLE(cq));

	rt_look_before_call(RT_HANDLE(cq), true);
	if (tracked && rt_lock()) {
		rt_snapshot_cq(tracked, RT_SNAPSHOT_DESTROY);
		rt_unlock();
	}
	return tracked;
}

void rt_untrack_cq(struct rt_tracked_cq *cq)
{
	if (!cq || !rt_lock())
		return;
	rt_table_remove(&rt_cqs, &cq->entry);
	free(cq->failed.item);
	free(cq->untraced);
	free(cq->direct);
	cq->direct = NULL;
	rt_unlock();
}

void rt_untrack_qp(struct rt_tracked_qp *qp)
{
	if (!qp || !rt_lock())
		return;
	/* Another thread may have made a QP at the same address already. */
	if (rt_qp_with_handle(qp->made.qp) == qp)
		rt_map_remove(&qps_by_handle, 0, qp->made.qp);
	count_users(qp, -1);
	rt_table_remove(&rt_qps, &qp->entry);
	rt_end_checking(&qp->send);
	rt_end_checking(&qp->recv);
	rt_ring_free(&qp->send);
	rt_ring_free(&qp->recv);
	if (qp->destinations)
		rt_map_free(qp->destinations);
	free(qp->destinations);
	free(qp->batch);
	free(qp->direct);
	rt_unlock();
}

void rt_untrack_srq(struct rt_tracked_srq *srq)
{
	if (!srq || !rt_lock())
		return;
	rt_table_remove(&rt_srqs, &srq->entry);
	rt_end_checking(&srq->recv);
	rt_ring_free(&srq->recv);
	rt_unlock();
}

void rt_reset_qp(struct rt_tracked_qp *qp)
{
	if (!qp || !rt_lock())
		return;
	qp->was_reset = true;
	if (qp->direct)
		rt_reset_direct_qp(qp->direct);
	rt_restart_checking(&qp->send);
	rt_restart_checking(&qp->recv);
	rt_ring_reset(&qp->send);
	rt_ring_reset(&qp->recv);
	RT_WRITE(qp->recv_bytes, 0);
	qp->connection = (struct rt_connection){ 0 };
	rt_unlock();
}

/* The threads that were inside these guards are not in the child. */
static void reset_guard(struct rt_guard *guard)
{
	if (guard->holder)
		*guard = (struct rt_guard){ .overtaken = true };
}

void rt_queues_after_fork(bool intact)
{
	/* Lookups in the tables are safe at any moment of a change. These two are not. */
	if (!intact) {
		qps_by_handle = (struct rt_map){ 0 };
		rt_forget_first_posts();
		rt_contexts.first_spare = rt_cqs.first_spare = NULL;
		rt_qps.first_spare = rt_srqs.first_spare = NULL;
	}
	rt_checker_after_fork();
	rt_forget_checked_queues();
	RT_EACH_TRACKED(struct rt_tracked_qp, qp, &rt_qps) {
		qp->send.checked = qp->recv.checked = NULL;
		reset_guard(&qp->send.guard);
		reset_guard(&qp->recv.guard);
	}
	RT_EACH_TRACKED(struct rt_tracked_cq, cq, &rt_cqs)
		reset_guard(&cq->guard);
	RT_EACH_TRACKED(struct rt_tracked_srq, srq, &rt_srqs) {
		srq->recv.checked = NULL;
		reset_guard(&srq->recv.guard);
	}
}
