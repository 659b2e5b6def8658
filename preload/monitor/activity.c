/* What the process does while its queues stand still. Only a change of that is recorded. */
#include <stdlib.h>
#include <sys/resource.h>

#include "preload/monitor/monitor.h"
#include "preload/queues/snapshots.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/record.h"
#include "base/syscall.h"

/* A process that has a CPU for more than this part of the time is running. */
#define RUNNING_SHARE 20
/*
 * So is one that loses its CPU this often while it could go on. A rank that yields between polls
 * gets next to no time on a crowded host.
 */
#define PREEMPTIONS_PER_SECOND 25
/* One that works for longer than this between two polls is computing. */
#define WORK_PER_POLL_NS RT_NS_PER_MS
/* UCX polls its datagram queues from a timer, ten times a second, whatever the program does. */
#define TIMER_POLLS_PER_SECOND 25

static struct {
	int64_t quiet_since, window_began, window_cpu_time, window_preemptions;
	uint64_t empty_polls; /* in the window */
	int64_t threads_read_ms;
	uint64_t signs;	   /* a hash of what can be seen without reading the threads */
	uint64_t recorded; /* a hash of what was last recorded, or 0 while it moves */
} state;

void rt_forget_activity(void)
{
	state = (__typeof__(state)){ 0 };
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
	return hash * 1000003 + value;
}

/* Of every thread but the heartbeat. The kernel counts a yield to another process as one. */
static int64_t preemptions(void)
{
	struct rusage all = { 0 }, own = { 0 };

	RT_SYSCALL(getrusage, RUSAGE_SELF, (long)&all);
	RT_SYSCALL(getrusage, RUSAGE_THREAD, (long)&own);
	return all.ru_nivcsw - own.ru_nivcsw;
}

static void begin_window(const struct rt_sighting *seen)
{
	state.window_began = seen->now;
	state.window_cpu_time = seen->cpu_time;
	state.window_preemptions = preemptions();
	state.empty_polls = 0;
}

static void begin_quiet(const struct rt_sighting *seen)
{
	state.quiet_since = seen->now;
	state.signs = state.recorded = state.threads_read_ms = 0;
	begin_window(seen);
}

static bool is_polled(const struct rt_tracked_cq *cq, int64_t now)
{
	return cq->last_polled > state.window_began &&
	       (!cq->serves_datagrams ||
		cq->polls_in_last_look * RT_LOOKS_PER_SECOND >= TIMER_POLLS_PER_SECOND) &&
	       now - cq->last_polled < RT_NS_PER_SECOND;
}

static uint64_t hash_of_waits(int64_t now)
{
	uint64_t hash = 0;

	RT_EACH_TRACKED(const struct rt_tracked_cq, cq, &rt_cqs)
		if (is_polled(cq, now) || cq->slept_on || cq->in_event_loop)
			hash = mix(hash, cq->made.cq + is_polled(cq, now));
	return hash;
}

static bool has_channels(void)
{
	RT_EACH_TRACKED(const struct rt_tracked_cq, cq, &rt_cqs)
		if (cq->made.channel)
			return true;
	return rt_live.process.newest[RT_KIND_ID];
}

/* An event loop also sleeps on the CM's channel, where no wrapper sees it. */
static void note_awaited_disconnects(const struct rt_threads_seen *threads, int64_t now)
{
	RT_EACH_OBJECT(const struct rt_id, id, &rt_live.process, RT_KIND_ID) {
		const struct rt_sleeper *sleeper;
		int fd = -1;

		if (!rt_awaits_disconnect(id) || !rt_peek(&fd, id->channel, sizeof(fd)) ||
		    !(sleeper = RT_FIND(threads->sleepers, each, each->fd == fd)))
			continue;
		RT_RECORD(blocked, rt_name_of(sleeper->call), id->channel, sleeper->tid,
			  (now - state.quiet_since) / RT_NS_PER_SECOND);
		return;
	}
}

static bool main_thread_sleeps_on(const struct rt_threads_seen *threads, int fd)
{
	return RT_FIND(threads->sleepers, each, each->fd == fd && each->tid == rt_live.process.pid);
}

/*
 * Libraries keep threads that sleep on a channel for good. So a process waits in its sleep only if
 * its main thread does, or no thread has anything else to do.
 */
static enum rt_activity judge(const struct rt_threads_seen *threads, bool running, bool computing,
			      int64_t now)
{
	enum rt_activity doing = running ? RT_RUNNING : RT_ASLEEP;

	RT_EACH_TRACKED(struct rt_tracked_cq, cq, &rt_cqs) {
		cq->in_event_loop = cq->made.channel &&
				    RT_FIND(threads->sleepers, each, each->fd == cq->channel_fd);
		if (is_polled(cq, now) && !computing)
			doing = RT_POLLING;
		else if (doing != RT_POLLING && !cq->serves_datagrams &&
			 (cq->slept_on || cq->in_event_loop) &&
			 (!threads->occupied || main_thread_sleeps_on(threads, cq->channel_fd) ||
			  rt_main_thread_is_in(RT_EV_ibv_get_cq_event)))
			doing = RT_AWAITING_EVENT;
	}
	return doing;
}

static void list_last_request(void)
{
	const struct rt_tracked_qp *latest = NULL;
	struct rt_posted last;

	RT_EACH_TRACKED(const struct rt_tracked_qp, qp, &rt_qps)
		if (qp->connection.posted_at &&
		    (!latest || qp->connection.posted_at > latest->connection.posted_at))
			latest = qp;
	if (latest &&
	    rt_read_request(latest->sends, rt_progress_of(latest->sends).posted - 1, &last))
		rt_list_request(latest->made.qp, RT_QUEUE_SEND, &last, 0);
}

static void record(enum rt_activity doing, const struct rt_threads_seen *threads, int64_t now)
{
	int64_t polled_at = 0;

	RT_EACH_TRACKED(struct rt_tracked_cq, cq, &rt_cqs) {
		polled_at = cq->last_polled > polled_at ? cq->last_polled : polled_at;
		if (is_polled(cq, now) || cq->slept_on || cq->in_event_loop)
			rt_snapshot_cq(cq, RT_SNAPSHOT_AWAITED);
	}
	list_last_request();
	RT_RECORD(activity, .doing = doing, .for_ms = (now - state.window_began) / RT_NS_PER_MS,
		  .quiet_ms = (now - state.quiet_since) / RT_NS_PER_MS,
		  .polled_ms_ago = polled_at ? (now - polled_at) / RT_NS_PER_MS + 1 : 0,
		  .occupied_threads = threads->occupied, .threads = threads->text.text);
}

/* Reading every thread is costly, so it is done when something has changed, and ever less often. */
static void look_at_quiet_process(const struct rt_sighting *seen)
{
	int64_t now = seen->now, used = seen->cpu_time - state.window_cpu_time;
	int64_t quiet_ms = (now - state.quiet_since) / RT_NS_PER_MS;
	int64_t window = now - state.window_began;
	bool busy = used * RUNNING_SHARE > window;
	bool running = busy || (preemptions() - state.window_preemptions) * RT_NS_PER_SECOND >=
				       PREEMPTIONS_PER_SECOND * window;
	bool computing = busy && (uint64_t)used > state.empty_polls * WORK_PER_POLL_NS;
	uint64_t signs = mix(hash_of_waits(now), 1 + running + 2 * computing), found;
	struct rt_threads_seen threads;
	enum rt_activity doing;
	bool channels;

	if (signs == state.signs && !rt_stall_is_due(quiet_ms, state.threads_read_ms))
		return;
	state.threads_read_ms = quiet_ms;
	channels = has_channels();
	rt_unlock();
	rt_enter();
	threads = rt_read_threads(channels);
	rt_leave();
	rt_lock_between_forks(NULL);
	doing = judge(&threads, running, computing, now);
	state.signs = mix(hash_of_waits(now), 1 + running + 2 * computing);
	found = mix(hash_of_waits(now), doing);
	if (!rt_live.process.exited) {
		if (found != state.recorded)
			record(doing, &threads, now);
		note_awaited_disconnects(&threads, now);
	}
	state.recorded = found;
	free(threads.sleepers.item);
}

void rt_watch_activity(const struct rt_sighting *seen)
{
	state.empty_polls += seen->empty_polls;
	if (seen->stopped_ns)
		RT_RECORD(activity, .doing = RT_STOPPED, .for_ms = seen->stopped_ns / RT_NS_PER_MS,
			  .threads = "");
	else if (seen->progressed && state.recorded)
		RT_RECORD(activity, .doing = RT_MOVING, .threads = "");
	if (seen->stopped_ns || seen->progressed || !state.quiet_since) {
		begin_quiet(seen);
	} else if (seen->now - state.window_began >= RT_NS_PER_SECOND) {
		look_at_quiet_process(seen);
		begin_window(seen);
	}
}
