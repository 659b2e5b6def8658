/* Questions that several of the job's rules ask, and the words for their answers. */
#include "diagnosis/job/rules.h"

#define TIMEOUT_UNIT_NS 4096
#define TIMEOUT_MASK 31
#define REACTION_NS (500 * RT_NS_PER_MS)

struct rt_peer rt_peer_of(const struct rt_job *job, const struct rt_failure *failure)
{
	return rt_find_peer(job, failure->engine, rt_failed_qp(failure), rt_failed_id(failure));
}

struct rt_failure *rt_unseen_failure(struct rt_engine *engine, const struct rt_qp *qp)
{
	struct rt_event event = { .type = RT_EV_qp_snapshot,
				  .qp_snapshot = qp->snapshot,
				  .site = qp->object.created.site,
				  .time = rt_happened(&qp->broken) ? qp->broken.time
								   : engine->process.last_time };
	struct rt_failure *failure = rt_failure_new(engine, &event, qp);

	if (!failure)
		abort();
	failure->requests.count = 0;
	return failure;
}

/* An orderly close breaks one end only: the other asked for it. */
bool rt_ended_by_itself(const struct rt_qp *qp, const struct rt_peer *peer)
{
	const struct rt_stamp *closed = &peer->qp->closed;

	if (peer->qp->broken.call == RT_EV_ibv_get_async_event)
		return true;
	return rt_happened(&qp->broken) &&
	       (rt_happened(&peer->qp->broken) ||
		rt_peer_after(peer,
			      rt_happened(closed) ? closed->began : peer->engine->process.last_time,
			      qp->broken.time));
}

bool rt_is_hang(const struct rt_failure *failure)
{
	return failure->excuse == RT_EXCUSE_PROGRESS;
}

bool rt_is_on_receive(const struct rt_failure *failure)
{
	return failure->event.type == RT_EV_completion_error &&
	       (failure->event.completion_error.queue == RT_QUEUE_RECV ||
		failure->event.completion_error.queue == RT_QUEUE_SRQ);
}

int64_t rt_onset(const struct rt_failure *failure)
{
	const struct rt_event *event = &failure->event;
	const struct rt_qp *qp = rt_failed_qp(failure);

	if (rt_is_hang(failure))
		return event->time - (int64_t)failure->waited_ms * RT_NS_PER_MS;
	if (qp && rt_completed_with(failure, IBV_WC_RETRY_EXC_ERR)) {
		int64_t retries = ((int64_t)TIMEOUT_UNIT_NS << (qp->attr.timeout & TIMEOUT_MASK)) *
				  (qp->attr.retry_cnt & RT_ENDLESS_RETRIES);

		return event->time - retries > qp->ready_to_send.time ? event->time - retries
								      : qp->ready_to_send.time;
	}
	return event->time;
}

/* A request can be on its way for a moment, so what the peer did just after the onset counts. */
int64_t rt_too_late(const struct rt_failure *failure)
{
	int64_t onset = rt_onset(failure), half = (failure->event.time - onset) / 2;

	return onset + (half < REACTION_NS ? half : REACTION_NS);
}

static bool has_heard(const struct rt_process *process, const struct rt_qp *qp)
{
	/* An iWARP request completes before it is acknowledged. */
	return qp->received_by || (qp->answered_by && !rt_is_iwarp(process, &qp->object));
}

bool rt_carried_traffic(const struct rt_process *process, const struct rt_qp *qp,
			const struct rt_peer *peer)
{
	return has_heard(process, qp) || (peer->qp && has_heard(&peer->engine->process, peer->qp));
}

int64_t rt_counts_hold_until(const struct rt_process *process, int64_t snapshot_time)
{
	if (process->start.level == RT_LEVEL_CONTROL || process->lost_events ||
	    process->blind_spots & (1U << RT_BLIND_DIRECT_QUEUES | 1U << RT_BLIND_OUT_OF_MEMORY))
		return 0;
	return snapshot_time > process->counts_current_at ? snapshot_time
							  : process->counts_current_at;
}

int64_t rt_wall_time(const struct rt_failure *failure)
{
	return rt_onset(failure) + failure->engine->process.wall_offset;
}

struct rt_text rt_qp_text(const struct rt_engine *engine, const struct rt_qp *qp)
{
	return rt_format("QP 0x%x of %s", qp->made.qp_num, rt_who(&engine->process).text);
}

struct rt_text rt_stamp_text(const struct rt_engine *engine, const struct rt_stamp *stamp)
{
	return rt_format("%s at %s", rt_call_name(stamp->call).text,
			 rt_site_text(engine, &stamp->site).text);
}

struct rt_text rt_when_text(const struct rt_peer *peer, int64_t peer_time, int64_t our_time)
{
	return rt_format("%s%s %s", peer->one_clock ? "" : "about ",
			 rt_seconds(llabs(peer_time + peer->shift - our_time)).text,
			 rt_peer_probably_before(peer, peer_time, our_time) ? "before" : "after");
}

void rt_settle(struct rt_failure *failure, const struct rt_peer *peer)
{
	failure->secondary = false;
	if (failure->finding.confidence == RT_CONFIRMED &&
	    (peer->ambiguous || !rt_sequence_unbroken(&peer->engine->process)))
		failure->finding.confidence = RT_LIKELY;
}
