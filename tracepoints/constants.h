/* Constants that appear in events, and their names. Their numbers are part of the trace format. */
#ifndef RT_CONSTANTS_H
#define RT_CONSTANTS_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#define RT_COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum {
	RT_ERROR_UNKNOWN = -1, /* the call failed and gave no errno */
	RT_CM_EVENT_NONE = -1,
	RT_WR_FLUSH = 14,
	RT_WR_ATOMIC_WRITE = 15,
	RT_WR_RECV = 255,
	RT_REJECT_NO_LISTENER = 8,
	RT_REJECT_CONSUMER = 28,
};

enum rt_level {
	RT_LEVEL_OFF,
	RT_LEVEL_CONTROL,
	RT_LEVEL_ERRORS,
	RT_LEVEL_FULL,
};

enum rt_severity {
	RT_INFO,
	RT_WARNING,
	RT_ERROR,
};

enum rt_confidence {
	RT_POSSIBLE,
	RT_LIKELY,
	RT_CONFIRMED,
};

enum rt_queue {
	RT_QUEUE_SEND,
	RT_QUEUE_RECV,
	RT_QUEUE_SRQ,
	RT_QUEUE_UNKNOWN,
};

enum rt_mr_kind {
	RT_MR_MEMORY,
	RT_MR_DMABUF,
	RT_MR_DEVICE_MEMORY,
	RT_MR_NULL,
	RT_MR_IMPORTED, /* its range and access flags are not known */
};

enum rt_snapshot_reason {
	RT_SNAPSHOT_FIRST_POST, /* the queue's first request, or the first with its opcode */
	RT_SNAPSHOT_BUSY,
	RT_SNAPSHOT_STALLED,
	RT_SNAPSHOT_ERROR,
	RT_SNAPSHOT_ASYNC_EVENT,
	RT_SNAPSHOT_DISCONNECT,
	RT_SNAPSHOT_RESET,
	RT_SNAPSHOT_DESTROY,
	RT_SNAPSHOT_EXIT,
	RT_SNAPSHOT_RESUMED, /* a post succeeded after one was refused, or a stall ended */
	RT_SNAPSHOT_IDLE,
	RT_SNAPSHOT_ABANDONED, /* nothing moved, but the program stopped waiting */
};

enum rt_starter {
	RT_STARTED_BY_SHELL,
	RT_STARTED_BY_SYSTEMD,
	RT_STARTED_BY_SLURM,
	RT_STARTED_BY_CONTAINER,
};

enum rt_blind_spot {
	RT_BLIND_DIRECT_QUEUES,	  /* the program drives a queue's memory itself */
	RT_BLIND_DEVX,		  /* objects are made by firmware commands */
	RT_BLIND_FOREIGN_KEYS,	  /* memory keys exist that belong to no MR */
	RT_BLIND_DRIVER_REQUESTS, /* requests are built by a provider's own calls */
	RT_BLIND_OUT_OF_MEMORY,
};

struct rt_constant {
	const char *name;
	int value;
};

/* Each table ends with a NULL name. */
#define RT_CONSTANTS(table, ...) extern const struct rt_constant rt_##table##_names[];
#include "tracepoints/constants.def"
#undef RT_CONSTANTS

/* Returns NULL for a value that the table lacks. */
const char *rt_constant_name(const struct rt_constant *table, int value);
bool rt_constant_value(const struct rt_constant *table, const char *name, int *value);

#endif
