/* The server's side of a connection request that failed: who listened, and what it did. */
#include <signal.h>

#include "diagnosis/job/rules.h"

#define JUST_BEFORE_NS RT_NS_PER_SECOND

enum fit {
	FIT_OTHER_PORT,
	FIT_OTHER_SPACE,
	FIT_OTHER_ADDRESS,
	FIT_OTHER_TIME,
};

struct listener {
	struct rt_peer peer; /* its id is the listening one */
	enum fit fit;
	int64_t started, stopped; /* after the failure, by the corrected clocks */
};

static enum fit fit_of(const struct rt_id *listener, const struct rt_failure *failure)
{
	const struct rt_id *client = rt_failed_id(failure);

	if (listener->src.port != failure->peer.port)
		return FIT_OTHER_PORT;
	if (client && listener->ps != client->ps)
		return FIT_OTHER_SPACE;
	if (!rt_address_is_wildcard(&listener->src.addr) &&
	    !rt_address_equal(&listener->src.addr, &failure->peer.addr))
		return FIT_OTHER_ADDRESS;
	/* 0.0.0.0 stands for every IPv4 address, and no others. */
	if (rt_address_is_ipv4(&listener->src.addr) && !rt_address_is_ipv4(&failure->peer.addr))
		return FIT_OTHER_ADDRESS;
	return FIT_OTHER_TIME;
}

static struct listener measure(const struct rt_job *job, const struct rt_side *end,
			       const struct rt_failure *failure)
{
	const struct rt_process *theirs = &end->engine->process;
	struct listener listener = { rt_as_peer(job, &failure->engine->process, end),
				     fit_of(end->id, failure), .stopped = INT64_MAX };
	int64_t shift = listener.peer.shift - failure->event.time;

	listener.started = end->id->listening.time + shift;
	if (rt_happened(&end->id->closed))
		listener.stopped = end->id->closed.time + shift;
	else if (theirs->exited || theirs->signal || theirs->recorded_to_end)
		listener.stopped = rt_ended_by(theirs) + shift;
	return listener;
}

/* One that was there at the time says more than one from an earlier or later run. */
static int64_t distance(const struct listener *listener)
{
	return listener->started > 0   ? listener->started
	       : listener->stopped < 0 ? -listener->stopped
				       : 0;
}

static bool is_better(const struct listener *next, const struct listener *best)
{
	if (!best->peer.id)
		return true;
	/* A server with the right port that stopped earlier is an earlier run, if another is up. */
	if ((next->stopped < 0) != (best->stopped < 0))
		return best->stopped < 0;
	return next->fit != best->fit ? next->fit > best->fit : distance(next) < distance(best);
}

/* The processes that have the address, each once. Every host has the loopback ones. */
static rt_sides owners_of(const struct rt_job *job, const struct rt_failure *failure)
{
	const struct rt_name *address = &failure->peer.addr;
	rt_sides owners = { 0 };

	RT_EACH_MATCH(entry, &job->joined->addresses, rt_address_hash(address))
		if ((!rt_address_is_loopback(address) ||
		     rt_same_kernel(&entry->engine->process, &failure->engine->process)) &&
		    !RT_FIND(owners, known, known->engine == entry->engine))
			RT_KEEP(owners, (struct rt_side){ entry->engine, NULL, NULL });
	return owners;
}

static struct listener best_listener(const struct rt_job *job, const struct rt_failure *failure,
				     const rt_sides *owners)
{
	struct listener best = { 0 };

	RT_EACH_ITEM(owner, *owners) {
		RT_EACH_OBJECT(const struct rt_id, id, &owner->engine->process, RT_KIND_ID) {
			struct listener next;

			if (!rt_happened(&id->listening))
				continue;
			next = measure(job, &(struct rt_side){ owner->engine, NULL, id }, failure);
			if (is_better(&next, &best))
				best = next;
		}
	}
	return best;
}

static void add_to_cause(struct rt_failure *failure, struct rt_text sentence)
{
	rt_set_text(&failure->finding.cause, "%s %s.", failure->finding.cause ?: "", sentence.text);
}

static struct rt_text listener_text(const struct listener *listener)
{
	const struct rt_peer *peer = &listener->peer;

	return rt_format("%s listened on %s, at %s", rt_who(&peer->engine->process).text,
			 rt_endpoint(&peer->id->src).text,
			 rt_site_text(peer->engine, &peer->id->listening.site).text);
}

static void state_time(struct rt_failure *failure, const struct listener *listener)
{
	struct rt_finding *finding = &failure->finding;
	bool tied = rt_clocks_are_tied(&listener->peer);
	const char *caveat = tied ? "" : ", by the two hosts' clocks";
	struct rt_text who = listener_text(listener);

	if (listener->stopped < 0)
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
		add_to_cause(failure,
			     rt_format("The server %s, or, if the clocks differ, %s",
				       listener->stopped < 0 ? "had stopped listening"
							     : "began to listen too late",
				       listener->stopped < 0 ? "began too late" : "had stopped"));
	else
		add_to_cause(failure,
			     rt_format("The server %s", listener->stopped < 0
								? "had already stopped listening"
								: "began to listen too late"));
}

static void state_listener(struct rt_failure *failure, const struct listener *listener)
{
	const struct rt_id *id = listener->peer.id;

	if (listener->fit == FIT_OTHER_TIME) {
		state_time(failure, listener);
		return;
	}
	rt_evidence(&failure->finding, "%s.", listener_text(listener).text);
	if (listener->fit == FIT_OTHER_PORT)
		add_to_cause(failure,
			     rt_format("The server listened on another port, %u", id->src.port));
	else if (listener->fit == FIT_OTHER_ADDRESS)
		add_to_cause(failure, rt_format("The server listened on another address, %s",
						id->src.addr.text));
	else
		add_to_cause(failure, rt_format("The server listened in another port space, %s",
						rt_named(rt_port_space_names, id->ps).text));
}

/* A server that could not bind or listen on the port that was asked for. */
static struct rt_failure *failed_server(const rt_sides *owners, const struct rt_failure *client)
{
	RT_EACH_ITEM(owner, *owners) {
		RT_EACH_FAILURE(failure, owner->engine) {
			const struct rt_event *event = &failure->event;

			if (rt_is_open_error(failure) && owner->engine != client->engine &&
			    !rt_other_jobs(&owner->engine->process, &client->engine->process) &&
			    ((event->type == RT_EV_rdma_bind_addr &&
			      event->address.src.port == client->peer.port) ||
			     (event->type == RT_EV_rdma_listen &&
			      event->listen.src.port == client->peer.port)))
				return failure;
		}
	}
	return NULL;
}

/* Ranks learn each other's addresses from a listener that is up, so it cannot have been late. */
static void follow_dead_rank(struct rt_failure *failure, const struct listener *listener)
{
	const struct rt_peer *peer = &listener->peer;
	const struct rt_process *theirs = &peer->engine->process;

	if (listener->fit != FIT_OTHER_TIME || theirs->start.rank < 0 ||
	    !rt_same_job(theirs, &failure->engine->process) || rt_happened(&peer->id->closed))
		return;
	if (rt_clocks_are_tied(peer))
		rt_blame_ending(failure, peer);
	else if (rt_crashed(theirs) || theirs->signal == SIGKILL)
		rt_fold_under(failure, rt_reason_for_end(peer->engine, RT_LIKELY));
}

void rt_check_no_listener(const struct rt_job *job, struct rt_failure *failure)
{
	rt_sides owners = owners_of(job, failure);
	struct listener best = best_listener(job, failure, &owners);
	const struct rt_side *other = RT_FIND(owners, owner, owner->engine != failure->engine);
	struct rt_failure *server = failed_server(&owners, failure);
	struct rt_peer peer = rt_peer_of(job, failure);

	if (peer.id) {
		/* iWARP hardware has one status for both. */
		rt_conclude(&failure->finding, RT_CAUSE_CM_REJECTED, RT_CONFIRMED,
			    "the peer at %s refused the connection.",
			    rt_endpoint(&failure->peer).text);
		rt_fix(&failure->finding, "find out why the peer refused it.");
		rt_check_rejection(job, failure);
	} else if (server && (!best.peer.id || best.fit != FIT_OTHER_TIME)) {
		rt_fold_under(failure, server);
	} else if (best.peer.id) {
		state_listener(failure, &best);
		follow_dead_rank(failure, &best);
	} else if (other) {
		rt_evidence(&failure->finding, "no rdma_listen was recorded on host %s.",
			    other->engine->process.start.host.text);
	}
	free(owners.item);
}

void rt_find_port_holder(const struct rt_job *job, struct rt_failure *failure)
{
	const struct rt_event *event = &failure->event;
	uint32_t port =
		event->type == RT_EV_rdma_listen ? event->listen.src.port : event->address.src.port;

	RT_EACH_PROCESS(engine, job) {
		if (engine == failure->engine ||
		    !rt_same_kernel(&engine->process, &failure->engine->process))
			continue;
		RT_EACH_OBJECT(const struct rt_id, id, &engine->process, RT_KIND_ID) {
			struct listener holder;

			if (!rt_happened(&id->listening) || id->src.port != port)
				continue;
			holder = measure(job, &(struct rt_side){ engine, NULL, id }, failure);
			if (distance(&holder))
				continue;
			rt_evidence(&failure->finding, "at that time, %s.",
				    listener_text(&holder).text);
			return;
		}
	}
}

/* The last thing that went wrong in the peer between its hearing of the request and its refusal. */
static struct rt_failure *failed_just_before(const struct rt_peer *peer)
{
	const struct rt_id *id = peer->id;
	const struct rt_stamp *from = id->passive ? &id->object.created : &id->asked;
	int64_t until =
		rt_happened(&id->closed) ? id->closed.time : peer->engine->process.last_time;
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

static void state_unanswered(struct rt_failure *failure, const struct listener *listener)
{
	rt_evidence(&failure->finding, "%s, with backlog %d, and never took this request.",
		    listener_text(listener).text, listener->peer.id->backlog);
	if (rt_happened(&listener->peer.engine->process.last_call))
		rt_evidence(&failure->finding, "its last call was %s.",
			    rt_stamp_text(listener->peer.engine,
					  &listener->peer.engine->process.last_call)
				    .text);
}

void rt_check_rejection(const struct rt_job *job, struct rt_failure *failure)
{
	struct rt_peer peer = rt_peer_of(job, failure);
	struct rt_failure *before = peer.id ? failed_just_before(&peer) : NULL;
	struct rt_finding *finding = &failure->finding;
	const struct rt_stamp *closed;

	if (!peer.id) {
		rt_sides owners = owners_of(job, failure);
		struct listener best = best_listener(job, failure, &owners);

		if (best.peer.id && best.fit == FIT_OTHER_TIME)
			state_unanswered(failure, &best);
		free(owners.item);
		return;
	}
	closed = &peer.id->closed;
	if ((before && before->finding.severity == RT_ERROR && rt_fold_under(failure, before)) ||
	    (!rt_happened(closed) && rt_blame_ending(failure, &peer)))
		return;
	if (!rt_happened(closed)) {
		rt_evidence(finding, "%s did not call rdma_reject, and %s.",
			    rt_who(&peer.engine->process).text,
			    rt_has_ended(&peer.engine->process)
				    ? rt_ending_text(&peer.engine->process).text
				    : "is still running");
	} else if (closed->call == RT_EV_rdma_reject || closed->call == RT_EV_rdma_reject_ece) {
		add_to_cause(failure, rt_format("It called rdma_reject"));
		rt_evidence(finding, "%s called %s.", rt_who(&peer.engine->process).text,
			    rt_stamp_text(peer.engine, closed).text);
	} else {
		add_to_cause(failure, rt_format("It gave up its id without rdma_reject"));
		rt_evidence(finding, "%s called %s during the handshake.",
			    rt_who(&peer.engine->process).text,
			    rt_stamp_text(peer.engine, closed).text);
	}
	if (before)
		rt_evidence(finding, "just before that, %s.", before->finding.summary);
	rt_fix(finding, "find out why the peer gave the connection up%s.",
	       before ? "" : "; none of its RDMA calls had failed");
}

static void explain_unanswered(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_id *id = peer->id;
	bool accepted = rt_happened(&id->asked);

	if (accepted && rt_peer_probably_before(peer, id->asked.time, failure->event.time)) {
		rt_conclude(&failure->finding, RT_CAUSE_CM_UNREACHABLE, RT_LIKELY,
			    "the peer accepted the request, but its reply never arrived.");
		rt_fix(&failure->finding,
		       "check the route and the firewall from the peer to here.");
	} else {
		rt_conclude(&failure->finding, RT_CAUSE_CM_UNREACHABLE, RT_CONFIRMED,
			    "the peer took the request, and did not answer it in time.");
		rt_fix(&failure->finding, "have the peer call rdma_accept or rdma_reject sooner.");
	}
	rt_evidence(&failure->finding, "%s took the request in %s.",
		    rt_who(&peer->engine->process).text,
		    rt_stamp_text(peer->engine, &id->object.created).text);
	if (accepted)
		rt_evidence(&failure->finding, "it called %s, %s later.",
			    rt_stamp_text(peer->engine, &id->asked).text,
			    rt_seconds(id->asked.time - id->object.created.time).text);
	rt_settle(failure, peer);
}

/* The requests to this address and port that nobody took. */
static size_t count_untaken(const struct rt_job *job, const struct rt_address *server)
{
	size_t count = 0;

	RT_EACH_MATCH(entry, &job->joined->untaken, rt_endpoint_key(server))
		count++;
	return count;
}

static void narrow(struct rt_failure *failure, struct rt_text sentence)
{
	add_to_cause(failure, sentence);
	rt_free_lines(&failure->finding.alternatives);
}

static void explain_untaken(const struct rt_job *job, struct rt_failure *failure,
			    const struct listener *listener)
{
	const struct rt_id *id = listener->peer.id;
	struct rt_finding *finding = &failure->finding;
	size_t waiting = count_untaken(job, &failure->peer);

	if (id->awaited_at &&
	    (!rt_clocks_are_tied(&listener->peer) ||
	     rt_peer_after(&listener->peer, id->awaited_at, rt_failed_id(failure)->asked.time))) {
		narrow(failure,
		       rt_format("The server was waiting for requests, so nothing arrived"));
		rt_fix(finding, "check the route and the firewall between the hosts. RoCE v2 uses "
				"UDP port 4791, and iWARP the TCP port that is listened on.");
	} else if (id->backlog > 0 && waiting > (size_t)id->backlog) {
		narrow(failure, rt_format("The server's backlog of %d was probably full: it left "
					  "%zu requests untaken",
					  id->backlog, waiting));
		rt_fix(finding, "raise the backlog in rdma_listen, and take requests sooner.");
	} else {
		add_to_cause(failure, rt_format("The server listened, but never took the request, "
						"or nothing arrived"));
	}
	state_unanswered(failure, listener);
}

void rt_check_unreachable(const struct rt_job *job, struct rt_failure *failure)
{
	const struct rt_id *id = rt_failed_id(failure);
	struct rt_peer peer = rt_peer_of(job, failure);
	struct listener best;
	rt_sides owners;

	if (!id || id->passive)
		return;
	if (peer.id) {
		explain_unanswered(failure, &peer);
		return;
	}
	owners = owners_of(job, failure);
	best = best_listener(job, failure, &owners);
	if (best.peer.id && best.fit == FIT_OTHER_TIME)
		explain_untaken(job, failure, &best);
	else if (RT_FIND(owners, owner, owner->engine != failure->engine))
		rt_evidence(&failure->finding,
			    "no traced process listened there. Its host would have rejected the "
			    "request at once, so nothing arrived.");
	free(owners.item);
}
