/* Failed completions and QP events whose cause lies with the peer. */
#include "diagnosis/rules/list.h"

/* Only a request that names the peer's memory can be refused access to it. */
static void keep_remote_accesses(struct rt_failure *failure)
{
	rt_requests *requests = &failure->requests;
	size_t kept = 0;

	RT_EACH_ITEM(request, *requests)
		if (rt_remote_access_needed(&request->wr))
			requests->item[kept++] = *request;
	if (kept) {
		requests->count = kept;
		rt_describe_symptom(failure);
	}
}

static void list_access_causes(struct rt_finding *finding)
{
	for (int id = RT_CAUSE_RKEY_UNKNOWN; id <= RT_CAUSE_REMOTE_PD_MISMATCH; id++)
		rt_alternative(finding, id);
}

/* Gives the request and its peer, whose trace has the rest. */
static bool refer_to_peer(struct rt_failure *failure)
{
	const struct rt_destination *to = rt_failed_destination(failure);
	const struct rt_qp *qp = rt_failed_qp(failure);
	struct rt_path path = to ? to->path : qp ? rt_path_of(&qp->attr) : (struct rt_path){ 0 };

	rt_state_requests(failure);
	if (to || (qp && qp->attr.attr_mask & IBV_QP_DEST_QPN))
		rt_evidence(&failure->finding, "the peer is QP 0x%x at %s.",
			    to ? to->qp_num : qp->attr.dest_qp_num, rt_path_text(&path).text);
	else if (failure->peer.addr.text[0])
		rt_evidence(&failure->finding, "the peer is %s.", rt_endpoint(&failure->peer).text);
	rt_fix(&failure->finding, "record both sides (`rdmatrace record -o DIR -- PROGRAM`); "
				  "`rdmatrace report DIR` then has the peer's side too.");
	return true;
}

bool rt_rule_remote_symptom(struct rt_failure *failure)
{
	struct rt_finding *finding = &failure->finding;

	if (rt_completed_with(failure, IBV_WC_REM_ACCESS_ERR)) {
		keep_remote_accesses(failure);
		rt_conclude(finding, RT_CAUSE_REMOTE_ACCESS, RT_POSSIBLE,
			    "the peer refused access to its memory. Only the peer's regions can "
			    "say why.");
		list_access_causes(finding);
	} else if (rt_completed_with(failure, IBV_WC_REM_INV_REQ_ERR)) {
		rt_conclude(finding, RT_CAUSE_REMOTE_INVALID_REQUEST, RT_POSSIBLE,
			    "the peer's QP refused the request as invalid.");
		rt_alternative(finding, RT_CAUSE_REMOTE_QP_PERMISSION);
		rt_alternative(finding, RT_CAUSE_REMOTE_READ_DEPTH);
		rt_candidate(finding, "the message is longer than the peer's "
				      "receive, or the path MTUs differ.");
	} else if (rt_completed_with(failure, IBV_WC_REM_OP_ERR)) {
		rt_conclude(finding, RT_CAUSE_REMOTE_OPERATION, RT_POSSIBLE,
			    "the peer could not carry out the request.");
		if (!failure->requests.count ||
		    RT_FIND(failure->requests, each, rt_opcode_in(&each->wr, RT_MESSAGE_OPCODES)))
			rt_candidate(
				finding,
				"the peer's receive is too small, or has a bad lkey or range.");
		rt_candidate(finding,
			     "the peer's adapter could not reach the memory over PCIe. If that is "
			     "a GPU's, check ACS and the IOMMU on the peer's host.");
	} else if (rt_timed_out(failure)) {
		rt_conclude(finding, RT_CAUSE_PEER_NO_RESPONSE, RT_POSSIBLE,
			    "the peer never acknowledged the request, and the retries ran out.");
		rt_candidate(finding, "the peer exited, or its QP was destroyed, had failed or was "
				      "not yet in RTR.");
		rt_candidate(finding, "the two sides disagree on QP number, PSN or address.");
		rt_candidate(finding, "the network drops the packets.");
		failure->secondary = true;
	} else if (rt_completed_with(failure, IBV_WC_RNR_RETRY_EXC_ERR)) {
		rt_conclude(finding, RT_CAUSE_NO_RECV_POSTED, RT_LIKELY,
			    "the peer answered that it had no receive posted, until the retries "
			    "ran out.");
		refer_to_peer(failure);
		rt_fix(finding, "have the peer post its receives before this side can send; "
				"rnr_retry 7 waits for them instead.");
		return true;
	} else {
		return false;
	}
	refer_to_peer(failure);
	if (finding->id == RT_CAUSE_PEER_NO_RESPONSE)
		rt_state_source(failure);
	/* The QP survives these, and libfabric ignores them for a greeting to a peer that has left.
	 */
	return !rt_failed_vendor_code(failure)->no_answer ||
	       rt_hold_for(failure, RT_EXCUSE_FINISHED);
}

bool rt_rule_responder_event(struct rt_failure *failure)
{
	struct rt_finding *finding = &failure->finding;

	if (failure->event.type != RT_EV_ibv_get_async_event || !failure->qp)
		return false;
	failure->secondary = true;
	if (rt_raised(failure, IBV_EVENT_QP_ACCESS_ERR)) {
		rt_conclude(finding, RT_CAUSE_REMOTE_ACCESS, RT_POSSIBLE,
			    "a request from the peer was refused access to this process's memory. "
			    "Only the peer knows what it asked for.");
		list_access_causes(finding);
	} else if (rt_raised(failure, IBV_EVENT_QP_REQ_ERR)) {
		rt_conclude(finding, RT_CAUSE_REMOTE_INVALID_REQUEST, RT_POSSIBLE,
			    "this QP refused a request from the peer as invalid.");
		rt_alternative(finding, RT_CAUSE_REMOTE_QP_PERMISSION);
		rt_alternative(finding, RT_CAUSE_REMOTE_READ_DEPTH);
	} else {
		return false;
	}
	return refer_to_peer(failure);
}

bool rt_rule_flush(struct rt_failure *failure)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	const struct rt_id *id = rt_failed_id(failure);
	struct rt_finding *finding = &failure->finding;
	bool connection_ended = rt_failed_adapter(failure)->errors_end_connection;
	bool sending = failure->event.completion_error.queue == RT_QUEUE_SEND;

	if (!rt_completed_with(failure, IBV_WC_WR_FLUSH_ERR))
		return false;
	failure->secondary = true;
	/* On iWARP the peer's orderly close flushes the receives, before DISCONNECTED is read. */
	if (!qp || rt_happened(&qp->closed) || (id && id->disconnected) ||
	    (connection_ended && !sending)) {
		finding->severity = RT_INFO;
		rt_conclude(finding, RT_CAUSE_FLUSH_TEARDOWN,
			    qp && rt_happened(&qp->closed) ? RT_CONFIRMED : RT_LIKELY,
			    "the connection was closed, which flushes what is still posted.");
		return true;
	}

	if (connection_ended) {
		rt_conclude(finding, RT_CAUSE_FLUSH_UNEXPECTED, RT_POSSIBLE,
			    "the connection ended while this request was on its way. iWARP ends it "
			    "at any error, without saying which.");
		rt_alternative(finding, RT_CAUSE_REMOTE_ACCESS);
		rt_candidate(finding, "the peer had no receive posted, or one too small.");
		rt_candidate(finding, "the peer disconnected or exited.");
	} else {
		rt_conclude(
			finding, RT_CAUSE_FLUSH_UNEXPECTED, RT_POSSIBLE,
			"the QP went to the error state, and this process did not put it there.");
		rt_candidate(finding, "it refused a request from the peer, whose completion has "
				      "the real status.");
		rt_candidate(finding, "an earlier request failed, and its completion is on a CQ "
				      "that has not been polled.");
	}
	refer_to_peer(failure);
	/* The completion with the real status may come next, so do not alarm yet. */
	return rt_hold_for(failure, RT_EXCUSE_NONE);
}

bool rt_rule_no_progress(struct rt_failure *failure)
{
	const struct rt_ev_qp_snapshot *snapshot = &failure->event.qp_snapshot;
	const struct rt_qp *qp = rt_failed_qp(failure);
	struct rt_finding *finding = &failure->finding;

	rt_conclude(finding, RT_CAUSE_HANG_NO_PROGRESS, RT_POSSIBLE,
		    "the program waits for a completion that is due, and the peer has not "
		    "acknowledged the request.");
	rt_state_requests(failure);
	rt_evidence(finding, "%" PRIu64 " of %s completed.", snapshot->send_completed,
		    rt_counted(snapshot->send_signaled, "signaled request").text);
	rt_values(finding, RT_NUMBER("send_signaled", snapshot->send_signaled),
		  RT_NUMBER("send_completed", snapshot->send_completed));
	if (qp->attr.attr_mask & IBV_QP_RNR_RETRY) {
		rt_values(finding, RT_NUMBER("rnr_retry", qp->attr.rnr_retry),
			  RT_NUMBER("retry_cnt", qp->attr.retry_cnt),
			  RT_NUMBER("timeout", qp->attr.timeout));
		rt_evidence(finding, "the QP has rnr_retry %u, retry_cnt %u and timeout %u.",
			    qp->attr.rnr_retry, qp->attr.retry_cnt, qp->attr.timeout);
	}
	rt_state_source(failure);
	rt_candidate(finding, "the peer has no receive posted, and rnr_retry 7 retries forever.");
	rt_candidate(finding, "the peer is gone or unreachable, and timeout 0 (on Soft-RoCE, also "
			      "retry_cnt 7) retries forever.");
	rt_fix(finding, "record both sides (`rdmatrace record -o DIR -- PROGRAM`) to see what the "
			"peer was doing.");
	failure->secondary = true;
	return true;
}
