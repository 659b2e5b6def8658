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

	if (end->client) {
		expect("value", "wrong_side=this");
		expect("value", "dest_qp_num=%u", qp_num + MISS);
		expect("value", "peer.qp=%u", qp_num);
	}
	connect_by(end, end->peer, end->client && !end->fixed ? qp_num + MISS : qp_num);
	write_unanswered(end, share(end, end->mr), "error confirmed pair.wrong-qpn");
}

SCENARIO(wrong_qpn_on_both_sides, RXE)
{
	limit_retries(end, BRIEF_TIMEOUT);
	uint32_t qp_num = swap_numbers(end);

	expect("value", "%sdest_qp_num=%u", end->client ? "" : "peer_", qp_num + MISS);
	connect_by(end, end->peer, end->fixed ? qp_num : qp_num + MISS);
	write_unanswered(end, share(end, end->mr), "error confirmed pair.wrong-qpn");
}

SCENARIO(own_address_as_peer, RXE)
{
	limit_retries(end, BRIEF_TIMEOUT);
	uint32_t qp_num = swap_numbers(end);

	if (!end->client) {
		expect("value", "wrong_side=peer");
		expect("value", "peer_destination=%s", end->self);
		expect("value", "source=%s", end->peer);
		expect("value", "sgid_index=1");
	}
	connect_by(end, end->client || end->fixed ? end->peer : end->self, qp_num);
	write_unanswered(end, share(end, end->mr), "error confirmed pair.address-mismatch");
}

static void connect_with_psns(struct end *end, uint32_t sent, uint32_t expected)
{
	end->attr.sq_psn = end->client ? sent : 0;
	end->attr.rq_psn = end->client ? 0 : end->fixed ? sent : expected;
	connect_verbs(end);
	expect("value", "sq_psn=%u", sent);
	expect("value", "peer_rq_psn=%u", expected);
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
	expect("value", "packets_taken_for_repeats=0x1000");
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
	expect("value", "qp_type=IBV_QPT_RC");
	expect("value", "peer_qp_type=IBV_QPT_UC");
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
	expect("value", "bytes_past=64");
}

static enum ibv_wc_status write_across_mtus(struct end *end, uint32_t length)
{
	end->attr.path_mtu = end->client || end->fixed ? IBV_MTU_1024 : IBV_MTU_512;
	connect_verbs(end);
	struct remote target = share(end, end->mr);

	expect("value", "path_mtu=1024");
	expect("value", "peer_path_mtu=512");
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
