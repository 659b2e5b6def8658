/* What is known about one process from its events, and how to look it up. */
#pragma once

#include "adapters/adapter.h"
#include "base/map.h"
#include "diagnosis/model/host.h"
#include "diagnosis/model/objects.h"
#include "tracepoints/event_table.h"
#include "diagnosis/model/activity.h"
#include "diagnosis/model/pace.h"

/* A destroy that has not returned. */
struct rt_wait {
	uint32_t tid;
	uint64_t handle;
	struct rt_stamp began;
};

/* The last CM or asynchronous event that was taken. */
struct rt_event_held {
	bool is_held, of_cm;
	int event;
};

struct rt_binary {
	char *path;
	struct rt_ev_module map;
};

struct rt_stack {
	uint32_t count;
	uint64_t frames[]; /* return addresses, innermost first */
};

struct rt_process {
	uint64_t id, run;
	uint32_t pid;
	struct rt_ev_process_start start; /* with its own copy of the command */
	int64_t first_time, last_time;
	int64_t counts_current_at; /* a time at which every queue was as its last snapshot says */
	int64_t stalled_ms;	   /* for how long it has been stalled as a whole */
	struct rt_stamp last_call;
	struct rt_ev_query_port last_port_query;
	struct rt_ev_query_gid last_gid_query; /* by the program itself */
	bool has_read_a_gid;		       /* one that is not empty */
	struct rt_activity_log activity;
	struct rt_pace pace;
	struct rt_ev_bad_argument bad_argument; /* of a call that has not returned */
	struct rt_stamp bad_call;
	uint32_t bad_call_tid;
	struct rt_event_held held;
	int64_t wall_offset; /* from event times to the host's wall clock */
	const char *trace;   /* the folder that it was read from, or NULL if there are several */
	uint64_t last_seq, lost_events;
	uint32_t blind_spots; /* a bit per enum rt_blind_spot */
	bool started, exited;
	bool recorded_to_end; /* its `record` saw the command end */
	bool command_failed;  /* and it ended with a signal or a status other than 0 */
	bool left_running;    /* it outlived that command */
	bool still_recording; /* its trace was read while it was being written */
	bool detached;	      /* it went on when its attach ended */
	bool oom_killed;
	int32_t exit_status, signal;
	int64_t reaped_at; /* when its `record` saw it end, or 0 */

	struct rt_host host;
	RT_LIST(struct rt_binary) binaries;
	RT_LIST(struct rt_stack *) stacks; /* by id; NULL where one is missing */
	/* These belong to the error or snapshot that comes next. */
	struct rt_text injected; /* the fault that made it, or empty */
	uint64_t occurrence;
	rt_requests listed;
	struct rt_ev_firmware_status firmware; /* its command is 0 if there is none */
	struct rt_ev_cgroup_limit cgroup;      /* its resource is empty if no limit is reached */
	struct rt_ev_map_count map_count;      /* likewise, its limit is 0 */

	RT_LIST(struct rt_wait) waits;

	struct rt_map objects;
	struct rt_object *oldest[RT_KIND_COUNT], *newest[RT_KIND_COUNT];
	struct rt_object *first_destroyed, *last_destroyed;
	size_t destroyed_count;
	size_t history_limit; /* the destroyed objects that a live model keeps; 0 in the analyzer */
	/* The analyzer forgets only old regions, and not those with these keys. It can be NULL. */
	const struct rt_map *named_keys;
	bool forgot_objects;
	bool is_restated;	    /* its earlier events come from a state dump */
	uint64_t failures_left_out; /* by the state dump that its events come from */
	uint64_t last_serial;
};

#define RT_EACH_OBJECT(type, item, process, kind)                  \
	for (type *item = (void *)(process)->oldest[kind]; (item); \
	     (item) = (void *)((const struct rt_object *)(item))->newer)
#define RT_EACH_NEWEST(type, item, process, kind)                  \
	for (type *item = (void *)(process)->newest[kind]; (item); \
	     (item) = (void *)((const struct rt_object *)(item))->older)

/* How many live objects of the kind meet the condition. */
#define RT_COUNT_ALIVE(type, item, process, kind, ...)                                         \
	({                                                                                     \
		size_t count_ = 0;                                                             \
		RT_EACH_OBJECT(const type, item, process, kind)                                \
			count_ += rt_alive((const struct rt_object *)(item)) && (__VA_ARGS__); \
		count_;                                                                        \
	})

/* Updates the model with the process's next event. */
void rt_apply_event(struct rt_process *process, const struct rt_event *event);
/* The process was alive at this time, and had had nothing to record since its last event. */
void rt_apply_sign_of_life(struct rt_process *process, int64_t time);
/* True for an event that only gives details of the one that follows it. */
bool rt_is_preamble(const struct rt_event *event);
void rt_clear_listed(struct rt_process *process);
/* Forgets every object that is not wanted, or all. No event may be applied after this. */
void rt_keep_objects(struct rt_process *process,
		     bool (*wanted)(const struct rt_object *object, const void *data),
		     const void *data);
void rt_process_release(struct rt_process *process);

/* Lookups return NULL or 0 for what is unknown or forgotten. A handle finds only live objects. */
void *rt_find(const struct rt_process *process, enum rt_kind kind, uint64_t handle);
void *rt_find_any(const struct rt_process *process, uint64_t handle);
/* NULL if a live object has this handle, or none is known to have had it. */
const struct rt_object *rt_destroyed_with(const struct rt_process *process, uint64_t handle);
void *rt_by_serial(const struct rt_process *process, uint64_t serial);
uint64_t rt_serial_of(const struct rt_process *process, enum rt_kind kind, uint64_t handle);
/* Never NULL: an unknown device has no name and no limits. */
const struct rt_ev_device *rt_device_of(const struct rt_process *process,
					const struct rt_object *object);
const struct rt_adapter *rt_adapter_for(const struct rt_process *process,
					const struct rt_object *object);
#define rt_device_name(process, of) ((const char *)rt_device_of(process, &(of)->object)->name.text)
uint32_t rt_port_number(const struct rt_process *process, const struct rt_qp *qp);
/* For the lookups of host.h that take a port, as in rt_outage(RT_PORT_OF(process, qp)). */
#define RT_PORT_OF(process, qp) \
	&(process)->host, rt_device_name(process, qp), rt_port_number(process, qp)
/* The protection domain that the device checks, or 0 if its allocation was not seen. */
uint64_t rt_domain_of(const struct rt_process *process, const struct rt_object *object);
/* An address in a page that the region fills only in part, or 0 if it has none. */
uint64_t rt_shared_page(const struct rt_process *process, const struct rt_mr *mr);
const struct rt_binary *rt_binary_at(const struct rt_process *process, uint64_t address);
/* NULL if it has none, or that was not recorded. */
const struct rt_stack *rt_stack_of(const struct rt_process *process, const struct rt_site *site);
/* The oldest id whose connection request this blocked thread is waiting for an answer to. */
const struct rt_id *rt_awaited_id(const struct rt_process *process,
				  const struct rt_ev_blocked *blocked);

/* How many reads the QP sends at once: at least 1, or UINT16_MAX if that is not known. */
uint32_t rt_read_depth(const struct rt_process *process, const struct rt_qp *qp);
/* IBV_QPS_UNKNOWN where the events do not show every change of state. */
int rt_qp_state(const struct rt_process *process, const struct rt_qp *qp);
/* True if no set-up event is missing, so that what the model lacks did not happen. */
bool rt_sequence_unbroken(const struct rt_process *process);
bool rt_event_destroys(enum rt_event_type type);
