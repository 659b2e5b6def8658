/* The heartbeat's look at every queue: which are busy, which have settled, and which are stuck. */
#include <poll.h>
#include <time.h>

#include "diagnosis/words.h"
#include "preload/queues/queues.h"

#define MS_PER_SECOND 1000
#define SETTLED_NS (700 * RT_NS_PER_MS)
/* Queues that settle again and again get this many snapshots at once, and then one a look. */
#define SETTLED_BURST 2048
/* A process that keeps a CPU busy and polls less often than this is computing. */
#define POLLS_PER_SECOND_WAITING 1000

struct look {
	int64_t now;
	bool asleep, busy; /* by the CPU time that the process has used since the last look */
	bool moved, slept_on, polled;
	uint64_t empty_polls;
	uint32_t unreported;
	struct rt_text *stalled;
};

static struct {
	int64_t looked_at, cpu_time;
	int64_t moved_at, stalled_since, reported_ms;
	int64_t scanned_at, scan_pause;
	uint32_t settled_snapshots, devices_with_events;
} process;

void rt_forget_watch(void)
{
	process = (__typeof__(process)){ 0 };
}

bool rt_is_readable(int fd)
{
	struct pollfd wanted = { .fd = fd, .events = POLLIN };

	return poll(&wanted, 1, 0) == 1 && wanted.revents & POLLIN;
}

static bool back_off_is_over(struct rt_watch *watch, uint32_t activity, int64_t now)
{
	int32_t interval = watch->interval_seconds ?: 1;

	if (activity == watch->activity || now - watch->snapshot_time < interval * RT_NS_PER_SECOND)
		return false;
	watch->activity = activity;
	watch->interval_seconds = interval < 30 ? interval * 2 : 60;
	return true;
}

/* The peer's rules need the counts as they stand, so a queue that has stopped does not wait. */
static bool snapshot_is_due(struct rt_watch *watch, uint32_t activity, struct look *look,
			    enum rt_snapshot_reason *reason)
{
	bool settled;

	if (activity != watch->activity_seen) {
		watch->activity_seen = activity;
		watch->moved_at = look->now;
		look->moved = true;
	}
	settled = look->now - watch->moved_at >= SETTLED_NS;
	*reason = settled ? RT_SNAPSHOT_IDLE : RT_SNAPSHOT_BUSY;
	if (back_off_is_over(watch, activity, look->now))
		return true;
	if (activity == watch->activity)
		return false;
	if (!settled || process.settled_snapshots >= SETTLED_BURST) {
		look->unreported++;
		return false;
	}
	process.settled_snapshots++;
	watch->activity = activity;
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

static void watch_cq(struct rt_tracked_cq *cq, struct look *look)
{
	uint64_t empty_polls = RT_READ(cq->empty_polls), completions = RT_READ(cq->completions);
	bool can_wake = cq->channel && RT_READ(cq->armed) && !RT_READ(cq->solicited_only);

	cq->slept_on = is_slept_on(cq);
	if (empty_polls != cq->empty_polls_seen)
		cq->last_polled = cq->last_waited = look->now;
	/* An event loop sleeps on the channel's descriptor, where no wrapper sees it. */
	if (can_wake && (cq->slept_on || (look->asleep && !rt_is_readable(cq->channel->fd))))
		cq->last_waited = look->now;
	look->slept_on |= cq->slept_on;
	look->polled |= cq->last_polled && look->now - cq->last_polled < RT_NS_PER_SECOND;
	look->empty_polls += empty_polls - cq->empty_polls_seen;
	cq->empty_polls_seen = empty_polls;
	if (back_off_is_over(&cq->watch, completions + empty_polls + RT_READ(cq->arms), look->now))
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
	    !rt_counts_are_exact(qp)) {
		qp->stalled_since = qp->reported_ms = 0;
	} else if (!qp->stalled_since || now - cq->last_waited > RT_NS_PER_SECOND) {
		qp->stalled_since = now; /* a program that computes is not waiting */
		if (qp->reported_ms)
			rt_snapshot_qp(qp, RT_SNAPSHOT_ABANDONED);
		qp->reported_ms = 0;
	}
	return qp->stalled_since && cq->last_waited > qp->stalled_since
		       ? (cq->last_waited - qp->stalled_since) / RT_NS_PER_MS
		       : 0;
}

static void watch_qp(struct rt_tracked_qp *qp, struct look *look)
{
	int64_t waited = stalled_ms(qp, look->now);
	uint64_t completed = qp->completed_seen + RT_READ(qp->recv_completed);
	uint64_t activity = RT_READ(qp->send.posted) + RT_READ(qp->recv.posted) + completed +
			    qp->send_failed + qp->recv_failed;
	/* The first completion orders this host's clock against the peer's. */
	bool first_completion = completed && !qp->watch.has_completed;
	enum rt_snapshot_reason reason;
	bool due = snapshot_is_due(&qp->watch, activity, look, &reason);

	qp->watch.has_completed = completed;
	if (waited >= MS_PER_SECOND)
		rt_extend(look->stalled, "%sQP 0x%x", look->stalled->text[0] ? ", " : "",
			  qp->entry.number);
	if (rt_stall_is_due(waited, qp->reported_ms)) {
		if (qp->reported_ms)
			rt_record_path_facts(qp->made.qp);
		qp->reported_ms = waited;
		rt_snapshot_cq(rt_send_cq_of(qp), RT_SNAPSHOT_STALLED);
		rt_snapshot_qp(qp, RT_SNAPSHOT_STALLED);
	} else if (due || first_completion) {
		rt_snapshot_qp(qp, reason);
	}
}

static bool whole_process_waits(const struct look *look)
{
	bool computes = look->busy && look->empty_polls * RT_NS_PER_SECOND <
					      (uint64_t)(look->now - process.looked_at) *
						      POLLS_PER_SECOND_WAITING;

	return !look->moved && (look->slept_on || look->polled) && !computes &&
	       rt_occupied_threads() <= look->polled;
}

static void watch_process(const struct look *look)
{
	int64_t waited;

	if (!whole_process_waits(look)) {
		if (process.reported_ms)
			RT_RECORD(process_stall, .reason = look->moved ? RT_SNAPSHOT_RESUMED
								       : RT_SNAPSHOT_ABANDONED);
		process.stalled_since = process.reported_ms = 0;
		return;
	}
	process.stalled_since = process.stalled_since ?: look->now;
	waited = (look->now - process.stalled_since) / RT_NS_PER_MS;
	if (waited < 2 * MS_PER_SECOND || !rt_stall_is_due(waited, process.reported_ms))
		return;
	process.reported_ms = waited;
	RT_EACH_TRACKED(struct rt_tracked_cq, cq, &rt_cqs)
		if (cq->slept_on || look->now - cq->last_polled < RT_NS_PER_SECOND)
			rt_snapshot_cq(cq, RT_SNAPSHOT_STALLED);
	rt_list_unsignaled_tails();
	RT_RECORD(process_stall, .waited_ms = waited, .reason = RT_SNAPSHOT_STALLED);
}

/* A port that goes down raises an asynchronous event, which most programs never read. */
static bool has_new_async_event(void)
{
	unsigned int before = process.devices_with_events;

	process.devices_with_events = 0;
	RT_EACH_TRACKED(const struct rt_tracked_context, context, &rt_contexts)
		process.devices_with_events +=
			context->async_fd > 0 && rt_is_readable(context->async_fd);
	return process.devices_with_events > before;
}

/*
 * When traffic stops, the reason may be a port here, though only the peer will get an error. The
 * target of reads and writes sees no traffic at all, so it counts as stopped from its first QP.
 */
static void watch_ports(const struct look *look)
{
	if (look->moved || (!process.moved_at && rt_first_in_use(rt_qps.all)))
		process.moved_at = look->now;
	if (!process.moved_at ||
	    (!has_new_async_event() && (look->now - process.moved_at < RT_NS_PER_SECOND ||
					look->now - process.scanned_at < process.scan_pause)))
		return;
	rt_scan_host();
	process.scanned_at = look->now;
	if (process.scan_pause < 60 * RT_NS_PER_SECOND)
		process.scan_pause = process.scan_pause * 2 ?: RT_NS_PER_SECOND;
}

static int64_t cpu_time_of(clockid_t clock)
{
	struct timespec used = { 0 };

	clock_gettime(clock, &used);
	return used.tv_sec * RT_NS_PER_SECOND + used.tv_nsec;
}

uint32_t rt_watch_queues(int64_t now, struct rt_text *stalled)
{
	int64_t cpu_time =
		cpu_time_of(CLOCK_PROCESS_CPUTIME_ID) - cpu_time_of(CLOCK_THREAD_CPUTIME_ID);
	int64_t used = cpu_time - process.cpu_time, passed = now - process.looked_at;
	struct look look = { now, used<passed / 50, used> passed / 2, .stalled = stalled };
	enum rt_snapshot_reason reason;

	RT_EACH_TRACKED(struct rt_tracked_cq, cq, &rt_cqs)
		watch_cq(cq, &look);
	RT_EACH_TRACKED(struct rt_tracked_qp, qp, &rt_qps)
		watch_qp(qp, &look);
	RT_EACH_TRACKED(struct rt_tracked_srq, srq, &rt_srqs)
		if (snapshot_is_due(&srq->watch, RT_READ(srq->recv.posted), &look, &reason))
			rt_snapshot_srq(srq, reason);
	watch_process(&look);
	watch_ports(&look);
	process.settled_snapshots -= process.settled_snapshots > 0;
	process.looked_at = now;
	process.cpu_time = cpu_time;
	return look.unreported;
}
