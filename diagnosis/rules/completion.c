/* Failed completions and QP events whose cause lies with the peer. */
#include <string.h>

#include "diagnosis/rules/rules.h"

#define REQUESTS_SHOWN 8
#define RECORD_BOTH                                                                              \
	"record both sides (`rdmatrace record -o DIR -- PROGRAM`); `rdmatrace report DIR` then " \
	"has the peer's side too."

bool rt_completed_with(const struct rt_failure *failure, enum ibv_wc_status status)
{
	return failure->event.type == RT_EV_completion_error &&
	       failure->event.completion_error.status == (int)status;
}

bool rt_got_no_answer(const struct rt_failure *failure)
{
	return rt_completed_with(failure, IBV_WC_RETRY_EXC_ERR) ||
	       (failure->event.type == RT_EV_qp_snapshot && failure->waited_ms);
}

void rt_state_counters(struct rt_failure *failure)
{
	const char *counters = failure->engine->process.host.counters;

	if (counters && *counters)
		rt_evidence(&failure->finding, "the port's error counters, since boot: %s.",
			    counters);
}

void rt_state_requests(struct rt_failure *failure)
{
	struct rt_finding *finding = &failure->finding;
	const rt_requests *requests = &failure->requests;
	const struct rt_qp *qp = rt_failed_qp(failure);
	bool completion = failure->event.type == RT_EV_completion_error;
	uint64_t unlisted = completion ? failure->event.completion_error.unlisted : 0;

	if (completion && !requests->count)
		rt_evidence(finding,
			    "the request with wr_id %" PRIu64
			    " is not among those that the tracer remembers.",
			    failure->event.completion_error.wr_id);
	if (requests->count > 1)
		rt_evidence(finding,
			    "the completion fits %zu requests that share its wr_id; it is one of "
			    "these:",
			    requests->count);
	for (size_t i = 0; i < requests->count && i < REQUESTS_SHOWN; i++)
		rt_evidence(finding, "%s.",
			    rt_request_text(failure->engine, &requests->item[i]).text);
	if (requests->count > REQUESTS_SHOWN)
		rt_evidence(finding, "and %zu more.", requests->count - REQUESTS_SHOWN);
	for (size_t i = 0;
	     qp && requests->count > 1 && qp->snapshot.send_failed > 1 && i < requests->count; i++)
		if (requests->item[i].wr.index ==
		    qp->snapshot.send_posted - qp->snapshot.send_failed)
			rt_evidence(finding,
				    "unless more flushes follow the %" PRIu64
				    " so far, it is the %s.",
				    qp->snapshot.send_failed - 1,
				    rt_request_text(failure->engine, &requests->item[i]).text);
	if (requests->count && unlisted)
		rt_evidence(finding, "it could also be one of %s that the tracer does not list.",
			    rt_counted(unlisted, "unsignaled request").text);
}

bool rt_blame_by_flushes(struct rt_failure *failure, const struct rt_ev_qp_snapshot *snapshot)
{
	/* Everything behind the guilty request is flushed, signaled or not. */
	uint64_t index = snapshot->send_posted - snapshot->send_failed;

	if (failure->event.type != RT_EV_completion_error || failure->requests.count < 2 ||
	    !snapshot->exact || failure->event.completion_error.queue != RT_QUEUE_SEND ||
	    rt_completed_with(failure, IBV_WC_WR_FLUSH_ERR))
		return false;
	for (size_t i = 0; i < failure->requests.count; i++) {
		/* Flushes not yet polled can only move it earlier, and the first has no earlier. */
		if (failure->requests.item[i].wr.index == index &&
		    (snapshot->cq_drained || (!i && !failure->event.completion_error.unlisted))) {
			rt_blame_request(failure, &failure->requests.item[i]);
			return true;
		}
	}
	return false;
}

/* Only a request that names the peer's memory can be refused access to it. */
static void keep_remote_accesses(struct rt_failure *failure)
{
	rt_requests *requests = &failure->requests;
	size_t kept = 0;

	for (size_t i = 0; i < requests->count; i++)
		if (rt_remote_access_needed(&requests->item[i].wr))
			requests->item[kept++] = requests->item[i];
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

static void state_peer(struct rt_failure *failure)
{
	const struct rt_qp *qp = rt_failed_qp(failure);

	if (qp && qp->attr.attr_mask & IBV_QP_DEST_QPN)
		rt_evidence(&failure->finding, "the peer is QP 0x%x at %s.", qp->attr.dest_qp_num,
			    qp->attr.is_global ? rt_address_plain(&qp->attr.dgid).text
					       : rt_format("LID %u", qp->attr.dlid).text);
	else if (failure->peer.addr.text[0])
		rt_evidence(&failure->finding, "the peer is %s.", rt_endpoint(&failure->peer).text);
}

void rt_state_source(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_qp *qp = rt_failed_qp(failure);
	const struct rt_ev_port *port =
		qp && qp->attr.is_global ? rt_port_of_qp(process, qp) : NULL;
	const struct rt_ev_gid *gid = port ? rt_gid(&process->host, port->device.text,
						    port->port_num, qp->attr.sgid_index)
					   : NULL;
	const struct rt_ev_gid *usual = gid ? rt_best_gid(&process->host, port, NULL) : NULL;

	if (gid)
		rt_evidence(&failure->finding, "this QP sends from GID %s.",
			    rt_gid_slot_text(gid).text);
	if (usual && !qp->answered_by && port->link_layer == IBV_LINK_LAYER_ETHERNET &&
	    (rt_address_is_link_local(&gid->gid) > rt_address_is_link_local(&usual->gid) ||
	     strcmp(gid->gid_type.text, usual->gid_type.text) != 0))
		rt_add_line(&failure->finding.alternatives,
			    "qp.gid-index: that GID does not cross routers; %s does.",
			    rt_gid_slot_text(usual).text);
	rt_state_counters(failure);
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
		rt_add_line(
			&finding->alternatives,
			"the message is longer than the peer's receive, or the path MTUs differ.");
	} else if (rt_completed_with(failure, IBV_WC_REM_OP_ERR)) {
		rt_conclude(finding, RT_CAUSE_REMOTE_OPERATION, RT_POSSIBLE,
			    "the peer could not carry out the request.");
		rt_add_line(&finding->alternatives,
			    "the peer's receive is too small, or has a bad lkey or range.");
	} else if (rt_completed_with(failure, IBV_WC_RETRY_EXC_ERR)) {
		rt_conclude(finding, RT_CAUSE_PEER_NO_RESPONSE, RT_POSSIBLE,
			    "the peer never acknowledged the request, and the retries ran out.");
		rt_add_line(&finding->alternatives, "the peer exited, or its QP was destroyed, had "
						    "failed or was not yet in RTR.");
		rt_add_line(&finding->alternatives,
			    "the two sides disagree on QP number, PSN or address.");
		rt_add_line(&finding->alternatives, "the network drops the packets.");
		failure->secondary = true;
	} else if (rt_completed_with(failure, IBV_WC_RNR_RETRY_EXC_ERR)) {
		rt_conclude(finding, RT_CAUSE_NO_RECV_POSTED, RT_LIKELY,
			    "the peer answered that it had no receive posted, until the retries "
			    "ran out.");
		rt_state_requests(failure);
		state_peer(failure);
		rt_fix(finding, "have the peer post its receives before this side can send; "
				"rnr_retry 7 waits for them instead.");
		return true;
	} else {
		return false;
	}
	rt_state_requests(failure);
	state_peer(failure);
	if (finding->id == RT_CAUSE_PEER_NO_RESPONSE)
		rt_state_source(failure);
	rt_fix(finding, RECORD_BOTH);
	return true;
}

bool rt_rule_responder_event(struct rt_failure *failure)
{
	struct rt_finding *finding = &failure->finding;

	if (failure->event.type != RT_EV_ibv_get_async_event || !failure->qp)
		return false;
	failure->secondary = true;
	if (failure->event.async_event.event_type == IBV_EVENT_QP_ACCESS_ERR) {
		rt_conclude(finding, RT_CAUSE_REMOTE_ACCESS, RT_POSSIBLE,
			    "a request from the peer was refused access to this process's memory. "
			    "Only the peer knows what it asked for.");
		list_access_causes(finding);
	} else if (failure->event.async_event.event_type == IBV_EVENT_QP_REQ_ERR) {
		rt_conclude(finding, RT_CAUSE_REMOTE_INVALID_REQUEST, RT_POSSIBLE,
			    "this QP refused a request from the peer as invalid.");
		rt_alternative(finding, RT_CAUSE_REMOTE_QP_PERMISSION);
		rt_alternative(finding, RT_CAUSE_REMOTE_READ_DEPTH);
	} else {
		return false;
	}
	state_peer(failure);
	rt_fix(finding, RECORD_BOTH);
	return true;
}

bool rt_rule_flush(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_qp *qp = rt_failed_qp(failure);
	const struct rt_id *id = rt_failed_id(failure);
	struct rt_finding *finding = &failure->finding;
	bool iwarp = qp && rt_is_iwarp(process, &qp->object);
	bool sending = failure->event.completion_error.queue == RT_QUEUE_SEND;

	if (!rt_completed_with(failure, IBV_WC_WR_FLUSH_ERR))
		return false;
	failure->secondary = true;
	/* On iWARP the peer's orderly close flushes the receives, before DISCONNECTED is read. */
	if (!qp || rt_happened(&qp->closed) || (id && id->disconnected) || (iwarp && !sending)) {
		finding->severity = RT_INFO;
		rt_conclude(finding, RT_CAUSE_FLUSH_TEARDOWN,
			    qp && rt_happened(&qp->closed) ? RT_CONFIRMED : RT_LIKELY,
			    "the connection was closed, which flushes what is still posted.");
		return true;
	}

	if (iwarp) {
		rt_conclude(finding, RT_CAUSE_FLUSH_UNEXPECTED, RT_POSSIBLE,
			    "the connection ended while this request was on its way. iWARP ends it "
			    "at any error, without saying which.");
		rt_alternative(finding, RT_CAUSE_REMOTE_ACCESS);
		rt_add_line(&finding->alternatives,
			    "the peer had no receive posted, or one too small.");
		rt_add_line(&finding->alternatives, "the peer disconnected or exited.");
	} else {
		rt_conclude(
			finding, RT_CAUSE_FLUSH_UNEXPECTED, RT_POSSIBLE,
			"the QP went to the error state, and this process did not put it there.");
		rt_add_line(&finding->alternatives, "it refused a request from the peer, whose "
						    "completion has the real status.");
		rt_add_line(&finding->alternatives, "an earlier request failed, and its completion "
						    "is on a CQ that has not been polled.");
	}
	rt_state_requests(failure);
	state_peer(failure);
	rt_fix(finding, RECORD_BOTH);
	rt_hold_for(failure,
		    RT_EXCUSE_NONE); /* the completion with the real status may come next */
	return true;
}
