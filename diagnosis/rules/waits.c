/* Waits that this process alone keeps from ending. */
#include "diagnosis/rules/rules.h"

static void state_cq_events(struct rt_finding *finding, const struct rt_ev_cq_snapshot *cq)
{
	bool too_many = cq->events_acked > cq->events;

	rt_conclude(
		finding, RT_CAUSE_UNACKED_CQ_EVENTS, RT_CONFIRMED,
		"it waits until acknowledgements match events, and %s %s.",
		rt_counted(too_many ? cq->events_acked - cq->events : cq->events - cq->events_acked,
			   "completion event")
			.text,
		too_many ? "too many had been acknowledged" : "had not been acknowledged");
	rt_evidence(finding,
		    "CQ 0x%" PRIx64 ": ibv_get_cq_event returned %" PRIu64
		    ", and ibv_ack_cq_events was given %" PRIu64 ".",
		    cq->cq, cq->events, cq->events_acked);
	rt_fix(finding,
	       "call ibv_ack_cq_events once for every event taken, before ibv_destroy_cq.");
}

bool rt_rule_blocked_destroy(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_wait *wait =
		RT_FIND(process->waits, each, each->tid == failure->event.blocked.thread);
	const struct rt_object *object = wait ? rt_find_any(process, wait->handle) : NULL;
	const struct rt_cq *cq =
		object && object->kind == RT_KIND_CQ ? (const struct rt_cq *)object : NULL;
	struct rt_finding *finding = &failure->finding;
	bool id = object && object->kind == RT_KIND_ID;
	const char *ack = id ? "rdma_ack_cm_event" : "ibv_ack_async_event";

	if (!object || process->lost_events)
		return false;
	if (cq && cq->snapshot.events != cq->snapshot.events_acked) {
		state_cq_events(finding, &cq->snapshot);
	} else if (object->unacked) {
		rt_conclude(
			finding, id ? RT_CAUSE_UNACKED_CM_EVENT : RT_CAUSE_UNACKED_ASYNC_EVENT,
			RT_CONFIRMED,
			"it waits for %s that the program took and has not acknowledged.",
			rt_counted(object->unacked, id ? "CM event" : "asynchronous event").text);
		rt_evidence(finding, "the object is 0x%" PRIx64 ", made at %s.%s", object->handle,
			    rt_site_text(failure->engine, &object->created.site).text,
			    id && rt_happened(&((const struct rt_id *)object)->listening)
				    ? " A connection request counts against its listener."
				    : "");
		rt_fix(finding, "call %s for each event before destroying its object.", ack);
	} else {
		return false;
	}
	rt_locate(failure, "called", &wait->began.site);
	return true;
}

/* What could still arrive on a CQ, by the latest snapshots of its QPs. */
struct prospects {
	uint64_t signaled, due, receives, capacity;
	bool known;
	size_t qps;
	const struct rt_qp *unsignaled; /* one whose last requests will never complete */
};

static struct prospects prospects_of(const struct rt_process *process, const struct rt_cq *cq,
				     bool with_destroyed)
{
	struct prospects sum = { .known = true };

	RT_EACH_OBJECT(const struct rt_qp, qp, process, RT_KIND_QP) {
		const struct rt_ev_qp_snapshot *counts = &qp->snapshot;
		bool sends = qp->send_cq == cq->object.serial,
		     receives = qp->recv_cq == cq->object.serial;

		if ((!sends && !receives) || (!with_destroyed && !rt_alive(&qp->object)))
			continue;
		sum.qps++;
		sum.known &= (!qp->snapshot_time || counts->exact) && !counts->send_failed &&
			     !(receives && qp->made.srq);
		if (sends) {
			sum.capacity += qp->made.max_send_wr;
			sum.signaled += counts->send_signaled;
			sum.due += counts->send_signaled - counts->send_completed;
			sum.unsignaled = counts->last_unsignaled ? qp : sum.unsignaled;
		}
		if (receives) {
			sum.capacity += qp->made.max_recv_wr;
			sum.receives +=
				counts->recv_posted - counts->recv_completed - counts->recv_failed;
		}
	}
	return sum;
}

static void state_overrun(struct rt_failure *failure, const struct rt_cq *cq,
			  enum rt_confidence confidence)
{
	struct prospects sum = prospects_of(&failure->engine->process, cq, true);
	struct rt_finding *finding = &failure->finding;

	rt_conclude(
		finding, RT_CAUSE_CQ_OVERRUN, confidence,
		"more completions arrived than the CQ's %d entries hold, and the rest were lost.",
		cq->made.granted_cqe);
	rt_evidence(finding, "%s and %s were posted and have not completed; %s polled.",
		    rt_counted(sum.due, "signaled request").text,
		    rt_counted(sum.receives, "receive").text,
		    rt_counted(cq->snapshot.completions, "completion").text);
	rt_evidence(finding,
		    "the CQ was made with cqe %d at %s, and its queues can hold %" PRIu64
		    " requests.",
		    cq->made.cqe, rt_site_text(failure->engine, &cq->object.created.site).text,
		    sum.capacity);
	rt_fix(finding,
	       "make the CQ as large as all its queues together, or poll before posting more.");
}

bool rt_rule_cq_error(struct rt_failure *failure)
{
	const struct rt_ev_async_event *event = &failure->event.async_event;
	const struct rt_process *process = &failure->engine->process;
	const struct rt_cq *cq;
	struct prospects sum;

	if (failure->event.type != RT_EV_ibv_get_async_event ||
	    event->event_type != IBV_EVENT_CQ_ERR)
		return false;
	cq = rt_find(process, RT_KIND_CQ, event->element);
	if (!cq)
		return false;
	sum = prospects_of(process, cq, true);
	state_overrun(failure, cq,
		      sum.due + sum.receives + cq->snapshot.completions >
				      (uint64_t)cq->made.granted_cqe
			      ? RT_CONFIRMED
			      : RT_LIKELY);
	/* Soft-RoCE raises one for each completion that it drops. */
	RT_EACH_FAILURE(earlier, failure->engine)
		if (earlier->finding.id == RT_CAUSE_CQ_OVERRUN &&
		    earlier->cq == cq->object.serial && !earlier->root)
			failure->root = earlier;
	failure->cq = cq->object.serial;
	return true;
}

/* Few programs read asynchronous events. One that waits unread is all that shows of an overrun. */
static bool seems_overrun(struct rt_failure *failure, const struct rt_cq *cq, bool waiting)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_ev_cq_snapshot *seen = &cq->snapshot;
	struct prospects sum = prospects_of(process, cq, true);
	uint64_t entries = cq->made.granted_cqe;
	bool soft = rt_is_soft_roce(rt_device_of(process, &cq->object));

	/* Adapters leave harmless events unread all the time, so there it takes a request that is
	 * due. */
	if (!seen->async_pending || !seen->drained || !sum.known || sum.capacity <= entries ||
	    seen->completions < entries ||
	    !(waiting ? sum.due || (soft && sum.receives) : sum.due && soft))
		return false;
	state_overrun(failure, cq, RT_LIKELY);
	rt_evidence(&failure->finding, "the device has an asynchronous event that the program has "
				       "not read; an overrun raises IBV_EVENT_CQ_ERR.");
	failure->cq = cq->object.serial;
	failure->secondary = !soft;
	return true;
}

static struct rt_failure *known_overrun(const struct rt_engine *engine, uint64_t cq)
{
	RT_EACH_FAILURE(earlier, engine)
		if (earlier->finding.id == RT_CAUSE_CQ_OVERRUN && earlier->cq == cq &&
		    earlier->finding.severity == RT_ERROR)
			return earlier;
	return NULL;
}

bool rt_rule_completions_lost(struct rt_failure *failure)
{
	const struct rt_cq *cq =
		rt_find(&failure->engine->process, RT_KIND_CQ, failure->event.subject);

	if (!cq || known_overrun(failure->engine, cq->object.serial) ||
	    !seems_overrun(failure, cq, false))
		return false;
	rt_locate(failure, "created", &cq->object.created.site);
	return true;
}

bool rt_rule_stalled_by_cq(struct rt_failure *failure)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	const struct rt_cq *cq = qp ? rt_by_serial(&failure->engine->process, qp->send_cq) : NULL;
	struct rt_finding *finding = &failure->finding;

	if (!cq)
		return false;
	failure->root = known_overrun(failure->engine, cq->object.serial);
	if (failure->root == failure)
		failure->root = NULL;
	if (seems_overrun(failure, cq, true))
		return true;
	if (!cq->snapshot.armed || cq->snapshot.polled || cq->snapshot.drained_since_arm ||
	    !cq->snapshot.due_at_arm)
		return false;
	rt_conclude(finding, RT_CAUSE_CQ_NOT_DRAINED, RT_LIKELY,
		    "the program sleeps on a CQ that it has not polled empty since arming it. A "
		    "completion from before the arming raises no event.");
	rt_state_requests(failure);
	rt_evidence(finding,
		    "CQ 0x%" PRIx64 ": the request was outstanding at the last ibv_req_notify_cq; "
		    "there were %s, %s and %s.",
		    cq->object.handle, rt_counted(cq->snapshot.arms, "arming").text,
		    rt_counted(cq->snapshot.events, "event").text,
		    rt_counted(cq->snapshot.completions, "polled completion").text);
	rt_fix(finding,
	       "after ibv_req_notify_cq, call ibv_poll_cq until it returns 0, and only then wait.");
	failure->secondary = true;
	return true;
}

static bool is_waited_on(const struct rt_failure *failure, const struct rt_cq *cq)
{
	return rt_alive(&cq->object) && cq->snapshot.reason == RT_SNAPSHOT_STALLED &&
	       failure->event.time - cq->snapshot_time < RT_NS_PER_SECOND &&
	       (cq->snapshot.polled || cq->snapshot.slept_on);
}

static void state_not_armed(struct rt_failure *failure, const struct rt_cq *cq)
{
	rt_conclude(&failure->finding, RT_CAUSE_CQ_NOT_ARMED, RT_LIKELY,
		    "it waits in ibv_get_cq_event, and the CQ is not armed, so no event can come.");
	rt_evidence(&failure->finding,
		    "CQ 0x%" PRIx64
		    " had %s of ibv_req_notify_cq and %s. Each arming is good for one event.",
		    cq->object.handle, rt_counted(cq->snapshot.arms, "call").text,
		    rt_counted(cq->snapshot.events, "event").text);
	rt_fix(&failure->finding, "call ibv_req_notify_cq before the first wait and after each "
				  "event, and then poll until empty.");
	rt_locate(failure, "CQ created", &cq->object.created.site);
}

static void state_unsignaled_wait(struct rt_failure *failure, const struct rt_qp *qp)
{
	const struct rt_request *last =
		RT_FIND(failure->requests, each, each->wr.qp == qp->object.handle);

	failure->qp = qp->object.serial;
	rt_conclude(&failure->finding, RT_CAUSE_UNSIGNALED_WAIT, RT_LIKELY,
		    "it waits on a CQ on which nothing can complete: only signaled requests do.");
	rt_evidence(&failure->finding,
		    "QP 0x%x ends in %s without IBV_SEND_SIGNALED, sq_sig_all is 0, and no receive "
		    "is posted.",
		    qp->made.qp_num, rt_counted(qp->snapshot.last_unsignaled, "request").text);
	if (last) {
		rt_evidence(&failure->finding, "the last is the %s.",
			    rt_request_text(failure->engine, last).text);
		rt_locate(failure, "posted", &last->site);
	} else {
		rt_locate(failure, "created", &qp->object.created.site);
	}
	rt_fix(&failure->finding, "set IBV_SEND_SIGNALED on the request that is waited for, or "
				  "create the QP with sq_sig_all.");
}

/* A QP whose signaled requests complete on a CQ that the program has never polled. */
static const struct rt_qp *due_elsewhere(const struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;

	RT_EACH_OBJECT(const struct rt_qp, qp, process, RT_KIND_QP) {
		const struct rt_cq *cq = rt_by_serial(process, qp->send_cq);

		if (cq && rt_alive(&qp->object) && qp->snapshot.exact &&
		    qp->snapshot.send_signaled && !qp->snapshot.send_completed &&
		    !qp->snapshot.send_failed && !is_waited_on(failure, cq) &&
		    !cq->snapshot.empty_polls && !cq->snapshot.completions && !cq->snapshot.arms)
			return qp;
	}
	return NULL;
}

static void state_wrong_cq(struct rt_failure *failure, const struct rt_cq *polled,
			   const struct rt_qp *qp)
{
	const struct rt_cq *right = rt_by_serial(&failure->engine->process, qp->send_cq);

	failure->qp = qp->object.serial;
	rt_conclude(&failure->finding, RT_CAUSE_WRONG_CQ, RT_LIKELY,
		    "it waits on a CQ on which nothing can complete, while its requests complete "
		    "on another.");
	rt_evidence(&failure->finding, "it waits on CQ 0x%" PRIx64 ", made at %s.",
		    polled->object.handle,
		    rt_site_text(failure->engine, &polled->object.created.site).text);
	rt_evidence(&failure->finding,
		    "QP 0x%x has %s outstanding. Its send_cq, 0x%" PRIx64
		    ", made at %s, was never polled.",
		    qp->made.qp_num,
		    rt_counted(qp->snapshot.send_signaled, "signaled request").text,
		    right->object.handle,
		    rt_site_text(failure->engine, &right->object.created.site).text);
	rt_fix(&failure->finding,
	       "poll the QP's send_cq for sends, writes and reads, and its recv_cq for receives.");
	rt_locate(failure, "created", &qp->object.created.site);
}

/* An idle process looks the same, unless none of the CQs that it waits on can ever wake it. */
bool rt_rule_stalled_process(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_cq *unarmed = NULL, *barren = NULL;
	const struct rt_qp *unsignaled = NULL, *elsewhere = NULL;

	RT_EACH_OBJECT(const struct rt_cq, cq, process, RT_KIND_CQ) {
		struct prospects sum;

		if (!is_waited_on(failure, cq))
			continue;
		sum = prospects_of(process, cq, false);
		if (!cq->snapshot.polled && !cq->snapshot.armed) {
			unarmed = sum.qps ? cq : unarmed;
		} else if (!sum.due && !known_overrun(failure->engine, cq->object.serial) &&
			   seems_overrun(failure, cq, true)) {
			rt_locate(failure, "CQ created", &cq->object.created.site);
			return true;
		} else if (!sum.known || sum.due || sum.receives) {
			return false;
		} else {
			unsignaled = sum.unsignaled ?: unsignaled;
			barren = cq;
		}
	}
	if (unarmed)
		state_not_armed(failure, unarmed);
	else if (unsignaled)
		state_unsignaled_wait(failure, unsignaled);
	else if (barren && (elsewhere = due_elsewhere(failure)))
		state_wrong_cq(failure, barren, elsewhere);
	failure->secondary = true;
	return unarmed || unsignaled || elsewhere;
}
