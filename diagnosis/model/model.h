/*
 * What is known about one process, folded from its events. Objects refer to each other by serial
 * number, because the live model forgets old ones and the application reuses pointers and keys.
 */
#ifndef RT_MODEL_H
#define RT_MODEL_H

#include "diagnosis/list.h"
#include "diagnosis/map.h"
#include "diagnosis/model/host.h"
#include "tracepoints/event_table.h"

enum rt_kind {
	RT_KIND_DEVICE,
	RT_KIND_PD,
	RT_KIND_MR,
	RT_KIND_CQ,
	RT_KIND_QP,
	RT_KIND_SRQ,
	RT_KIND_ID,
	RT_KIND_OTHER,
	RT_KIND_COUNT,
};

/* In the map of objects, beside the kinds under which the live ones are found by handle. */
#define RT_BY_SERIAL RT_KIND_COUNT

/* When and where something happened. call is RT_EV_NONE if it has not. */
struct rt_stamp {
	enum rt_event_type call;
	int64_t began, time;
	uint64_t seq;
	struct rt_site site;
};

struct rt_object {
	enum rt_kind kind : 8;
	bool packed;	 /* then it ends before `owner`; no lookup or loop returns such a one */
	int32_t unacked; /* its asynchronous or CM events */
	uint64_t handle, serial;
	struct rt_object *older, *newer;
	uint64_t owner; /* the PD, or else the device */
	uint64_t device;
	uint64_t predecessor; /* had this handle when this one was made */
	struct rt_stamp created, destroyed;
	struct rt_object *next_destroyed;
};

struct rt_device {
	struct rt_object object;
	struct rt_ev_device facts;
};

struct rt_pd {
	struct rt_object object;
	uint64_t domain; /* itself, or the PD behind a parent domain */
};

struct rt_mr {
	struct rt_object object;
	struct rt_ev_reg_mr region;
};

struct rt_cq {
	struct rt_object object;
	struct rt_ev_create_cq made;
	struct rt_ev_cq_snapshot snapshot;
	int64_t snapshot_time;
	uint64_t channel;
};

struct rt_srq {
	struct rt_object object;
	struct rt_ev_srq_snapshot snapshot;
	int64_t snapshot_time;
	struct rt_ev_create_srq made;
};

/* Where packets go. */
struct rt_path {
	uint32_t port_num, is_global, sgid_index, dlid;
	struct rt_name dgid;
};

struct rt_other {
	struct rt_object object;
	uint32_t rkey;	     /* of a memory window */
	struct rt_path path; /* of an address handle */
};

#define RT_REQUEST_SGES 32

struct rt_request {
	struct rt_ev_request wr;
	struct rt_site site;
	int64_t not_before, not_after; /* a post rarely reads the clock, so this is all we know */
	struct rt_ev_sge *sges;	       /* only when there are several, and only until diagnosed */
	size_t sge_count;
};

typedef RT_LIST(struct rt_request) rt_requests;

struct rt_datagram {
	struct rt_ev_datagram sent;
	struct rt_path path;
	struct rt_site site;
	int64_t time;
};

#define RT_POST_MARKS 4

/* One connection of a QP: a move back to RESET retires the object and starts another. */
struct rt_qp {
	struct rt_object object;
	struct rt_ev_create_qp made;
	struct rt_ev_modify_qp attr; /* every attribute set so far; attr_mask says which */
	uint64_t send_cq, recv_cq, srq, id;
	struct rt_stamp ready_to_receive, ready_to_send;
	struct rt_stamp closed; /* the program began to close it */
	struct rt_stamp broken; /* it failed or was disconnected before that */
	struct rt_ev_qp_snapshot snapshot;
	int64_t snapshot_time;
	int64_t answered_by, received_by; /* by then the peer had first answered, or sent; or 0 */
	struct {
		uint64_t posted;
		int64_t time;
	} marks[RT_POST_MARKS]; /* newest first */
	/* Only the analyzer keeps these. */
	rt_requests remote_requests; /* those seen that touch the peer's memory, by index */
	rt_requests longest_send;    /* at most one */
	RT_LIST(struct rt_datagram) datagrams;
};

struct rt_depths {
	bool known;
	uint32_t initiator_depth, responder_resources;
};

struct rt_id {
	struct rt_object object;
	struct rt_address src, dst;
	struct rt_name wanted; /* the destination as the program gave it */
	int32_t ps;
	uint32_t port_num;
	int32_t backlog;
	uint64_t qp, listener;
	uint64_t channel;   /* its handle */
	int64_t awaited_at; /* when a thread was last seen waiting for its requests, or 0 */
	bool passive, address_resolved, route_resolved, disconnected;
	bool connect_failed; /* its last rdma_connect returned an error */
	struct rt_stamp listening, asked, established, closed;
	struct rt_depths params;     /* passed at `asked`; not known without conn_param */
	struct rt_depths peer;	     /* what the peer passed */
	struct rt_depths negotiated; /* iWARP settles them without ibv_modify_qp */
};

/* A destroy that has not returned. */
struct rt_wait {
	uint32_t tid;
	uint64_t handle;
	struct rt_stamp began;
};

struct rt_binary {
	char *path;
	struct rt_ev_module map;
};

struct rt_process {
	uint64_t id, run;
	uint32_t pid;
	struct rt_ev_process_start start; /* its command is owned here */
	int64_t first_time, last_time;
	int64_t counts_current_at; /* a time at which every queue was as its last snapshot says */
	int64_t stalled_ms;	   /* for how long it has been stalled as a whole */
	struct rt_stamp last_call;
	struct rt_ev_query_port last_port_query;
	int64_t wall_offset; /* from event times to the host's wall clock */
	const char *trace;   /* the folder that it was read from, or NULL if there are several */
	uint64_t last_seq, lost_events;
	uint32_t blind_spots; /* a bit per enum rt_blind_spot */
	bool started, exited;
	bool recorded_to_end; /* its `record` saw the command end */
	bool command_failed;  /* and it ended with a signal or a status other than 0 */
	bool left_running;    /* it outlived that command */
	bool still_recording; /* its trace was read while it was being written */
	bool oom_killed;
	int32_t exit_status, signal;
	int64_t reaped_at; /* when its `record` saw it end, or 0 */

	struct rt_host host;
	RT_LIST(struct rt_binary) binaries;
	rt_requests listed; /* sent ahead of the event that they belong to */

	RT_LIST(struct rt_wait) waits;

	struct rt_map objects;
	struct rt_object *oldest[RT_KIND_COUNT], *newest[RT_KIND_COUNT];
	struct rt_object *first_destroyed, *last_destroyed;
	size_t destroyed_count, history_limit; /* a limit of 0 keeps everything */
	uint64_t last_serial;

	/* Only with a limit on the history. */
	RT_LIST(uint64_t) unpacked_qps; /* their serials */
	struct rt_qp *typical_qps[2];	/* before and after RTS */
};

/* packing.c. Returns NULL if there is no memory to unpack it. */
void *rt_unpack_qp(const struct rt_process *process, struct rt_object *packed);
void rt_pack_later(struct rt_process *process, const struct rt_object *object);
/* Packs up to `count` QPs. No pointer to a QP is valid after this. */
void rt_pack_qps(struct rt_process *process, size_t count);

static inline void *rt_whole(const struct rt_process *process, struct rt_object *object)
{
	return object && object->packed ? rt_unpack_qp(process, object) : object;
}

#define RT_EACH_OBJECT(type, item, process, kind)                             \
	for (type *item = rt_whole(process, (process)->oldest[kind]); (item); \
	     (item) = rt_whole(process, ((const struct rt_object *)(item))->newer))
#define RT_EACH_NEWEST(type, item, process, kind)                             \
	for (type *item = rt_whole(process, (process)->newest[kind]); (item); \
	     (item) = rt_whole(process, ((const struct rt_object *)(item))->older))

static inline bool rt_happened(const struct rt_stamp *stamp)
{
	return stamp->call != RT_EV_NONE;
}

static inline bool rt_alive(const struct rt_object *object)
{
	return !rt_happened(&object->destroyed);
}

/* True from rdma_connect until any answer has been taken, or the program gives up. */
static inline bool rt_awaits_answer(const struct rt_id *id)
{
	return rt_happened(&id->asked) && !id->passive && !rt_happened(&id->established) &&
	       !id->disconnected && !id->connect_failed && !rt_happened(&id->closed) &&
	       rt_alive(&id->object);
}

/* objects.c. Lookups return NULL for what is unknown or forgotten. */
struct rt_stamp rt_stamp_of(const struct rt_event *event);
void rt_stamp_once(struct rt_stamp *stamp, const struct rt_event *event);
void *rt_find(const struct rt_process *process, enum rt_kind kind, uint64_t handle);
void *rt_find_any(const struct rt_process *process, uint64_t handle);
void *rt_by_serial(const struct rt_process *process, uint64_t serial);
uint64_t rt_serial_of(const struct rt_process *process, enum rt_kind kind, uint64_t handle);
void *rt_create(struct rt_process *process, enum rt_kind kind, uint64_t handle,
		const struct rt_object *owner, const struct rt_event *event);
void rt_destroy(struct rt_process *process, enum rt_kind kind, const struct rt_event *event);
/* Puts a copy of a live object in its place, and frees the original. */
void rt_replace(struct rt_process *process, struct rt_object *original, struct rt_object *copy);
/* Forgets all other objects, for good: no event may be folded after this. */
void rt_keep_objects(struct rt_process *process,
		     bool (*wanted)(const struct rt_object *object, const void *data),
		     const void *data);
void rt_free_objects(struct rt_process *process);
/* Never NULL: an unknown device has no name and no limits. */
const struct rt_ev_device *rt_device_of(const struct rt_process *process,
					const struct rt_object *object);
/* The protection domain that the device checks, or 0 if its allocation was not seen. */
uint64_t rt_domain_of(const struct rt_process *process, const struct rt_object *object);

/* process.c */
void rt_fold(struct rt_process *process, const struct rt_event *event);
void rt_clear_listed(struct rt_process *process);
void rt_process_release(struct rt_process *process);
/* True if no set-up event is missing, so that absence is evidence. */
bool rt_sequence_unbroken(const struct rt_process *process);
const struct rt_binary *rt_binary_at(const struct rt_process *process, uint64_t address);

/* waits.c */
void rt_fold_waits(struct rt_process *process, const struct rt_event *event);

/* verbs.c, cm.c, queues.c */
void rt_fold_verbs(struct rt_process *process, const struct rt_event *event);
void rt_fold_cm(struct rt_process *process, const struct rt_event *event);
void rt_fold_queues(struct rt_process *process, const struct rt_event *event);
void rt_mark_broken(struct rt_qp *qp, const struct rt_event *event);
bool rt_event_destroys(enum rt_event_type type);
bool rt_is_iwarp(const struct rt_process *process, const struct rt_object *object);
bool rt_is_soft_roce(const struct rt_ev_device *device);
bool rt_is_soft_iwarp(const struct rt_ev_device *device);
/* The access flag that a request needs at the peer, or 0 if it needs none. */
uint32_t rt_remote_access_needed(const struct rt_ev_request *wr);
/* Reads and atomics are the requests that the read depths limit. */
#define RT_READ_OPCODES                                             \
	(1U << IBV_WR_RDMA_READ | 1U << IBV_WR_ATOMIC_CMP_AND_SWP | \
	 1U << IBV_WR_ATOMIC_FETCH_AND_ADD)
#define RT_SEND_OPCODES \
	(1U << IBV_WR_SEND | 1U << IBV_WR_SEND_WITH_IMM | 1U << IBV_WR_SEND_WITH_INV)
/* These each use up one of the peer's receives. */
#define RT_MESSAGE_OPCODES (RT_SEND_OPCODES | 1U << IBV_WR_RDMA_WRITE_WITH_IMM)
bool rt_opcode_in(const struct rt_ev_request *wr, uint32_t opcodes);
struct rt_path rt_path_of(const struct rt_ev_modify_qp *attr);
bool rt_is_read(const struct rt_ev_request *wr);

#endif
