/* Constants that appear in events, and their names. Their numbers are part of the trace format. */
#pragma once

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
	RT_REJECT_STALE = 10,
	RT_REJECT_CONSUMER = 28,
	RT_FIRMWARE_LIMIT_EXCEEDED = 0x8,
	RT_FIRMWARE_NO_RESOURCES = 0xf,
	RT_ROCE_HEADERS = 60, /* IPv4, UDP, BTH, RETH and ICRC */
	RT_GRH_BYTES = 40,
	RT_ATOMIC_BYTES = 8,
	RT_ENDLESS_RETRIES = 7,
	RT_TIMEOUT_UNIT_NS = 4096,
	RT_ATOMIC_OPCODES = 1 << IBV_WR_ATOMIC_CMP_AND_SWP | 1 << IBV_WR_ATOMIC_FETCH_AND_ADD,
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
	RT_MR_INDIRECT, /* a key that a DEVX command made, usually over other regions */
};

enum rt_transport {
	RT_TRANSPORT_STANDARD, /* qp_type says it all */
	RT_TRANSPORT_DCI,      /* mlx5's DC initiator, which names its peer in each request */
	RT_TRANSPORT_DCT,      /* and the target of those */
	RT_TRANSPORT_SRD,      /* EFA's reliable datagrams */
};

/* The commands that are decoded. constants.def names more. */
enum rt_devx_command {
	RT_DEVX_CREATE_MKEY = 0x200,
	RT_DEVX_CREATE_CQ = 0x400,
	RT_DEVX_CREATE_QP = 0x500,
	RT_DEVX_RST2INIT_QP = 0x502,
	RT_DEVX_INIT2RTR_QP = 0x503,
	RT_DEVX_RTR2RTS_QP = 0x504,
	RT_DEVX_2ERR_QP = 0x507,
	RT_DEVX_2RST_QP = 0x50a,
	RT_DEVX_CREATE_DCT = 0x710,
	RT_DEVX_CREATE_RMP = 0x90c,
};

/* What a port's counter counts. */
enum rt_counter_kind {
	RT_COUNTER_OTHER,
	RT_COUNTER_LOSS,
	RT_COUNTER_RNR,
	RT_COUNTER_CONGESTION,
	RT_COUNTER_LINK,
	RT_COUNTER_TRAFFIC,
	RT_COUNTER_KINDS
};

enum rt_check_kind {
	RT_CHECK_BAD_BUFFER, /* its key or range seems wrong */
	RT_CHECK_STALE,	     /* the pages at `amount` had left the region whose lkey is `limit` */
	RT_CHECK_CHANGED,    /* its source changed before it completed */
	RT_CHECK_OVERLAP,    /* two requests filled the same `amount` bytes */
	RT_CHECK_UNSIGNALED, /* `amount` in a row, on a queue of depth `limit` */
	RT_CHECK_CQ_SIZE,    /* `amount` completions are due on a CQ of `limit` entries */
	/* These are no mistakes. The peer's trace is judged by them. */
	RT_CHECK_ACCESS,       /* the latest request with one rkey */
	RT_CHECK_SENDS_VARY,   /* a second message, with other contents */
	RT_CHECK_SENDS_REPEAT, /* a message with the contents of an earlier one */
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
	RT_SNAPSHOT_AWAITED,   /* a CQ that the process waits on while nothing moves */
};

enum rt_activity {
	RT_MOVING,	   /* requests are posted or complete */
	RT_POLLING,	   /* it polls a CQ in vain */
	RT_AWAITING_EVENT, /* it sleeps on a completion channel */
	RT_RUNNING,	   /* it uses or awaits a CPU, and is not seen to poll */
	RT_ASLEEP,	   /* on something else */
	RT_STOPPED,	   /* by a signal or a debugger, or with its host */
};

enum rt_starter {
	RT_STARTED_BY_SHELL,
	RT_STARTED_BY_SYSTEMD,
	RT_STARTED_BY_SLURM,
	RT_STARTED_BY_CONTAINER,
};

enum rt_blind_spot {
	RT_BLIND_DIRECT_QUEUES,	  /* the program drives a queue that cannot be read */
	RT_BLIND_DEVX,		  /* a DEVX command made a QP of an unknown type */
	RT_BLIND_FOREIGN_KEYS,	  /* memory keys exist that belong to no MR */
	RT_BLIND_DRIVER_REQUESTS, /* requests are built by a provider's own calls */
	RT_BLIND_OUT_OF_MEMORY,
	RT_BLIND_STARVED, /* the tracer's thread got no CPU for seconds, while the program ran */
	RT_BLIND_COUNT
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
/* True for a status that a receive cannot complete with. */
bool rt_only_senders_get(int status);
