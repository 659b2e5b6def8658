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
	expect("both", "%s port %d", end->peer, end->port);
	expect("report", "at listener.c:");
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
	expect("report", "The server listened on another port, %d", end->port + 2);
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
	expect("report", "too late");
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
static bool must_refuse(struct end *end, const char *how)
{
	if (!end->client)
		listen_on(end, end->port);
	meet(end);
	if (end->client) {
		MUST(try_to_connect(end) == end->fixed);
		expect("finding", "error confirmed cm.rejected-by-peer");
		expect("report", "%s", how);
	} else if (end->fixed) {
		accept_one(end);
	} else {
		take_event(end, RDMA_CM_EVENT_CONNECT_REQUEST);
	}
	return !end->client && !end->fixed;
}

SCENARIO(rejected, BOTH)
{
	if (must_refuse(end, "It called rdma_reject"))
		MUST(!HERE(rdma_reject(end->id, NULL, 0)));
}

SCENARIO(request_dropped, BOTH)
{
	if (!must_refuse(end, "It gave up its id without rdma_reject"))
		return;
	MUST(!HERE(rdma_destroy_id(end->id)));
	end->id = NULL;
}

/* The client is killed long before the connection manager would give up. */
static void ask_in_vain(struct end *end, const char *how)
{
	if (!end->fixed)
		kill_when_logged("[cm.unreachable]");
	EXPECT_ERROR("cm.unreachable");
	expect("live", "%s port %d did not answer", end->peer, end->port);
	expect("report", "%s", how);
	MUST(try_to_connect(end));
}

SCENARIO(request_never_taken, BOTH)
{
	if (!end->client)
		listen_on(end, end->port);
	meet(end);
	if (end->client)
		ask_in_vain(end, "never took this request");
	else if (end->fixed)
		accept_one(end);
}

SCENARIO(request_never_answered, RXE)
{
	if (!end->client)
		listen_on(end, end->port);
	meet(end);
	if (end->client)
		ask_in_vain(end, "the peer took the request, and did not answer it");
	else if (end->fixed)
		accept_one(end);
	else
		take_event(end, RDMA_CM_EVENT_CONNECT_REQUEST);
}
