/* Messages for which the peer has no receive, or too small a one. */
#include <signal.h>

#include "two_hosts.h"

#define GRH_SIZE 40
#define DATAGRAM_SIZE 100

static const struct remote nowhere;

static void send_message(struct end *end, uint32_t length)
{
	MUST(!HERE(
		ibv_post_send(end->qp, request(end, IBV_WR_SEND, length, nowhere), &bad_request)));
}

/* An iWARP send completes at once, so the client sees only its receive flushed. */
static enum ibv_wc_status send_and_see(struct end *end, uint32_t length)
{
	enum ibv_wc_status status;

	post_receive(end, 64);
	send_message(end, length);
	while ((status = await(end)) == IBV_WC_SUCCESS && is_iwarp(end) && !end->fixed)
		;
	return status;
}

static void overflow(struct end *end)
{
	meet(end);
	MUST(((end->client ? send_and_see(end, 1000) : await(end)) == IBV_WC_SUCCESS) ==
	     end->fixed);
	if (end->client)
		expect("finding", "error confirmed recv.too-small");
	if (end->client && !is_iwarp(end))
		expect("live", "[remote.operation]");
	expect("value", "message_length=1000");
	expect("value", "recv_length=300");
}

SCENARIO(receive_too_small, BOTH)
{
	connect_cm(end);
	if (!end->client)
		post_receive(end, end->fixed ? 1000 : 300);
	overflow(end);
}

SCENARIO(receive_into_read_only_region, BOTH)
{
	connect_cm(end);
	if (!end->client) {
		end->mr = ibv_reg_mr(end->pd, end->buffer, BUFFER_SIZE,
				     end->fixed ? IBV_ACCESS_LOCAL_WRITE : 0);
		post_receive(end, 64);
		expect("finding", "error confirmed local.no-write-access");
		expect("value", "opcode=receive");
		expect("live", "[local.no-write-access]");
		expect("value", "mr_access=0");
	}
	meet(end);
	if (end->client)
		perform(end, IBV_WR_SEND, 8, nowhere);
	else
		MUST((await(end) == IBV_WC_SUCCESS) == end->fixed);
}

SCENARIO(shared_receive_too_small, RXE)
{
	create_resources(end);
	if (!end->client) {
		struct ibv_sge sge = { (uintptr_t)end->buffer, end->fixed ? 1000 : 300,
				       end->mr->lkey };
		struct ibv_recv_wr wr = { .wr_id = 5, .sg_list = &sge, .num_sge = 1 }, *bad;

		end->init.srq =
			ibv_create_srq(end->pd, &(struct ibv_srq_init_attr){ .attr = { 4, 1, 0 } });
		MUST(end->init.srq && !HERE(ibv_post_srq_recv(end->init.srq, &wr, &bad)));
	}
	connect_verbs(end);
	overflow(end);
}

SCENARIO(no_receive, BOTH)
{
	end->param.rnr_retry_count = 1;
	connect_cm(end);
	if (!end->client && end->fixed)
		post_receive(end, 64);
	meet(end);
	if (end->client) {
		MUST((send_and_see(end, 64) == IBV_WC_SUCCESS) == end->fixed);
		expect("finding", "error %s remote.no-recv-posted",
		       is_iwarp(end) ? "likely" : "confirmed");
		expect("value", "peer_recv_posted=0");
	} else if (is_iwarp(end) && !end->fixed) {
		take_event(end, RDMA_CM_EVENT_DISCONNECTED);
	}
}

/* The peer never polls, so only the sender's count shows that its one receive is used up. */
SCENARIO(receive_not_reposted, RXE)
{
	connect_verbs(end);
	for (int i = 0; !end->client && i < 1 + end->fixed; i++)
		post_receive(end, 64);
	meet(end);
	if (!end->client)
		return;
	MUST(perform(end, IBV_WR_SEND, 64, nowhere) == IBV_WC_SUCCESS);
	send_message(end, 64);
	expect("finding", "error confirmed hang.rnr-forever");
	expect("live", "[hang.no-progress]");
	expect("value", "peer_recv_posted=1");
	expect("value", "peer_recv_completed=0");
	expect("value", "rnr_retry=7");
	if (!end->fixed)
		hang(end);
	MUST(await(end) == IBV_WC_SUCCESS);
}

static void send_datagram(struct end *end, uint32_t qkey, uint32_t room, const char *finding)
{
	struct ibv_send_wr *wr;
	uint32_t qp_num;

	end->init.qp_type = IBV_QPT_UD;
	create_qp(end);
	MUST(!move_to(end, IBV_QPS_INIT, (init_mask & ~IBV_QP_ACCESS_FLAGS) | IBV_QP_QKEY));
	MUST(!move_to(end, IBV_QPS_RTR, IBV_QP_STATE));
	MUST(!move_to(end, IBV_QPS_RTS, IBV_QP_STATE | IBV_QP_SQ_PSN));
	post_receive(end, room);
	exchange(end, &end->qp->qp_num, &qp_num, sizeof(qp_num));
	if (!end->client) {
		MUST(!end->fixed || await(end) == IBV_WC_SUCCESS);
		return;
	}
	aim_at(end, end->peer, qp_num);
	wr = request(end, IBV_WR_SEND, DATAGRAM_SIZE, nowhere);
	wr->wr.ud.ah = ibv_create_ah(end->pd, &end->attr.ah_attr);
	wr->wr.ud.remote_qpn = qp_num;
	wr->wr.ud.remote_qkey = qkey;
	MUST(wr->wr.ud.ah && !HERE(ibv_post_send(end->qp, wr, &bad_request)));
	MUST(await(end) == IBV_WC_SUCCESS);
	expect("finding", "%s", finding);
}

SCENARIO(qkey_mismatch, RXE, CLOCKS)
{
	expect("value", "qkey=0x4321");
	expect("value", "peer_qkey=0x1234");
	send_datagram(end, end->fixed ? end->attr.qkey : 0x4321, BUFFER_SIZE,
		      "warning confirmed ud.qkey-mismatch");
}

SCENARIO(no_room_for_the_header, RXE)
{
	expect("value", "needed_length=140");
	expect("value", "recv_length=100");
	send_datagram(end, end->attr.qkey, DATAGRAM_SIZE + (end->fixed ? GRH_SIZE : 0),
		      "warning confirmed recv.no-grh-room");
}
