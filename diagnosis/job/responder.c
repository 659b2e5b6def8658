/* Requests that the peer's QP itself refuses, whatever memory they name. */
#include "diagnosis/job/rules.h"

static bool check_read_depth(struct rt_failure *failure, const struct rt_peer *peer,
			     const struct rt_request *read)
{
	struct rt_depths ours =
		rt_depths_in_effect(&failure->engine->process, rt_failed_qp(failure));
	struct rt_depths theirs = rt_depths_in_effect(&peer->engine->process, peer->qp);
	const struct rt_qp *qp = rt_failed_qp(failure);
	struct rt_finding *finding = &failure->finding;
	/* Soft-RoCE serves any number once the depth is above 0. */
	bool can_overrun =
		ours.initiator_depth > theirs.responder_resources &&
		qp->snapshot.send_posted > theirs.responder_resources &&
		!rt_is_soft_roce(rt_device_of(&peer->engine->process, &peer->qp->object));

	if (!theirs.known || (theirs.responder_resources && !can_overrun))
		return false;
	rt_blame_request(failure, read);
	rt_conclude(finding, RT_CAUSE_REMOTE_READ_DEPTH,
		    theirs.responder_resources ? RT_LIKELY : RT_CONFIRMED,
		    "this side may have %s in flight (max_rd_atomic), but the peer serves %u "
		    "(max_dest_rd_atomic).",
		    rt_counted(ours.initiator_depth, "read").text, theirs.responder_resources);
	rt_state_requests(failure);
	rt_state_depths(finding, failure->engine, qp, rt_failed_id(failure), "this side");
	rt_state_depths(finding, peer->engine, peer->qp, peer->id,
			rt_who(&peer->engine->process).text);
	rt_state_overrun(finding);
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
	rt_conclude(finding, RT_CAUSE_REMOTE_QP_PERMISSION, RT_CONFIRMED, "the peer's QP lacks %s.",
		    flag.text);
	rt_state_requests(failure);
	rt_evidence(finding, "%s gave QP 0x%x the qp_access_flags %s.",
		    rt_who(&peer->engine->process).text, peer->qp->made.qp_num,
		    rt_flags(rt_access_names, attr->qp_access_flags).text);
	rt_fix(finding,
	       "add %s to qp_access_flags where the peer moves its QP to INIT; the region's flags "
	       "are not enough.",
	       flag.text);
	return true;
}

bool rt_check_responder_qp(struct rt_failure *failure, const struct rt_peer *peer)
{
	bool invalid = rt_completed_with(failure, IBV_WC_REM_INV_REQ_ERR);

	if (rt_is_iwarp(&peer->engine->process, &peer->qp->object))
		return false;
	for (size_t i = 0; i < failure->requests.count; i++) {
		struct rt_request request = failure->requests.item[i];
		bool depth = invalid && rt_is_read(&request.wr);

		/* rdma_cm derives the access flags from the depths, so there the depth is the
		 * cause. */
		if ((depth && peer->id && check_read_depth(failure, peer, &request)) ||
		    check_permission(failure, peer, &request) ||
		    (depth && check_read_depth(failure, peer, &request))) {
			if (peer->ambiguous || !rt_sequence_unbroken(&peer->engine->process))
				failure->finding.confidence = RT_LIKELY;
			return true;
		}
	}
	return false;
}

/* Alone, a process knows the peer's numbers at best; the peer's trace adds where they were set. */
void rt_add_peer_depths(struct rt_failure *failure, const struct rt_peer *peer)
{
	rt_state_depths(&failure->finding, peer->engine, peer->qp, peer->id,
			rt_format("the peer, %s,", rt_who(&peer->engine->process).text).text);
}
