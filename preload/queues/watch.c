/* The heartbeat's look at every queue: which are busy, and which are stuck. */
#include "diagnosis/words.h"
#include "preload/queues/queues.h"

#define MS_PER_SECOND 1000

static bool snapshot_is_due(struct rt_watch *watch, uint64_t activity, int64_t now)
{
	int64_t interval = watch->interval_seconds ?: 1;

	if (activity == watch->activity || now - watch->snapshot_time < interval * RT_NS_PER_SECOND)
		return false;
	watch->activity = activity;
	watch->interval_seconds = interval < 30 ? interval * 2 : 60;
	return true;
}

static bool is_slept_on(const struct rt_tracked_cq *cq)
{
	for (const struct rt_thread *thread = rt_threads; cq->channel && thread;
	     thread = thread->next)
		if (RT_ACQUIRE(thread->call) == RT_EV_ibv_get_cq_event &&
		    RT_READ(thread->subject) == RT_HANDLE(cq->channel))
			return true;
	return false;
}

static void watch_cq(struct rt_tracked_cq *cq, int64_t now)
{
	uint64_t empty_polls = RT_READ(cq->empty_polls), completions = RT_READ(cq->completions);

	if (empty_polls != cq->empty_polls_seen || is_slept_on(cq))
		cq->last_waited = now;
	cq->empty_polls_seen = empty_polls;
	if (snapshot_is_due(&cq->watch, completions + empty_polls + RT_READ(cq->arms), now))
		rt_snapshot_cq(cq, RT_SNAPSHOT_BUSY);
}

/* Returns for how long the program has been waiting for a completion that is due. */
static int64_t stalled_ms(struct rt_tracked_qp *qp, int64_t now)
{
	const struct rt_tracked_cq *cq = rt_send_cq_of(qp);
	uint64_t completed = RT_READ(qp->send_completed);
	bool moved = completed != qp->completed_seen;

	qp->completed_seen = completed;
	if (moved && qp->reported_ms)
		rt_snapshot_qp(qp, RT_SNAPSHOT_RESUMED);
	if (moved || completed >= RT_READ(qp->send.signaled) || qp->send_failed ||
	    !rt_counts_are_exact(qp))
		qp->stalled_since = qp->reported_ms = 0;
	else if (!qp->stalled_since || now - cq->last_waited > RT_NS_PER_SECOND)
		qp->stalled_since = now; /* a program that computes is not waiting */
	return qp->stalled_since && cq->last_waited > qp->stalled_since
		       ? (cq->last_waited - qp->stalled_since) / RT_NS_PER_MS
		       : 0;
}

static void watch_qp(struct rt_tracked_qp *qp, int64_t now, struct rt_text *stalled)
{
	int64_t waited = stalled_ms(qp, now);
	uint64_t activity = RT_READ(qp->send.posted) + qp->completed_seen +
			    RT_READ(qp->recv.posted) + RT_READ(qp->recv_completed) +
			    qp->send_failed + qp->recv_failed;

	if (waited >= MS_PER_SECOND)
		rt_extend(stalled, "%sQP 0x%x", stalled->text[0] ? ", " : "", qp->made.qp_num);
	if (waited >= rt_backed_off(qp->reported_ms / MS_PER_SECOND) * MS_PER_SECOND ||
	    (waited >= rt_config.stall_ms && qp->reported_ms < rt_config.stall_ms)) {
		qp->reported_ms = waited;
		rt_snapshot_qp(qp, RT_SNAPSHOT_STALLED);
	} else if (snapshot_is_due(&qp->watch, activity, now)) {
		rt_snapshot_qp(qp, RT_SNAPSHOT_BUSY);
	}
}

void rt_watch_queues(int64_t now, struct rt_text *stalled)
{
	RT_EACH_TRACKED(struct rt_tracked_cq, cq, &rt_cqs)
		watch_cq(cq, now);
	RT_EACH_TRACKED(struct rt_tracked_qp, qp, &rt_qps)
		watch_qp(qp, now, stalled);
	RT_EACH_TRACKED(struct rt_tracked_srq, srq, &rt_srqs)
		if (snapshot_is_due(&srq->watch, RT_READ(srq->recv.posted), now))
			rt_snapshot_srq(srq, RT_SNAPSHOT_BUSY);
}
