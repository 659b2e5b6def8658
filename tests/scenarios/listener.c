/* Connection requests that nobody takes, or that are refused. */
#include "alone.h"

/* siw reports a refusal from the call if it comes at once, and otherwise as an event. */
static bool try_to_connect(struct end *end)
{
	resolve(end, end->peer, end->port);
	create_qp(end);
	if (!rdma_connect(end->id, &end->param) &&
	    next_event(end)->event == RDMA_CM_EVENT_ESTABLISHED)
		return true;
	rdma_destroy_qp(end->id);
	rdma_destroy_id(end->id);
	end->id = NULL;
	end->qp = NULL;
	return false;
}

static void accept_one(struct end *end)
{
	take_event(end, RDMA_CM_EVENT_CONNECT_REQUEST);
	create_qp(end);
	MUST(!rdma_accept(end->id, &end->param));
	take_event(end, RDMA_CM_EVENT_ESTABLISHED);
}

static void find_nobody(struct end *end)
{
	MUST(try_to_connect(end) == end->fixed);
	expect("finding", "error confirmed cm.no-listener");
	expect("value", "peer.address=%s", end->peer);
	expect("value", "peer.port=%d", end->port);
	expect("live", "%s port %d", end->peer, end->port);
	expect("value", "site=listener.c:*");
}

SCENARIO(listener_on_other_port, BOTH)
{
	if (!end->client)
		listen_on(end, end->fixed ? end->port : end->port + 2);
	meet(end);
	if (end->client)
		find_nobody(end);
	else if (end->fixed)
		accept_one(end);
	expect("value", "peer_state=listened_on_other_port");
	expect("value", "peer_listen_port=%d", end->port + 2);
}

SCENARIO(listener_too_late, BOTH, CLOCKS)
{
	if (end->fixed) {
		connect_cm(end);
		return;
	}
	if (end->client)
		find_nobody(end);
	meet(end);
	if (!end->client)
		listen_on(end, end->port);
	/* With no handshake to tie the clocks, a server that has exited may also have been early.
	 */
	expect("value", "peer_state=listened_@(too_late|at_other_time)");
}

SCENARIO(retry_until_listening, BOTH)
{
	if (end->client && !end->fixed)
		MUST(!try_to_connect(end));
	meet(end);
	connect_cm(end);
	if (end->client)
		expect("finding", "excused");
}

/* Returns true in a server that has taken the request, and is to refuse it. */
static bool must_refuse(struct end *end, const char *peer_state)
{
	if (!end->client)
		listen_on(end, end->port);
	meet(end);
	if (end->client) {
		MUST(try_to_connect(end) == end->fixed);
		expect("finding", "error confirmed cm.rejected-by-peer");
		expect("value", "peer_state=%s", peer_state);
	} else if (end->fixed) {
		accept_one(end);
	} else {
		take_event(end, RDMA_CM_EVENT_CONNECT_REQUEST);
	}
	return !end->client && !end->fixed;
}

SCENARIO(rejected, BOTH)
{
	if (must_refuse(end, "rejected"))
		MUST(!HERE(rdma_reject(end->id, NULL, 0)));
}

SCENARIO(request_dropped, BOTH)
{
	if (!must_refuse(end, "dropped_request"))
		return;
	MUST(!HERE(rdma_destroy_id(end->id)));
	end->id = NULL;
}

/* The client is killed long before the connection manager would give up. */
static void ask_in_vain(struct end *end, const char *peer_state)
{
	if (!end->fixed)
		kill_when_logged("[cm.unreachable]");
	EXPECT_ERROR("cm.unreachable");
	expect("live", "%s port %d", end->peer, end->port);
	expect("value", "peer_state=%s", peer_state);
	MUST(try_to_connect(end));
}

SCENARIO(request_never_taken, BOTH)
{
	if (!end->client)
		listen_on(end, end->port);
	meet(end);
	if (end->client)
		ask_in_vain(end, "listening");
	else if (end->fixed)
		accept_one(end);
}

SCENARIO(request_never_answered, RXE)
{
	if (!end->client)
		listen_on(end, end->port);
	meet(end);
	if (end->client)
		ask_in_vain(end, "took_request");
	else if (end->fixed)
		accept_one(end);
	else
		take_event(end, RDMA_CM_EVENT_CONNECT_REQUEST);
}
