/* The provider module, which is the only code that links lttng-ust, and how to load it. */
#ifndef RT_MODULE_H
#define RT_MODULE_H

#include <signal.h>

#include "tracepoints/event.h"

struct rt_provider {
	const char *version;
	size_t event_size;
	void (*emit_control)(const struct rt_event *event);
	void (*emit_traffic)(const struct rt_event *event);
	void (*before_fork)(sigset_t *saved);
	void (*after_fork_parent)(sigset_t *saved);
	void (*after_fork_child)(sigset_t *saved);
	bool (*owns_descriptor)(int fd);
	/* Set by the loader's caller. Runs at exit, before the probes are unregistered. */
	void (*on_unload)(void);
};

void rt_emit_control(const struct rt_event *event);
void rt_emit_traffic(const struct rt_event *event);
void rt_keep_tracepoints_at_exit(void);

/* True if a session daemon that this process would register with seems to be running. */
bool rt_daemon_present(void);

/* Loads the module from the folder that holds librdmatrace.so. On NULL, see dlerror(). */
struct rt_provider *rt_provider_load(const char *library_folder);

#endif
