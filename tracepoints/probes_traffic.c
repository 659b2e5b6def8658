/* The provider for the `full` level. It is separate so that it can have its own channel. */
#include "tracepoints/module.h"

#define PROVIDER rdmatrace_data
#define EMIT rt_emit_traffic
#define RT_TRAFFIC_ONLY
#include "tracepoints/probes_emit.h"

void rt_emit_batch(const struct rt_event *event, const struct rt_columns *batch)
{
	if (event->type == RT_EV_send_wr)
		lttng_ust_tracepoint(rdmatrace_data, send_wr_batch, event, &event->send_wr, batch);
	else if (event->type == RT_EV_recv_wr)
		lttng_ust_tracepoint(rdmatrace_data, recv_wr_batch, event, &event->recv_wr, batch);
	else
		lttng_ust_tracepoint(rdmatrace_data, wc_batch, event, &event->wc, batch);
}
