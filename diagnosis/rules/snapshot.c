/* What a snapshot can show though no call failed. */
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

	if (snapshot->waited_ms < HANG_MS)
		return false;
	failure->requests.count = failure->requests.count ? 1 : 0;
	rt_conclude(finding, RT_CAUSE_HANG_NO_PROGRESS, RT_POSSIBLE,
		    "the program waits for a completion that is due, and the peer has not "
		    "acknowledged the request.");
	rt_state_requests(failure);
	rt_evidence(finding, "%" PRIu64 " of %s completed.", snapshot->send_completed,
		    rt_counted(snapshot->send_signaled, "signaled request").text);
	if (qp->attr.attr_mask & IBV_QP_RNR_RETRY)
		rt_evidence(finding, "the QP has rnr_retry %u, retry_cnt %u and timeout %u.",
			    qp->attr.rnr_retry, qp->attr.retry_cnt, qp->attr.timeout);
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

static struct rt_failure *open_stall(const struct rt_engine *engine, uint64_t qp)
{
	for (size_t i = 0; i < engine->unexcused.count; i++)
		if (engine->unexcused.item[i]->qp == qp &&
		    engine->unexcused.item[i]->event.type == RT_EV_qp_snapshot)
			return engine->unexcused.item[i];
	return NULL;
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

void rt_examine_snapshot(struct rt_engine *engine, const struct rt_event *event)
{
	const struct rt_qp *qp = rt_find(&engine->process, RT_KIND_QP, event->subject);
	bool first = event->qp_snapshot.reason == RT_SNAPSHOT_FIRST_POST;
	struct rt_failure *failure;

	if (!qp)
		return;
	if (qp->snapshot.send_failed)
		narrow_chain(engine, qp);
	if (first ? !(qp->snapshot.opcodes & RT_READ_OPCODES) : !is_stuck(&qp->snapshot))
		return;

	failure = first ? NULL : open_stall(engine, qp->object.serial);
	if (failure) {
		if (event->qp_snapshot.waited_ms > failure->event.qp_snapshot.waited_ms) {
			failure->event = *event;
			rt_describe_symptom(failure);
			changed(failure);
		}
		return;
	}

	failure = rt_failure_new(engine, event, qp);
	if (!failure)
		return;
	rt_describe_symptom(failure);
	if (first ? rule_first_read(failure)
		  : rt_rule_no_read_depth(failure) || rule_no_progress(failure)) {
		if (!first)
			rt_hold_for(failure, RT_EXCUSE_PROGRESS);
		rt_failure_add(failure);
	} else {
		rt_failure_free(failure);
	}
}
