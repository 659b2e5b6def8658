/* Reads send WQEs, sends them, and retries or completes them. */
#include <string.h>

#include "tests/mlx5/device/prm.h"
#include "tests/mlx5/device/transport.h"

#define MAX_WQE_SIZE 1024
#define MAX_MESSAGE_SIZE (1 << 30)
#define COMPACT_AV_SIZE 16
#define AV_HAS_GRH (1 << 30)
#define RNR_RETRY_FOREVER 7
#define REQUESTS_PER_TURN 32

struct wqe {
	union {
		struct mlx5_wqe_ctrl_seg control;
		char bytes[MAX_WQE_SIZE + MLX5_SEND_WQE_BB];
	};
	unsigned blocks;
	const char *next, *end; /* The segments that have not been parsed yet. */
};

/* A WQE can wrap around the end of the ring, so it is read block by block. */
static bool fetch(const struct qp *qp, struct wqe *wqe)
{
	unsigned size = 0;

	wqe->blocks = 0;
	do {
		uint64_t slot = (qp->sq.next + wqe->blocks) % qp->sq.count;

		if (!dma_read(qp->object.pid, qp->sq.address + slot * MLX5_SEND_WQE_BB,
			      wqe->bytes + wqe->blocks * MLX5_SEND_WQE_BB, MLX5_SEND_WQE_BB))
			return false;
		size = (be32toh(wqe->control.qpn_ds) & 0x3f) * SEGMENT_SIZE;
	} while (++wqe->blocks * MLX5_SEND_WQE_BB < size);
	wqe->next = wqe->bytes + sizeof(wqe->control);
	wqe->end = wqe->bytes + size;
	return true;
}

static const void *take(struct wqe *wqe, size_t size)
{
	wqe->next += size;
	return wqe->next - size;
}

static void parse_address_vector(struct wqe *wqe, struct packet *packet)
{
	const struct mlx5_wqe_av *av = (const void *)wqe->next;
	bool extended = be32toh(av->dqp_dct) & MLX5_EXTENDED_UD_AV;

	take(wqe, extended ? sizeof(*av) : COMPACT_AV_SIZE);
	packet->qpn = be32toh(av->dqp_dct) & 0xffffff;
	packet->access_key = packet->sender->service == SERVICE_UD ? be32toh(av->key.qkey.qkey)
								   : be64toh(av->key.dc_key);
	packet->to = (struct address){ .lid = be16toh(av->rlid) };
	if (!extended)
		return;
	packet->to.global = be32toh(av->grh_gid_fl) & AV_HAS_GRH;
	packet->to.source_gid = be32toh(av->grh_gid_fl) >> 20;
	memcpy(&packet->to.gid, av->rgid, sizeof(av->rgid));
}

/* A masked atomic has its size in the opcode's modifier, and its masks after its operands. */
static void parse_atomic(struct wqe *wqe, struct packet *packet)
{
	bool masked = packet->opcode >= MLX5_OPCODE_ATOMIC_MASKED_CS;
	bool has_masks = packet->opcode == MLX5_OPCODE_ATOMIC_MASKED_CS;
	unsigned modifier = be32toh(wqe->control.opmod_idx_opcode) >> 24;
	unsigned bits = masked && !(modifier & 7) ? 32 : 64;
	const void *operands = take(wqe, has_masks ? bits / 2 : SEGMENT_SIZE);

	packet->length = bits / 8;
	packet->swap_or_add = prm_get(operands, 0, bits);
	packet->compare =
		packet->opcode == MLX5_OPCODE_ATOMIC_FA ? 0 : prm_get(operands, bits, bits);
	packet->swap_mask = has_masks ? prm_get(operands, 2 * bits, bits) : UINT64_MAX;
	packet->compare_mask = has_masks ? prm_get(operands, 3 * bits, bits) : UINT64_MAX;
}

static bool is_answered_with_data(const struct packet *packet)
{
	return packet->access & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC);
}

/* Collects the payload. For a read or an atomic, it only makes room for the answer. */
static int gather(const struct wqe *wqe, struct packet *packet, GByteArray *payload)
{
	for (const char *at = wqe->next; at < wqe->end;) {
		const struct mlx5_wqe_data_seg *segment = (const void *)at;
		uint32_t length = be32toh(segment->byte_count) & ~MLX5_INLINE_SEG;
		size_t offset = payload->len;

		if (be32toh(segment->byte_count) & MLX5_INLINE_SEG) {
			at += sizeof(struct mlx5_wqe_inl_data_seg);
			if (length > wqe->end - at)
				return SYNDROME(LOCAL_QP_OP);
			g_byte_array_append(payload, (const uint8_t *)at, length);
			at += length;
			at += -(at - wqe->bytes) & (SEGMENT_SIZE - 1);
			continue;
		}
		/* To the adapter, a byte count of 0 means 2 GiB. */
		if (!length || offset + length > MAX_MESSAGE_SIZE)
			return SYNDROME(LOCAL_LENGTH);
		g_byte_array_set_size(payload, offset + length);
		if (!is_answered_with_data(packet) &&
		    !transfer(packet->sender->object.pd,
			      (struct transfer){ be32toh(segment->lkey), be64toh(segment->addr),
						 payload->data + offset, length, false },
			      0))
			return SYNDROME(LOCAL_PROT);
		at += sizeof(*segment);
	}
	if (packet->access == IBV_ACCESS_REMOTE_ATOMIC)
		g_byte_array_set_size(payload, packet->length);
	packet->data = payload->data;
	packet->length = payload->len;
	return DELIVERED;
}

static int parse(struct wqe *wqe, struct packet *packet)
{
	static GByteArray *payload;
	enum service service = packet->sender->service;

	switch (packet->opcode) {
	case MLX5_OPCODE_SEND:
	case MLX5_OPCODE_SEND_IMM:
		break;
	case MLX5_OPCODE_RDMA_WRITE:
	case MLX5_OPCODE_RDMA_WRITE_IMM:
		packet->access = IBV_ACCESS_REMOTE_WRITE;
		break;
	case MLX5_OPCODE_RDMA_READ:
		packet->access = IBV_ACCESS_REMOTE_READ;
		break;
	case MLX5_OPCODE_ATOMIC_CS ... MLX5_OPCODE_ATOMIC_MASKED_FA:
		packet->access = IBV_ACCESS_REMOTE_ATOMIC;
		break;
	default:
		return SYNDROME(LOCAL_QP_OP);
	}
	if ((service == SERVICE_UD && packet->access) ||
	    (service == SERVICE_UC && is_answered_with_data(packet)))
		return SYNDROME(LOCAL_QP_OP);
	if (service == SERVICE_UD || service == SERVICE_DCI)
		parse_address_vector(wqe, packet);
	if (packet->access) {
		const struct mlx5_wqe_raddr_seg *remote = take(wqe, sizeof(*remote));

		packet->address = be64toh(remote->raddr);
		packet->rkey = be32toh(remote->rkey);
	}
	if (packet->access == IBV_ACCESS_REMOTE_ATOMIC)
		parse_atomic(wqe, packet);
	payload = g_byte_array_set_size(payload ?: g_byte_array_new(), 0);
	return gather(wqe, packet, payload);
}

static int execute(struct wqe *wqe, struct packet *packet)
{
	struct qp *qp = packet->sender;
	struct adapter *from = qp->object.context->adapter, *to;
	int result;

	if (packet->opcode == MLX5_OPCODE_NOP)
		return DELIVERED;
	result = parse(wqe, packet);
	if (result != DELIVERED)
		return result;
	if (qp->service == SERVICE_UD && packet->length > 128U << PORT_MTU)
		return SYNDROME(LOCAL_LENGTH);
	to = route(from, &packet->to);
	result = packet_arrives(from, to, packet->length) ? respond(to, packet) : NO_ANSWER;
	if (qp->service == SERVICE_UC || qp->service == SERVICE_UD)
		return DELIVERED;
	if (result != DELIVERED || !is_answered_with_data(packet))
		return result;
	return scatter(qp->object.pd, (const void *)wqe->next,
		       (wqe->end - wqe->next) / SEGMENT_SIZE, 0, packet->data, packet->length);
}

/* The times that the specification gives the 32 values of min_rnr_timer. */
static int64_t rnr_delay(unsigned timer)
{
	if (timer == 1)
		return 10;
	timer = timer ?: 32;
	return (timer % 2 ? 15LL : 10LL) << timer / 2;
}

static void await_ack(struct qp *qp, int64_t now)
{
	int64_t wait =
		MAX((4096LL << qp->timeout) / 1000, qp->object.context->adapter->timer_floor);

	qp->awaiting_ack = true;
	qp->resume_at = qp->timeout ? now + wait : INT64_MAX;
}

/* Makes one attempt. NO_ANSWER and RNR_NAK mean that the request waits for another. */
static int attempt(struct wqe *wqe, struct packet *packet, int64_t now)
{
	struct qp *qp = packet->sender;
	const struct adapter *adapter = qp->object.context->adapter;
	int result;

	if (qp->state == IBV_QPS_ERR)
		return SYNDROME(WR_FLUSH);
	if (qp->awaiting_ack) {
		qp->awaiting_ack = false;
		counter_add(adapter, "local_ack_timeout_err", 1);
		if (qp->timeouts++ == qp->retry_count)
			return SYNDROME(TRANSPORT_RETRY_EXC);
	}
	result = execute(wqe, packet);
	if (result == NO_ANSWER)
		await_ack(qp, now);
	if (result == RNR_NAK) {
		counter_add(adapter, "rnr_nak_retry_err", 1);
		if (qp->rnr_retry != RNR_RETRY_FOREVER && qp->rnr_naks++ == qp->rnr_retry)
			return SYNDROME(RNR_RETRY_EXC);
		qp->resume_at = now + rnr_delay(packet->rnr_timer);
	}
	return result;
}

/* Returns whether the request at the head of the queue has ended. */
static bool run_request(struct qp *qp, int64_t now)
{
	struct packet packet = { .sender = qp, .to = qp->path, .qpn = qp->remote_qpn };
	struct wqe wqe;
	int result;

	if (!fetch(qp, &wqe))
		return false;
	packet.opcode = be32toh(wqe.control.opmod_idx_opcode);
	packet.solicited = wqe.control.fm_ce_se & MLX5_WQE_CTRL_SOLICITED;
	packet.immediate = wqe.control.imm;
	result = attempt(&wqe, &packet, now);
	if (result == NO_ANSWER || result == RNR_NAK)
		return false;
	if (result != DELIVERED) {
		fail_send(qp, packet.opcode, result);
		qp_set_state(qp, IBV_QPS_ERR);
	} else if (wqe.control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE) {
		struct mlx5_cqe64 cqe = {
			.srqn_uidx = htobe32(qp->user_index),
			.byte_cnt = htobe32(packet.length),
			.sop_drop_qpn = htobe32(packet.opcode << 24 | qp->object.number),
			.wqe_counter = htobe16(qp->sq.next),
		};

		complete(qp->send_cq, &cqe, MLX5_CQE_REQ, false);
	}
	qp->timeouts = qp->rnr_naks = 0;
	qp->sq.next += wqe.blocks;
	return true;
}

/* Returns whether any request ended. */
bool run_send_queue(struct qp *qp, int64_t now)
{
	unsigned ended = 0;

	/* What has been posted so far is delayed together, as packets in flight are. */
	if ((uint16_t)qp->sq.next == qp->released && qp->posted != qp->released) {
		qp->released = qp->posted;
		qp->resume_at = now + qp->object.context->adapter->delay;
	}
	while (ended < REQUESTS_PER_TURN && (uint16_t)qp->sq.next != qp->released &&
	       now >= qp->resume_at && run_request(qp, now))
		ended++;
	return ended;
}
