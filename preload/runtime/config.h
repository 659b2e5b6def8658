/* The RDMATRACE_* variables. */
#pragma once

#include <limits.h>

#include "base/compiler.h"
#include "base/text.h"
#include "tracepoints/event.h"
#include "tracepoints/faults.h"

struct rt_config {
	enum rt_level level;
	const char *log; /* "stderr", "none" or a file name pattern */
	const char *mute, *mailbox;
	bool json, stacks, check;
	rt_faults faults; /* those for this rank */
	bool attach;	  /* it looks for `rdmatrace attach` */
	bool colour;	  /* if the log is a terminal */
	int64_t stall_ms;
	uint64_t run, launch;
};

extern RT_HIDDEN struct rt_config rt_config;

/* A bad value adds a complaint, and gets the default. */
struct rt_config rt_read_config(rt_lines *complaints);

/* True if every post and poll has more to do than to be counted. */
RT_INLINE bool rt_sees_every_request(void)
{
	return rt_config.level == RT_LEVEL_FULL || rt_config.check || rt_config.faults.count;
}
