/* Checks an arriving request, carries it out, and consumes a receive WQE if it needs one. */
#include <netinet/ip.h>
#include <string.h>

#include "tests/mlx5/device/transport.h"

#define MAX_RECEIVE_SEGMENTS 32
#define PSN_MASK 0xffffff
#define NEXT_HEADER_TRANSPORT 0x1b

/* In a CQE's flags_rqpn. On RoCE, the bits of the service level give the packet's type. */
#define CQE_GRH_IN_BUFFER (1 << 28)
#define CQE_ROCE_UDP (1 << 27)
#define CQE_ROCE_IPV4 (1 << 25)
#define CQE_ROCE_IPV6 (1 << 24)

/* Writes the data `offset` bytes into a scatter list. */
int scatter(const struct object *pd, const struct mlx5_wqe_data_seg *segments, size_t count,
	    size_t offset, void *data, size_t length)
{
	for (size_t i = 0; length && i < count && be32toh(segments[i].lkey) != MLX5_INVALID_LKEY;
	     i++) {
		size_t size = be32toh(segments[i].byte_count), skipped = MIN(offset, size);
		struct transfer part = { be32toh(segments[i].lkey),
					 be64toh(segments[i].addr) + skipped, data,
					 MIN(size - skipped, length), true };

		if (!transfer(pd, part, IBV_ACCESS_LOCAL_WRITE))
			return SYNDROME(LOCAL_PROT);
		offset -= skipped;
		data = (char *)data + part.length;
		length -= part.length;
	}
	return length ? SYNDROME(LOCAL_LENGTH) : DELIVERED;
}

static uint16_t receives_posted(const struct qp *qp)
{
	const struct receive_queue *queue = qp->srq ? &qp->srq->queue : &qp->rq;

	if (!queue->ring.count || !owner_lives(&qp->object))
		return 0;
	return read_doorbell(&qp->object, queue->doorbell, MLX5_RCV_DBR) - queue->ring.next;
}

/* Returns whether there was anything to flush. */
bool flush_receive_queue(struct qp *qp)
{
	uint16_t count = qp->state == IBV_QPS_ERR && !qp->srq ? receives_posted(qp) : 0;

	for (unsigned i = 0; i < count; i++)
		fail_receive(qp, qp->rq.ring.next++, SYNDROME(WR_FLUSH));
	return count;
}

struct receive {
	struct mlx5_wqe_data_seg wqe[MAX_RECEIVE_SEGMENTS];
	const struct mlx5_wqe_data_seg *segments;
	size_t count;
	uint16_t counter;
	const struct object *pd;
};

/* An SRQ's WQE begins with a link to the next one, which a cyclic SRQ ignores. */
static void take_receive(struct qp *qp, struct receive *receive)
{
	struct srq *srq = qp->srq;
	struct ring *ring = srq ? &srq->queue.ring : &qp->rq.ring;
	size_t size = MIN(ring->stride, sizeof(receive->wqe));
	struct mlx5_wqe_srq_next_seg link;

	receive->counter = srq && srq->linked_list ? srq->list_head : ring->next;
	dma_read(qp->object.pid,
		 ring->address + (uint64_t)(receive->counter % ring->count) * ring->stride,
		 receive->wqe, size);
	ring->next++;
	receive->segments = receive->wqe + !!srq;
	receive->count = size / SEGMENT_SIZE - !!srq;
	receive->pd = srq ? srq->object.pd : qp->object.pd;
	if (!srq)
		return;
	memcpy(&link, receive->wqe, sizeof(link));
	srq->list_head = be16toh(link.next_wqe_index);
	if (srq->limit && receives_posted(qp) < srq->limit) {
		srq->limit = 0;
		raise_event(&srq->object, IBV_EVENT_SRQ_LIMIT_REACHED);
	}
}

/* RoCE v2 over IPv4 puts the IP header in the last 20 bytes of the room for the GRH. */
static void make_ipv4_header(struct ibv_grh *grh)
{
	union {
		struct iphdr header;
		uint16_t words[10];
	} ip = { .header = { .version = 4, .ihl = 5, .ttl = 64, .protocol = IPPROTO_UDP } };
	uint32_t sum = 0;

	memcpy(&ip.header.saddr, grh->sgid.raw + 12, 4);
	memcpy(&ip.header.daddr, grh->dgid.raw + 12, 4);
	for (size_t i = 0; i < G_N_ELEMENTS(ip.words); i++)
		sum += ip.words[i];
	ip.header.check = ~(sum % 0xffff);
	memset(grh, 0, sizeof(*grh));
	memcpy((char *)(grh + 1) - sizeof(ip), &ip, sizeof(ip));
}

/* Returns the CQE's flags for the packet's global route header, or 0 if it has none. */
static uint32_t make_grh(const struct packet *packet, struct ibv_grh *grh)
{
	const struct adapter *from = packet->sender->object.context->adapter;
	const struct gid *source = gid_at(from, packet->to.source_gid);

	if (!from->roce && !packet->to.global)
		return 0;
	*grh = (struct ibv_grh){ .version_tclass_flow = htobe32(6 << 28),
				 .paylen = htobe16(packet->length),
				 .next_hdr = NEXT_HEADER_TRANSPORT,
				 .sgid = source->value,
				 .dgid = packet->to.gid };
	if (source->type != IBV_GID_TYPE_ROCE_V2)
		return CQE_GRH_IN_BUFFER;
	grh->next_hdr = IPPROTO_UDP;
	if (source->value.global.subnet_prefix)
		return CQE_GRH_IN_BUFFER | CQE_ROCE_UDP | CQE_ROCE_IPV6;
	make_ipv4_header(grh);
	return CQE_GRH_IN_BUFFER | CQE_ROCE_UDP | CQE_ROCE_IPV4;
}

/* A DCT serves many peers, so one peer's bad request does not break it. */
static void break_qp(struct qp *qp)
{
	if (qp->service != SERVICE_DCT)
		qp_set_state(qp, IBV_QPS_ERR);
}

/* An error that no receive WQE can report is an asynchronous event at the responder. */
static int refuse(struct qp *qp, int syndrome)
{
	bool access = syndrome == SYNDROME(REMOTE_ACCESS);

	if (!owner_lives(&qp->object) || qp->service == SERVICE_UC)
		return NO_ANSWER;
	if (access)
		counter_add(qp->object.context->adapter, "resp_remote_access_errors", 1);
	if (qp->service != SERVICE_DCT)
		raise_event(&qp->object, access ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
	break_qp(qp);
	return syndrome;
}

static int complete_receive(struct qp *qp, const struct packet *packet)
{
	const struct object *sender = &packet->sender->object;
	struct ibv_grh grh;
	size_t grh_room = qp->service == SERVICE_UD ? sizeof(grh) : 0;
	uint32_t grh_flags = grh_room ? make_grh(packet, &grh) : 0;
	struct receive receive = { 0 };
	struct mlx5_cqe64 cqe = { .slid = htobe16(sender->context->adapter->lid),
				  .flags_rqpn = htobe32(grh_flags | sender->number) };
	int result = DELIVERED;

	take_receive(qp, &receive);
	if (grh_flags)
		result = scatter(receive.pd, receive.segments, receive.count, 0, &grh, sizeof(grh));
	if (result == DELIVERED && !packet->access)
		result = scatter(receive.pd, receive.segments, receive.count, grh_room,
				 packet->data, packet->length);
	if (result != DELIVERED) {
		if (!owner_lives(&qp->object))
			return NO_ANSWER;
		fail_receive(qp, receive.counter, result);
		break_qp(qp);
		return result == SYNDROME(LOCAL_LENGTH) ? SYNDROME(REMOTE_INVAL_REQ)
							: SYNDROME(REMOTE_OP);
	}
	cqe.srqn_uidx = htobe32(qp->user_index);
	cqe.imm_inval_pkey = packet->opcode == MLX5_OPCODE_SEND ? 0 : packet->immediate;
	cqe.byte_cnt = htobe32(grh_room + packet->length);
	cqe.sop_drop_qpn = htobe32(qp->object.number);
	cqe.wqe_counter = htobe16(receive.counter);
	complete(qp->receive_cq, &cqe,
		 packet->access			      ? MLX5_CQE_RESP_WR_IMM
		 : packet->opcode == MLX5_OPCODE_SEND ? MLX5_CQE_RESP_SEND
						      : MLX5_CQE_RESP_SEND_IMM,
		 packet->solicited);
	return DELIVERED;
}

static uint64_t atomic_result(const struct packet *packet, uint64_t old)
{
	uint64_t operand = packet->swap_or_add, boundaries = packet->compare;

	if (packet->opcode == MLX5_OPCODE_ATOMIC_CS ||
	    packet->opcode == MLX5_OPCODE_ATOMIC_MASKED_CS)
		return (old ^ packet->compare) & packet->compare_mask
			       ? old
			       : (old & ~packet->swap_mask) | (operand & packet->swap_mask);
	/* In a masked addition, no carry leaves a bit that is marked as a boundary. */
	return ((old & ~boundaries) + (operand & ~boundaries)) ^ ((old ^ operand) & boundaries);
}

static int do_atomic(struct qp *qp, struct packet *packet)
{
	uint64_t old = 0, new;
	struct transfer target = { packet->rkey, packet->address, &old, packet->length, false };

	if (packet->address % packet->length)
		return refuse(qp, SYNDROME(REMOTE_INVAL_REQ));
	if (!transfer(qp->object.pd, target, packet->access))
		return refuse(qp, SYNDROME(REMOTE_ACCESS));
	new = atomic_result(packet, old);
	target.data = &new;
	target.write = true;
	transfer(qp->object.pd, target, packet->access);
	/* The capabilities promise the host's byte order only for answers of 8 bytes. */
	if (packet->length == 4)
		old = htobe32(old);
	memcpy(packet->data, &old, packet->length);
	return DELIVERED;
}

static bool accepts(const struct qp *qp, const struct packet *packet)
{
	const struct qp *sender = packet->sender;
	const struct adapter *adapter = qp->object.context->adapter;

	if (qp->state != IBV_QPS_RTR && qp->state != IBV_QPS_RTS)
		return false;
	if (sender->service == SERVICE_DCI)
		return qp->service == SERVICE_DCT && qp->dc_key == packet->access_key;
	if (qp->service != sender->service)
		return false;
	if (qp->service == SERVICE_UD)
		return qp->qkey == packet->access_key;
	/* A QP that is connected elsewhere would send its acknowledgement there. */
	if (qp->remote_qpn != sender->object.number ||
	    route(adapter, &qp->path) != sender->object.context->adapter)
		return false;
	if (qp->service == SERVICE_UC || !((qp->receive_psn ^ sender->send_psn) & PSN_MASK))
		return true;
	counter_add(adapter, "out_of_sequence", 1);
	return false;
}

int respond(struct adapter *adapter, struct packet *packet)
{
	struct qp *qp = by_number(adapter, KIND_QP, packet->qpn);
	bool needs_receive = !packet->access || packet->opcode == MLX5_OPCODE_RDMA_WRITE_IMM;
	struct transfer target = { packet->rkey, packet->address, packet->data, packet->length,
				   packet->access == IBV_ACCESS_REMOTE_WRITE };

	if (!qp || !accepts(qp, packet) || !owner_lives(&qp->object))
		return NO_ANSWER;
	if (needs_receive && !receives_posted(qp)) {
		counter_add(adapter, "out_of_buffer", 1);
		packet->rnr_timer = qp->min_rnr_timer;
		return owner_lives(&qp->object) ? RNR_NAK : NO_ANSWER;
	}
	if (packet->access & ~qp->access)
		return refuse(qp, SYNDROME(REMOTE_INVAL_REQ));
	if (packet->access == IBV_ACCESS_REMOTE_ATOMIC)
		return do_atomic(qp, packet);
	if (packet->access && !transfer(qp->object.pd, target, packet->access))
		return refuse(qp, SYNDROME(REMOTE_ACCESS));
	return needs_receive ? complete_receive(qp, packet) : DELIVERED;
}
