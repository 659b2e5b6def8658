/* Queue pairs. */
#include "preload/verbs/verbs.h"

static void end_create(struct rt_call *call, struct rt_ev_create_qp made, struct ibv_qp *qp)
{
	if (!rt_call_returned(call, rt_pointer(qp)))
		return;
	made.qp = RT_HANDLE(qp);
	made.qp_num = qp ? qp->qp_num : 0;
	if (qp) {
		rt_adopt_cq((struct ibv_cq *)(uintptr_t)made.send_cq);
		rt_adopt_cq((struct ibv_cq *)(uintptr_t)made.recv_cq);
	}
	rt_call_record(call, &(struct rt_event){ .type = call->type, .create_qp = made });
	if (qp)
		rt_track_qp(qp, &made);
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
	qp = real(pd, attr);
	rt_see_context(pd->context);
	end_create(&call, asked_for(pd->context, pd, attr), qp);
	return qp;
}

static struct ibv_qp *hook_create_qp_ex(struct ibv_context *context,
					struct ibv_qp_init_attr_ex *attr)
{
	RT_REAL_EX(context, create_qp_ex);
	RT_BEGIN(ibv_create_qp_ex, context);
	struct ibv_qp *qp = real(context, attr);
	struct rt_ev_create_qp made =
		asked_for(context, attr->comp_mask & IBV_QP_INIT_ATTR_PD ? attr->pd : NULL,
			  (const void *)attr);

	if (attr->comp_mask & IBV_QP_INIT_ATTR_IND_TABLE)
		made.send_cq = made.recv_cq = made.srq = 0;
	if (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
		made.send_ops_flags = attr->send_ops_flags;
	end_create(&call, made, qp);
	return qp;
}

static struct ibv_qp *hook_open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	RT_REAL_EX(context, open_qp);
	RT_BEGIN(ibv_open_qp, context);
	struct ibv_qp *qp = real(context, attr);

	end_create(
		&call,
		(struct rt_ev_create_qp){ .context = RT_HANDLE(context), .qp_type = attr->qp_type },
		qp);
	return qp;
}

/* Some programs convert before every post, so only the first time is recorded. */
RT_API struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	RT_FIND_REAL(ibv_qp_to_qp_ex, NULL);
	struct rt_tracked_qp *tracked = rt_tracked_qp(qp);
	struct ibv_qp_ex *result;

	if ((tracked && tracked->batch.real) || !rt_active() || rt_config.level < RT_LEVEL_ERRORS)
		return real(qp);
	RT_BEGIN(ibv_qp_to_qp_ex, qp);
	result = real(qp);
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
	struct rt_tracked_qp *tracked = rt_adopt_qp(qp);
	RT_BEGIN(ibv_modify_qp, qp);
	struct rt_ev_modify_qp asked = attributes(qp, attr, mask);
	bool resets = asked.qp_state == IBV_QPS_RESET;
	int result;

	if (resets || asked.qp_state == IBV_QPS_SQD || asked.qp_state == IBV_QPS_ERR) {
		rt_snapshot_pointer(qp, resets ? RT_SNAPSHOT_RESET : RT_SNAPSHOT_DISCONNECT);
		RT_ENTRY(ibv_modify_qp, .modify_qp = asked);
	}
	result = real(qp, attr, mask);
	asked.qp_num = qp->qp_num;
	if (!result && resets)
		rt_reset_qp(tracked);
	RT_END(rt_status(result), .modify_qp = asked);
	return result;
}

RT_WRAP_VERB(ibv_query_qp,
	     (struct ibv_qp * qp, struct ibv_qp_attr *attr, int mask,
	      struct ibv_qp_init_attr *init),
	     (qp, attr, mask, init), .modify_qp = attributes(qp, attr, result ? 0 : mask))

RT_API int ibv_destroy_qp(struct ibv_qp *qp)
{
	RT_FIND_REAL(ibv_destroy_qp, ENOSYS);
	RT_BEGIN(ibv_destroy_qp, qp);
	struct rt_tracked_qp *tracked = rt_snapshot_pointer(qp, RT_SNAPSHOT_DESTROY);
	int result;

	RT_ENTRY(ibv_destroy_qp, RT_ON(qp));
	result = real(qp);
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
