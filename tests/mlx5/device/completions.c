/* Writes CQEs, and raises the event of a CQ that is armed. */
#include "tests/mlx5/device/transport.h"

#define INDEX_MASK 0xffffff
#define CQE_SOLICITED 0x2
#define NEVER_ARMED 0xffffffff

enum {
	CONSUMER_WORD,
	ARMING_WORD
};

/* A CQ's first arming stores 0 in the doorbell record. Another value there makes that visible. */
void cq_start(struct cq *cq)
{
	cq->arming = cq->spent_arming = NEVER_ARMED;
	dma_write(cq->object.pid, cq->doorbell + ARMING_WORD * sizeof(cq->arming), &cq->arming,
		  sizeof(cq->arming));
}

/* An arming names a consumer index, and fires once there is a wanted CQE at or beyond it. */
static void notify(struct cq *cq)
{
	uint32_t newest = cq->arming & MLX5_CQ_DB_REQ_NOT_SOL ? cq->last_solicited : cq->ring.next;
	uint32_t unread = (newest - cq->arming) & INDEX_MASK;

	if (cq->arming == cq->spent_arming || !unread || unread > INDEX_MASK / 2)
		return;
	cq->spent_arming = cq->arming;
	raise_completion_event(cq);
}

void cq_read_arming(struct cq *cq)
{
	if (!cq->channel && !cq->object.subscription.channel)
		return;
	cq->arming = read_doorbell(&cq->object, cq->doorbell, ARMING_WORD);
	notify(cq);
}

static bool seems_full(const struct cq *cq)
{
	return !cq->ignore_overrun &&
	       ((cq->ring.next - cq->consumed) & INDEX_MASK) >= cq->ring.count;
}

void complete(struct cq *cq, struct mlx5_cqe64 *cqe, unsigned opcode, bool solicited)
{
	struct ring *ring = &cq->ring;
	/* In an entry of 128 bytes, the CQE is the second half. */
	uint64_t end = ring->address + (uint64_t)(ring->next % ring->count + 1) * ring->stride;

	if (cq->overrun)
		return;
	if (seems_full(cq))
		cq->consumed = read_doorbell(&cq->object, cq->doorbell, CONSUMER_WORD);
	if (seems_full(cq)) {
		cq->overrun = true;
		raise_event(&cq->object, IBV_EVENT_CQ_ERR);
		return;
	}
	cqe->op_own = opcode << 4 | (solicited ? CQE_SOLICITED : 0) | !!(ring->next & ring->count);
	dma_write(cq->object.pid, end - sizeof(*cqe), cqe, sizeof(*cqe));
	ring->next++;
	if (solicited || opcode == MLX5_CQE_REQ_ERR || opcode == MLX5_CQE_RESP_ERR)
		cq->last_solicited = ring->next;
	notify(cq);
}

/* No table of vendor syndromes is published. README.md says where these come from. */
static const struct {
	uint8_t vendor_syndrome;
	const char *requester_counter;
} errors[] = {
	[SYNDROME(LOCAL_LENGTH)] = { 0xd7, NULL },
	[SYNDROME(LOCAL_QP_OP)] = { 0x61, NULL },
	[SYNDROME(LOCAL_PROT)] = { 0x52, NULL },
	[SYNDROME(WR_FLUSH)] = { 0xf9, "req_cqe_flush_error" },
	[SYNDROME(REMOTE_INVAL_REQ)] = { 0x8a, "req_remote_invalid_request" },
	[SYNDROME(REMOTE_ACCESS)] = { 0x88, "req_remote_access_errors" },
	[SYNDROME(REMOTE_OP)] = { 0x89, NULL },
	[SYNDROME(TRANSPORT_RETRY_EXC)] = { 0x81, "req_transport_retries_exceeded" },
	[SYNDROME(RNR_RETRY_EXC)] = { 0x87, "req_rnr_retries_exceeded" },
};

union any_cqe {
	struct mlx5_err_cqe error;
	struct mlx5_cqe64 plain;
};

static union any_cqe error_cqe(const struct qp *qp, uint8_t opcode, uint16_t counter,
			       uint8_t syndrome)
{
	return (union any_cqe){ .error = { .srqn = htobe32(qp->user_index),
					   .vendor_err_synd = errors[syndrome].vendor_syndrome,
					   .syndrome = syndrome,
					   .s_wqe_opcode_qpn =
						   htobe32(opcode << 24 | qp->object.number),
					   .wqe_counter = htobe16(counter) } };
}

/* The counters move first, so that whoever polls the CQE finds them moved. */
void fail_send(struct qp *qp, uint8_t opcode, uint8_t syndrome)
{
	union any_cqe cqe = error_cqe(qp, opcode, qp->sq.next, syndrome);
	const struct adapter *adapter = qp->object.context->adapter;

	counter_add(adapter, "req_cqe_error", 1);
	if (errors[syndrome].requester_counter)
		counter_add(adapter, errors[syndrome].requester_counter, 1);
	complete(qp->send_cq, &cqe.plain, MLX5_CQE_REQ_ERR, false);
}

void fail_receive(struct qp *qp, uint16_t counter, uint8_t syndrome)
{
	union any_cqe cqe = error_cqe(qp, 0, counter, syndrome);
	const struct adapter *adapter = qp->object.context->adapter;

	counter_add(adapter, "resp_cqe_error", 1);
	if (syndrome == SYNDROME(WR_FLUSH))
		counter_add(adapter, "resp_cqe_flush_error", 1);
	if (syndrome == SYNDROME(LOCAL_LENGTH))
		counter_add(adapter, "resp_local_length_error", 1);
	complete(qp->receive_cq, &cqe.plain, MLX5_CQE_RESP_ERR, false);
}
