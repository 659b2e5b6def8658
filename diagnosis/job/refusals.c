/* Requests that the peer refused: which of the checks to try, for each way in which that shows. */
#include "diagnosis/job/steps.h"
#include "diagnosis/rules/depth.h"

static void state_peer_depths(struct rt_finding *finding, const struct rt_peer *peer,
			      const char *who)
{
	struct rt_depths asked =
		peer->id ? rt_depths_asked(peer->process, peer->id) : (struct rt_depths){ 0 };
	struct rt_depths effect =
		peer->qp ? rt_depths_in_effect(peer->process, peer->qp) : (struct rt_depths){ 0 };

	rt_state_depths(finding, peer->engine, peer->qp, peer->id, who);
	if (asked.known)
		rt_values(finding, RT_NUMBER("peer_initiator_depth", asked.initiator_depth),
			  RT_NUMBER("peer_responder_resources", asked.responder_resources));
	if (effect.known)
		rt_number_value(finding, "peer_max_dest_rd_atomic", effect.responder_resources);
}

static bool check_read_depth(struct rt_failure *failure, const struct rt_peer *peer,
			     const struct rt_request *read)
{
	struct rt_depths ours =
		rt_depths_in_effect(&failure->engine->process, rt_failed_qp(failure));
	struct rt_depths theirs = rt_depths_in_effect(peer->process, peer->qp);
	const struct rt_qp *qp = rt_failed_qp(failure);
	struct rt_finding *finding = &failure->finding;
	bool can_overrun =
		ours.initiator_depth > theirs.responder_resources &&
		qp->snapshot.send_posted > theirs.responder_resources &&
		!rt_adapter_for(peer->process, &peer->qp->object)->serves_unlimited_reads;

	if (!theirs.known || (theirs.responder_resources && !can_overrun))
		return false;
	rt_blame_request(failure, read);
	rt_conclude_by(peer, failure, RT_CAUSE_REMOTE_READ_DEPTH,
		       theirs.responder_resources ? RT_LIKELY : RT_CONFIRMED,
		       "this side may have %s in flight (max_rd_atomic), but the peer serves %u "
		       "(max_dest_rd_atomic).",
		       rt_counted(ours.initiator_depth, "read").text, theirs.responder_resources);
	rt_state_depths(finding, failure->engine, qp, rt_failed_id(failure), "this side");
	state_peer_depths(finding, peer, rt_who(peer->process).text);
	rt_state_overrun(finding);
	rt_number_value(finding, "max_rd_atomic", ours.initiator_depth);
	rt_fix(finding, "give the peer a %s of at least %u.",
	       peer->id ? "responder_resources" : "max_dest_rd_atomic", ours.initiator_depth ?: 1);
	return true;
}

static bool check_permission(struct rt_failure *failure, const struct rt_peer *peer,
			     const struct rt_request *request)
{
	const struct rt_ev_modify_qp *attr = &peer->qp->attr;
	uint32_t needed = rt_remote_access_needed(&request->wr);
	struct rt_text flag = rt_flags(rt_access_names, needed);
	struct rt_finding *finding = &failure->finding;

	if (!needed || !(attr->attr_mask & IBV_QP_ACCESS_FLAGS) || attr->qp_access_flags & needed)
		return false;
	rt_blame_request(failure, request);
	rt_conclude_by(peer, failure, RT_CAUSE_REMOTE_QP_PERMISSION, RT_CONFIRMED,
		       "the peer's QP lacks %s.", flag.text);
	rt_evidence(finding, "%s gave QP 0x%x the qp_access_flags %s.", rt_who(peer->process).text,
		    peer->qp->made.qp_num, rt_flags(rt_access_names, attr->qp_access_flags).text);
	rt_values(finding, RT_NUMBER("needed_access", needed),
		  RT_NUMBER("peer_qp_access_flags", attr->qp_access_flags));
	rt_fix(finding,
	       "add %s to qp_access_flags where the peer moves its QP to INIT; the region's flags "
	       "are not enough.",
	       flag.text);
	return true;
}

/* Requests that the peer's QP itself refuses, whatever memory they name. */
static bool check_responder_qp(struct rt_failure *failure, const struct rt_peer *peer)
{
	bool invalid = rt_completed_with(failure, IBV_WC_REM_INV_REQ_ERR);

	if (rt_adapter_for(peer->process, &peer->qp->object)->cm_moves_qps)
		return false;
	for (size_t i = 0; i < failure->requests.count; i++) {
		struct rt_request request = failure->requests.item[i];
		bool depth = invalid && rt_is_read(&request.wr);

		/*
		 * rdma_cm derives the access flags from the depths, so with rdma_cm a missing flag
		 * is only the result of a depth of 0, and the depth is checked first.
		 */
		if ((depth && peer->id && check_read_depth(failure, peer, &request)) ||
		    check_permission(failure, peer, &request) ||
		    (depth && check_read_depth(failure, peer, &request)))
			return true;
	}
	return false;
}

/*
 * True if the connection broke, and neither side had asked for that. An orderly close breaks one
 * end only, because the other end is the one that closed it.
 */
static bool ended_by_itself(const struct rt_qp *qp, const struct rt_peer *peer)
{
	const struct rt_stamp *closed = &peer->qp->closed;

	if (peer->qp->broken.call == RT_EV_ibv_get_async_event)
		return true;
	return rt_happened(&qp->broken) &&
	       (rt_happened(&peer->qp->broken) ||
		rt_peer_after(peer, rt_happened(closed) ? closed->began : peer->process->last_time,
			      qp->broken.time));
}

static struct rt_failure *suspect_remote_requests(struct rt_engine *engine, const struct rt_qp *qp)
{
	struct rt_failure *failure = rt_unseen_failure(engine, qp);

	RT_EACH_ITEM(request, qp->remote_requests)
		RT_KEEP(failure->requests, *request);
	return failure;
}

/*
 * An iWARP request completes once it is sent, so a refused one shows only as a lost connection. On
 * other transports the same happens to a requester that never polls.
 */
static void find_unseen_refusal(struct rt_engine *engine, const struct rt_qp *qp,
				const struct rt_peer *peer)
{
	const struct rt_failure *own = rt_first_error_on(engine, qp->object.serial);
	bool no_status = rt_adapter_for(&engine->process, &qp->object)->errors_end_connection;
	bool refused = ended_by_itself(qp, peer);
	struct rt_failure *failure;
	bool found;

	if ((own && !own->secondary) ||
	    (!no_status && !rt_first_error_on(peer->engine, peer->qp->object.serial)))
		return;
	failure = suspect_remote_requests(engine, qp);
	/*
	 * A cause that only elimination can show, such as a region that was deregistered at about
	 * that time, is tried last.
	 */
	found = rt_check_remote_access(failure, peer, false) ||
		(no_status && refused && !rt_primary_on(peer->engine, peer->qp, peer->id) &&
		 (rt_check_receive_size(failure, peer) ||
		  rt_check_receive_count(failure, peer) == RT_RECEIVES_LACKING)) ||
		(refused && rt_check_remote_access(failure, peer, true));
	rt_set_text(&failure->finding.summary,
		    "%s was refused by the peer, which ended the connection",
		    rt_operation(failure->requests.count ? failure->requests.item->wr.opcode
							 : IBV_WR_SEND));
	rt_add_if(found, failure);
}

/* An iWARP connector is never told what the acceptor asked for. */
static void find_unseen_depths(struct rt_engine *engine, const struct rt_qp *qp,
			       const struct rt_peer *peer)
{
	const struct rt_id *id = rt_by_serial(&engine->process, qp->id);
	struct rt_failure *failure;

	if (!id || id->peer.known || !peer->id || !(qp->snapshot.opcodes & RT_READ_OPCODES))
		return;
	failure = suspect_remote_requests(engine, qp);
	rt_add_if(rt_depth_mismatch(failure, rt_depths_asked(peer->process, peer->id)), failure);
}

void rt_find_unseen_refusals(struct rt_engine *engine, const struct rt_qp *qp,
			     const struct rt_peer *peer)
{
	if (qp->snapshot.send_posted && qp->made.qp_type == IBV_QPT_UC) {
		/* An unreliable connection's responder drops what it refuses, and tells nobody. */
		struct rt_failure *failure = suspect_remote_requests(engine, qp);
		bool found = rt_check_remote_access(failure, peer, false);

		failure->finding.severity = RT_WARNING;
		rt_set_text(&failure->finding.summary,
			    "an RDMA write on a UC QP was dropped by the peer");
		rt_add_if(found, failure);
	} else if (qp->snapshot.send_posted) {
		find_unseen_refusal(engine, qp, peer);
		find_unseen_depths(engine, qp, peer);
	}
}

static bool check_by_status(struct rt_failure *failure, const struct rt_peer *peer)
{
	/*
	 * Soft-RoCE has one status for what the QP forbids and another for what the region forbids.
	 * Hardware may give this status for both, so both are checked.
	 */
	if (rt_completed_with(failure, IBV_WC_REM_ACCESS_ERR))
		return rt_check_remote_access(failure, peer, false) ||
		       check_responder_qp(failure, peer) ||
		       rt_check_remote_access(failure, peer, true);
	if (rt_completed_with(failure, IBV_WC_RNR_RETRY_EXC_ERR))
		return rt_check_receive_count(failure, peer);
	if (failure->finding.id == RT_CAUSE_REMOTE_INVALID_REQUEST &&
	    check_responder_qp(failure, peer))
		return true;
	if (failure->finding.id == RT_CAUSE_REMOTE_INVALID_REQUEST ||
	    failure->finding.id == RT_CAUSE_REMOTE_OPERATION ||
	    (failure->finding.id == RT_CAUSE_UNEXPLAINED &&
	     failure->event.type == RT_EV_completion_error))
		return rt_check_receive_size(failure, peer) || rt_check_mtu(failure, peer);
	return failure->finding.id == RT_CAUSE_RECV_TOO_SMALL &&
	       rt_check_receive_size(failure, peer);
}

void rt_explain_refusal(const struct rt_job *job, struct rt_failure *failure)
{
	struct rt_finding *finding = &failure->finding;
	struct rt_peer peer = rt_peer_of(job, failure);

	if (!peer.engine || failure->secondary || rt_is_silence(failure) ||
	    finding->id == RT_CAUSE_INJECTED)
		return;
	if (finding->id == RT_CAUSE_CM_DEPTH_ZERO || finding->id == RT_CAUSE_CM_DEPTH_MISMATCH ||
	    finding->id == RT_CAUSE_CM_DEPTH_OVER_LIMIT) {
		/* The peer's trace adds where its numbers were set. */
		state_peer_depths(finding, &peer,
				  rt_format("the peer, %s,", rt_who(peer.process).text).text);
	} else if (failure->event.type == RT_EV_completion_error && peer.qp && failure->qp &&
		   !check_by_status(failure, &peer) && finding->confidence == RT_POSSIBLE) {
		rt_evidence(finding, "the peer is %s. Its trace does not single out one cause.",
			    rt_who(peer.process).text);
		rt_refer_to_peer(finding);
	}
	if (peer.ambiguous)
		rt_evidence(finding,
			    "more than one recorded connection fits; this is the nearest in time.");
}
