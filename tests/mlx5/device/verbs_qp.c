/* The uverbs commands for QPs and address handles. */
#include <errno.h>
#include <rdma/mlx5-abi.h>
#include <string.h>

#include "tests/mlx5/device/kernel.h"
#include "tests/mlx5/device/transport.h"

static int service_of(uint8_t type, uint32_t flags)
{
	switch (type) {
	case IBV_QPT_RC:
		return SERVICE_RC;
	case IBV_QPT_UC:
		return SERVICE_UC;
	case IBV_QPT_UD:
		return SERVICE_UD;
	case IBV_QPT_DRIVER:
		return flags & MLX5_QP_FLAG_TYPE_DCT ? SERVICE_DCT : SERVICE_DCI;
	default:
		return -1;
	}
}

int create_qp(struct call *call, struct command command)
{
	const struct ib_uverbs_ex_create_qp *request = command.in;
	const struct mlx5_ib_create_qp *driver = command.driver_in;
	struct ib_uverbs_create_qp_resp *response = command.out;
	int service = service_of(request->qp_type, driver->flags);
	struct object *pd = by_handle(call->context, KIND_PD, request->pd_handle);
	struct cq *send_cq = by_handle(call->context, KIND_CQ, request->send_cq_handle);
	struct cq *receive_cq = by_handle(call->context, KIND_CQ, request->recv_cq_handle);
	struct srq *srq = by_handle(call->context, KIND_SRQ, request->srq_handle);
	struct ring rq = { driver->buf_addr, driver->rq_wqe_count, 1U << driver->rq_wqe_shift, 0 };
	struct qp *qp;

	if (service < 0)
		return EOPNOTSUPP;
	if (!pd || !send_cq || !receive_cq || (request->is_srq && !srq))
		return EINVAL;
	qp = NEW_OBJECT(call, KIND_QP, struct qp);
	qp->service = service;
	qp->object.user_handle = request->user_handle;
	qp->object.pd = object_use(&qp->object, pd);
	qp->send_cq = object_use(&qp->object, send_cq);
	qp->receive_cq = object_use(&qp->object, receive_cq);
	qp->srq = object_use(&qp->object, request->is_srq ? srq : NULL);
	qp->user_index = driver->uidx;
	qp->dc_key = driver->access_key;
	qp->rq = (struct receive_queue){ rq, driver->db_addr };
	qp->sq = (struct ring){ rq.address + rq.count * rq.stride, driver->sq_wqe_count,
				MLX5_SEND_WQE_BB, 0 };
	*response = (struct ib_uverbs_create_qp_resp){
		.qp_handle = qp->object.handle,
		.qpn = service == SERVICE_DCT ? 0 : qp->object.number, /* A DCT's comes at RTR. */
		.max_send_wr = request->max_send_wr,
		.max_recv_wr = request->max_recv_wr,
		.max_send_sge = request->max_send_sge,
		.max_recv_sge = request->max_recv_sge,
		.max_inline_data = request->max_inline_data,
	};
	return 0;
}

#define PLACE (IBV_QP_PKEY_INDEX | IBV_QP_PORT)
#define PEER (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
#define RESPONDER (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define REQUESTER (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)
#define ACCESS IBV_QP_ACCESS_FLAGS
#define RTR_OPTIONS (IBV_QP_ALT_PATH | ACCESS | IBV_QP_PKEY_INDEX)
#define RTS_OPTIONS (IBV_QP_CUR_STATE | IBV_QP_ALT_PATH | ACCESS | IBV_QP_PATH_MIG_STATE)

/* The attributes that the kernel requires and allows, for RC, UC and UD in that order. */
static const struct {
	enum ibv_qp_state from, to;
	uint32_t required[3], optional[3];
} transitions[] = {
	{ IBV_QPS_RESET,
	  IBV_QPS_INIT,
	  { PLACE | ACCESS, PLACE | ACCESS, PLACE | IBV_QP_QKEY },
	  { 0 } },
	{ IBV_QPS_INIT,
	  IBV_QPS_INIT,
	  { 0 },
	  { PLACE | ACCESS, PLACE | ACCESS, PLACE | IBV_QP_QKEY } },
	{ IBV_QPS_INIT,
	  IBV_QPS_RTR,
	  { PEER | RESPONDER, PEER, 0 },
	  { RTR_OPTIONS, RTR_OPTIONS, IBV_QP_PKEY_INDEX | IBV_QP_QKEY } },
	{ IBV_QPS_RTR,
	  IBV_QPS_RTS,
	  { IBV_QP_SQ_PSN | REQUESTER, IBV_QP_SQ_PSN, IBV_QP_SQ_PSN },
	  { RTS_OPTIONS | IBV_QP_MIN_RNR_TIMER, RTS_OPTIONS, IBV_QP_CUR_STATE | IBV_QP_QKEY } },
	{ IBV_QPS_RTS,
	  IBV_QPS_RTS,
	  { 0 },
	  { RTS_OPTIONS | IBV_QP_MIN_RNR_TIMER, RTS_OPTIONS, IBV_QP_CUR_STATE | IBV_QP_QKEY } },
};

static bool may_change(const struct qp *qp, enum ibv_qp_state to, uint32_t mask)
{
	mask &= ~IBV_QP_STATE;
	if (to == IBV_QPS_RESET || to == IBV_QPS_ERR)
		return !mask && (to == IBV_QPS_RESET || qp->state != IBV_QPS_RESET);
	for (size_t i = 0; i < G_N_ELEMENTS(transitions); i++)
		if (transitions[i].from == qp->state && transitions[i].to == to)
			return qp->service > SERVICE_UD ||
			       (mask & ~transitions[i].optional[qp->service]) ==
				       transitions[i].required[qp->service];
	return false;
}

/* On RoCE the kernel finds the peer's MAC address now, and times out if nobody answers. */
static int check_address(const struct adapter *adapter, const struct address *address, bool resolve)
{
	const struct adapter *peer = route(adapter, address);

	if (!address->global)
		return adapter->roce ? EINVAL : 0;
	if (address->source_gid >= gid_table_length(adapter))
		return EINVAL;
	if (!gid_at(adapter, address->source_gid))
		return ENODATA;
	if (adapter->roce && resolve && (!peer || peer->link_down || adapter->link_down))
		return ETIMEDOUT;
	return 0;
}

static void set_attributes(struct qp *qp, const struct ib_uverbs_modify_qp *request)
{
#define SET(bit, field, value)                 \
	if (request->attr_mask & IBV_QP_##bit) \
	qp->field = request->value
	SET(ACCESS_FLAGS, access, qp_access_flags);
	SET(QKEY, qkey, qkey);
	SET(PATH_MTU, mtu, path_mtu);
	SET(DEST_QPN, remote_qpn, dest_qp_num);
	SET(RQ_PSN, receive_psn, rq_psn);
	SET(SQ_PSN, send_psn, sq_psn);
	SET(TIMEOUT, timeout, timeout & 0x1f);
	SET(RETRY_CNT, retry_count, retry_cnt & 7);
	SET(RNR_RETRY, rnr_retry, rnr_retry & 7);
	SET(MIN_RNR_TIMER, min_rnr_timer, min_rnr_timer & 0x1f);
	SET(MAX_QP_RD_ATOMIC, read_depth, max_rd_atomic);
	SET(MAX_DEST_RD_ATOMIC, responder_depth, max_dest_rd_atomic);
#undef SET
}

static bool in_range(const struct ib_uverbs_modify_qp *request)
{
	uint32_t mask = request->attr_mask;

	return !(mask & IBV_QP_PORT && request->port_num != 1) &&
	       !(mask & IBV_QP_PKEY_INDEX && request->pkey_index) &&
	       !(mask & IBV_QP_PATH_MTU && (!request->path_mtu || request->path_mtu > PORT_MTU)) &&
	       !(mask & IBV_QP_MAX_QP_RD_ATOMIC && request->max_rd_atomic > MAX_READ_DEPTH) &&
	       !(mask & IBV_QP_MAX_DEST_RD_ATOMIC && request->max_dest_rd_atomic > MAX_READ_DEPTH);
}

int modify_qp(struct call *call, struct command command)
{
	const struct ib_uverbs_modify_qp *request = command.in;
	struct mlx5_ib_modify_qp_resp *driver = command.driver_out;
	struct qp *qp = by_handle(call->context, KIND_QP, request->qp_handle);
	struct address path = { .lid = request->dest.dlid,
				.global = request->dest.is_global,
				.source_gid = request->dest.sgid_index };
	enum ibv_qp_state to;
	int error;

	if (!qp)
		return EINVAL;
	to = request->attr_mask & IBV_QP_STATE ? request->qp_state : qp->state;
	if (!may_change(qp, to, request->attr_mask) || !in_range(request))
		return EINVAL;
	if (call->adapter->dead && to != IBV_QPS_RESET && to != IBV_QPS_ERR)
		return EIO;
	if (request->attr_mask & IBV_QP_AV) {
		memcpy(&path.gid, request->dest.dgid, sizeof(path.gid));
		error = check_address(call->adapter, &path, qp->service < SERVICE_UD);
		if (error)
			return error;
		qp->path = path;
	}
	set_attributes(qp, request);
	qp_set_state(qp, to);
	driver->response_length = sizeof(*driver);
	driver->dctn = qp->object.number;
	return 0;
}

int query_qp(struct call *call, struct command command)
{
	const struct ib_uverbs_query_qp *request = command.in;
	struct ib_uverbs_query_qp_resp *response = command.out;
	const struct qp *qp = by_handle(call->context, KIND_QP, request->qp_handle);

	if (!qp)
		return EINVAL;
	*response = (struct ib_uverbs_query_qp_resp){
		.dest = { .dlid = qp->path.lid,
			  .is_global = qp->path.global,
			  .sgid_index = qp->path.source_gid,
			  .port_num = 1 },
		.qkey = qp->qkey,
		.rq_psn = qp->receive_psn,
		.sq_psn = qp->send_psn,
		.dest_qp_num = qp->remote_qpn,
		.qp_access_flags = qp->access,
		.qp_state = qp->state,
		.cur_qp_state = qp->state,
		.path_mtu = qp->mtu,
		.max_rd_atomic = qp->read_depth,
		.max_dest_rd_atomic = qp->responder_depth,
		.min_rnr_timer = qp->min_rnr_timer,
		.port_num = 1,
		.timeout = qp->timeout,
		.retry_cnt = qp->retry_count,
		.rnr_retry = qp->rnr_retry,
		.max_recv_wr = qp->rq.ring.count,
	};
	memcpy(response->dest.dgid, &qp->path.gid, sizeof(qp->path.gid));
	return 0;
}

/* Only RoCE comes here: libmlx5 builds an InfiniBand address handle by itself. */
int create_ah(struct call *call, struct command command)
{
	const struct ib_uverbs_create_ah *request = command.in;
	struct ib_uverbs_create_ah_resp *response = command.out;
	struct mlx5_ib_create_ah_resp *driver = command.driver_out;
	struct object *pd = by_handle(call->context, KIND_PD, request->pd_handle), *ah;
	struct address to = { .global = request->attr.is_global,
			      .source_gid = request->attr.grh.sgid_index };
	const struct adapter *peer;
	int error;

	memcpy(&to.gid, request->attr.grh.dgid, sizeof(to.gid));
	error = pd ? check_address(call->adapter, &to, true) : EINVAL;
	peer = route(call->adapter, &to);
	if (error || !peer)
		return error ?: EINVAL;
	ah = NEW_OBJECT(call, KIND_AH, struct object);
	ah->pd = object_use(ah, pd);
	response->ah_handle = ah->handle;
	driver->response_length = sizeof(*driver);
	memcpy(driver->dmac, (uint8_t[]){ 0x02, 0, 0, 0, peer->host, peer->index },
	       sizeof(driver->dmac));
	return 0;
}
