/* Requests that the peer's memory regions do not allow. */
#include <arpa/inet.h>

#include "scenario.h"

/* What the client posts, which decides what the server can wait for. */
static enum ibv_wr_opcode tried = IBV_WR_RDMA_WRITE;

static void begin(struct end *end)
{
	connect_cm(end);
	post_receive(end, 64);
}

/* The server watches its QP fail. An iWARP write has succeeded by then, so the client reads on. */
static void conclude_as(struct end *end, const char *confidence, const char *id)
{
	if (end->fixed) {
		MUST(!end->client || await(end) == IBV_WC_SUCCESS);
	} else if (!end->client) {
		if (await_failure(end, tried))
			EXPECT_CONSEQUENCE(IBV_EVENT_QP_ACCESS_ERR);
	} else {
		while (await(end) == IBV_WC_SUCCESS)
			;
		expect("finding", "error %s %s", confidence, id);
		expect("value", "flushed_requests=[1-9]*");
		if (!is_iwarp(end))
			expect("live", "IBV_WC_REM_ACCESS_ERR (status 10) [remote.access]");
		if (!is_iwarp(end))
			expect("live", "%s: ", id);
	}
}

static void conclude(struct end *end, const char *id)
{
	conclude_as(end, "confirmed", id);
}

static void expect_request(struct end *end, enum ibv_wr_opcode opcode, uint32_t length,
			   struct remote target)
{
	const char *name = opcode == IBV_WR_RDMA_READ ? "IBV_WR_RDMA_READ" : "IBV_WR_RDMA_WRITE";

	expect("value", "opcode=%s", name);
	expect("value", "length=%u", length);
	expect("value", "remote_addr=0x%" PRIx64, target.addr);
	expect("value", "rkey=%u", target.rkey);
	/* An iWARP requester is not told which request was refused, so only the report knows. */
	if (is_iwarp(end))
		return;
	expect("live", "%s", name);
	expect("live", " %u bytes", length);
	expect("live", "0x%" PRIx64 " with rkey 0x%x", target.addr, target.rkey);
}

static void access_peer(struct end *end, enum ibv_wr_opcode opcode, uint32_t length,
			struct remote target)
{
	tried = opcode;
	if (!end->client)
		return;
	MUST(!HERE(ibv_post_send(end->qp, request(end, opcode, length, target), &bad_request)));
	expect_request(end, opcode, length, target);
}

static struct ibv_mr *second_region(struct ibv_pd *pd, int access)
{
	static char memory[BUFFER_SIZE];
	struct ibv_mr *mr = HERE(ibv_reg_mr(pd, memory, sizeof(memory), access));

	MUST(mr);
	return mr;
}

SCENARIO(rkey_unknown, BOTH)
{
	begin(end);
	struct remote target = share(end, end->mr);

	if (end->client)
		expect("value", "peer_rkey=%u", target.rkey);
	target.rkey += end->fixed ? 0 : 0x7700;
	access_peer(end, IBV_WR_RDMA_WRITE, 64, target);
	conclude(end, "remote.rkey-unknown");
}

SCENARIO(rkey_byte_order, BOTH)
{
	begin(end);
	struct remote target = share(end, end->mr);

	if (end->client)
		expect("value", "peer_rkey=%u", target.rkey);
	target.rkey = end->fixed ? target.rkey : htonl(target.rkey);
	access_peer(end, IBV_WR_RDMA_READ, 64, target);
	conclude(end, "remote.rkey-byte-order");
	if (end->client && end->pd->context->device->transport_type == IBV_TRANSPORT_IWARP)
		expect("live", "[flush.unexpected]");
}

SCENARIO(mr_deregistered, BOTH, CLOCKS)
{
	begin(end);
	struct ibv_mr *mr = end->client ? end->mr : second_region(end->pd, FULL_ACCESS);
	struct remote target = share(end, mr);

	if (!end->client && !end->fixed)
		MUST(!HERE(ibv_dereg_mr(mr)));
	meet(end);
	access_peer(end, IBV_WR_RDMA_WRITE, 64, target);
	/* siw gives no status, so only the clocks can show that the write came too late. */
	conclude_as(end, is_iwarp(end) ? "@(likely|confirmed)" : "confirmed",
		    "remote.mr-deregistered");
}

/* The key is left from an earlier connection, whose successor's handshake proves the order. */
SCENARIO(stale_key, BOTH)
{
	struct end earlier = *end;

	connect_cm(&earlier);
	struct ibv_mr *mr = end->client ? earlier.mr : second_region(earlier.pd, FULL_ACCESS);
	struct remote target = share(end, mr);

	if (!end->client)
		MUST(!HERE(ibv_dereg_mr(mr)));
	meet(end);
	end->port += 2;
	begin(end);
	if (end->fixed)
		target = share(end, end->mr);
	access_peer(end, IBV_WR_RDMA_WRITE, 64, target);
	conclude(end, "remote.mr-deregistered");
}

SCENARIO(out_of_bounds, BOTH)
{
	begin(end);
	struct remote target = share(end, end->mr);

	if (end->client) {
		expect("value", "peer_mr_addr=0x%" PRIx64, target.addr);
		expect("value", "peer_mr_length=4096");
	}
	expect("value", "bytes_past=96");
	target.addr += end->fixed ? 0 : 96;
	access_peer(end, IBV_WR_RDMA_WRITE, BUFFER_SIZE, target);
	conclude(end, "remote.out-of-bounds");
}

SCENARIO(address_truncated, BOTH)
{
	begin(end);
	struct remote target = share(end, end->mr);

	expect("value", "address_mistake=truncated");
	target.addr = end->fixed ? target.addr : (uint32_t)target.addr;
	access_peer(end, IBV_WR_RDMA_READ, 64, target);
	conclude(end, "remote.out-of-bounds");
}

SCENARIO(mr_permission, BOTH)
{
	int access = IBV_ACCESS_LOCAL_WRITE |
		     (end->fixed ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ);

	begin(end);
	expect("value", "needed_access=%d", IBV_ACCESS_REMOTE_WRITE);
	access_peer(end, IBV_WR_RDMA_WRITE, 64,
		    share(end, end->client ? end->mr : second_region(end->pd, access)));
	conclude(end, "remote.mr-permission");
}

SCENARIO(pd_mismatch, BOTH)
{
	begin(end);
	struct ibv_pd *pd = end->fixed ? end->pd : ibv_alloc_pd(end->context);

	if (!end->client) {
		expect("value", "peer_mr_pd=%p", (void *)pd);
		expect("value", "peer_qp_pd=%p", (void *)end->pd);
	}
	access_peer(end, IBV_WR_RDMA_WRITE, 64,
		    share(end, end->client ? end->mr : second_region(pd, FULL_ACCESS)));
	conclude(end, "remote.pd-mismatch");
}

/* The completion carries the chain's one wr_id, and belongs to a request that asked for none. */
SCENARIO(unsignaled_chain, BOTH)
{
	struct ibv_send_wr *chain[5];

	begin(end);
	struct remote target = share(end, end->mr);

	for (int i = 0; i < 5; i++) {
		uint64_t offset = i == 2 && !end->fixed ? BUFFER_SIZE - 10 : i * 256;

		chain[i] = request(end, IBV_WR_RDMA_WRITE, 100 + i,
				   (struct remote){ target.addr + offset, target.rkey });
		chain[i]->send_flags = i == 4 ? IBV_SEND_SIGNALED : 0;
		if (i)
			chain[i - 1]->next = chain[i];
	}
	if (end->client) {
		MUST(!HERE(ibv_post_send(end->qp, chain[0], &bad_request)));
		expect("value", "length=102");
		expect("value", "remote_addr=0x%" PRIx64, chain[2]->wr.rdma.remote_addr);
		expect("value", "bytes_past=92");
	}
	conclude(end, "remote.out-of-bounds");
	if (end->client && !end->fixed && !is_iwarp(end)) {
		struct ibv_wc wc;

		for (int flushes = 0; flushes < 3; flushes++)
			MUST(await(end) == IBV_WC_WR_FLUSH_ERR);
		MUST(!ibv_poll_cq(end->cq, 1, &wc));
		expect("live", "the flushes show which request failed: RDMA write of 102 bytes");
	}
}

SCENARIO(without_rdma_cm, RXE)
{
	connect_verbs(end);
	post_receive(end, 64);
	struct remote target = share(end, end->mr);

	expect("value", "bytes_before=1");
	target.addr -= !end->fixed;
	access_peer(end, IBV_WR_RDMA_READ, 64, target);
	conclude(end, "remote.out-of-bounds");
}

static void write_with_builders(struct end *end, uint64_t wc_flags)
{
	end->init.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE;
	end->extended_cq = true;
	end->wc_flags = wc_flags;
	begin(end);
	struct remote target = share(end, end->mr);
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end->qp);

	if (end->client) {
		ibv_wr_start(qp);
		qp->wr_id = 7;
		qp->wr_flags = IBV_SEND_SIGNALED;
		HERE(ibv_wr_rdma_write(qp, target.rkey, target.addr + (end->fixed ? 0 : 96)));
		ibv_wr_set_sge(qp, end->mr->lkey, (uintptr_t)end->buffer, BUFFER_SIZE);
		MUST(!ibv_wr_complete(qp));
		expect_request(end, IBV_WR_RDMA_WRITE, BUFFER_SIZE,
			       (struct remote){ target.addr + 96, target.rkey });
		expect("value", "bytes_past=96");
	}
	conclude(end, "remote.out-of-bounds");
}

SCENARIO(wr_api, RXE)
{
	write_with_builders(end, IBV_WC_EX_WITH_QP_NUM | IBV_WC_EX_WITH_BYTE_LEN);
}

SCENARIO(wr_api_without_qp_num, RXE)
{
	write_with_builders(end, 0);
}

SCENARIO(qp_permission, RXE)
{
	end->attr.qp_access_flags = end->fixed ? FULL_ACCESS : IBV_ACCESS_REMOTE_READ;
	connect_verbs(end);
	access_peer(end, IBV_WR_RDMA_WRITE, 64, share(end, end->mr));
	if (!end->client)
		return;
	MUST(await(end) == (end->fixed ? IBV_WC_SUCCESS : IBV_WC_REM_INV_REQ_ERR));
	expect("finding", "error confirmed remote.qp-permission");
	expect("live", "[remote.invalid-request]");
	expect("value", "needed_access=%d", IBV_ACCESS_REMOTE_WRITE);
}
