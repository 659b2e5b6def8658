#include "preload/runtime/call.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "preload/runtime/exit.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/process.h"
#include "preload/runtime/record.h"
#include "preload/runtime/observer.h"
#include "base/syscall.h"
#include "preload/runtime/lttng.h"
#include "preload/runtime/stacks.h"

struct rt_thread *rt_threads;

static pthread_key_t thread_key;
static bool have_thread_key;

static RT_THREAD_LOCAL struct {
	struct rt_thread *record;
	uint32_t depth;
	uintptr_t outermost; /* the address of its struct rt_call */
	struct rt_site site;
} self;

struct rt_outcome rt_pointer(const void *result)
{
	return (struct rt_outcome){ 0, result ? 0 : errno > 0 ? errno : RT_ERROR_UNKNOWN };
}

struct rt_outcome rt_status(int result)
{
	if (result == -1)
		return (struct rt_outcome){ result, errno > 0 ? errno : RT_ERROR_UNKNOWN };
	return (struct rt_outcome){ result, abs(result) };
}

struct rt_outcome rt_count(int64_t result)
{
	return result < 0 ? rt_status((int)result) : (struct rt_outcome){ result, 0 };
}

static void release_thread(void *record)
{
	struct rt_thread *thread = record;

	self.record = NULL;
	RT_WRITE(thread->call, RT_EV_NONE);
	RT_RELEASE(thread->tid, 0);
}

static RT_COLD void register_thread(void)
{
	struct rt_event named = { .type = RT_EV_thread };
	struct rt_thread *thread;

	rt_enter();
	RT_SYSCALL(prctl, PR_GET_NAME, (long)named.thread.name.text);
	rt_prepare_lttng_thread();
	rt_take_lock();
	rt_record(&named);
	if (!have_thread_key)
		have_thread_key = !pthread_key_create(&thread_key, release_thread);
	for (thread = rt_threads; thread && RT_ACQUIRE(thread->tid); thread = thread->next)
		;
	if (!thread && have_thread_key && (thread = calloc(1, sizeof(*thread)))) {
		thread->next = rt_threads;
		RT_RELEASE(rt_threads, thread);
	}
	if (thread)
		RT_WRITE(thread->tid, rt_thread_id());
	rt_free_lock();
	if (thread)
		pthread_setspecific(thread_key, thread); /* which can allocate */
	self.record = thread;
	rt_leave();
}

void rt_forget_threads(void)
{
	for (struct rt_thread *thread = rt_threads; thread; thread = thread->next)
		release_thread(thread);
	if (have_thread_key)
		pthread_setspecific(thread_key, NULL);
}

void rt_call_begin(struct rt_call *call, enum rt_event_type type, uint64_t subject,
		   struct rt_caller caller)
{
	*call = (struct rt_call){ .type = type, .traced = rt_active() };
	if (!call->traced)
		return;

	/* A call that was left by cancellation or longjmp is no longer below us on the stack. */
	if (self.depth && (uintptr_t)call + sizeof(*call) > self.outermost)
		self.depth = 0;
	call->depth = self.depth++;
	if (!call->depth) {
		self.outermost = (uintptr_t)call;
		self.site = rt_site_with_stack(caller);
	}
	if (!self.record)
		register_thread();
	if (!call->depth)
		rt_observer.call_beginning(type, subject, RT_HANDLE(caller.address));
	call->site = self.site;
	call->begin_seq = rt_last_seq();
	call->began = rt_now();
	if (!call->depth && self.record) {
		RT_WRITE(self.record->subject, subject);
		RT_WRITE(self.record->caller, RT_HANDLE(caller.address));
		RT_WRITE(self.record->began, call->began);
		RT_RELEASE(self.record->call, type);
	}
}

bool rt_call_returned(struct rt_call *call, struct rt_outcome outcome)
{
	if (!call->traced)
		return false;
	self.depth = call->depth;
	if (!call->depth && self.record)
		RT_WRITE(self.record->call, RT_EV_NONE);
	if (rt_event_is_wait(call->type) && (outcome.error == EAGAIN || outcome.error == EINTR) &&
	    !rt_was_injected())
		return false;
	if (outcome.error && !call->depth)
		rt_yield_to_exit();
	call->ret = outcome.ret;
	call->error = outcome.error;
	return true;
}

static void describe(const struct rt_call *call, struct rt_event *event)
{
	event->depth = call->depth;
	event->begin_seq = call->begin_seq;
	event->site = call->site;
	if (!rt_event_is_entry(event->type)) {
		event->ret = call->ret;
		event->error = call->error;
	}
}

bool rt_call_lock(const struct rt_call *call, struct rt_event *event)
{
	describe(call, event);
	return rt_lock_for(event, 0);
}

void rt_call_record_locked(const struct rt_call *call, struct rt_event *event)
{
	describe(call, event);
	/* The duration is taken last: the analyzer subtracts it from the event's time. */
	rt_record_site(&event->site);
	event->duration = rt_now() - call->began;
	rt_record(event);
}

void rt_call_record(const struct rt_call *call, struct rt_event *event)
{
	if (!rt_call_lock(call, event))
		return;
	rt_call_record_locked(call, event);
	rt_unlock();
}

uint32_t rt_call_depth(void)
{
	return self.depth;
}

struct rt_site rt_current_site(void)
{
	return self.depth ? self.site : (struct rt_site){ 0 };
}
