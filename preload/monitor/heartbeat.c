/* The tracer's one thread. It notices what does not happen: calls and requests that never end. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/reachable.h"
#include "preload/monitor/monitor.h"
#include "preload/runtime/call.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/output.h"
#include "preload/runtime/record.h"
#include "preload/runtime/recorders.h"

#define STACK_SIZE ((size_t)256 * 1024)
#define THREAD_NAME "rdmatrace"
#define STARVED_NS (3 * RT_NS_PER_SECOND)
#define STOPPED_NS (1500 * RT_NS_PER_MS) /* a sleep that ends this much too late */
#define IDLE_NS (2 * RT_NS_PER_SECOND)
#define PERIOD_NS (RT_NS_PER_SECOND / RT_LOOKS_PER_SECOND)

static struct {
	int64_t time, cpu_time;
} last_beat;
static int64_t busy_at;
static int64_t resumed_at; /* time in which the process was stopped is no wait */

bool rt_heartbeat_was_starved(void)
{
	int64_t now = rt_now(), cpu_time = rt_read_clock(CLOCK_PROCESS_CPUTIME_ID);
	int64_t before = __atomic_exchange_n(&last_beat.time, now, __ATOMIC_RELAXED);
	int64_t used =
		cpu_time - __atomic_exchange_n(&last_beat.cpu_time, cpu_time, __ATOMIC_RELAXED);

	/* A suspended process has missed nothing. Its threads ran for one period at most. */
	return before && now - before > STARVED_NS &&
	       used > RT_NS_PER_SECOND + rt_application_threads() * PERIOD_NS;
}

static void report_blocked(struct rt_thread *thread, int64_t now, struct rt_text *list)
{
	enum rt_event_type call = RT_ACQUIRE(thread->call);
	int64_t began = RT_READ(thread->began);
	int64_t seconds = (now - (began > resumed_at ? began : resumed_at)) / RT_NS_PER_SECOND;
	uint32_t tid = RT_READ(thread->tid);

	if (call == RT_EV_NONE || seconds < thread->reported_seconds)
		thread->reported_seconds = 0;
	if (call == RT_EV_NONE || seconds < 1)
		return;
	rt_extend(list, "%s%s in thread %u", list->text[0] ? ", " : "", rt_event_name(call), tid);
	if (!rt_stall_is_due(seconds * 1000, thread->reported_seconds * 1000))
		return;
	thread->reported_seconds = seconds;
	rt_record(&(struct rt_event){ .type = RT_EV_blocked,
				      .site.caller = RT_READ(thread->caller),
				      .blocked = { rt_name_of(rt_event_name(call)),
						   RT_READ(thread->subject), tid, seconds } });
}

/* A stall that was given up is excused by the heartbeats that follow. */
static bool is_idle(int64_t now)
{
	return now - MAX(busy_at, rt_live.process.last_call.time) > IDLE_NS &&
	       !RT_FIND(rt_live.unexcused, failure, (*failure)->abandoned_at);
}

/* Returns false once the process has exited. */
static bool tick(bool whole_second, bool starved, int64_t overslept)
{
	struct rt_sighting seen = { .now = rt_now(),
				    .stopped_ns =
					    overslept > STOPPED_NS && !starved ? overslept : 0 };
	struct rt_text blocked = { "" };

	if (starved)
		rt_note_blind_spot(RT_BLIND_STARVED, "");
	if (seen.stopped_ns)
		resumed_at = seen.now;
	rt_watch_queues(&seen);
	if (rt_live.process.exited)
		return false;
	for (struct rt_thread *thread = rt_threads; thread; thread = thread->next)
		report_blocked(thread, rt_now(), &blocked);
	rt_settle_findings(false);
	if (whole_second)
		rt_record_pace(false);
	if (rt_live.process.exited)
		return false;
	if (seen.progressed || seen.unreported || seen.stopped_ns)
		busy_at = seen.now;
	if (whole_second && !(is_idle(seen.now) && rt_leave_sign_of_life()))
		RT_RECORD(heartbeat, .blocked = blocked.text, .stalled = seen.stalled.text,
			  .unreported = seen.unreported, .posted = seen.posted,
			  .completed = seen.completed);
	rt_serve_dump(false);
	return true;
}

static void *beat(void *unused)
{
	pthread_setname_np(pthread_self(), THREAD_NAME);
	rt_keep_thread_reachable();
	for (unsigned int ticks = 1;; ticks++) {
		bool whole_second = ticks % RT_LOOKS_PER_SECOND == 0, starved, running, ended;
		int64_t due = (RT_READ(last_beat.time) ?: rt_now()) + PERIOD_NS;

		rt_sleep(PERIOD_NS);
		rt_look_at_crashed_child();
		starved = rt_heartbeat_was_starved();
		rt_lock_between_forks(NULL);
		running = !rt_live.process.exited &&
			  tick(whole_second, starved, RT_READ(last_beat.time) - due);
		rt_unlock();
		if (!running)
			return unused;
		rt_enter();
		rt_retry_output(0);
		ended = whole_second && rt_application_has_ended();
		if (whole_second)
			rt_find_recorders();
		rt_leave();
		if (ended)
			exit(0);
	}
}

/*
 * A new thread has its creator's CPUs and policy. Beside a pinned data path it would pause that,
 * and beside a real-time one it would never run, so it is the creator that sets it free.
 */
static void set_free(pthread_t thread)
{
	int policy = sched_getscheduler(0);
	cpu_set_t own, all, others;

	if (policy == SCHED_FIFO || policy == SCHED_RR)
		pthread_setschedparam(thread, SCHED_OTHER, &(struct sched_param){ 0 });
	if (sched_getaffinity(0, sizeof(own), &own))
		return;
	memset(&all, 0xff, sizeof(all));
	CPU_XOR(&others, &all, &own);
	/* The kernel keeps it within the cpuset, and refuses if that leaves no CPU. */
	if (!pthread_setaffinity_np(thread, sizeof(others), &others) && CPU_COUNT(&own) > 1)
		pthread_setaffinity_np(thread, sizeof(all), &all);
}

void rt_start_heartbeat(void)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all, old;
	int error;

	RT_WRITE(last_beat.time, 0);
	rt_heartbeat_was_starved();

	/* The thread inherits this mask, so none of the application's signals reach it. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	error = pthread_create(&thread, &attributes, beat, NULL);
	if (error == EINVAL) /* the program's thread-local storage does not fit */
		error = pthread_create(&thread, NULL, beat, NULL);
	pthread_attr_destroy(&attributes);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (error) {
		rt_say("note: no thread could be started (%s), so hangs go unnoticed",
		       strerror(error));
		return;
	}
	set_free(thread);
	pthread_detach(thread);
}
