/* Queue pairs. */
#include "preload/queues/hooks.h"
#include "preload/queues/direct.h"
#include "preload/queues/tracking.h"
#include "preload/runtime/config.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/process.h"
#include "preload/verbs/verbs.h"

static void end_create(struct rt_call *call, struct rt_ev_create_qp made, struct ibv_qp *qp,
		       enum rt_transport transport)
{
	struct rt_event event = { .type = call->type, .create_qp = made };

	if (!rt_call_returned(call, rt_pointer(qp)))
		return;
	event.create_qp.qp = RT_HANDLE(qp);
	event.create_qp.qp_num = qp ? qp->qp_num : 0;
	if (qp) {
		rt_adopt_cq((struct ibv_cq *)(uintptr_t)made.send_cq);
		rt_adopt_cq((struct ibv_cq *)(uintptr_t)made.recv_cq);
	}
	if (!rt_call_lock(call, &event))
		return;
	rt_call_record_locked(call, &event);
	if (qp)
		rt_track_new_qp(qp, &event.create_qp, transport);
	rt_unlock();
}

/* The extended attributes begin with the plain ones. An XRC QP leaves some of them unset. */
static struct rt_ev_create_qp asked_for(const struct ibv_context *context, const struct ibv_pd *pd,
					const struct ibv_qp_init_attr *attr)
{
	bool sends = attr->qp_type != IBV_QPT_XRC_RECV;
	bool receives = sends && attr->qp_type != IBV_QPT_XRC_SEND;

	return (struct rt_ev_create_qp){ .pd = RT_HANDLE(pd),
					 .context = RT_HANDLE(context),
					 .qp_type = attr->qp_type,
					 .send_cq = sends ? RT_HANDLE(attr->send_cq) : 0,
					 .recv_cq = receives ? RT_HANDLE(attr->recv_cq) : 0,
					 .srq = receives ? RT_HANDLE(attr->srq) : 0,
					 .max_send_wr = sends ? attr->cap.max_send_wr : 0,
					 .max_recv_wr = receives ? attr->cap.max_recv_wr : 0,
					 .max_send_sge = attr->cap.max_send_sge,
					 .max_recv_sge = attr->cap.max_recv_sge,
					 .max_inline_data = attr->cap.max_inline_data,
					 .sq_sig_all = attr->sq_sig_all };
}

RT_API struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	RT_FIND_REAL(ibv_create_qp, NULL);
	RT_BEGIN(ibv_create_qp, pd);
	struct ibv_qp *qp;

	/* libibverbs is about to follow a null pointer. */
	if (attr->qp_type >= IBV_QPT_RC && attr->qp_type <= IBV_QPT_UD &&
	    (!attr->send_cq || !attr->recv_cq))
		RT_ENTRY(ibv_create_qp, .create_qp = asked_for(pd->context, pd, attr));
	qp = RT_REAL(pd, attr);
	rt_end_create_qp(&call, pd, attr, qp, RT_TRANSPORT_STANDARD);
	return qp;
}

void rt_end_create_qp(struct rt_call *call, struct ibv_pd *pd, const struct ibv_qp_init_attr *attr,
		      struct ibv_qp *qp, enum rt_transport transport)
{
	rt_see_context(pd->context);
	end_create(call, asked_for(pd->context, pd, attr), qp, transport);
}

void rt_end_create_qp_ex(struct rt_call *call, struct ibv_context *context,
			 const struct ibv_qp_init_attr_ex *attr, struct ibv_qp *qp,
			 enum rt_transport transport)
{
	struct rt_ev_create_qp made =
		asked_for(context, attr->comp_mask & IBV_QP_INIT_ATTR_PD ? attr->pd : NULL,
			  (const void *)attr);

	if (attr->comp_mask & IBV_QP_INIT_ATTR_IND_TABLE)
		made.send_cq = made.recv_cq = made.srq = 0;
	if (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
		made.send_ops_flags = attr->send_ops_flags;
	/* mlx5 ignores what a DC QP's other half would need, so programs leave that unset. */
	if (transport == RT_TRANSPORT_DCT)
		made.send_cq = made.max_send_wr = made.max_recv_wr = 0;
	if (transport == RT_TRANSPORT_DCI)
		made.srq = made.max_recv_wr = 0;
	end_create(call, made, qp, transport);
}

static struct ibv_qp *hook_create_qp_ex(struct ibv_context *context,
					struct ibv_qp_init_attr_ex *attr)
{
	RT_REAL_EX(context, create_qp_ex);
	RT_BEGIN(ibv_create_qp_ex, context);
	struct ibv_qp *qp = RT_REAL(context, attr);

	rt_end_create_qp_ex(&call, context, attr, qp, RT_TRANSPORT_STANDARD);
	return qp;
}

static struct ibv_qp *hook_open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	RT_REAL_EX(context, open_qp);
	RT_BEGIN(ibv_open_qp, context);
	struct ibv_qp *qp = RT_REAL(context, attr);

	end_create(
		&call,
		(struct rt_ev_create_qp){ .context = RT_HANDLE(context), .qp_type = attr->qp_type },
		qp, RT_TRANSPORT_STANDARD);
	return qp;
}

/* Some programs convert before every post, so only the first time is recorded. */
RT_API struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	RT_FIND_REAL(ibv_qp_to_qp_ex, NULL);
	struct rt_tracked_qp *tracked = rt_tracked_qp(qp);
	struct ibv_qp_ex *result;

	if ((tracked && RT_ACQUIRE(tracked->batch)) || !rt_active() ||
	    rt_config.level < RT_LEVEL_ERRORS)
		return real(qp);
	RT_BEGIN(ibv_qp_to_qp_ex, qp);
	result = real(qp);
	rt_see_context(qp->context);
	if (result)
		rt_hook_qp_ex(result);
	RT_END(rt_status(result ? 0 : EOPNOTSUPP), RT_ON(qp));
	return result;
}

/* Callers fill in only what the mask names; the rest is whatever was on their stack. */
static struct rt_ev_modify_qp attributes(const struct ibv_qp *qp, const struct ibv_qp_attr *attr,
					 int mask)
{
#define IF(bit, value) (mask & (bit) ? (value) : 0)
	bool global = IF(IBV_QP_AV, attr->ah_attr.is_global);

	return (struct rt_ev_modify_qp){
		.qp = RT_HANDLE(qp),
		.qp_num = qp->qp_num,
		.attr_mask = mask,
		.qp_state = mask & IBV_QP_STATE ? attr->qp_state : IBV_QPS_UNKNOWN,
		.qp_access_flags = IF(IBV_QP_ACCESS_FLAGS, attr->qp_access_flags),
		.pkey_index = IF(IBV_QP_PKEY_INDEX, attr->pkey_index),
		.port_num = IF(IBV_QP_PORT, attr->port_num),
		.qkey = IF(IBV_QP_QKEY, attr->qkey),
		.path_mtu = IF(IBV_QP_PATH_MTU, attr->path_mtu),
		.dest_qp_num = IF(IBV_QP_DEST_QPN, attr->dest_qp_num),
		.rq_psn = IF(IBV_QP_RQ_PSN, attr->rq_psn),
		.sq_psn = IF(IBV_QP_SQ_PSN, attr->sq_psn),
		.max_rd_atomic = IF(IBV_QP_MAX_QP_RD_ATOMIC, attr->max_rd_atomic),
		.max_dest_rd_atomic = IF(IBV_QP_MAX_DEST_RD_ATOMIC, attr->max_dest_rd_atomic),
		.min_rnr_timer = IF(IBV_QP_MIN_RNR_TIMER, attr->min_rnr_timer),
		.timeout = IF(IBV_QP_TIMEOUT, attr->timeout),
		.retry_cnt = IF(IBV_QP_RETRY_CNT, attr->retry_cnt),
		.rnr_retry = IF(IBV_QP_RNR_RETRY, attr->rnr_retry),
		.is_global = global,
		.dgid = rt_gid_text(global ? &attr->ah_attr.grh.dgid : NULL),
		.sgid_index = global ? attr->ah_attr.grh.sgid_index : 0,
		.hop_limit = global ? attr->ah_attr.grh.hop_limit : 0,
		.traffic_class = global ? attr->ah_attr.grh.traffic_class : 0,
		.dlid = IF(IBV_QP_AV, attr->ah_attr.dlid),
		.sl = IF(IBV_QP_AV, attr->ah_attr.sl),
		.ah_port_num = IF(IBV_QP_AV, attr->ah_attr.port_num),
	};
#undef IF
}

RT_API int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	RT_FIND_REAL(ibv_modify_qp, ENOSYS);
	rt_see_context(qp->context);
	struct rt_tracked_qp *tracked = rt_adopt_qp(qp);
	RT_BEGIN(ibv_modify_qp, qp);
	struct rt_ev_modify_qp asked = attributes(qp, attr, mask);
	int result;

	if (rt_begin_qp_move(qp, asked.qp_state))
		RT_ENTRY(ibv_modify_qp, .modify_qp = asked);
	result = RT_REAL(qp, attr, mask);
	if (asked.qp_num != qp->qp_num)
		rt_renumber_qp(qp);
	asked.qp_num = qp->qp_num;
	if (!result && asked.qp_state == IBV_QPS_RESET)
		rt_reset_qp(tracked);
	RT_END(rt_status(result), .modify_qp = asked);
	return result;
}

/* UCX queries a QP that has failed, and then aborts. */
RT_API int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
			struct ibv_qp_init_attr *init)
{
	RT_FIND_REAL(ibv_query_qp, ENOSYS);
	rt_look_before_call(RT_HANDLE(qp), false);
	RT_FORWARD(int, ibv_query_qp, rt_status, (qp, attr, mask, init),
		   .modify_qp = attributes(qp, attr, result ? 0 : mask));
}

RT_API int ibv_destroy_qp(struct ibv_qp *qp)
{
	RT_FIND_REAL(ibv_destroy_qp, ENOSYS);
	RT_BEGIN(ibv_destroy_qp, qp);
	struct rt_tracked_qp *tracked = rt_begin_qp_destroy(qp);
	int result;

	RT_ENTRY(ibv_destroy_qp, RT_ON(qp));
	result = RT_REAL(qp);
	if (!result)
		rt_untrack_qp(tracked);
	RT_END(rt_status(result), RT_ON(qp));
	return result;
}

RT_WRAP_VERB(ibv_query_ece, (struct ibv_qp * qp, struct ibv_ece *ece), (qp, ece), RT_ON(qp))
RT_WRAP_VERB(ibv_set_ece, (struct ibv_qp * qp, struct ibv_ece *ece), (qp, ece), RT_ON(qp))
RT_WRAP_INT(ibv_query_qp_data_in_order, rt_count, 0,
	    (struct ibv_qp * qp, enum ibv_wr_opcode opcode, uint32_t flags), (qp, opcode, flags),
	    RT_ON(qp))
RT_HOOK_VERB(ibv_modify_qp_rate_limit, modify_qp_rate_limit, qp->context,
	     (struct ibv_qp * qp, struct ibv_qp_rate_limit_attr *attr), (qp, attr), RT_ON(qp))

void rt_hook_qp_verbs(const struct rt_hooking *hooking)
{
	RT_SET_EX(hooking, create_qp_ex);
	RT_SET_EX(hooking, open_qp);
	RT_SET_EX(hooking, modify_qp_rate_limit);
}
