/* Why a peer gave no answer: what state it was in, by its own trace, while this side waited. */
#include "diagnosis/job/rules.h"

#define WALL_DOUBT_NS RT_NS_PER_SECOND

bool rt_is_silence(const struct rt_failure *failure)
{
	switch (failure->finding.id) {
	case RT_CAUSE_PEER_NO_RESPONSE:
	case RT_CAUSE_HANG_NO_PROGRESS:
	case RT_CAUSE_FLUSH_UNEXPECTED:
	case RT_CAUSE_LINK_LOST:
		return rt_failed_qp(failure) && failure->finding.severity == RT_ERROR;
	default:
		return false;
	}
}

static bool is_flush(const struct rt_failure *failure)
{
	return !rt_is_hang(failure) && !rt_completed_with(failure, IBV_WC_RETRY_EXC_ERR);
}

static enum rt_confidence if_before(const struct rt_peer *peer, const struct rt_stamp *stamp,
				    const struct rt_failure *failure)
{
	return rt_peer_before(peer, stamp->began, rt_too_late(failure)) ? RT_CONFIRMED : RT_LIKELY;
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
	rt_evidence(&failure->finding, "%s %s in %s, %s this failure.",
		    rt_qp_text(peer->engine, peer->qp).text, what,
		    rt_stamp_text(peer->engine, stamp).text,
		    rt_when_text(peer, stamp->began, failure->event.time).text);
}

static bool check_closed(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_stamp *closed = &peer->qp->closed, *gone = &peer->qp->object.destroyed;
	struct rt_finding *finding = &failure->finding;
	bool reset = gone->call == RT_EV_ibv_modify_qp;

	/* A QP that is closed after it broke is only being cleared away. */
	if (rt_happened(&peer->qp->broken))
		return false;
	if (came_first(peer, gone, failure) && !reset) {
		rt_conclude(finding, RT_CAUSE_PEER_QP_DESTROYED, if_before(peer, gone, failure),
			    "the peer had already destroyed its QP, 0x%x.", peer->qp->made.qp_num);
		rt_state_requests(failure);
		state_step(failure, peer, "was destroyed", gone);
	} else if (came_first(peer, closed, failure) || came_first(peer, gone, failure)) {
		const struct rt_stamp *step = rt_happened(closed) ? closed : gone;

		rt_conclude(finding, RT_CAUSE_PEER_QP_FAILED, if_before(peer, step, failure),
			    "the peer had already taken its QP, 0x%x, out of service.",
			    peer->qp->made.qp_num);
		rt_state_requests(failure);
		state_step(failure, peer, reset ? "was reset" : "went to the error state", step);
	} else {
		return false;
	}
	rt_fix(finding, "have both sides agree that all traffic is done before either tears down.");
	rt_settle(failure, peer);
	return true;
}

static bool check_failed(struct rt_failure *failure, const struct rt_peer *peer)
{
	struct rt_failure *theirs = rt_first_error_on(peer->engine, peer->qp->object.serial);
	const struct rt_stamp *broken = &peer->qp->broken;

	if (is_flush(failure) || !rt_happened(broken) ||
	    !rt_peer_probably_before(peer, broken->time, rt_onset(failure)))
		return false;
	if (theirs && rt_completed_with(theirs, IBV_WC_RETRY_EXC_ERR))
		return rt_fold_under(failure, theirs);
	rt_conclude(&failure->finding, RT_CAUSE_PEER_QP_FAILED,
		    rt_peer_before(peer, broken->time, rt_too_late(failure)) ? RT_CONFIRMED
									     : RT_LIKELY,
		    "the peer's QP, 0x%x, was already in the error state.", peer->qp->made.qp_num);
	rt_state_requests(failure);
	rt_evidence(&failure->finding, "%s was seen to have failed at %s, %s this failure%s%s.",
		    rt_qp_text(peer->engine, peer->qp).text,
		    rt_site_text(peer->engine, &broken->site).text,
		    rt_when_text(peer, broken->time, failure->event.time).text, theirs ? ": " : "",
		    theirs ? theirs->finding.summary : "");
	rt_fix(&failure->finding, "look for why that QP failed, in the peer's output and in its "
				  "host's kernel log (dmesg).");
	rt_settle(failure, peer);
	if (theirs)
		rt_fold_under(theirs, failure);
	return true;
}

static bool check_not_ready(struct rt_failure *failure, const struct rt_peer *aligned)
{
	struct rt_peer by_wall = *aligned, *peer = &by_wall;
	const struct rt_stamp *ready = &peer->qp->ready_to_receive;
	const struct rt_process *theirs = &peer->engine->process;
	const struct rt_qp *qp = rt_failed_qp(failure);
	struct rt_finding *finding = &failure->finding;
	int64_t seen = failure->event.time;
	bool certain;

	/* Whether the two connected at the same time is the very question here. */
	peer->shift = peer->wall_shift;
	if (peer->id || rt_carried_traffic(&failure->engine->process, qp, peer) ||
	    (rt_happened(ready) && !rt_peer_after(peer, ready->began, rt_too_late(failure)) &&
	     rt_peer_probably_before(peer, ready->time - WALL_DOUBT_NS, rt_too_late(failure))))
		return false;
	if (rt_happened(ready))
		certain = rt_peer_after(peer, ready->began, rt_too_late(failure));
	else
		certain = theirs->signal || theirs->exited || theirs->recorded_to_end ||
			  !rt_alive(&peer->qp->object) ||
			  rt_peer_after(peer, theirs->last_time, seen);
	rt_conclude(finding, RT_CAUSE_PEER_NOT_READY, certain ? RT_CONFIRMED : RT_LIKELY,
		    "the peer's QP, 0x%x, had not reached RTR, so it dropped the request.",
		    peer->qp->made.qp_num);
	rt_state_requests(failure);
	if (rt_happened(ready))
		state_step(failure, peer, "reached RTR only", ready);
	else
		rt_evidence(finding, "%s, made at %s, never got beyond %s.",
			    rt_qp_text(peer->engine, peer->qp).text,
			    rt_site_text(peer->engine, &peer->qp->object.created.site).text,
			    rt_named(rt_qp_state_names, peer->qp->attr.qp_state).text);
	rt_fix(finding, "move the peer's QP to RTR, and send only after the peer has said that it "
			"has done so.");
	rt_settle(failure, peer);
	return true;
}

/* Only a request that is still being retried can be waiting for the network. */
static bool may_retry_so_long(const struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_qp *qp = rt_failed_qp(failure);
	uint64_t tries = qp->attr.retry_cnt + 1;
	/* A device may wait four times as long as it is asked to. */
	uint64_t budget_ms = (UINT64_C(4096) << (qp->attr.timeout & 31)) * tries * 4 / RT_NS_PER_MS;

	return !rt_is_hang(failure) || rt_is_iwarp(process, &qp->object) || !qp->attr.timeout ||
	       failure->waited_ms <= budget_ms ||
	       rt_is_soft_roce(rt_device_of(process, &qp->object));
}

static void state_peer_activity(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_process *theirs = &peer->engine->process;
	struct rt_finding *finding = &failure->finding;

	rt_evidence(finding, "the peer is %s, last seen %s this failure.", rt_who(theirs).text,
		    rt_when_text(peer, theirs->last_time, failure->event.time).text);
	if (rt_happened(&theirs->last_call))
		rt_evidence(finding, "its last call outside the data path was %s.",
			    rt_stamp_text(peer->engine, &theirs->last_call).text);
	if (peer->qp && peer->qp->snapshot_time)
		rt_evidence(finding,
			    "its QP had completed %" PRIu64 " of %s and %" PRIu64 " of %s.",
			    peer->qp->snapshot.send_completed,
			    rt_counted(peer->qp->snapshot.send_signaled, "signaled request").text,
			    peer->qp->snapshot.recv_completed,
			    rt_counted(peer->qp->snapshot.recv_posted, "receive").text);
	if (finding->confidence == RT_POSSIBLE)
		rt_fix(finding, "check the candidates against the peer's calls, which `rdmatrace "
				"show` prints from the trace.");
}

static bool never_matched(const struct rt_job *job, struct rt_failure *failure,
			  const struct rt_peer *peer)
{
	const struct rt_qp *qp = rt_failed_qp(failure);

	if (qp->id || is_flush(failure) || !rt_has_destination(peer->qp))
		return false;
	/* A wrong PSN spoils one direction; a wrong number or address, the replies as well. */
	return (!qp->answered_by &&
		(rt_check_numbers(failure, peer) || rt_check_addresses(job, failure, peer) ||
		 rt_check_types(failure, peer) || rt_check_psn(failure, peer))) ||
	       (!qp->snapshot.largest_acked && rt_check_mtu(failure, peer));
}

/* A peer that could not set its QP up is not ready for a reason. */
static bool follow_failed_setup(struct rt_failure *failure, const struct rt_peer *peer)
{
	struct rt_failure *theirs = rt_primary_on(peer->engine, peer->qp, peer->id);

	if (!theirs && !rt_happened(&peer->qp->ready_to_receive) && !peer->id)
		theirs = rt_last_error(peer->engine);
	return theirs && rt_fold_under(failure, theirs);
}

/* Without rdma_cm, a QP that never connected has not ended anything by going away. */
static bool peer_is_to_blame(struct rt_failure *failure, const struct rt_peer *peer)
{
	if (!peer->id && !rt_happened(&peer->qp->ready_to_receive) && !rt_clocks_are_tied(peer) &&
	    !rt_crashed(&peer->engine->process))
		return check_not_ready(failure, peer);
	if (rt_happened(&peer->qp->ready_to_receive) && check_not_ready(failure, peer))
		return true;
	return rt_blame_ending(failure, peer) || check_closed(failure, peer) ||
	       check_failed(failure, peer) || check_not_ready(failure, peer);
}

static void blame_what_is_left(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_process *theirs = &peer->engine->process;
	enum rt_receives receives =
		rt_is_hang(failure) ? rt_check_receive_count(failure, peer) : RT_RECEIVES_ENOUGH;

	/* A flush has too many local causes, and iWARP ends a connection at any error. */
	if (receives == RT_RECEIVES_ENOUGH && !is_flush(failure) && may_retry_so_long(failure) &&
	    rt_sequence_unbroken(theirs) &&
	    !rt_peer_probably_before(peer, theirs->last_time, rt_onset(failure)))
		rt_blame_network(failure, peer);
	else
		state_peer_activity(failure, peer);
}

void rt_explain_silence(const struct rt_job *job, struct rt_failure *failure)
{
	struct rt_peer peer = rt_peer_of(job, failure);

	if (is_flush(failure) && rt_check_own_link(failure))
		return;
	if (!peer.engine && !is_flush(failure))
		peer = rt_intended_peer(job, failure);
	if (!peer.engine)
		return;
	if (!peer.qp) {
		if (!rt_blame_ending(failure, &peer))
			state_peer_activity(failure, &peer);
		return;
	}
	if (!follow_failed_setup(failure, &peer) && !never_matched(job, failure, &peer) &&
	    !peer_is_to_blame(failure, &peer))
		blame_what_is_left(failure, &peer);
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
