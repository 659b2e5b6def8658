/* The tracer's one thread. It notices what does not happen: calls and requests that never end. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "diagnosis/words.h"
#include "preload/core/call.h"
#include "preload/core/output.h"
#include "preload/queues/queues.h"
#include "tracepoints/launcher.h"

#define TICKS_PER_SECOND 4
#define STACK_SIZE ((size_t)256 * 1024)
#define THREAD_NAME "rdmatrace"

static void report_blocked(struct rt_thread *thread, int64_t now, struct rt_text *list)
{
	enum rt_event_type call = RT_ACQUIRE(thread->call);
	int64_t seconds = (now - RT_READ(thread->began)) / RT_NS_PER_SECOND;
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

static void tick(bool whole_second)
{
	struct rt_text blocked = { "" }, stalled = { "" };
	int64_t now = rt_now();
	uint32_t unreported = rt_watch_queues(now, &stalled);

	for (struct rt_thread *thread = rt_threads; thread; thread = thread->next)
		report_blocked(thread, now, &blocked);
	rt_live_settle(false);
	if (whole_second)
		RT_RECORD(heartbeat, .blocked = blocked.text, .stalled = stalled.text,
			  .unreported = unreported);
}

static void *beat(void *unused)
{
	const struct timespec period = { .tv_nsec = RT_NS_PER_SECOND / TICKS_PER_SECOND };

	pthread_setname_np(pthread_self(), THREAD_NAME);
	for (unsigned int ticks = 1;; ticks++) {
		bool whole_second = ticks % TICKS_PER_SECOND == 0, exiting;

		nanosleep(&period, NULL);
		if (!rt_lock())
			continue;
		exiting = rt_live.process.exited;
		if (!exiting)
			tick(whole_second);
		rt_unlock();
		if (exiting)
			return unused;
		if (whole_second && rt_application_has_ended())
			exit(0);
		if (whole_second)
			rt_attach_lttng(); /* a session daemon may have been started since */
	}
}

void rt_start_heartbeat(void)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all, old;
	int error;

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
	if (error)
		rt_say("note: no thread could be started (%s), so hangs go unnoticed",
		       strerror(error));
	else
		pthread_detach(thread);
}
