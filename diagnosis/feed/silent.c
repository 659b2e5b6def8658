/* What goes wrong though no call fails: stalls, and what snapshots show. */
#include "diagnosis/feed/feed.h"
#include "diagnosis/rules/list.h"

static bool is_stuck(const struct rt_ev_qp_snapshot *snapshot)
{
	bool ends = snapshot->reason == RT_SNAPSHOT_DISCONNECT ||
		    snapshot->reason == RT_SNAPSHOT_DESTROY || snapshot->reason == RT_SNAPSHOT_EXIT;

	return (ends || snapshot->reason == RT_SNAPSHOT_STALLED) && !snapshot->send_failed &&
	       snapshot->send_completed < snapshot->send_signaled;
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
		rt_failure_changed(failure);
	}
}

static bool rule_stalled_queue(struct rt_failure *failure)
{
	if (rt_rule_no_read_depth(failure))
		return true;
	if (failure->waited_ms < RT_HANG_MS)
		return false;
	failure->requests.count = failure->requests.count ? 1 : 0;
	return rt_rule_device_fault(failure) || rt_rule_port_down(failure) ||
	       rt_rule_gid_moved(failure) || rt_rule_path_mtu(failure) ||
	       rt_rule_stalled_by_cq(failure) || rt_rule_no_progress(failure);
}

/* Makes a failure of the event, and keeps it only if the rule applies. */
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
		rt_failure_changed(failure);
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
		consider(engine, event, qp, rt_rule_first_read);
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
	if (waited_ms >= RT_HANG_MS && (id || engine->process.waits.count))
		consider_wait(engine, event, NULL, waited_ms,
			      id ? rt_rule_unanswered : rt_rule_blocked_destroy);
}

void rt_find_silent_failures(struct rt_engine *engine, const struct rt_event *event)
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
	case RT_EV_check:
		if (event->check.kind < RT_CHECK_ACCESS && engine->process.listed.count)
			consider(engine, event, NULL, rt_rule_check);
		break;
	case RT_EV_datagram:
		consider(engine, event, NULL, rt_rule_datagram_over_mtu);
		break;
	case RT_EV_child_crashed:
		consider(engine, event, NULL, rt_rule_page_lost);
		break;
	case RT_EV_blocked:
		examine_blocked_call(engine, event);
		break;
	case RT_EV_process_stall:
		if (event->process_stall.waited_ms >= RT_HANG_MS)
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
