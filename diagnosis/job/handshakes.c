/* The server's side of a connection request that failed: who listened, and what it did. */
#include <signal.h>

#include "diagnosis/job/steps.h"
#include "tracepoints/address.h"

#define JUST_BEFORE_NS RT_NS_PER_SECOND

static bool is_at_right_place(const struct rt_listener *listener)
{
	return listener->peer.id && listener->fit == RT_FIT_OTHER_TIME;
}

/* Adds a sentence to the cause, and gives it to programs as the value `peer_state`. */
static void add_to_cause(struct rt_failure *failure, const char *state, const char *sentence)
{
	rt_set_text(&failure->finding.cause, "%s %s.", failure->finding.cause ?: "", sentence);
	rt_text_value(&failure->finding, "peer_state", state);
}

static struct rt_text listener_text(const struct rt_listener *listener)
{
	const struct rt_peer *peer = &listener->peer;

	return rt_format("%s listened on %s, at %s", rt_who(peer->process).text,
			 rt_endpoint(&peer->id->src).text,
			 rt_site_text(peer->engine, &peer->id->listening.site).text);
}

static void name_listener(struct rt_failure *failure, const struct rt_listener *listener)
{
	const struct rt_id *id = listener->peer.id;

	rt_name_peer(failure, &listener->peer);
	rt_peer_call_values(&failure->finding, &listener->peer, &id->listening);
	rt_values(&failure->finding, RT_TEXT("peer_listen_address", id->src.addr.text),
		  RT_NUMBER("peer_listen_port", id->src.port),
		  RT_CONSTANT("peer_port_space", port_space, id->ps),
		  RT_SIGNED("peer_backlog", id->backlog));
}

static void state_time(struct rt_failure *failure, const struct rt_listener *listener)
{
	struct rt_finding *finding = &failure->finding;
	bool tied = rt_clocks_are_tied(&listener->peer);
	const char *caveat = tied ? "" : ", by the two hosts' clocks";
	struct rt_text who = listener_text(listener);
	bool stopped = listener->stopped < 0;

	if (stopped)
		rt_evidence(finding, "%s, but had stopped listening %s before the request%s.",
			    who.text, rt_seconds(-listener->stopped).text, caveat);
	else if (listener->started > 0)
		rt_evidence(finding, "%s, too late: %s after the rejection%s.", who.text,
			    rt_seconds(listener->started).text, caveat);
	else
		rt_evidence(finding,
			    "%s. The rejection shows that it was not listening then, though the "
			    "clocks put its start %s earlier.",
			    who.text, rt_seconds(-listener->started).text);

	/* Without a handshake, nothing says how far apart the clocks are. */
	if (!tied && listener->stopped != INT64_MAX)
		add_to_cause(failure, "listened_at_other_time",
			     stopped ? "The server had stopped listening, or, if the clocks "
				       "differ, began too late"
				     : "The server began to listen too late, or, if the clocks "
				       "differ, had stopped");
	else if (stopped)
		add_to_cause(failure, "stopped_listening",
			     "The server had already stopped listening");
	else
		add_to_cause(failure, "listened_too_late", "The server began to listen too late");
}

static void state_listener(struct rt_failure *failure, const struct rt_listener *listener)
{
	const struct rt_id *id = listener->peer.id;

	name_listener(failure, listener);
	if (listener->fit == RT_FIT_OTHER_TIME) {
		state_time(failure, listener);
		return;
	}
	rt_evidence(&failure->finding, "%s.", listener_text(listener).text);
	if (listener->fit == RT_FIT_OTHER_PORT)
		add_to_cause(
			failure, "listened_on_other_port",
			rt_format("The server listened on another port, %u", id->src.port).text);
	else if (listener->fit == RT_FIT_OTHER_ADDRESS)
		add_to_cause(
			failure, "listened_on_other_address",
			rt_format("The server listened on another address, %s", id->src.addr.text)
				.text);
	else
		add_to_cause(failure, "listened_in_other_port_space",
			     rt_format("The server listened in another port space, %s",
				       RT_NAME_OF(port_space, id->ps))
				     .text);
}

/*
 * A rank publishes its address only once it listens, so it cannot have begun too late. If it no
 * longer listened, it was dead.
 */
static void follow_dead_rank(struct rt_failure *failure, const struct rt_listener *listener)
{
	const struct rt_peer *peer = &listener->peer;
	const struct rt_process *theirs = peer->process;

	if (listener->fit != RT_FIT_OTHER_TIME || theirs->start.rank < 0 ||
	    !rt_same_job(theirs, &failure->engine->process) || rt_happened(&peer->id->closed))
		return;
	if (rt_clocks_are_tied(peer))
		rt_blame_ending(failure, peer);
	else if (rt_crashed(theirs) || theirs->signal == SIGKILL)
		rt_fold_under(failure, rt_reason_for_end(peer->engine, RT_LIKELY));
}

/* The last failure in the peer between its taking the request and its refusing it. */
static struct rt_failure *failed_just_before(const struct rt_peer *peer)
{
	const struct rt_id *id = peer->id;
	const struct rt_stamp *from = id->passive ? &id->object.created : &id->asked;
	int64_t until = rt_happened(&id->closed) ? id->closed.time : peer->process->last_time;
	struct rt_failure *last = NULL;

	RT_EACH_FAILURE(failure, peer->engine)
		if (failure->event.seq > from->seq && failure->event.time <= until &&
		    failure->event.error && (!failure->id || failure->id == id->object.serial) &&
		    (failure->finding.severity != RT_INFO ||
		     until - failure->event.time < JUST_BEFORE_NS) &&
		    (!last || failure->finding.severity >= last->finding.severity))
			last = failure;
	return last;
}

static void state_unanswered(struct rt_failure *failure, const struct rt_listener *listener)
{
	const struct rt_engine *engine = listener->peer.engine;

	name_listener(failure, listener);
	rt_evidence(&failure->finding, "%s, with backlog %d, and never took this request.",
		    listener_text(listener).text, listener->peer.id->backlog);
	if (rt_happened(&engine->process.last_call))
		rt_evidence(&failure->finding, "its last call was %s.",
			    rt_stamp_text(engine, &engine->process.last_call).text);
}

static void explain_rejection(struct rt_failure *failure, const struct rt_peer *peer)
{
	struct rt_failure *before = failed_just_before(peer);
	struct rt_finding *finding = &failure->finding;
	const struct rt_stamp *closed = &peer->id->closed;

	if ((before && before->finding.severity == RT_ERROR && rt_fold_under(failure, before)) ||
	    (!rt_happened(closed) && rt_blame_ending(failure, peer)))
		return;
	if (!rt_happened(closed)) {
		rt_evidence(finding, "%s did not call rdma_reject, and %s.",
			    rt_who(peer->process).text,
			    rt_has_ended(peer->process) ? rt_ending_text(peer->process).text
							: "is still running");
	} else if (closed->call == RT_EV_rdma_reject || closed->call == RT_EV_rdma_reject_ece) {
		add_to_cause(failure, "rejected", "It called rdma_reject");
		rt_evidence(finding, "%s called %s.", rt_who(peer->process).text,
			    rt_stamp_text(peer->engine, closed).text);
	} else {
		add_to_cause(failure, "dropped_request", "It gave up its id without rdma_reject");
		rt_evidence(finding, "%s called %s during the handshake.",
			    rt_who(peer->process).text, rt_stamp_text(peer->engine, closed).text);
	}
	if (rt_happened(closed))
		rt_peer_call_values(finding, peer, closed);
	if (before)
		rt_evidence(finding, "just before that, %s.", before->finding.summary);
	rt_fix(finding, "find out why the peer gave the connection up%s.",
	       before ? "" : "; none of its RDMA calls had failed");
}

static void explain_no_listener(struct rt_failure *failure, const struct rt_server *server)
{
	if (server->failed && !is_at_right_place(&server->best)) {
		rt_fold_under(failure, server->failed);
	} else if (server->best.peer.id) {
		state_listener(failure, &server->best);
		follow_dead_rank(failure, &server->best);
	} else if (server->other) {
		rt_evidence(&failure->finding, "no rdma_listen was recorded on host %s.",
			    server->other->process.start.host.text);
		rt_text_value(&failure->finding, "peer_state", "not_listening");
	}
}

static void explain_unanswered(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_id *id = peer->id;
	bool accepted = rt_happened(&id->asked);
	bool replied =
		accepted && rt_peer_probably_before(peer, id->asked.time, failure->event.time);

	if (replied) {
		rt_conclude(&failure->finding, RT_CAUSE_CM_UNREACHABLE, RT_LIKELY,
			    "the peer accepted the request, but its reply never arrived.");
		rt_fix(&failure->finding,
		       "check the route and the firewall from the peer to here.");
	} else {
		rt_conclude(&failure->finding, RT_CAUSE_CM_UNREACHABLE, RT_CONFIRMED,
			    "the peer took the request, and did not answer it in time.");
		rt_fix(&failure->finding, "have the peer call rdma_accept or rdma_reject sooner.");
	}
	rt_text_value(&failure->finding, "peer_state", replied ? "accepted" : "took_request");
	rt_peer_call_values(&failure->finding, peer, accepted ? &id->asked : &id->object.created);
	rt_evidence(&failure->finding, "%s took the request in %s.", rt_who(peer->process).text,
		    rt_stamp_text(peer->engine, &id->object.created).text);
	if (accepted)
		rt_evidence(&failure->finding, "it called %s, %s later.",
			    rt_stamp_text(peer->engine, &id->asked).text,
			    rt_seconds(id->asked.time - id->object.created.time).text);
	rt_settle(failure, peer);
}

static void explain_untaken(const struct rt_job *job, struct rt_failure *failure,
			    const struct rt_listener *listener)
{
	const struct rt_id *id = listener->peer.id;
	struct rt_finding *finding = &failure->finding;
	size_t waiting = 0;

	RT_EACH_MATCH(request, &job->joined->untaken, rt_endpoint_key(&failure->peer))
		waiting++;
	if (id->awaited_at &&
	    (!rt_clocks_are_tied(&listener->peer) ||
	     rt_peer_after(&listener->peer, id->awaited_at, rt_failed_id(failure)->asked.time))) {
		add_to_cause(failure, "awaited_requests",
			     "The server was waiting for requests, so nothing arrived");
		rt_free_lines(&finding->alternatives);
		rt_fix(finding, "check the route and the firewall between the hosts. RoCE v2 uses "
				"UDP port 4791, and iWARP the TCP port that is listened on.");
	} else if (id->backlog > 0 && waiting > (size_t)id->backlog) {
		add_to_cause(failure, "backlog_full",
			     rt_format("The server's backlog of %d was probably full: it left %zu "
				       "requests untaken",
				       id->backlog, waiting)
				     .text);
		rt_free_lines(&finding->alternatives);
		rt_number_value(finding, "peer_untaken_requests", waiting);
		rt_fix(finding, "raise the backlog in rdma_listen, and take requests sooner.");
	} else {
		add_to_cause(failure, "listening",
			     "The server listened, but never took the request, or nothing arrived");
	}
	state_unanswered(failure, listener);
}

/* For a request that no traced process took. */
static void explain_by_server(const struct rt_job *job, struct rt_failure *failure)
{
	struct rt_server server = rt_find_server(job, failure);
	bool rejected = failure->finding.id == RT_CAUSE_CM_REJECTED;

	if (failure->finding.id == RT_CAUSE_CM_NO_LISTENER)
		explain_no_listener(failure, &server);
	else if (is_at_right_place(&server.best) && rejected)
		state_unanswered(failure, &server.best);
	else if (is_at_right_place(&server.best))
		explain_untaken(job, failure, &server.best);
	else if (server.other && !rejected)
		rt_evidence(&failure->finding,
			    "no traced process listened there. Its host would have rejected the "
			    "request at once, so nothing arrived.");
}

static void state_stale_connection(const struct rt_job *job, struct rt_failure *failure)
{
	const struct rt_peer server = rt_find_server(job, failure).best.peer;
	const struct rt_qp *ours = rt_failed_qp(failure);

	if (!server.engine || !ours)
		return;
	RT_EACH_OBJECT(const struct rt_qp, qp, server.process, RT_KIND_QP) {
		const struct rt_id *id = rt_by_serial(server.process, qp->id);

		if (!id || qp->attr.dest_qp_num != ours->made.qp_num ||
		    !rt_address_equal(&id->dst.addr, &rt_failed_id(failure)->src.addr))
			continue;
		rt_evidence(&failure->finding, "that is %s, which accepted %s in %s.",
			    rt_qp_text(server.engine, qp).text, rt_endpoint(&id->dst).text,
			    rt_stamp_text(server.engine, &id->asked).text);
		rt_name_peer(failure, &(struct rt_peer){ .engine = server.engine,
							 .process = server.process,
							 .qp = qp });
		return;
	}
}

void rt_explain_handshake(const struct rt_job *job, struct rt_failure *failure)
{
	const struct rt_id *id = rt_failed_id(failure);
	struct rt_peer peer = rt_peer_of(job, failure);
	enum rt_cause cause = failure->finding.id;
	bool unanswered = cause == RT_CAUSE_CM_UNREACHABLE && id && !id->passive;
	struct rt_listener holder = { 0 };

	if (cause == RT_CAUSE_CM_PORT_IN_USE && failure->event.type != RT_EV_rdma_connect)
		holder = rt_port_holder(job, failure);
	if (holder.peer.id) {
		rt_evidence(&failure->finding, "at that time, %s.", listener_text(&holder).text);
		rt_number_value(&failure->finding, "holder_pid", holder.peer.process->pid);
	}
	if (cause == RT_CAUSE_CM_STALE && id)
		state_stale_connection(job, failure);
	if (!unanswered && cause != RT_CAUSE_CM_NO_LISTENER && cause != RT_CAUSE_CM_REJECTED)
		return;
	/* iWARP hardware has one status for a missing listener and for a rejection. */
	if (peer.id && cause == RT_CAUSE_CM_NO_LISTENER) {
		rt_conclude(&failure->finding, RT_CAUSE_CM_REJECTED, RT_CONFIRMED,
			    "the peer at %s refused the connection.",
			    rt_endpoint(&failure->peer).text);
		rt_fix(&failure->finding, "find out why the peer refused it.");
	}
	if (!peer.id)
		explain_by_server(job, failure);
	else if (unanswered)
		explain_unanswered(failure, &peer);
	else
		explain_rejection(failure, &peer);
}
