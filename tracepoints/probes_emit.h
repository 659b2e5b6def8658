/* The body of a provider: its probes, and EMIT, the function that fires one for an event. */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "tracepoints/probes.h"

#define FIRE(provider, name, layout) lttng_ust_tracepoint(provider, name, event, &event->layout)

void EMIT(const struct rt_event *event)
{
	switch (event->type) {
#define RT_LAYOUT(name, ...)
#define RT_EVENT(name, layout)                \
	case RT_EV_##name:                    \
		FIRE(PROVIDER, name, layout); \
		break;
#include "tracepoints/events/all.def"
	default:
		break;
	}
}
