#include "preload/runtime/exit.h"

#include <stdlib.h>

#include "preload/runtime/lock.h"
#include "preload/runtime/observer.h"
#include "preload/runtime/output.h"
#include "preload/runtime/process.h"

static uint32_t exiting_thread;
static int64_t deadline; /* after this, the tracer no longer delays an exit that has begun */
static bool exit_reported;

void rt_exit_after_fork(void)
{
	exiting_thread = 0;
	exit_reported = false;
}

static bool must_wait_for_exit(void)
{
	uint32_t exiting = RT_ACQUIRE(exiting_thread);

	return exiting && exiting != rt_thread_id() && rt_now() < RT_READ(deadline);
}

/*
 * The tracer and LTTng make an exit slower. Meanwhile a thread that the program has left running
 * would trip over the teardown, and could exit with another status, as rping's does. The wait is
 * bounded because a destructor may join that thread.
 */
void rt_yield_to_exit(void)
{
	if (must_wait_for_exit())
		rt_sleep(RT_READ(deadline) - rt_now());
}

static void at_exit(int status, void *unused)
{
	(void)unused;
	if (!rt_is_running() || !rt_is_own_process() || rt_is_inside())
		return;
	RT_WRITE(deadline, rt_now() + RT_NS_PER_SECOND);
	RT_RELEASE(exiting_thread, rt_thread_id());
	rt_observer.process_exiting(status);
	rt_enter();
	rt_retry_output(RT_READ(deadline));
	rt_leave();
	RT_RELEASE(exit_reported, true);
}

void rt_watch_exit(void)
{
	on_exit(at_exit, NULL);
}

/* A second thread that exits skips at_exit, and must not end the process before that prints. */
__attribute__((destructor)) static void await_exit_report(void)
{
	while (must_wait_for_exit() && !RT_ACQUIRE(exit_reported))
		rt_sleep(RT_NS_PER_MS);
}
