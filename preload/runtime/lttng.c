#include "preload/runtime/lttng.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "preload/loader/real.h"
#include "preload/runtime/config.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/output.h"
#include "preload/runtime/process.h"
#include "preload/runtime/relay.h"

static struct rt_lttng *loaded;
static bool load_tried;

/* The module, and the process, that this thread was last prepared for. */
static RT_THREAD_LOCAL struct {
	const struct rt_lttng *lttng;
	unsigned int epoch;
} prepared;

struct rt_lttng *rt_loaded_lttng(void)
{
	return RT_ACQUIRE(loaded);
}

/* Taking the lock waits for any control event that is being written. */
static void stop_tracepoints(void)
{
	bool locked = rt_is_running() && rt_lock();

	RT_WRITE(loaded, NULL);
	if (locked)
		rt_unlock();
}

/* The loader's own record stays right after a chdir; a relative LD_PRELOAD path does not. */
static bool find_own_folder(char folder[PATH_MAX])
{
	void *handle;
	Dl_info info;

	if (!dladdr1((void *)find_own_folder, &info, &handle, RTLD_DL_LINKMAP))
		return false;
	if (info.dli_fname[0] == '/' && realpath(info.dli_fname, folder)) {
		*strrchr(folder, '/') = '\0';
		return true;
	}
	return !dlinfo(handle, RTLD_DI_ORIGIN, folder);
}

/* Two threads may both load the module, which does no harm. */
void rt_attach_lttng(void)
{
	struct rt_lttng *lttng;
	char folder[PATH_MAX];

	lttng = rt_loaded_lttng();
	if (lttng)
		lttng->restart_in_child();
	if (RT_ACQUIRE(load_tried) || !rt_daemon_present() || !find_own_folder(folder))
		return;
	rt_expect_lttng_threads();
	lttng = rt_load_lttng(folder);
	if (lttng) {
		RT_WRITE(lttng->on_unload, stop_tracepoints);
		RT_RELEASE(loaded, lttng);
	} else {
		const char *why = dlerror() ?: "it is from another version of rdmatrace";

		if (rt_config.run)
			rt_complain(
				"nothing is recorded, because the LTTng module did not load: %s",
				why);
	}
	RT_RELEASE(load_tried, true);
}

void rt_prepare_lttng_thread(void)
{
	prepared.lttng = rt_loaded_lttng();
	prepared.epoch = rt_epoch;
	if (prepared.lttng)
		prepared.lttng->prepare_thread();
}

bool rt_lttng_thread_is_prepared(void)
{
	return prepared.lttng == RT_READ(loaded) && prepared.epoch == rt_epoch;
}

void rt_prepare_to_record_in_guard(void)
{
	if (RT_UNLIKELY(!rt_lttng_thread_is_prepared()) && rt_lock())
		rt_unlock();
}

void rt_emit_control_event(struct rt_event *event)
{
	const struct rt_lttng *lttng = rt_loaded_lttng();
	uint32_t tid = event->tid;

	rt_identify(event);
	if (event->restated)
		event->tid = tid;
	if (lttng)
		lttng->emit_control(event);
	rt_relay_event(event);
}

void rt_emit_traffic_event(struct rt_event *event, const struct rt_columns *batch)
{
	const struct rt_lttng *lttng = rt_loaded_lttng();
	int saved_errno = errno;

	if (!lttng || rt_is_inside())
		return;
	rt_identify(event);
	if (batch)
		lttng->emit_batch(event, batch);
	else
		lttng->emit_traffic(event);
	errno = saved_errno;
}
