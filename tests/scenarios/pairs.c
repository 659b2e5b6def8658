/* Two QPs that were told different things. */
#include "two_hosts.h"

/* Far enough to miss the QPs of other scenarios. */
#define MISS 0x4000

static void connect_by(struct end *end, const char *address, uint32_t qp_num)
{
	connect_to(end, address, qp_num);
	meet(end);
}

SCENARIO(wrong_qpn, RXE, CLOCKS)
{
	limit_retries(end, BRIEF_TIMEOUT);
	uint32_t qp_num = swap_numbers(end);

	if (end->client)
		expect("report", "this side's dest_qp_num is 0x%x, but the peer's QP is 0x%x",
		       qp_num + MISS, qp_num);
	connect_by(end, end->peer, end->client && !end->fixed ? qp_num + MISS : qp_num);
	write_unanswered(end, share(end, end->mr), "error confirmed pair.wrong-qpn");
}

SCENARIO(wrong_qpn_on_both_sides, RXE)
{
	limit_retries(end, BRIEF_TIMEOUT);
	uint32_t qp_num = swap_numbers(end);

	expect("report", "sends to QP 0x%x", qp_num + MISS);
	connect_by(end, end->peer, end->fixed ? qp_num : qp_num + MISS);
	write_unanswered(end, share(end, end->mr), "error confirmed pair.wrong-qpn");
}

SCENARIO(own_address_as_peer, RXE)
{
	limit_retries(end, BRIEF_TIMEOUT);
	uint32_t qp_num = swap_numbers(end);

	if (!end->client)
		expect("report", "the peer sends to %s, but the other uses %s (GID index 1)",
		       end->self, end->peer);
	connect_by(end, end->client || end->fixed ? end->peer : end->self, qp_num);
	write_unanswered(end, share(end, end->mr), "error confirmed pair.address-mismatch");
}

static void connect_with_psns(struct end *end, uint32_t sent, uint32_t expected)
{
	end->attr.sq_psn = end->client ? sent : 0;
	end->attr.rq_psn = end->client ? 0 : end->fixed ? sent : expected;
	connect_verbs(end);
	expect("report", "sq_psn is %u (0x%x), but the peer's rq_psn is %u", sent, sent, expected);
}

SCENARIO(psn_ahead, RXE)
{
	limit_retries(end, BRIEF_TIMEOUT);
	connect_with_psns(end, 5000, 100);
	write_unanswered(end, share(end, end->mr), "error confirmed pair.psn-mismatch");
}

/* The peer takes the write for a repeat: it acknowledges it, and drops the data. */
SCENARIO(psn_behind, RXE)
{
	/* Soft-RoCE acknowledges with PSN 0xffffff, which must not look like an old one. */
	connect_with_psns(end, 0xa00000, 0xa01000);
	end->buffer[0] = (char)end->client;
	try_out(end, IBV_WR_RDMA_WRITE, 64);
	MUST(end->client || end->buffer[0] == end->fixed);
	if (end->client)
		expect("finding", "warning confirmed pair.psn-mismatch");
	expect("report", "requests can succeed and their data be lost");
}

static void connect_unreliably(struct end *end)
{
	end->init.qp_type = IBV_QPT_UC;
	aim_at(end, end->peer, swap_numbers(end));
	MUST(!move_to(end, IBV_QPS_RTR,
		      rtr_mask & ~(IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)));
	MUST(!move_to(end, IBV_QPS_RTS, IBV_QP_STATE | IBV_QP_SQ_PSN));
	meet(end);
}

SCENARIO(rc_against_uc, RXE)
{
	limit_retries(end, BRIEF_TIMEOUT);
	if (end->client || end->fixed)
		connect_verbs(end);
	else
		connect_unreliably(end);
	expect("report", "this QP is IBV_QPT_RC, but the peer's is IBV_QPT_UC");
	write_unanswered(end, share(end, end->mr), "error confirmed pair.type-mismatch");
}

SCENARIO(uc_write_dropped, RXE)
{
	connect_unreliably(end);
	struct remote target = share(end, end->mr);

	target.addr += end->fixed ? 0 : BUFFER_SIZE;
	if (!end->client)
		return;
	MUST(perform(end, IBV_WR_RDMA_WRITE, 64, target) == IBV_WC_SUCCESS);
	expect("finding", "warning confirmed remote.out-of-bounds");
	expect("report", "ends 64 bytes past");
}

static enum ibv_wc_status write_across_mtus(struct end *end, uint32_t length)
{
	end->attr.path_mtu = end->client || end->fixed ? IBV_MTU_1024 : IBV_MTU_512;
	connect_verbs(end);
	struct remote target = share(end, end->mr);

	expect("report", "path_mtu is 1024, but the peer's is 512");
	return end->client ? perform(end, IBV_WR_RDMA_WRITE, length, target) : IBV_WC_SUCCESS;
}

SCENARIO(mtu_mismatch, RXE)
{
	MUST((write_across_mtus(end, BUFFER_SIZE) == IBV_WC_SUCCESS) ==
	     (end->fixed || !end->client));
	if (end->client)
		expect("finding", "error confirmed pair.mtu-mismatch");
}

SCENARIO(mtu_mismatch_unnoticed, RXE)
{
	MUST(write_across_mtus(end, 64) == IBV_WC_SUCCESS);
	if (end->client)
		expect("finding", "warning confirmed pair.mtu-mismatch");
}
