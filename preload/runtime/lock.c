#include "preload/runtime/lock.h"

#include <pthread.h>
#include <signal.h>

#include "base/compiler.h"
#include "preload/runtime/binaries.h"
#include "preload/runtime/lttng.h"
#include "preload/runtime/observer.h"
#include "preload/runtime/output.h"
#include "preload/runtime/process.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static RT_THREAD_LOCAL struct {
	bool inside;
	int saved_errno, cancel_state;
	sigset_t signal_mask;
} self;

/*
 * A handler that exits or jumps away from inside the tracer would leave its lock held, or an event
 * half written. Faults cannot wait: blocking them kills the process.
 */
static void hold_signals(void)
{
	static const int faults[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS };
	sigset_t held;

	sigfillset(&held);
	for (size_t i = 0; i < RT_COUNT(faults); i++)
		sigdelset(&held, faults[i]);
	pthread_sigmask(SIG_BLOCK, &held, &self.signal_mask);
}

void rt_enter(void)
{
	hold_signals();
	self.inside = true;
	self.saved_errno = errno;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &self.cancel_state);
}

static void return_to_application(void)
{
	pthread_setcancelstate(self.cancel_state, NULL);
	errno = self.saved_errno;
	self.inside = false;
	pthread_sigmask(SIG_SETMASK, &self.signal_mask, NULL);
}

void rt_leave(void)
{
	rt_flush_output();
	return_to_application();
}

bool rt_is_inside(void)
{
	return self.inside;
}

void rt_take_lock(void)
{
	pthread_mutex_lock(&lock);
}

void rt_free_lock(void)
{
	pthread_mutex_unlock(&lock);
}

bool rt_reset_lock(void)
{
	if (!pthread_mutex_trylock(&lock))
		return !pthread_mutex_unlock(&lock);
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	return false;
}

bool rt_lock_for(const struct rt_event *coming, uint64_t buffer)
{
	if (!rt_active())
		return false;
	rt_enter();
	if (coming)
		rt_observer.read_facts(coming, buffer);
	rt_list_binaries();
	rt_prepare_lttng_thread();
	rt_take_lock();
	rt_observer.record_facts();
	return true;
}

bool rt_lock(void)
{
	return rt_lock_for(NULL, 0);
}

void rt_unlock(void)
{
	rt_free_lock();
	rt_leave();
}

bool rt_lock_in_guard(void)
{
	if (self.inside)
		return false;
	rt_enter();
	rt_take_lock();
	return true;
}

void rt_unlock_in_guard(void)
{
	rt_free_lock();
	return_to_application();
}
