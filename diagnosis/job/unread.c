/* Alone, a process cannot tell a message that waits in its CQ from one that was never sent. */
#include "diagnosis/job/steps.h"

/* True if the process waited on the CQ for long after the peer had its last acknowledgement. */
static bool waited_on(const struct rt_process *process, const struct rt_cq *cq,
		      const struct rt_peer *peer, int64_t *waited)
{
	const struct rt_qp *sender = peer->qp;
	int64_t acked = sender->snapshot_time - sender->snapshot.completed_ms_ago * RT_NS_PER_MS;
	const struct rt_spell *spell = rt_spell_at(process, cq->awaited_at);

	if (spell && !spell->resumed) {
		int64_t end = rt_spell_end(process, spell);

		*waited = end - spell->from;
		return *waited >= RT_HANG_MS * RT_NS_PER_MS &&
		       rt_peer_probably_before(peer, acked, end - RT_NS_PER_SECOND);
	}
	/* Older traces have only this. */
	*waited = process->stalled_ms * RT_NS_PER_MS;
	return process->stalled_ms >= RT_HANG_MS && cq->snapshot.slept_on &&
	       rt_peer_before(peer, sender->snapshot_time, process->last_time);
}

static bool ended_well(const struct rt_process *process)
{
	return process->exited && !process->exit_status;
}

/* Returns false if the state of the CQ does not explain it. */
static bool conclude(struct rt_failure *failure, const struct rt_cq *cq)
{
	const struct rt_ev_cq_snapshot *seen = &cq->snapshot;
	enum rt_confidence confidence =
		rt_failed_adapter(failure)->completes_before_ack ? RT_LIKELY : RT_CONFIRMED;
	bool asleep = cq->awaited_at ? cq->awaited_asleep : seen->slept_on;
	struct rt_finding *finding = &failure->finding;

	if (asleep && !seen->armed) {
		rt_conclude(finding, RT_CAUSE_CQ_NOT_ARMED, RT_LIKELY,
			    "the program sleeps on a CQ that is not armed, so a message that has "
			    "arrived cannot wake it.");
		rt_fix(finding,
		       "call ibv_req_notify_cq after each event, and then poll until empty.");
	} else if (asleep && !seen->solicited_only && !seen->drained_since_arm) {
		rt_conclude(
			finding, RT_CAUSE_CQ_NOT_DRAINED, confidence,
			"a receive completed before the CQ was armed, which raises no event, and "
			"the CQ has not been polled since.");
		rt_fix(finding,
		       "after each ibv_req_notify_cq, poll the CQ until it is empty, and only "
		       "then wait.");
	} else if (seen->drained && seen->completions >= (uint64_t)cq->made.granted_cqe &&
		   cq->of_all_qps.capacity > (uint64_t)cq->made.granted_cqe &&
		   (!asleep || !seen->solicited_only)) {
		rt_conclude(finding, RT_CAUSE_CQ_OVERRUN, RT_LIKELY,
			    "more completions arrived than the CQ's %d entries hold, and the rest "
			    "were lost.",
			    cq->made.granted_cqe);
		rt_values(finding, RT_NUMBER("cqe", cq->made.granted_cqe),
			  RT_NUMBER("capacity", cq->of_all_qps.capacity));
		rt_fix(finding, "make the CQ as large as all its queues together.");
	} else {
		return false;
	}
	return true;
}

static bool is_known(const struct rt_engine *engine, const struct rt_cq *cq)
{
	return RT_FIND_FAILURE(each, engine,
			       each->finding.severity == RT_ERROR &&
				       (each->cq == cq->object.serial ||
					each->finding.id == RT_CAUSE_CQ_NOT_DRAINED));
}

void rt_find_unread(struct rt_engine *engine, const struct rt_qp *qp, const struct rt_peer *peer)
{
	const struct rt_process *process = &engine->process;
	const struct rt_cq *cq = rt_by_serial(process, qp->recv_cq);
	const struct rt_ev_qp_snapshot *sent = &peer->qp->snapshot;
	struct rt_failure *failure;
	struct rt_finding *finding;
	int64_t waited;

	if (!cq || sent->send_completed <= qp->snapshot.recv_completed || !sent->exact ||
	    (qp->snapshot_time && !qp->snapshot.exact) || !rt_sends_only_messages(peer->qp) ||
	    peer->qp->made.qp_type != IBV_QPT_RC || rt_psns_differ(peer->qp, qp) ||
	    (ended_well(process) && ended_well(peer->process)) || process->lost_events ||
	    !waited_on(process, cq, peer, &waited) || is_known(engine, cq) ||
	    (rt_happened(&qp->broken) && qp->broken.time < cq->awaited_at + waited / 2))
		return;
	failure = rt_unseen_failure(engine, qp);
	finding = &failure->finding;
	failure->excuse = RT_EXCUSE_PROGRESS;
	failure->waited_ms = waited / RT_NS_PER_MS;
	failure->cq = cq->object.serial;
	if (!conclude(failure, cq)) {
		rt_failure_free(failure);
		return;
	}
	rt_set_text(&finding->summary, "a message arrived, and was not polled in %s of waiting",
		    rt_seconds(waited).text);
	rt_locate(failure, "its CQ created", &cq->object.created.site);
	rt_evidence(finding, "%s has had %s acknowledged, but this side has polled %" PRIu64 ".",
		    rt_qp_text(peer->engine, peer->qp).text,
		    rt_counted(sent->send_completed, "message").text, qp->snapshot.recv_completed);
	rt_evidence(finding, "the CQ was armed %s, and has raised %s.",
		    rt_counted(cq->snapshot.arms, "time").text,
		    rt_counted(cq->snapshot.events, "event").text);
	rt_values(finding, RT_NUMBER("waited_ms", failure->waited_ms),
		  RT_NUMBER("recv_completed", qp->snapshot.recv_completed),
		  RT_NUMBER("peer_send_completed", sent->send_completed),
		  RT_NUMBER("arms", cq->snapshot.arms), RT_NUMBER("events", cq->snapshot.events));
	rt_settle(failure, peer);
	rt_failure_add(failure);
}
