/* The heartbeat's look at every queue: which are busy, which have settled, and which are stuck. */
#include "preload/queues/snapshots.h"
#include "preload/monitor/monitor.h"
#include "preload/runtime/call.h"
#include "preload/runtime/config.h"
#include "preload/runtime/fork.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/record.h"
#include "preload/queues/direct.h"
#include "preload/runtime/process.h"

#define MS_PER_SECOND 1000
#define SETTLED_NS (700 * RT_NS_PER_MS)
/* Queues that settle again and again get this many snapshots at once, and then one a look. */
#define SETTLED_BURST 2048
/* A process that keeps a CPU busy and polls less often than this is computing. */
#define POLLS_PER_SECOND_WAITING 1000
#define PATHS_READ 8 /* in one look, however many QPs are stalled */
/* The longest that the heartbeat keeps the lock and a CPU, and its rest after that. */
#define SLICE_NS (RT_NS_PER_MS / 10)
#define REST_NS (RT_NS_PER_MS / 2)

struct look {
	int64_t now, slice_began;
	bool asleep, busy; /* by the CPU time that the process has used since the last look */
	bool moved, slept_on, polled;
	uint32_t path_readings;
	struct rt_sighting *seen;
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
	rt_forget_activity();
	rt_forget_pace();
}

bool rt_stall_is_due(int64_t waited_ms, int64_t reported_ms)
{
	int64_t seconds = reported_ms / MS_PER_SECOND;
	int64_t interval = seconds < 1 ? 1 : seconds < 60 ? seconds : 60;

	return waited_ms / MS_PER_SECOND >= seconds + interval ||
	       (waited_ms >= rt_config.stall_ms && reported_ms < rt_config.stall_ms);
}

void rt_lock_between_forks(const struct rt_event *coming)
{
	while (rt_fork_is_under_way())
		rt_sleep(RT_NS_PER_MS);
	rt_lock_for(coming, 0);
}

/* Reads the facts for this event, if there is one. Queues can be destroyed meanwhile. */
static void let_others_in(struct look *look, const struct rt_event *coming)
{
	rt_unlock();
	if (!coming)
		rt_sleep(REST_NS);
	rt_lock_between_forks(coming);
	look->slice_began = rt_now();
}

/* Returns false if the process has exited, which ends the look. */
static bool carry_on(struct look *look)
{
	if (rt_now() - look->slice_began > SLICE_NS)
		let_others_in(look, NULL);
	return !rt_live.process.exited;
}

static bool back_off_is_over(struct rt_watch *watch, uint32_t activity, int64_t now)
{
	int32_t interval = watch->interval_seconds ?: 1;

	if (activity == watch->activity ||
	    (now - watch->snapshot_time < interval * RT_NS_PER_SECOND &&
	     watch->snapshot_time > rt_last_dump_began()))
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
		look->seen->unreported++;
		return false;
	}
	process.settled_snapshots++;
	watch->activity = activity;
	return true;
}

static bool is_slept_on(const struct rt_tracked_cq *cq)
{
	for (const struct rt_thread *thread = rt_threads; cq->made.channel && thread;
	     thread = thread->next)
		if (RT_ACQUIRE(thread->call) == RT_EV_ibv_get_cq_event &&
		    RT_READ(thread->subject) == cq->made.channel)
			return true;
	return false;
}

static void watch_cq(struct rt_tracked_cq *cq, struct look *look)
{
	uint64_t empty_polls = RT_READ(cq->empty_polls),
		 completions =
			 RT_READ(cq->completions) + (cq->direct ? cq->direct->completions : 0);
	bool can_wake = cq->made.channel && RT_READ(cq->armed) && !RT_READ(cq->solicited_only);

	cq->slept_on = is_slept_on(cq);
	if (empty_polls != cq->empty_polls_seen)
		cq->last_polled = cq->last_waited = look->now;
	/* An event loop sleeps on the channel's descriptor, where no wrapper sees it. */
	if (can_wake && (cq->slept_on || (look->asleep && !rt_is_readable(cq->channel_fd))))
		cq->last_waited = look->now;
	look->slept_on |= cq->slept_on;
	look->polled |= cq->last_polled && look->now - cq->last_polled < RT_NS_PER_SECOND;
	cq->polls_in_last_look = empty_polls - cq->empty_polls_seen;
	look->seen->empty_polls += cq->polls_in_last_look;
	cq->empty_polls_seen = empty_polls;
	if (back_off_is_over(&cq->watch, completions + empty_polls + RT_READ(cq->arms), look->now))
		rt_snapshot_cq(cq, RT_SNAPSHOT_BUSY);
}

/* A ring's worth is all that there was when this began, however fast the adapter adds more. */
static bool read_direct_cq(struct rt_tracked_cq *cq, struct look *look)
{
	uint64_t first = cq->direct ? cq->direct->cursor : 0;

	while (rt_look_at_some_cqes(cq) && cq->direct->cursor - first < cq->direct->ring.entries)
		if (!carry_on(look))
			return false;
	if (rt_has_direct_failures()) {
		rt_unlock();
		rt_report_direct_failures();
		rt_lock_between_forks(NULL);
	}
	return carry_on(look);
}

/* Returns for how long the program has been waiting for a completion that is due. */
static int64_t stalled_ms(struct rt_tracked_qp *qp, struct rt_progress sends,
			  const struct look *look)
{
	int64_t now = look->now;
	const struct rt_tracked_cq *cq = rt_tracked_cq(qp->made.send_cq);
	struct rt_connection *connection = &qp->connection;
	bool moved = sends.completed != connection->completed_seen;

	connection->completed_seen = sends.completed;
	if (moved && connection->reported_ms)
		rt_snapshot_qp(qp, RT_SNAPSHOT_RESUMED);
	if (moved || sends.completed >= sends.signaled || connection->send_failed ||
	    !rt_counts_are_exact(qp)) {
		connection->stalled_since = connection->reported_ms = 0;
	} else if (look->seen->stopped_ns && connection->stalled_since) {
		connection->stalled_since += look->seen->stopped_ns;
	} else if (!connection->stalled_since || now - cq->last_waited > RT_NS_PER_SECOND) {
		connection->stalled_since = now; /* a program that computes is not waiting */
		if (connection->reported_ms)
			rt_snapshot_qp(qp, RT_SNAPSHOT_ABANDONED);
		connection->reported_ms = 0;
	}
	return (int64_t)rt_waited_ms(qp);
}

static void report_stall(struct rt_tracked_qp *qp, int64_t waited, struct look *look)
{
	int64_t since = qp->connection.stalled_since;

	if (qp->connection.reported_ms && look->path_readings++ < PATHS_READ)
		let_others_in(look, &(struct rt_event){ .type = RT_EV_qp_snapshot,
							.qp_snapshot.qp = qp->made.qp });
	if (!qp->entry.epoch || qp->connection.stalled_since != since ||
	    !rt_tracked_cq(qp->made.send_cq))
		return;
	qp->connection.reported_ms = waited;
	rt_snapshot_cq(rt_tracked_cq(qp->made.send_cq), RT_SNAPSHOT_STALLED);
	rt_snapshot_qp(qp, RT_SNAPSHOT_STALLED);
}

static void note_datagram_cqs(const struct rt_tracked_qp *qp)
{
	for (int sends = 0; sends < 2; sends++) {
		struct rt_tracked_cq *cq =
			rt_tracked_cq(sends ? qp->made.send_cq : qp->made.recv_cq);

		if (cq)
			cq->serves_datagrams = true;
	}
}

static void note_progress(struct rt_connection *connection, uint32_t posted, uint32_t completed,
			  struct look *look)
{
	if (posted != connection->posted)
		connection->posted_at = look->now;
	if (completed != connection->completed)
		connection->completed_at = look->now;
	look->seen->progressed |=
		posted != connection->posted || completed != connection->completed;
	connection->posted = posted;
	connection->completed = completed;
}

static void watch_qp(struct rt_tracked_qp *qp, struct look *look)
{
	struct rt_progress sends = rt_progress_of(qp->sends),
			   receives = rt_progress_of(qp->receives);
	struct rt_connection *connection = &qp->connection;
	int64_t waited = stalled_ms(qp, sends, look);
	uint64_t completed = sends.completed + receives.completed;
	uint64_t activity = sends.posted + receives.posted + completed + connection->send_failed +
			    connection->recv_failed;
	/* The first completion orders this host's clock against the peer's. */
	bool first_completion = completed && !connection->completed_at;
	enum rt_snapshot_reason reason;
	bool due = snapshot_is_due(&connection->watch, activity, look, &reason);

	if (qp->made.qp_type == IBV_QPT_UD)
		note_datagram_cqs(qp);
	if (qp->entry.epoch == rt_epoch)
		rt_sample_qp(qp, (uint32_t)sends.posted != connection->posted,
			     (uint32_t)completed != connection->completed, look->now);
	note_progress(connection, sends.posted, completed, look);
	look->seen->posted += sends.posted;
	look->seen->completed += sends.completed;
	if (waited >= MS_PER_SECOND)
		rt_extend(&look->seen->stalled, "%sQP 0x%x",
			  look->seen->stalled.text[0] ? ", " : "", qp->entry.number);
	if (rt_stall_is_due(waited, connection->reported_ms))
		report_stall(qp, waited, look);
	else if (due || first_completion)
		rt_snapshot_qp(qp, reason);
}

static bool whole_process_waits(struct look *look)
{
	bool computes = look->busy && look->seen->empty_polls * RT_NS_PER_SECOND <
					      (uint64_t)(look->now - process.looked_at) *
						      POLLS_PER_SECOND_WAITING;
	unsigned int occupied;

	if (look->moved || (!look->slept_on && !look->polled) || computes)
		return false;
	rt_free_lock();
	occupied = rt_occupied_threads();
	rt_take_lock();
	return occupied <= look->polled && !rt_live.process.exited;
}

static void watch_process(struct look *look)
{
	int64_t waited;

	if (process.stalled_since)
		process.stalled_since += look->seen->stopped_ns;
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
static void watch_ports(struct look *look)
{
	if (look->moved || (!process.moved_at && rt_first_in_use(rt_qps.all)))
		process.moved_at = look->now;
	if (!process.moved_at ||
	    (!has_new_async_event() && (look->now - process.moved_at < RT_NS_PER_SECOND ||
					look->now - process.scanned_at < process.scan_pause)))
		return;
	let_others_in(look, &(struct rt_event){ .type = RT_EV_host_scan });
	process.scanned_at = look->now;
	if (process.scan_pause < 60 * RT_NS_PER_SECOND)
		process.scan_pause = process.scan_pause * 2 ?: RT_NS_PER_SECOND;
}

void rt_watch_queues(struct rt_sighting *seen)
{
	int64_t now = seen->now;
	int64_t cpu_time =
		rt_read_clock(CLOCK_PROCESS_CPUTIME_ID) - rt_read_clock(CLOCK_THREAD_CPUTIME_ID);
	int64_t used = cpu_time - process.cpu_time, passed = now - process.looked_at;
	struct look look = { .now = now,
			     .slice_began = now,
			     .asleep = used < passed / 50,
			     .busy = passed / 2 < used,
			     .seen = seen };
	enum rt_snapshot_reason reason;

	if (rt_config.level < RT_LEVEL_ERRORS)
		return;
	RT_EACH_TRACKED(struct rt_tracked_cq, cq, &rt_cqs) {
		watch_cq(cq, &look);
		if (!read_direct_cq(cq, &look))
			return;
	}
	RT_EACH_TRACKED(struct rt_tracked_qp, qp, &rt_qps) {
		if (qp->direct && qp->entry.epoch == rt_epoch)
			rt_look_at_doorbells(qp->direct);
		if (qp->sends)
			watch_qp(qp, &look);
		if (!carry_on(&look))
			return;
	}
	RT_EACH_TRACKED(struct rt_tracked_srq, srq, &rt_srqs) {
		if (snapshot_is_due(&srq->watch, RT_READ(srq->recv.posted), &look, &reason))
			rt_snapshot_srq(srq, reason);
		if (!carry_on(&look))
			return;
	}
	watch_process(&look);
	watch_ports(&look);
	process.settled_snapshots -= process.settled_snapshots > 0;
	process.looked_at = now;
	process.cpu_time = cpu_time;
	seen->cpu_time = cpu_time;
	if (!rt_live.process.exited)
		rt_watch_activity(seen);
}
