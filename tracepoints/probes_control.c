/* The provider for set-up, errors and findings. */
#include "tracepoints/module.h"

#define PROVIDER rdmatrace
#define EMIT rt_emit_control
#define RT_CONTROL_ONLY
#include "tracepoints/probes_emit.h"

void rt_keep_tracepoints_at_exit(void)
{
	tracepoint_disable_destructors();
}

/* Each session puts a probe of its own on a tracepoint. */
struct rt_sessions rt_list_sessions(void)
{
	struct rt_sessions sessions = { 0 };
	const struct lttng_ust_tracepoint_probe *probe;

	if (!LTTNG_UST_TP_RCU_LINK_TEST())
		return sessions;
	lttng_ust_tp_rcu_read_lock();
	probe = lttng_ust_tp_rcu_dereference(lttng_ust_tracepoint_rdmatrace___heartbeat.probes);
	for (; probe && probe->data; probe++) {
		sessions.count++;
		sessions.signature += (uintptr_t)probe->data;
	}
	lttng_ust_tp_rcu_read_unlock();
	return sessions;
}
