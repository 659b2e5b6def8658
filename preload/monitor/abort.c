/* An abort is the last chance to count the queues, and to read the error CQE that UCX aborts on. */
#include <stdlib.h>
#include <signal.h>

#include "preload/loader/real.h"
#include "preload/monitor/monitor.h"
#include "preload/queues/direct.h"
#include "preload/queues/snapshots.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/lttng.h"
#include "preload/runtime/process.h"
#include "preload/runtime/record.h"
#include "preload/runtime/site.h"

static void (*next_abort)(void);

/* Early, because abort() is called in signal handlers, where dlsym is not safe. */
__attribute__((constructor)) static void find_abort(void)
{
	RT_WRITE(next_abort, rt_next_symbol("abort"));
}

static void record_abort(const struct rt_origin *origin)
{
	rt_snapshot_all(RT_SNAPSHOT_EXIT);
	rt_record(&(struct rt_event){ .type = RT_EV_process_abort,
				      .process_abort = { SIGABRT },
				      .site = rt_site_of(origin) });
	rt_serve_dump(true);
}

/*
 * An allocator that finds its heap corrupt aborts with its lock held. So nothing that could
 * allocate is done, unless a failed completion shows that the abort has another reason.
 */
static void look_before_abort(const struct rt_origin *origin)
{
	bool failed;

	if (!rt_is_running() || !rt_is_own_process() || !rt_lock_in_guard())
		return;
	rt_look_at_direct_queues(NULL, false);
	failed = rt_has_direct_failures();
	if (!failed && rt_lttng_thread_is_prepared())
		record_abort(origin);
	rt_unlock_in_guard();
	if (!failed)
		return;
	rt_report_direct_failures();
	if (!rt_lock())
		return;
	record_abort(origin);
	rt_unlock();
}

RT_API void abort(void)
{
	struct rt_origin origin = rt_origin(RT_CALLER());

	look_before_abort(&origin);
	if (!RT_READ(next_abort))
		find_abort();
	RT_READ(next_abort)();
	__builtin_trap();
}
