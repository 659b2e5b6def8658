/* Why a peer gave no answer: what state it was in, by its own trace, while this side waited. */
#include "diagnosis/job/steps.h"

#define WALL_DOUBT_NS RT_NS_PER_SECOND

static enum rt_confidence if_before(const struct rt_peer *peer, int64_t time,
				    const struct rt_failure *failure)
{
	return rt_peer_before(peer, time, rt_early_enough(failure)) ? RT_CONFIRMED : RT_LIKELY;
}

static bool came_first(const struct rt_peer *peer, const struct rt_stamp *stamp,
		       const struct rt_failure *failure)
{
	return rt_happened(stamp) &&
	       rt_peer_probably_before(peer, stamp->began, rt_too_late(failure));
}

static void state_step(struct rt_failure *failure, const struct rt_peer *peer, const char *what,
		       const struct rt_stamp *stamp)
{
	rt_peer_call_values(&failure->finding, peer, stamp);
	rt_evidence(&failure->finding, "%s %s in %s, %s this failure.",
		    rt_qp_text(peer->engine, peer->qp).text, what,
		    rt_stamp_text(peer->engine, stamp).text,
		    rt_when_text(peer, stamp->began, failure->event.time).text);
}

static bool check_closed(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_stamp *closed = &peer->qp->closed, *gone = &peer->qp->object.destroyed;
	struct rt_finding *finding = &failure->finding;
	bool reset = rt_verb_of(gone->call) == RT_EV_ibv_modify_qp;
	const struct rt_stamp *step = rt_happened(closed) ? closed : gone;

	/* A QP that broke first was closed only to clean up, so the close is not the cause. */
	if (rt_happened(&peer->qp->broken) ||
	    (!came_first(peer, closed, failure) && !came_first(peer, gone, failure)))
		return false;
	if (came_first(peer, gone, failure) && !reset) {
		rt_conclude_by(peer, failure, RT_CAUSE_PEER_QP_DESTROYED,
			       if_before(peer, gone->began, failure),
			       "the peer had already destroyed its QP, 0x%x.",
			       peer->qp->made.qp_num);
		state_step(failure, peer, "was destroyed", gone);
	} else {
		rt_conclude_by(peer, failure, RT_CAUSE_PEER_QP_FAILED,
			       if_before(peer, step->began, failure),
			       "the peer had already taken its QP, 0x%x, out of service.",
			       peer->qp->made.qp_num);
		state_step(failure, peer, reset ? "was reset" : "went to the error state", step);
		rt_values(finding, RT_CONSTANT("peer_qp_state", qp_state,
					       reset ? IBV_QPS_RESET : IBV_QPS_ERR));
	}
	rt_fix(finding, "have both sides agree that all traffic is done before either tears down.");
	return true;
}

static bool check_failed(struct rt_failure *failure, const struct rt_peer *peer)
{
	struct rt_failure *theirs = rt_first_error_on(peer->engine, peer->qp->object.serial);
	const struct rt_stamp *broken = &peer->qp->broken;

	if (rt_is_flush(failure) || !rt_happened(broken) ||
	    !rt_peer_probably_before(peer, broken->time, rt_onset(failure)))
		return false;
	if (theirs && rt_timed_out(theirs))
		return rt_fold_under(failure, theirs);
	rt_conclude_by(
		peer, failure, RT_CAUSE_PEER_QP_FAILED, if_before(peer, broken->time, failure),
		"the peer's QP, 0x%x, was already in the error state.", peer->qp->made.qp_num);
	rt_evidence(&failure->finding, "%s was seen to have failed at %s, %s this failure%s%s.",
		    rt_qp_text(peer->engine, peer->qp).text,
		    rt_site_text(peer->engine, &broken->site).text,
		    rt_when_text(peer, broken->time, failure->event.time).text, theirs ? ": " : "",
		    theirs ? theirs->finding.summary : "");
	rt_values(&failure->finding, RT_CONSTANT("peer_qp_state", qp_state, IBV_QPS_ERR),
		  RT_TEXT("peer_site", rt_site_text(peer->engine, &broken->site).text));
	rt_fix(&failure->finding, "look for why that QP failed, in the peer's output and in its "
				  "host's kernel log (dmesg).");
	if (theirs)
		rt_fold_under(theirs, failure);
	return true;
}

/* The usual guess at the clocks assumes that both ends connected at the same time. This does not.
 */
static struct rt_peer by_wall_clocks(struct rt_peer peer)
{
	peer.shift = peer.wall_shift;
	return peer;
}

static bool check_not_ready(struct rt_failure *failure, const struct rt_peer *aligned)
{
	/* When each end connected is what is in question here. */
	struct rt_peer by_wall = by_wall_clocks(*aligned), *peer = &by_wall;
	const struct rt_stamp *ready = &peer->qp->ready_to_receive;
	const struct rt_qp *qp = rt_failed_qp(failure);
	struct rt_finding *finding = &failure->finding;
	int64_t seen = failure->event.time;
	bool certain;

	if (peer->id || rt_carried_traffic(&failure->engine->process, qp, peer) ||
	    (rt_happened(ready) && !rt_peer_after(peer, ready->began, rt_too_late(failure)) &&
	     rt_peer_probably_before(peer, ready->time - WALL_DOUBT_NS, rt_too_late(failure))))
		return false;
	if (rt_happened(ready))
		certain = rt_peer_after(peer, ready->began, rt_too_late(failure));
	else
		certain = rt_end_is_recorded(peer->process) || !rt_alive(&peer->qp->object) ||
			  rt_peer_after(peer, peer->process->last_time, seen);
	rt_conclude_by(peer, failure, RT_CAUSE_PEER_NOT_READY, certain ? RT_CONFIRMED : RT_LIKELY,
		       "the peer's QP, 0x%x, had not reached RTR, so it dropped the request.",
		       peer->qp->made.qp_num);
	if (rt_happened(ready)) {
		state_step(failure, peer, "reached RTR only", ready);
	} else {
		rt_values(finding, RT_CONSTANT("peer_qp_state", qp_state, peer->qp->attr.qp_state));
		rt_evidence(finding, "%s, made at %s, never got beyond %s.",
			    rt_qp_text(peer->engine, peer->qp).text,
			    rt_made_at(peer->engine, &peer->qp->object),
			    RT_NAME_OF(qp_state, peer->qp->attr.qp_state));
	}
	rt_fix(finding, "move the peer's QP to RTR, and send only after the peer has said that it "
			"has done so.");
	return true;
}

/*
 * The network can be to blame for a hang only while the device is still retrying. Once the retries
 * should have run out with an error, the cause must be another.
 */
static bool may_retry_so_long(const struct rt_failure *failure)
{
	const struct rt_adapter *adapter = rt_failed_adapter(failure);
	const struct rt_qp *qp = rt_failed_qp(failure);
	uint64_t tries = qp->attr.retry_cnt + 1;
	/* A device may wait four times as long as it is asked to. */
	uint64_t budget_ms = rt_retry_interval(qp) * tries * 4 / RT_NS_PER_MS;

	return !rt_is_hang(failure) || adapter->runs_over_tcp || !qp->attr.timeout ||
	       failure->waited_ms <= budget_ms || adapter->retries_forever;
}

static void state_peer_activity(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_process *theirs = peer->process;
	struct rt_finding *finding = &failure->finding;

	rt_evidence(finding, "the peer is %s, last seen %s this failure.", rt_who(theirs).text,
		    rt_when_text(peer, theirs->last_time, failure->event.time).text);
	if (rt_happened(&theirs->last_call)) {
		rt_peer_call_values(finding, peer, &theirs->last_call);
		rt_evidence(finding, "its last call outside the data path was %s.",
			    rt_stamp_text(peer->engine, &theirs->last_call).text);
	}
	if (peer->qp && peer->qp->snapshot_time)
		rt_evidence(finding,
			    "its QP had completed %" PRIu64 " of %s and %" PRIu64 " of %s.",
			    peer->qp->snapshot.send_completed,
			    rt_counted(peer->qp->snapshot.send_signaled, "signaled request").text,
			    peer->qp->snapshot.recv_completed,
			    rt_counted(peer->qp->snapshot.recv_posted, "receive").text);
	if (finding->confidence == RT_POSSIBLE)
		rt_refer_to_peer(finding);
}

static bool never_matched(const struct rt_job *job, struct rt_failure *failure,
			  const struct rt_peer *peer)
{
	const struct rt_qp *qp = rt_failed_qp(failure);

	if (qp->id || rt_is_flush(failure) || !rt_has_destination(peer->qp))
		return false;
	/* A QP that has ever been answered has the right number, address, type and PSN. */
	return (!qp->answered_by &&
		(rt_check_numbers(failure, peer) || rt_check_addresses(job, failure, peer) ||
		 rt_check_types(failure, peer) || rt_check_psn(failure, peer))) ||
	       (!qp->snapshot.largest_acked && rt_check_mtu(failure, peer));
}

/* If the peer had an error while it set its QP up, that error is the cause. */
static bool follow_failed_setup(struct rt_failure *failure, const struct rt_peer *peer)
{
	struct rt_failure *theirs = rt_primary_on(peer->engine, peer->qp, peer->id);

	if (!theirs && !rt_happened(&peer->qp->ready_to_receive) && !peer->id)
		theirs = rt_last_error(peer->engine);
	return theirs && rt_fold_under(failure, theirs);
}

/*
 * If the peer's QP never connected, that is the cause, and not that the peer later destroyed it or
 * exited. The exception is a crash, or clocks that can show that the peer went first.
 */
static bool peer_is_to_blame(struct rt_failure *failure, const struct rt_peer *peer)
{
	if (!peer->id && !rt_happened(&peer->qp->ready_to_receive) && !rt_clocks_are_tied(peer) &&
	    !rt_crashed(peer->process))
		return check_not_ready(failure, peer);
	if (rt_happened(&peer->qp->ready_to_receive) && check_not_ready(failure, peer))
		return true;
	return rt_blame_ending(failure, peer) || check_closed(failure, peer) ||
	       check_failed(failure, peer) || check_not_ready(failure, peer);
}

static void blame_what_is_left(struct rt_failure *failure, const struct rt_peer *peer)
{
	enum rt_receives receives =
		rt_is_hang(failure) ? rt_check_receive_count(failure, peer) : RT_RECEIVES_ENOUGH;

	/* A flush has too many local causes, and iWARP ends a connection at any error. */
	if (receives == RT_RECEIVES_ENOUGH && !rt_is_flush(failure) && may_retry_so_long(failure) &&
	    rt_sequence_unbroken(peer->process) &&
	    !rt_peer_probably_before(peer, peer->process->last_time, rt_onset(failure)))
		rt_blame_network(failure, peer);
	else
		state_peer_activity(failure, peer);
}

/* A peer that misses this side because a link is down soon gives up, and is then gone as well. */
static bool check_link(struct rt_failure *failure, const struct rt_peer *peer)
{
	if (!rt_timed_out(failure) || !rt_link_was_down(failure, peer) ||
	    (rt_died_outright(peer->process) && rt_blame_ending(failure, peer)))
		return false;
	rt_blame_network(failure, peer);
	return true;
}

/* The counts of a QP that has many peers say nothing of the path to one of them. */
static void explain_addressed(struct rt_failure *failure, const struct rt_peer *peer)
{
	if (!check_link(failure, peer) && !rt_blame_ending(failure, peer) &&
	    !check_closed(failure, peer))
		state_peer_activity(failure, peer);
}

/*
 * Without rdma_cm, one end can connect milliseconds after the other, and the usual guess at the
 * clocks is out by that much. A peer that exits because of this failure can then seem to go first.
 */
static bool may_have_left_in_answer(const struct rt_failure *failure, const struct rt_peer *peer)
{
	struct rt_peer by_wall = by_wall_clocks(*peer);

	return !peer->id && !rt_died_outright(peer->process) &&
	       !rt_peer_probably_before(&by_wall, peer->process->last_time, failure->event.time);
}

void rt_explain_silence(const struct rt_job *job, struct rt_failure *failure)
{
	struct rt_peer peer = rt_peer_of(job, failure);

	if (!rt_is_silence(failure)) {
		/* Any other failure that needs a cause can still follow from the peer's end. */
		if (failure->secondary && failure->finding.severity == RT_ERROR && peer.engine &&
		    failure->event.type != RT_EV_ibv_get_async_event &&
		    !may_have_left_in_answer(failure, &peer))
			rt_blame_ending(failure, &peer);
		return;
	}
	if (!peer.engine && !rt_is_flush(failure))
		peer = rt_intended_peer(job, failure);
	if (!peer.engine)
		return;
	if (!peer.qp) {
		if (!rt_blame_ending(failure, &peer))
			state_peer_activity(failure, &peer);
		return;
	}
	if (rt_failed_destination(failure))
		explain_addressed(failure, &peer);
	else if (!follow_failed_setup(failure, &peer) && !never_matched(job, failure, &peer) &&
		 !check_link(failure, &peer) && !peer_is_to_blame(failure, &peer))
		blame_what_is_left(failure, &peer);
	rt_name_peer(failure, &peer);
	if (peer.ambiguous)
		rt_evidence(&failure->finding, "nothing proves that this is the right peer; it is "
					       "the one that fits best.");
}

/* A peer that is itself stuck posts no more receives. */
static void follow_stuck_peer(struct rt_failure *failure, const struct rt_peer *peer)
{
	RT_EACH_FAILURE(theirs, peer->engine)
		if (rt_is_hang(theirs) && theirs->finding.severity == RT_ERROR &&
		    theirs->qp != peer->qp->object.serial &&
		    !rt_peer_after(peer, rt_too_late(theirs) - RT_NS_PER_SECOND,
				   rt_onset(failure)) &&
		    rt_fold_under(failure, theirs))
			return;
}

static const struct rt_qp *qp_on_cq(const struct rt_process *process, uint64_t cq)
{
	RT_EACH_NEWEST(const struct rt_qp, qp, process, RT_KIND_QP)
		if (cq && rt_alive(&qp->object) && (qp->recv_cq == cq || qp->send_cq == cq))
			return qp;
	return NULL;
}

void rt_add_peer_to_hang(const struct rt_job *job, struct rt_failure *failure)
{
	const struct rt_qp *qp =
		rt_failed_qp(failure) ?: qp_on_cq(&failure->engine->process, failure->cq);
	struct rt_peer peer = rt_find_peer(job, failure->engine, qp, NULL);

	if (!peer.qp || peer.engine == failure->engine)
		return;
	if (failure->finding.id == RT_CAUSE_RNR_FOREVER)
		follow_stuck_peer(failure, &peer);
	else if (failure->finding.id == RT_CAUSE_CQ_NOT_ARMED ||
		 failure->finding.id == RT_CAUSE_CQ_NOT_DRAINED ||
		 failure->finding.id == RT_CAUSE_UNSIGNALED_WAIT)
		state_peer_activity(failure, &peer);
}
