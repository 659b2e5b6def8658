/*
 * The verbs and rdma_cm objects of a process. They refer to each other by serial number, because
 * the application reuses pointers and keys, and the live model forgets old destroyed objects.
 */
#pragma once

#include "base/list.h"
#include "tracepoints/event.h"

/* Where packets go. */
struct rt_path {
	uint32_t port_num, is_global, sgid_index, dlid;
	struct rt_name dgid;
};

/* The peer that a request names, where its QP has none: on DC and SRD. */
struct rt_destination {
	bool known;
	uint32_t qp_num;
	struct rt_path path;
};

/* A work request, as a queue lists it when it fails or is asked for a snapshot. */
struct rt_request {
	struct rt_ev_request wr;
	struct rt_site site;
	/* It was posted between these times. A post rarely reads the clock, so no more is known. */
	int64_t not_before, not_after;
	struct rt_ev_sge *sges; /* only when there are several, and only until diagnosed */
	size_t sge_count;
	struct rt_destination to;
};

typedef RT_LIST(struct rt_request) rt_requests;

/* Reads and atomics are the requests that the read depths limit. */
#define RT_READ_OPCODES (1U << IBV_WR_RDMA_READ | RT_ATOMIC_OPCODES)
#define RT_SEND_OPCODES \
	(1U << IBV_WR_SEND | 1U << IBV_WR_SEND_WITH_IMM | 1U << IBV_WR_SEND_WITH_INV)
/* These each use up one of the peer's receives. */
#define RT_MESSAGE_OPCODES (RT_SEND_OPCODES | 1U << IBV_WR_RDMA_WRITE_WITH_IMM)

bool rt_opcode_in(const struct rt_ev_request *wr, uint32_t opcodes);
#define rt_is_read(wr) rt_opcode_in(wr, RT_READ_OPCODES)
/* The access flag that a request needs at the peer, or 0 if it needs none. */
uint32_t rt_remote_access_needed(const struct rt_ev_request *wr);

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

/* When and where something happened. call is RT_EV_NONE if it has not. */
struct rt_stamp {
	enum rt_event_type call;
	int64_t began, time;
	uint64_t seq;
	struct rt_site site;
};

struct rt_object {
	enum rt_kind kind;
	int32_t unacked; /* asynchronous or CM events taken for it, and not acknowledged */
	uint64_t handle; /* the application's pointer */
	uint64_t serial; /* unique in the process, and never 0 */
	struct rt_object *older, *newer;
	uint64_t owner; /* the PD, or else the device */
	uint64_t device;
	uint64_t predecessor; /* the object that still had this handle when this one was made */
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

/* Pages that the program lost while their region was alive. */
struct rt_gone_pages {
	struct rt_ev_pages_gone pages;
	struct rt_site site;
	int64_t time;
};

struct rt_mr {
	struct rt_object object;
	struct rt_ev_reg_mr region;
	struct rt_ev_key_entry inner; /* its length is 0 unless this key only shifts another */
	bool cited;		      /* a failure points to it */
	RT_LIST(struct rt_gone_pages) gone;
};

/* What a CQ's QPs could still put on it, summed over their latest snapshots. */
struct rt_cq_load {
	uint64_t queues, capacity;	  /* its queues, and the requests that they can hold */
	uint64_t most_due, most_receives; /* the sums of what each has had outstanding at once */
	uint64_t due, receives; /* signaled requests, and receives, that have not completed */
	uint64_t uncertain;	/* queues whose counts do not say what is outstanding */
	uint64_t unsignaled;	/* send queues whose last request is unsignaled */
};

struct rt_cq {
	struct rt_object object;
	struct rt_ev_create_cq made;
	struct rt_ev_cq_snapshot snapshot;
	int64_t snapshot_time;
	uint64_t channel;
	int64_t awaited_at; /* when the process was last seen to begin waiting on it, or 0 */
	bool awaited_asleep;
	/* Running sums, so that judging a stall does not walk every QP. */
	struct rt_cq_load of_live_qps, of_all_qps;
};

struct rt_srq {
	struct rt_object object;
	struct rt_ev_srq_snapshot snapshot;
	int64_t snapshot_time;
	struct rt_ev_create_srq made;
	bool direct;
};

struct rt_other {
	struct rt_object object;
	uint32_t rkey;	     /* of a memory window */
	struct rt_path path; /* of an address handle */
};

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
	enum rt_transport transport;
	bool direct; /* the program drives its queues itself, so its counts are lower bounds */
	struct rt_ev_modify_qp attr; /* every attribute set so far; attr_mask says which */
	uint64_t send_cq, recv_cq, srq, id;
	struct rt_stamp ready_to_receive, ready_to_send;
	struct rt_stamp closed; /* the program began to close it */
	struct rt_stamp broken; /* it failed or was disconnected before the program closed it */
	struct rt_ev_qp_snapshot snapshot;
	int64_t snapshot_time;
	/* When a snapshot first showed that the peer had acknowledged, or had sent. 0 if never. */
	int64_t answered_by, received_by;
	struct {
		uint64_t posted;
		int64_t time;
	} marks[RT_POST_MARKS];	       /* send_posted at the latest snapshots, newest first */
	bool sends_vary, sends_repeat; /* in their contents, as the checker saw them */
	/* Only the analyzer keeps these. */
	rt_requests
		last_accesses; /* with the checker: from time to time, the latest with each rkey */
	rt_requests remote_requests; /* those seen that touch the peer's memory, by index */
	rt_requests longest_send;    /* at most one */
	rt_requests last_send;	     /* at most one: the newest message that was listed */
	uint64_t receives_dropped;   /* by the move to RESET that began this connection */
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
	uint64_t channel;   /* the event channel's handle */
	int64_t awaited_at; /* when a thread was last seen waiting for its events, or 0 */
	bool passive, address_resolved, route_resolved, disconnected;
	bool connect_failed; /* its last rdma_connect returned an error */
	struct rt_stamp listening, established, closed;
	struct rt_stamp asked;	     /* its rdma_connect or rdma_accept */
	struct rt_depths params;     /* what that call passed; not known if conn_param was NULL */
	struct rt_depths peer;	     /* what the peer passed */
	struct rt_depths negotiated; /* iWARP settles them without ibv_modify_qp */
};

static inline bool rt_happened(const struct rt_stamp *stamp)
{
	return stamp->call != RT_EV_NONE;
}

static inline bool rt_alive(const struct rt_object *object)
{
	return !rt_happened(&object->destroyed);
}

#define rt_has_heard(qp) ((qp)->answered_by || (qp)->received_by)

static inline bool rt_covers(const struct rt_mr *mr, uint64_t address, uint64_t length)
{
	return address >= mr->region.iova && length <= mr->region.length &&
	       address - mr->region.iova <= mr->region.length - length;
}

/* True from rdma_connect until any answer has been taken, or the program gives up. */
static inline bool rt_awaits_answer(const struct rt_id *id)
{
	return rt_happened(&id->asked) && !id->passive && !rt_happened(&id->established) &&
	       !id->disconnected && !id->connect_failed && !rt_happened(&id->closed) &&
	       rt_alive(&id->object);
}

/* True from this side's rdma_disconnect until RDMA_CM_EVENT_DISCONNECTED has been taken. */
static inline bool rt_awaits_disconnect(const struct rt_id *id)
{
	return id->closed.call == RT_EV_rdma_disconnect_entry && rt_happened(&id->established) &&
	       !id->disconnected && rt_alive(&id->object);
}

struct rt_stamp rt_stamp_of(const struct rt_event *event);
struct rt_path rt_path_of(const struct rt_ev_modify_qp *attr);
/* False, and the path is left alone, unless the call was given an address. */
bool rt_path_in(const struct rt_event *event, struct rt_path *path);
