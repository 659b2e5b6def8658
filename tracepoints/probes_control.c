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
