/* Waits that never end because of this process's own mistake, and CQ overruns. */
#include "diagnosis/rules/list.h"

static void state_cq_events(struct rt_finding *finding, const struct rt_ev_cq_snapshot *cq)
{
	bool too_many = cq->events_acked > cq->events;
	uint64_t count = too_many ? cq->events_acked - cq->events : cq->events - cq->events_acked;

	rt_conclude(finding, RT_CAUSE_UNACKED_CQ_EVENTS, RT_CONFIRMED,
		    "ibv_destroy_cq waits until acknowledgements match events, and %s %s.",
		    rt_counted(count, "completion event").text,
		    too_many ? "too many had been acknowledged" : "had not been acknowledged");
	rt_evidence(finding,
		    "CQ 0x%" PRIx64 ": ibv_get_cq_event returned %" PRIu64
		    ", and ibv_ack_cq_events was given %" PRIu64 ".",
		    cq->cq, cq->events, cq->events_acked);
	rt_values(finding, RT_NUMBER("cq", cq->cq), RT_NUMBER("events", cq->events),
		  RT_NUMBER("events_acked", cq->events_acked));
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

	if (!object || process->lost_events)
		return false;
	if (cq && cq->snapshot.events != cq->snapshot.events_acked) {
		state_cq_events(finding, &cq->snapshot);
	} else if (object->unacked) {
		rt_conclude(
			finding, id ? RT_CAUSE_UNACKED_CM_EVENT : RT_CAUSE_UNACKED_ASYNC_EVENT,
			RT_CONFIRMED,
			"the call waits for %s that the program took and has not acknowledged.",
			rt_counted(object->unacked, id ? "CM event" : "asynchronous event").text);
		rt_evidence(finding, "the object is 0x%" PRIx64 ", made at %s.%s", object->handle,
			    rt_made_at(failure->engine, object),
			    id && rt_happened(&((const struct rt_id *)object)->listening)
				    ? " A connection request counts against its listener."
				    : "");
		rt_values(finding, RT_NUMBER("object", object->handle),
			  RT_NUMBER("unacked", object->unacked));
		rt_fix(finding, "call %s for each event before destroying its object.",
		       id ? "rdma_ack_cm_event" : "ibv_ack_async_event");
	} else {
		return false;
	}
	rt_locate(failure, "called", &wait->began.site);
	return true;
}

static void state_overrun(struct rt_failure *failure, const struct rt_cq *cq,
			  enum rt_confidence confidence)
{
	struct rt_cq_load load = cq->of_all_qps;
	struct rt_finding *finding = &failure->finding;

	failure->cq = cq->object.serial;
	rt_conclude(
		finding, RT_CAUSE_CQ_OVERRUN, confidence,
		"more completions arrived than the CQ's %d entries hold, and the rest were lost.",
		cq->made.granted_cqe);
	rt_evidence(finding, "%s and %s were posted and have not completed; %s polled.",
		    rt_counted(load.due, "signaled request").text,
		    rt_counted(load.receives, "receive").text,
		    rt_counted(cq->snapshot.completions, "completion").text);
	rt_evidence(finding,
		    "the CQ was made with cqe %d at %s, and its queues can hold %" PRIu64
		    " requests.",
		    cq->made.cqe, rt_made_at(failure->engine, &cq->object), load.capacity);
	rt_cite(finding, "where the CQ was made", failure->engine, &cq->object.created.site);
	rt_values(finding, RT_NUMBER("cq", cq->object.handle),
		  RT_NUMBER("cqe", cq->made.granted_cqe), RT_NUMBER("capacity", load.capacity),
		  RT_NUMBER("outstanding", load.due + load.receives),
		  RT_NUMBER("completions", cq->snapshot.completions));
	rt_fix(finding,
	       "make the CQ as large as all its queues together, or poll before posting more.");
}

static struct rt_failure *known_overrun(const struct rt_engine *engine, uint64_t cq)
{
	return RT_FIND_FAILURE(each, engine,
			       each->finding.id == RT_CAUSE_CQ_OVERRUN && each->cq == cq &&
				       each->finding.severity == RT_ERROR);
}

bool rt_rule_cq_error(struct rt_failure *failure)
{
	const struct rt_cq *cq =
		rt_find(&failure->engine->process, RT_KIND_CQ, failure->event.async_event.element);
	uint64_t arrivals;

	if (!cq || !rt_raised(failure, IBV_EVENT_CQ_ERR))
		return false;
	arrivals = cq->of_all_qps.due + cq->of_all_qps.receives + cq->snapshot.completions;
	state_overrun(failure, cq,
		      arrivals > (uint64_t)cq->made.granted_cqe ? RT_CONFIRMED : RT_LIKELY);
	/* Soft-RoCE raises one for each completion that it drops. */
	failure->root = known_overrun(failure->engine, cq->object.serial);
	return true;
}

/* Few programs read asynchronous events, so an unread one is often the only sign of an overrun. */
static bool seems_overrun(struct rt_failure *failure, const struct rt_cq *cq, bool waiting)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_ev_cq_snapshot *seen = &cq->snapshot;
	struct rt_cq_load load = cq->of_all_qps;
	uint64_t entries = cq->made.granted_cqe;
	bool event_is_error = rt_adapter_for(process, &cq->object)->async_events_mean_errors;

	/*
	 * On hardware, harmless events lie unread all the time. There an unread event counts only
	 * if the program is also waiting for a signaled request, and has had more of those
	 * outstanding at once than the CQ holds.
	 */
	if (!seen->async_pending || !seen->drained || load.uncertain ||
	    load.most_due + (event_is_error ? load.most_receives : 0) <= entries ||
	    seen->completions < entries ||
	    !(waiting ? load.due || (event_is_error && load.receives) : load.due && event_is_error))
		return false;
	state_overrun(failure, cq, RT_LIKELY);
	rt_evidence(&failure->finding, "the device has an asynchronous event that the program has "
				       "not read; an overrun raises IBV_EVENT_CQ_ERR.");
	failure->secondary = !event_is_error;
	return true;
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

static void set_arming_values(struct rt_finding *finding, const struct rt_cq *cq)
{
	rt_values(finding, RT_NUMBER("cq", cq->object.handle), RT_NUMBER("arms", cq->snapshot.arms),
		  RT_NUMBER("events", cq->snapshot.events),
		  RT_NUMBER("completions", cq->snapshot.completions));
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
	set_arming_values(finding, cq);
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
		    "the program waits in ibv_get_cq_event, and the CQ is not armed, so no event "
		    "can come.");
	rt_evidence(&failure->finding,
		    "CQ 0x%" PRIx64
		    " had %s of ibv_req_notify_cq and %s. Each arming is good for one event.",
		    cq->object.handle, rt_counted(cq->snapshot.arms, "call").text,
		    rt_counted(cq->snapshot.events, "event").text);
	set_arming_values(&failure->finding, cq);
	failure->cq = cq->object.serial;
	rt_fix(&failure->finding, "call ibv_req_notify_cq before the first wait and after each "
				  "event, and then poll until empty.");
	rt_locate(failure, "CQ created", &cq->object.created.site);
}

static const struct rt_qp *unsignaled_sender(const struct rt_process *process,
					     const struct rt_cq *cq)
{
	RT_EACH_NEWEST(const struct rt_qp, qp, process, RT_KIND_QP)
		if (rt_alive(&qp->object) && qp->send_cq == cq->object.serial &&
		    qp->snapshot.last_unsignaled)
			return qp;
	return NULL;
}

static void state_unsignaled_wait(struct rt_failure *failure, const struct rt_qp *qp)
{
	const struct rt_request *last =
		RT_FIND(failure->requests, each, each->wr.qp == qp->object.handle);

	failure->qp = qp->object.serial;
	rt_conclude(&failure->finding, RT_CAUSE_UNSIGNALED_WAIT, RT_LIKELY,
		    "the program waits on a CQ on which nothing can complete: only signaled "
		    "requests do.");
	rt_evidence(&failure->finding,
		    "QP 0x%x ends in %s without IBV_SEND_SIGNALED, sq_sig_all is 0, and no receive "
		    "is posted.",
		    qp->made.qp_num, rt_counted(qp->snapshot.last_unsignaled, "request").text);
	rt_values(&failure->finding, RT_NUMBER("unsignaled", qp->snapshot.last_unsignaled));
	if (last) {
		rt_request_values(&failure->finding, &last->wr);
		rt_evidence(&failure->finding, "the last is the %s.",
			    rt_request_text(failure->engine, last).text);
		rt_locate(failure, "posted", &last->site);
	} else {
		rt_locate(failure, "created", &qp->object.created.site);
	}
	rt_fix(&failure->finding, "set IBV_SEND_SIGNALED on the request that is waited for, or "
				  "create the QP with sq_sig_all.");
}

static bool is_neglected(const struct rt_failure *failure, const struct rt_cq *cq)
{
	return cq && cq->of_live_qps.due && !is_waited_on(failure, cq) &&
	       !cq->snapshot.empty_polls && !cq->snapshot.completions && !cq->snapshot.arms;
}

/* A QP whose signaled requests complete on a CQ that the program has never polled. */
static const struct rt_qp *due_elsewhere(const struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;

	/* An idle process comes here at every stall, so look at its CQs before its many QPs. */
	if (!RT_COUNT_ALIVE(struct rt_cq, cq, process, RT_KIND_CQ, is_neglected(failure, cq)))
		return NULL;
	RT_EACH_OBJECT(const struct rt_qp, qp, process, RT_KIND_QP)
		if (rt_alive(&qp->object) && qp->snapshot.exact && qp->snapshot.send_signaled &&
		    !qp->snapshot.send_completed && !qp->snapshot.send_failed &&
		    is_neglected(failure, rt_by_serial(process, qp->send_cq)))
			return qp;
	return NULL;
}

static void state_wrong_cq(struct rt_failure *failure, const struct rt_cq *polled,
			   const struct rt_qp *qp)
{
	const struct rt_cq *right = rt_by_serial(&failure->engine->process, qp->send_cq);

	failure->qp = qp->object.serial;
	rt_conclude(&failure->finding, RT_CAUSE_WRONG_CQ, RT_LIKELY,
		    "the program waits on a CQ on which nothing can complete, while its requests "
		    "complete "
		    "on another.");
	rt_evidence(&failure->finding, "it waits on CQ 0x%" PRIx64 ", made at %s.",
		    polled->object.handle, rt_made_at(failure->engine, &polled->object));
	rt_evidence(&failure->finding,
		    "QP 0x%x has %s outstanding. Its send_cq, 0x%" PRIx64
		    ", made at %s, was never polled.",
		    qp->made.qp_num,
		    rt_counted(qp->snapshot.send_signaled, "signaled request").text,
		    right->object.handle, rt_made_at(failure->engine, &right->object));
	rt_values(&failure->finding, RT_NUMBER("cq", polled->object.handle),
		  RT_NUMBER("send_cq", right->object.handle),
		  RT_NUMBER("outstanding", qp->snapshot.send_signaled));
	rt_fix(&failure->finding,
	       "poll the QP's send_cq for sends, writes and reads, and its recv_cq for receives.");
	rt_locate(failure, "created", &qp->object.created.site);
}

/* A stalled process looks like an idle one. It is stuck only if no CQ it waits on can wake it. */
bool rt_rule_stalled_process(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_cq *unarmed = NULL, *starved = NULL, *ends_unsignaled = NULL;
	const struct rt_qp *unsignaled = NULL, *elsewhere = NULL;

	RT_EACH_OBJECT(const struct rt_cq, cq, process, RT_KIND_CQ) {
		struct rt_cq_load load = cq->of_live_qps;

		if (!is_waited_on(failure, cq))
			continue;
		if (!cq->snapshot.polled && !cq->snapshot.armed) {
			unarmed = load.queues ? cq : unarmed;
		} else if (!load.due && !known_overrun(failure->engine, cq->object.serial) &&
			   seems_overrun(failure, cq, true)) {
			rt_locate(failure, "CQ created", &cq->object.created.site);
			return true;
		} else if (load.uncertain || load.due || load.receives) {
			return false;
		} else {
			ends_unsignaled = load.unsignaled ? cq : ends_unsignaled;
			starved = cq;
		}
	}
	if (unarmed)
		state_not_armed(failure, unarmed);
	else if (ends_unsignaled && (unsignaled = unsignaled_sender(process, ends_unsignaled)))
		state_unsignaled_wait(failure, unsignaled);
	else if (starved && (elsewhere = due_elsewhere(failure)))
		state_wrong_cq(failure, starved, elsewhere);
	failure->secondary = true;
	return unarmed || unsignaled || elsewhere;
}
