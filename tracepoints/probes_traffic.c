/* The provider for the `full` level. It is separate so that it can have its own channel. */
#include "tracepoints/module.h"

#define PROVIDER rdmatrace_data
#define EMIT rt_emit_traffic
#define RT_TRAFFIC_ONLY
#include "tracepoints/probes_emit.h"
