/* The firmware commands that programs send through DEVX. */
#include <errno.h>
#include <string.h>

#include "tests/mlx5/device/kernel.h"
#include "tests/mlx5/device/prm.h"
#include "tests/mlx5/device/transport.h"

#define GET(...) prm_get(in, __VA_ARGS__)
#define CAPABILITIES_OFFSET 16
#define ACCESS_MODE_KSM 3
#define WQ_TYPE_LINKED_LIST 0

enum {
	ST_RC = 0,
	ST_UC = 1,
	ST_UD = 2,
	ST_DCI = 5
};

enum {
	RQ_TYPE_OWN = 0,
	RQ_TYPE_SHARED = 1
};

/* A command may name only the objects of its own context. */
static void *own(const struct call *call, enum kind kind, uint32_t number)
{
	struct object *object = by_number(call->adapter, kind, number);

	return object && object->context == call->context ? object : NULL;
}

/* Returns 0 unless the bytes lie within the UMEM. */
static uint64_t in_umem(const struct call *call, uint32_t id, uint64_t offset, uint64_t size)
{
	const struct range *umem = own(call, KIND_UMEM, id);

	return umem && offset + size <= umem->length ? umem->address + offset : 0;
}

static uint32_t remote_access(bool read, bool write, bool atomic)
{
	return (read ? IBV_ACCESS_REMOTE_READ : 0) | (write ? IBV_ACCESS_REMOTE_WRITE : 0) |
	       (atomic ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

static uint8_t create_cq(struct call *call, const void *in, struct object **object)
{
	struct ring ring = { .count = 1U << GET(CQC_LOG_CQ_SIZE),
			     .stride = GET(CQC_CQE_SZ) ? 128 : 64 };
	uint64_t doorbell = in_umem(call, GET(CQC_DBR_UMEM_ID), GET(CQC_DBR_ADDR), 8);
	struct cq *cq;

	ring.address = in_umem(call, GET(CREATE_CQ_IN_CQ_UMEM_ID), GET(CREATE_CQ_IN_CQ_UMEM_OFFSET),
			       (uint64_t)ring.count * ring.stride);
	if (!ring.address || !doorbell)
		return STAT_BAD_PARAM_ERR;
	cq = NEW_OBJECT(call, KIND_CQ, struct cq);
	cq->ring = ring;
	cq->doorbell = doorbell;
	cq->ignore_overrun = GET(CQC_OI);
	cq_start(cq);
	*object = &cq->object;
	return STAT_OK;
}

static uint8_t create_rmp(struct call *call, const void *in, struct object **object)
{
	struct ring ring = { .count = 1U << GET(WQ_LOG_WQ_SZ),
			     .stride = 1U << GET(WQ_LOG_WQ_STRIDE) };
	uint64_t doorbell = in_umem(call, GET(WQ_DBR_UMEM_ID), GET(WQ_DBR_ADDR), 8);
	struct object *pd = own(call, KIND_PD, GET(WQ_PD));
	struct srq *srq;

	ring.address = in_umem(call, GET(WQ_WQ_UMEM_ID), 0, (uint64_t)ring.count * ring.stride);
	if (!pd)
		return STAT_BAD_RES_ERR;
	if (!ring.address || !doorbell || ring.stride < SEGMENT_SIZE)
		return STAT_BAD_PARAM_ERR;
	srq = NEW_OBJECT(call, KIND_SRQ, struct srq);
	srq->object.pd = object_use(&srq->object, pd);
	srq->queue = (struct receive_queue){ ring, doorbell };
	srq->linked_list = GET(WQ_WQ_TYPE) == WQ_TYPE_LINKED_LIST;
	*object = &srq->object;
	return STAT_OK;
}

static uint8_t create_devx_qp(struct call *call, const void *in, struct object **object)
{
	unsigned type = GET(QPC_ST), rq_type = GET(QPC_RQ_TYPE);
	struct object *pd = own(call, KIND_PD, GET(QPC_PD));
	struct cq *send_cq = own(call, KIND_CQ, GET(QPC_CQN_SND));
	struct cq *receive_cq = own(call, KIND_CQ, GET(QPC_CQN_RCV));
	struct srq *srq = own(call, KIND_SRQ, GET(QPC_SRQN_RMPN_XRQN));
	bool has_rq = rq_type == RQ_TYPE_OWN && type != ST_DCI, shares = rq_type == RQ_TYPE_SHARED;
	struct ring rq = { .count = has_rq ? 1U << GET(QPC_LOG_RQ_SIZE) : 0,
			   .stride = SEGMENT_SIZE << GET(QPC_LOG_RQ_STRIDE) };
	struct ring sq = { .count = GET(QPC_NO_SQ) ? 0 : 1U << GET(QPC_LOG_SQ_SIZE),
			   .stride = MLX5_SEND_WQE_BB };
	uint64_t doorbell = in_umem(call, GET(QPC_DBR_UMEM_ID), GET(QPC_DBR_ADDR), 8);
	struct qp *qp;

	rq.address = in_umem(call, GET(CREATE_QP_IN_WQ_UMEM_ID), GET(CREATE_QP_IN_WQ_UMEM_OFFSET),
			     rq.count * rq.stride + sq.count * sq.stride);
	sq.address = rq.address + rq.count * rq.stride;
	if (!pd || (sq.count && !send_cq) || ((has_rq || shares) && !receive_cq) ||
	    (shares && !srq))
		return STAT_BAD_RES_ERR;
	if (!doorbell || (!rq.address && (rq.count || sq.count)) ||
	    (type > ST_UD && type != ST_DCI))
		return STAT_BAD_PARAM_ERR;
	qp = NEW_OBJECT(call, KIND_QP, struct qp);
	qp->service = type == ST_RC   ? SERVICE_RC
		      : type == ST_UC ? SERVICE_UC
		      : type == ST_UD ? SERVICE_UD
				      : SERVICE_DCI;
	qp->object.pd = object_use(&qp->object, pd);
	qp->send_cq = object_use(&qp->object, send_cq);
	qp->receive_cq = object_use(&qp->object, receive_cq);
	qp->srq = object_use(&qp->object, shares ? srq : NULL);
	qp->user_index = GET(QPC_USER_INDEX);
	qp->rq = (struct receive_queue){ rq, doorbell };
	qp->sq = sq;
	*object = &qp->object;
	return STAT_OK;
}

static uint8_t create_dct(struct call *call, const void *in, struct object **object)
{
	struct object *pd = own(call, KIND_PD, GET(DCTC_PD));
	struct cq *cq = own(call, KIND_CQ, GET(DCTC_CQN));
	struct srq *srq = own(call, KIND_SRQ, GET(DCTC_SRQN_XRQN));
	struct qp *dct;

	if (!pd || !cq || !srq)
		return STAT_BAD_RES_ERR;
	dct = NEW_OBJECT(call, KIND_QP, struct qp);
	dct->service = SERVICE_DCT;
	dct->state = IBV_QPS_RTR;
	dct->object.pd = object_use(&dct->object, pd);
	dct->receive_cq = object_use(&dct->object, cq);
	dct->srq = object_use(&dct->object, srq);
	dct->user_index = GET(DCTC_USER_INDEX);
	dct->access = remote_access(GET(DCTC_RRE), GET(DCTC_RWE), GET(DCTC_RAE));
	dct->min_rnr_timer = GET(DCTC_MIN_RNR_NAK);
	dct->dc_key = GET(DCTC_DC_ACCESS_KEY);
	*object = &dct->object;
	return STAT_OK;
}

static uint8_t create_mkey(struct call *call, const void *in, struct object **object)
{
	uint32_t count = GET(CREATE_MKEY_IN_TRANSLATIONS_OCTWORD_ACTUAL_SIZE);
	unsigned mode = GET(MKC_ACCESS_MODE_4_2) << 2 | GET(MKC_ACCESS_MODE_1_0);
	struct object *pd = own(call, KIND_PD, GET(MKC_PD));
	struct mkey *mkey;

	if (!pd)
		return STAT_BAD_RES_ERR;
	/* A free key covers nothing until a UMR request fills it in, which is not emulated. */
	if (!GET(MKC_FREE) && (!count || mode != ACCESS_MODE_KSM))
		return STAT_BAD_PARAM_ERR;
	mkey = object_new(call->context, call->pid, KIND_MKEY,
			  sizeof(*mkey) + count * sizeof(struct piece));
	mkey->object.pd = object_use(&mkey->object, pd);
	mkey->key = mkey->object.number << 8 | GET(MKC_MKEY_7_0);
	mkey->access = remote_access(GET(MKC_RR), GET(MKC_RW), GET(MKC_A)) |
		       (GET(MKC_LW) ? IBV_ACCESS_LOCAL_WRITE : 0);
	mkey->iova = GET(MKC_START_ADDR);
	mkey->length = GET(MKC_LEN);
	mkey->piece_size = 1ULL << GET(MKC_LOG_PAGE_SIZE);
	mkey->piece_count = count;
	for (uint32_t i = 0; i < count; i++)
		mkey->pieces[i] = (struct piece){ GET(KLM_MKEY(i)), GET(KLM_ADDRESS(i)) };
	*object = &mkey->object;
	return STAT_OK;
}

static uint8_t modify_devx_qp(struct qp *qp, const void *in)
{
	uint32_t access = remote_access(GET(QPC_RRE), GET(QPC_RWE), GET(QPC_RAE));
	enum ibv_qp_state state = IBV_QPS_INIT + (GET(IN_OPCODE) - OP_RST2INIT_QP);

	if (qp->state != state - 1)
		return STAT_BAD_QP_STATE_ERR;
	if (state == IBV_QPS_INIT) {
		qp->access = access;
		qp->qkey = GET(QPC_Q_KEY);
	} else if (state == IBV_QPS_RTR) {
		if (GET(QPC_MTU) < IBV_MTU_256 || GET(QPC_MTU) > PORT_MTU)
			return STAT_BAD_PARAM_ERR;
		qp->access |= access;
		qp->mtu = GET(QPC_MTU);
		qp->remote_qpn = GET(QPC_REMOTE_QPN);
		qp->receive_psn = GET(QPC_NEXT_RCV_PSN);
		qp->min_rnr_timer = GET(QPC_MIN_RNR_NAK);
		qp->path = (struct address){ .lid = GET(ADS_RLID),
					     .global = GET(ADS_GRH),
					     .source_gid = GET(ADS_SRC_ADDR_INDEX) };
		memcpy(&qp->path.gid, (const char *)in + ADS_RGID_RIP_BYTE, sizeof(qp->path.gid));
	} else {
		qp->send_psn = GET(QPC_NEXT_SEND_PSN);
		qp->timeout = GET(ADS_ACK_TIMEOUT);
		qp->retry_count = GET(QPC_RETRY_COUNT);
		qp->rnr_retry = GET(QPC_RNR_RETRY);
	}
	qp_set_state(qp, state);
	return STAT_OK;
}

/* The firmware numbers the states that we have as verbs does. */
static void query_devx_qp(const struct qp *qp, void *out)
{
	prm_set(out, QPC_STATE, qp->state);
	prm_set(out, QPC_MTU, qp->mtu);
	prm_set(out, QPC_REMOTE_QPN, qp->remote_qpn);
	prm_set(out, ADS_GRH, qp->path.global);
	prm_set(out, ADS_RLID, qp->path.lid);
	prm_set(out, ADS_SRC_ADDR_INDEX, qp->path.source_gid);
	prm_set(out, ADS_VHCA_PORT_NUM, 1);
	memcpy((char *)out + ADS_RGID_RIP_BYTE, &qp->path.gid, sizeof(qp->path.gid));
}

static uint8_t run_on_qp(struct qp *qp, const void *in, void *out)
{
	switch (GET(IN_OPCODE)) {
	case OP_RST2INIT_QP ... OP_RTR2RTS_QP:
		return modify_devx_qp(qp, in);
	case OP_2ERR_QP:
		qp_set_state(qp, IBV_QPS_ERR);
		return STAT_OK;
	case OP_2RST_QP:
		qp_set_state(qp, IBV_QPS_RESET);
		return STAT_OK;
	case OP_QUERY_QP:
		query_devx_qp(qp, out);
		return STAT_OK;
	default:
		return STAT_BAD_OP_ERR;
	}
}

static const struct {
	enum firmware_opcode opcode;
	enum kind kind;
	uint8_t (*create)(struct call *call, const void *in, struct object **object);
} creators[] = {
	{ OP_CREATE_CQ, KIND_CQ, create_cq },	    { OP_CREATE_RMP, KIND_SRQ, create_rmp },
	{ OP_CREATE_QP, KIND_QP, create_devx_qp },  { OP_CREATE_DCT, KIND_QP, create_dct },
	{ OP_CREATE_MKEY, KIND_MKEY, create_mkey },
};

static uint8_t run(struct call *call, struct object **object, const void *in, size_t length,
		   void *out)
{
	unsigned opcode = GET(IN_OPCODE);
	uint8_t status;

	if (*object)
		return (*object)->kind == KIND_QP ? run_on_qp((struct qp *)*object, in, out)
						  : STAT_BAD_OP_ERR;
	if (opcode == OP_QUERY_HCA_CAP)
		query_capabilities(call->adapter, GET(IN_OP_MOD) >> 1,
				   (char *)out + CAPABILITIES_OFFSET);
	if (opcode == OP_QUERY_HCA_CAP || opcode == OP_QUERY_LAG)
		return STAT_OK;
	if (opcode == OP_CREATE_MKEY &&
	    KLM(GET(CREATE_MKEY_IN_TRANSLATIONS_OCTWORD_ACTUAL_SIZE)) > 8 * length)
		return STAT_BAD_INP_LEN_ERR;
	for (size_t i = 0; i < G_N_ELEMENTS(creators); i++) {
		if (creators[i].opcode != opcode)
			continue;
		status = resource_status(call->adapter, creators[i].kind)
				 ?: creators[i].create(call, in, object);
		if (status == STAT_OK) {
			(*object)->devx = true;
			prm_set(out, OUT_NUMBER, (*object)->number);
		}
		return status;
	}
	return STAT_BAD_OP_ERR;
}

int run_firmware(struct call *call, struct object **object, const void *in, size_t length,
		 void *out)
{
	unsigned opcode = GET(IN_OPCODE);
	uint8_t status;

	if (!call->context->devx)
		return EINVAL;
	if (call->adapter->dead && opcode != OP_2ERR_QP && opcode != OP_2RST_QP)
		return EIO;
	status = run(call, object, in, length, out);
	g_debug("firmware command %#x: status %#x", opcode, status);
	if (status == STAT_OK)
		return 0;
	/* A real syndrome is an opaque number for the check that failed. Ours can be predicted. */
	prm_set(out, OUT_STATUS, status);
	prm_set(out, OUT_SYNDROME, opcode << 8 | status);
	return EREMOTEIO;
}
