/* The LTTng module, which is the only code that links lttng-ust, and how to load it. */
#pragma once

#include <signal.h>

#include "tracepoints/event.h"

#define RT_BATCH_LIMIT 32
/* The build gives the oldest protocol version that its lttng-ust speaks. */
#define RT_LTTNG_SOCKET "lttng-ust-sock-" RT_LTTNG_PROTOCOL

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

/* The running sessions that have the control events enabled. */
struct rt_sessions {
	unsigned int count;
	uintptr_t signature; /* it differs for other sessions */
};

struct rt_lttng {
	const char *version;
	size_t event_size;
	void (*prepare_thread)(void);
	void (*emit_control)(const struct rt_event *event);
	void (*emit_traffic)(const struct rt_event *event);
	/* The event has the type of the items, and the fields that they share. */
	void (*emit_batch)(const struct rt_event *event, const struct rt_columns *batch);
	void (*before_fork)(sigset_t *saved);
	void (*after_fork_parent)(sigset_t *saved);
	void (*after_fork_child)(sigset_t *saved);
	/* Gives a forked child threads and descriptors of its own. It must come before any event.
	 */
	void (*restart_in_child)(void);
	bool (*owns_descriptor)(int fd);
	struct rt_sessions (*sessions)(void);
	/* Set by the loader's caller. Runs at exit, before the probes are unregistered. */
	void (*on_unload)(void);
};

void rt_emit_control(const struct rt_event *event);
void rt_emit_traffic(const struct rt_event *event);
void rt_emit_batch(const struct rt_event *event, const struct rt_columns *batch);
void rt_keep_tracepoints_at_exit(void);
struct rt_sessions rt_list_sessions(void);

/* True if a session daemon that this process would register with seems to be running. */
bool rt_daemon_present(void);

/* Loads the module from the folder that holds librdmatrace.so. On NULL, see dlerror(). */
struct rt_lttng *rt_load_lttng(const char *library_folder);
