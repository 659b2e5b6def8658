/* initiator_depth and responder_resources. */
#include "scenario.h"

static void set_depths(struct end *end, int initiator_depth, int responder_resources)
{
	end->param.initiator_depth = initiator_depth;
	end->param.responder_resources = responder_resources;
}

static void expect_sides(struct end *end, bool reader)
{
	const char *side = reader ? "" : "peer_";

	expect("value", "%sinitiator_depth=%d", side, end->param.initiator_depth);
	expect("value", "%sresponder_resources=%d", side, end->param.responder_resources);
	if (reader)
		expect("live", "initiator_depth %d and responder_resources %d",
		       end->param.initiator_depth, end->param.responder_resources);
	expect("report", "iWARP terminates the connection; on IB or RoCE");
}

static int read_peer(struct end *end, struct remote target)
{
	return HERE(
		ibv_post_send(end->qp, request(end, IBV_WR_RDMA_READ, 64, target), &bad_request));
}

/* With no depth in effect, siw refuses the read, and rxe never sends it. */
static void read_without_depth(struct end *end, bool reader, const char *id)
{
	struct remote target = share(end, end->mr);

	expect_sides(end, reader);
	if (!reader)
		return;
	expect("finding", "error confirmed %s", id);
	expect("live", "[%s]", id);
	expect("value", "max_rd_atomic=0");
	expect("live", "max_rd_atomic 0");
	if (read_peer(end, target))
		MUST(is_iwarp(end) && !end->fixed);
	else if (end->fixed)
		MUST(await(end) == IBV_WC_SUCCESS);
	else
		hang(end);
}

SCENARIO(depth_over_limit, BOTH)
{
	struct ibv_device_attr device;

	if (end->fixed) {
		set_depths(end, RDMA_MAX_INIT_DEPTH, RDMA_MAX_RESP_RES);
		connect_cm(end);
	} else if (end->client) {
		resolve(end, end->peer, end->port);
		create_qp(end);
		MUST(!ibv_query_device(end->context, &device));
		set_depths(end, 200, 4);
		MUST(HERE(rdma_connect(end->id, &end->param)) && errno == EINVAL);
		expect("finding", "error confirmed cm.depth-over-limit");
		expect("value", "field=initiator_depth");
		expect("value", "device=%s", end->context->device->name);
		expect("value", "limit=%d", device.max_qp_init_rd_atom);
		expect("live", "[cm.depth-over-limit]");
		expect_sides(end, true);
	}
}

/* The client's rejection is the server's mistake, and is folded under it. */
SCENARIO(depth_over_limit_at_accept, BOTH)
{
	if (end->fixed) {
		connect_cm(end);
		return;
	}
	prepare_cm(end);
	if (end->client) {
		MUST(!rdma_connect(end->id, &end->param));
		MUST(next_event(end)->event == RDMA_CM_EVENT_REJECTED);
		EXPECT_CONSEQUENCE(RDMA_CM_EVENT_REJECTED);
		expect("also", "cm.rejected-by-peer");
	} else {
		set_depths(end, 4, 200);
		MUST(HERE(rdma_accept(end->id, &end->param)) && errno == EINVAL);
		MUST(!rdma_reject(end->id, NULL, 0));
		expect("finding", "error confirmed cm.depth-over-limit");
		expect("value", "field=responder_resources");
		expect("live", "[cm.depth-over-limit]");
	}
	expect_sides(end, !end->client);
}

SCENARIO(depth_zero, BOTH)
{
	int depth = end->fixed ? 1 : 0;

	set_depths(end, end->client ? depth : 1, end->client ? 1 : depth);
	connect_cm(end);
	read_without_depth(end, end->client, "cm.depth-zero");
}

/* The reply gives the client a depth after all, but the server's QP was granted no remote reads. */
SCENARIO(depth_zero_with_generous_peer, RXE)
{
	set_depths(end, end->client && !end->fixed ? 0 : 4, 4);
	connect_cm(end);
	struct remote target = share(end, end->mr);

	expect_sides(end, end->client);
	if (!end->client)
		return;
	MUST(!read_peer(end, target));
	MUST(await(end) == (end->fixed ? IBV_WC_SUCCESS : IBV_WC_REM_INV_REQ_ERR));
	expect("finding", "error confirmed cm.depth-zero");
}

/* On rxe the acceptor's numbers win, and on siw the connector's, so the other side suffers. */
SCENARIO(depth_mismatch, BOTH)
{
	open_device(end);
	bool reader = end->client != is_iwarp(end);

	set_depths(end, 4, reader || end->fixed ? 4 : 0);
	connect_cm(end);
	read_without_depth(end, reader, "cm.depth-mismatch");
}

SCENARIO(depth_mismatch_harmless, BOTH)
{
	set_depths(end, end->client ? 8 : 2, end->fixed ? 8 : 2);
	connect_cm(end);
	struct remote target = share(end, end->mr);

	if (!end->client)
		return;
	MUST(!read_peer(end, target) && await(end) == IBV_WC_SUCCESS);
	expect("finding", "warning confirmed cm.depth-mismatch");
	expect("value", "initiator_depth=8");
	expect("value", "peer_responder_resources=2");
	expect("value", "max_rd_atomic=%d", is_iwarp(end) ? 8 : 2);
}

SCENARIO(depths_differ_but_nothing_is_read, BOTH)
{
	set_depths(end, end->client ? 8 : 0, end->fixed ? 8 : 0);
	connect_cm(end);
	struct remote target = share(end, end->mr);

	if (!end->client)
		return;
	MUST(!ibv_post_send(end->qp, request(end, IBV_WR_RDMA_WRITE, 64, target), &bad_request));
	MUST(await(end) == IBV_WC_SUCCESS);
	expect("finding", "none");
}

SCENARIO(responder_serves_no_reads, RXE)
{
	end->attr.max_dest_rd_atomic = end->client || end->fixed ? 4 : 0;
	connect_verbs(end);
	struct remote target = share(end, end->mr);

	if (!end->client)
		return;
	MUST(!read_peer(end, target));
	MUST(await(end) == (end->fixed ? IBV_WC_SUCCESS : IBV_WC_REM_INV_REQ_ERR));
	expect("finding", "error confirmed remote.read-depth");
	expect("live", "remote.read-depth: ");
	expect("value", "max_rd_atomic=4");
	expect("value", "peer_max_dest_rd_atomic=0");
	expect("report", "iWARP terminates the connection; on IB or RoCE");
}
