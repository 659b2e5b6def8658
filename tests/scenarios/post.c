/* Posts that are refused, and requests that are malformed. */
#include <sys/mman.h>

#include "alone.h"

#define BURST 64

static struct ibv_send_wr *own_write(struct end *end, uint32_t length)
{
	return request(end, IBV_WR_RDMA_WRITE, length, own_buffer(end));
}

SCENARIO(receive_queue_full, BOTH, ALONE)
{
	struct ibv_recv_wr wr = { 0 }, *bad;
	uint32_t depth, posted = 0;

	create_qp(end);
	depth = end->init.cap.max_recv_wr;
	MUST(is_iwarp(end) || !move_to(end, IBV_QPS_INIT, init_mask));
	wr.sg_list = own_write(end, 8)->sg_list;
	wr.num_sge = 1;
	while (posted < depth + !end->fixed && !ibv_post_recv(end->qp, &wr, &bad))
		posted++;
	MUST(posted == depth);
	EXPECT_ERROR("post.queue-full");
	expect("value", "outstanding=%u", depth);
	expect("value", "max_recv_wr=%u", depth);
}

static int post_burst(struct end *end, int length, int signal_every)
{
	static struct ibv_send_wr chain[BURST];
	const struct ibv_send_wr *model = own_write(end, 8);

	for (int i = 0; i < length; i++) {
		chain[i] = *model;
		chain[i].send_flags = (i + 1) % signal_every ? 0 : IBV_SEND_SIGNALED;
		chain[i].next = i + 1 < length ? &chain[i + 1] : NULL;
	}
	return ibv_post_send(end->qp, chain, &bad_request);
}

SCENARIO(send_queue_full, RXE, ALONE)
{
	connect_verbs(end);
	MUST(post_burst(end, end->fixed ? 16 : BURST, 1) == (end->fixed ? 0 : ENOMEM));
	EXPECT_ERROR("post.queue-full");
	expect("value", "max_send_wr=%u", end->init.cap.max_send_wr);
}

SCENARIO(full_queue_as_flow_control, RXE, ALONE)
{
	connect_verbs(end);
	MUST(post_burst(end, end->fixed ? 16 : BURST, 1) == (end->fixed ? 0 : ENOMEM));
	MUST(await(end) == IBV_WC_SUCCESS && await(end) == IBV_WC_SUCCESS);
	MUST(!post_burst(end, 1, 1));
	expect("finding", "none");
}

SCENARIO(unsignaled_overflow, RXE, ALONE)
{
	connect_verbs(end);
	for (int i = 0; end->fixed && i < BURST / 8; i++)
		MUST(!post_burst(end, 8, 8) && await(end) == IBV_WC_SUCCESS);
	MUST(end->fixed || post_burst(end, BURST, BURST) == ENOMEM);
	EXPECT_ERROR("post.unsignaled-overflow");
	expect("value", "max_send_wr=%u", end->init.cap.max_send_wr);
	expect("both", "IBV_SEND_SIGNALED");
}

SCENARIO(send_before_rts, RXE, ALONE)
{
	create_qp(end);
	if (end->fixed)
		connect_verbs(end);
	else
		MUST(!move_to(end, IBV_QPS_INIT, init_mask));
	REFUSED(end, EINVAL, ibv_post_send(end->qp, own_write(end, 8), &bad_request));
	EXPECT_ERROR("post.wrong-state");
	expect("value", "qp_state=IBV_QPS_INIT");
	expect("value", "needed_state=IBV_QPS_RTS");
}

SCENARIO(too_many_sge, RXE, ALONE)
{
	struct ibv_sge sges[8];
	struct ibv_send_wr *wr;

	connect_verbs(end);
	wr = own_write(end, 8);
	for (int i = 0; i < 8; i++)
		sges[i] = wr->sg_list[0];
	wr->sg_list = sges;
	wr->num_sge = (int)end->init.cap.max_send_sge + !end->fixed;
	REFUSED(end, EINVAL, ibv_post_send(end->qp, wr, &bad_request));
	EXPECT_ERROR("post.too-many-sge");
	expect("value", "num_sge=3");
	expect("value", "max_send_sge=2");
}

SCENARIO(inline_too_long, RXE, ALONE)
{
	struct ibv_send_wr *wr;

	connect_verbs(end);
	wr = own_write(end, end->fixed ? end->init.cap.max_inline_data : 300);
	wr->send_flags |= IBV_SEND_INLINE;
	REFUSED(end, EINVAL, ibv_post_send(end->qp, wr, &bad_request));
	EXPECT_ERROR("post.inline-too-long");
	expect("value", "length=300");
	expect("value", "max_inline_data=%u", end->init.cap.max_inline_data);
}

SCENARIO(inline_read, RXE, ALONE)
{
	struct ibv_send_wr *wr;

	connect_verbs(end);
	wr = request(end, IBV_WR_RDMA_READ, 8, own_buffer(end));
	wr->send_flags |= end->fixed ? 0 : IBV_SEND_INLINE;
	MUST((!ibv_post_send(end->qp, wr, &bad_request) && await(end) == IBV_WC_SUCCESS) ==
	     end->fixed);
	EXPECT_ERROR("post.invalid-request");
	expect("value", "opcode=IBV_WR_RDMA_READ");
	expect("value", "send_flags=%u", wr->send_flags);
}

SCENARIO(atomic_misaligned, RXE, ALONE)
{
	struct remote target;

	connect_verbs(end);
	target = (struct remote){
		(uintptr_t)end->buffer + (end->fixed ? 8 : 4),
		ibv_reg_mr(end->pd, end->buffer, 64, FULL_ACCESS | IBV_ACCESS_REMOTE_ATOMIC)->rkey
	};
	REFUSED(end, EINVAL,
		ibv_post_send(end->qp, request(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, target),
			      &bad_request));
	MUST(!end->fixed || await(end) == IBV_WC_SUCCESS);
	EXPECT_ERROR("remote.atomic-misaligned");
	expect("value", "remote_addr=%" PRIu64, target.addr);
}

SCENARIO(datagram_over_mtu, RXE, ALONE)
{
	struct ibv_send_wr *wr;

	end->init.qp_type = IBV_QPT_UD;
	create_qp(end);
	aim_at(end, end->self, end->qp->qp_num);
	MUST(!move_to(end, IBV_QPS_INIT,
		      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
	MUST(!move_to(end, IBV_QPS_RTR, IBV_QP_STATE) &&
	     !move_to(end, IBV_QPS_RTS, IBV_QP_STATE | IBV_QP_SQ_PSN));
	post_receive(end, BUFFER_SIZE);
	wr = request(end, IBV_WR_SEND, end->fixed ? 1024 : 1025, own_buffer(end));
	wr->wr.ud.ah = ibv_create_ah(end->pd, &end->attr.ah_attr);
	wr->wr.ud.remote_qpn = end->qp->qp_num;
	wr->wr.ud.remote_qkey = end->attr.qkey;
	MUST(!HERE(ibv_post_send(end->qp, wr, &bad_request)) && await(end) == IBV_WC_SUCCESS);
	MUST(!end->fixed || await(end) == IBV_WC_SUCCESS);
	expect_cause("warning confirmed", "ud.over-mtu");
	expect("value", "length=1025");
	expect("value", "mtu=1024");
}

/* It gathers one region many times over, so that little memory is needed. */
SCENARIO(message_too_long, RXE, ALONE)
{
	enum {
		PIECES = 32
	};
	struct ibv_sge sges[PIECES];
	struct ibv_port_attr port;
	struct ibv_send_wr *wr;
	struct ibv_mr *mr;
	uint32_t piece;

	end->init.cap.max_send_sge = PIECES;
	connect_verbs(end);
	MUST(!ibv_query_port(end->context, 1, &port));
	piece = end->fixed ? 64 : port.max_msg_sz / PIECES + 1;
	mr = ibv_reg_mr(end->pd, mmap(NULL, piece, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
			piece, 0);
	MUST(mr);
	for (int i = 0; i < PIECES; i++)
		sges[i] = (struct ibv_sge){ (uintptr_t)mr->addr, piece, mr->lkey };
	wr = own_write(end, 0);
	wr->sg_list = sges;
	wr->num_sge = PIECES;
	MUST((!ibv_post_send(end->qp, wr, &bad_request) && await(end) == IBV_WC_SUCCESS) ==
	     end->fixed);
	EXPECT_ERROR("local.message-too-long");
	expect("value", "max_msg_sz=%u", port.max_msg_sz);
}
