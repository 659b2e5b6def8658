/* The RDMATRACE_* variables. */
#ifndef RT_CONFIG_H
#define RT_CONFIG_H

#include "tracepoints/event.h"

struct rt_config {
	enum rt_level level;
	const char *log; /* "stderr", "none" or a file name pattern */
	const char *mute;
	int64_t stall_ms;
	uint64_t run, launch;
};

extern struct rt_config rt_config;

/* Complains about bad values, and uses the default for each. */
void rt_read_config(void);
bool rt_is_muted(const char *id);

#endif
