/* The provider module, which is the only code that links lttng-ust, and how to load it. */
#ifndef RT_MODULE_H
#define RT_MODULE_H

#include <signal.h>

#include "tracepoints/event.h"

#define RT_BATCH_LIMIT 32

/* What differs between the items of a batch. Each kind of batch uses some of the columns. */
struct rt_columns {
	uint8_t count;
	uint32_t qp_num[RT_BATCH_LIMIT], opcode[RT_BATCH_LIMIT], send_flags[RT_BATCH_LIMIT];
	uint32_t num_sge[RT_BATCH_LIMIT], lkey[RT_BATCH_LIMIT], rkey[RT_BATCH_LIMIT];
	uint32_t byte_len[RT_BATCH_LIMIT];
	uint64_t wr_id[RT_BATCH_LIMIT], addr[RT_BATCH_LIMIT], length[RT_BATCH_LIMIT];
	uint64_t remote_addr[RT_BATCH_LIMIT], posted_at[RT_BATCH_LIMIT];
};

/* In LTTNG_HOME: "0-N" if its daemon has buffers for only that many CPUs, which the rest share. */
#define RT_SHARED_CPUS_FILE "rdmatrace-cpus"

struct rt_provider {
	const char *version;
	size_t event_size;
	void (*emit_control)(const struct rt_event *event);
	void (*emit_traffic)(const struct rt_event *event);
	/* The event has the type of the items, and the fields that they share. */
	void (*emit_batch)(const struct rt_event *event, const struct rt_columns *batch);
	void (*before_fork)(sigset_t *saved);
	void (*after_fork_parent)(sigset_t *saved);
	void (*after_fork_child)(sigset_t *saved);
	bool (*owns_descriptor)(int fd);
	/* Set by the loader's caller. Runs at exit, before the probes are unregistered. */
	void (*on_unload)(void);
};

void rt_emit_control(const struct rt_event *event);
void rt_emit_traffic(const struct rt_event *event);
void rt_emit_batch(const struct rt_event *event, const struct rt_columns *batch);
void rt_keep_tracepoints_at_exit(void);

/* True if a session daemon that this process would register with seems to be running. */
bool rt_daemon_present(void);

/* Loads the module from the folder that holds librdmatrace.so. On NULL, see dlerror(). */
struct rt_provider *rt_provider_load(const char *library_folder);

#endif
