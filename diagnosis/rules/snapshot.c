/* What goes wrong though no call fails: stalls, and what snapshots show. */
#include "diagnosis/rules/rules.h"

#define HANG_MS 2000

static struct rt_failure *earlier_finding(const struct rt_engine *engine, uint64_t qp,
					  enum rt_cause id)
{
	RT_EACH_FAILURE(failure, engine)
		if (failure->qp == qp && failure->finding.id == id)
			return failure;
	return NULL;
}

static bool rule_first_read(struct rt_failure *failure)
{
	const struct rt_id *id = rt_failed_id(failure);

	if (rt_rule_no_read_depth(failure))
		failure->finding.severity = RT_WARNING; /* it has not struck yet */
	else if (!id || !rt_depth_mismatch(failure, id->peer))
		return false;
	return !earlier_finding(failure->engine, failure->qp, failure->finding.id);
}

static bool rule_no_progress(struct rt_failure *failure)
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
	if (qp->attr.attr_mask & IBV_QP_RNR_RETRY)
		rt_evidence(finding, "the QP has rnr_retry %u, retry_cnt %u and timeout %u.",
			    qp->attr.rnr_retry, qp->attr.retry_cnt, qp->attr.timeout);
	rt_state_source(failure);
	rt_add_line(&finding->alternatives,
		    "the peer has no receive posted, and rnr_retry 7 retries forever.");
	rt_add_line(&finding->alternatives, "the peer is gone or unreachable, and timeout 0 (on "
					    "Soft-RoCE, also retry_cnt 7) retries forever.");
	rt_fix(finding, "record both sides (`rdmatrace record -o DIR -- PROGRAM`) to see what the "
			"peer was doing.");
	failure->secondary = true;
	return true;
}

static bool is_stuck(const struct rt_ev_qp_snapshot *snapshot)
{
	bool ends = snapshot->reason == RT_SNAPSHOT_DISCONNECT ||
		    snapshot->reason == RT_SNAPSHOT_DESTROY || snapshot->reason == RT_SNAPSHOT_EXIT;

	return (ends || snapshot->reason == RT_SNAPSHOT_STALLED) && !snapshot->send_failed &&
	       snapshot->send_completed < snapshot->send_signaled;
}

static void changed(struct rt_failure *failure)
{
	if (failure->engine->on_failure)
		failure->engine->on_failure(failure);
}

/* With the chain's flushes counted, a finding that listed candidates can name the one. */
static void narrow_chain(struct rt_engine *engine, const struct rt_qp *qp)
{
	struct rt_failure *failure = rt_first_error_on(engine, qp->object.serial);

	if (failure && rt_blame_by_flushes(failure, &qp->snapshot)) {
		rt_apply_rules(failure);
		rt_evidence(&failure->finding,
			    "its chain shares one wr_id; the %s behind it single it out.",
			    rt_counted(qp->snapshot.send_failed - 1, "flushed request").text);
		failure->narrowed = true;
		changed(failure);
	}
}

static bool rule_stalled_queue(struct rt_failure *failure)
{
	if (rt_rule_no_read_depth(failure))
		return true;
	if (failure->waited_ms < HANG_MS)
		return false;
	failure->requests.count = failure->requests.count ? 1 : 0;
	return rt_rule_port_down(failure) || rt_rule_gid_moved(failure) ||
	       rt_rule_stalled_by_cq(failure) || rule_no_progress(failure);
}

static void consider(struct rt_engine *engine, const struct rt_event *event, const struct rt_qp *qp,
		     rt_rule *rule)
{
	struct rt_failure *failure = rt_failure_new(engine, event, qp);

	if (!failure)
		return;
	rt_describe_symptom(failure);
	if (rule(failure))
		rt_failure_add(failure);
	else
		rt_failure_free(failure);
}

static bool same_wait(const struct rt_failure *failure, const struct rt_event *event,
		      const struct rt_qp *qp)
{
	const struct rt_event *earlier = &failure->event;

	return failure->excuse == RT_EXCUSE_PROGRESS && earlier->type == event->type &&
	       (event->type == RT_EV_process_stall ||
		(qp ? failure->qp == qp->object.serial
		    : earlier->blocked.thread == event->blocked.thread));
}

/* A wait is one failure, which is judged again as it lengthens and more is known. */
static void consider_wait(struct rt_engine *engine, const struct rt_event *event,
			  const struct rt_qp *qp, uint64_t waited_ms, rt_rule *rule)
{
	struct rt_failure **known = RT_FIND(engine->unexcused, each, same_wait(*each, event, qp));
	struct rt_failure *failure = known ? *known : rt_failure_new(engine, event, qp);

	if (!failure)
		return;
	if (known && waited_ms)
		failure->abandoned_at = 0;
	if (known && waited_ms <= failure->waited_ms)
		return;
	failure->event = *event;
	failure->waited_ms = waited_ms;
	rt_describe_symptom(failure);
	if (known) {
		rule(failure);
		changed(failure);
	} else if (rule(failure)) {
		rt_hold_for(failure, RT_EXCUSE_PROGRESS);
		rt_failure_add(failure);
	} else {
		rt_failure_free(failure);
	}
}

static void examine_snapshot(struct rt_engine *engine, const struct rt_event *event)
{
	const struct rt_qp *qp = rt_find(&engine->process, RT_KIND_QP, event->subject);

	if (!qp)
		return;
	if (qp->snapshot.send_failed)
		narrow_chain(engine, qp);
	if (qp->snapshot.reason == RT_SNAPSHOT_FIRST_POST && qp->snapshot.opcodes & RT_READ_OPCODES)
		consider(engine, event, qp, rule_first_read);
	else if (is_stuck(&qp->snapshot))
		consider_wait(engine, event, qp, qp->snapshot.waited_ms, rule_stalled_queue);
}

static void examine_blocked_call(struct rt_engine *engine, const struct rt_event *event)
{
	const struct rt_id *id = rt_awaited_id(&engine->process, &event->blocked);
	int64_t waited_ms = event->blocked.seconds * 1000LL;

	/* An event thread can have been waiting since long before the request. */
	if (id && (event->time - id->asked.time) / RT_NS_PER_MS < waited_ms)
		waited_ms = (event->time - id->asked.time) / RT_NS_PER_MS;
	if (waited_ms >= HANG_MS && (id || engine->process.waits.count))
		consider_wait(engine, event, NULL, waited_ms,
			      id ? rt_rule_unanswered : rt_rule_blocked_destroy);
}

void rt_examine_silence(struct rt_engine *engine, const struct rt_event *event)
{
	switch (event->type) {
	case RT_EV_qp_snapshot:
		examine_snapshot(engine, event);
		break;
	case RT_EV_cq_snapshot:
		if (event->cq_snapshot.async_pending &&
		    (event->cq_snapshot.reason == RT_SNAPSHOT_DESTROY ||
		     event->cq_snapshot.reason == RT_SNAPSHOT_EXIT))
			consider(engine, event, NULL, rt_rule_completions_lost);
		break;
	case RT_EV_datagram:
		consider(engine, event, NULL, rt_rule_datagram_over_mtu);
		break;
	case RT_EV_blocked:
		examine_blocked_call(engine, event);
		break;
	case RT_EV_process_stall:
		if (event->process_stall.waited_ms >= HANG_MS)
			consider_wait(engine, event, NULL, event->process_stall.waited_ms,
				      rt_rule_stalled_process);
		break;
	case RT_EV_process_exit:
		if (event->process_exit.status && engine->process.last_port_query.context)
			consider(engine, event, NULL, rt_rule_gave_up_on_port);
		break;
	default:
		break;
	}
}
