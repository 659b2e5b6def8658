/* What the monitor's files call in each other. The runtime knows only observer.c. */
#pragma once

#include "diagnosis/engine/engine.h"

/* live.c: the diagnosis of this process as it runs. It is under the tracer's lock. */
extern struct rt_engine rt_live;
void rt_restart_live_diagnosis(void);
/* Prints the findings that have waited long enough for an excuse, or at the exit all of them. */
void rt_settle_findings(bool exiting);
/* Without the lock, since fnmatch can allocate. */
void rt_apply_mute_list(void);

/* json.c. One line, which the caller frees, or NULL. */
char *rt_finding_as_json(const struct rt_finding *finding, unsigned int count);

/* dump.c. With the lock held. This one is for each event that is recorded. */
void rt_help_dump(void);
/* Sends the dump that is due, if any. Unless the process is ending, it frees the lock at times. */
void rt_serve_dump(bool ending);
void rt_dump_for_finding(void);
int64_t rt_last_dump_began(void);
void rt_forget_dump(void);

/* facts.c. The first runs without the lock, and the second once the same thread has it. */
void rt_read_facts(const struct rt_event *coming, uint64_t buffer);
void rt_record_facts(void);
void rt_forget_facts(void);
/* Without the lock. The text of a port_counters event, which the caller frees, or NULL. */
char *rt_read_counter_text(const char *device, uint32_t port_num);

/* heartbeat.c. Without the lock. */
void rt_start_heartbeat(void);
/* Counts as a beat. True if the last was long ago, though the program has run. */
bool rt_heartbeat_was_starved(void);

/* What one look at every queue has found. */
#define RT_LOOKS_PER_SECOND 4
struct rt_sighting {
	int64_t now, cpu_time;
	int64_t stopped_ns; /* for how long the process did not run before this look, or 0 */
	bool progressed;    /* a send was posted, or a request succeeded */
	uint64_t empty_polls;
	uint64_t posted, completed; /* all the sends of the live QPs */
	uint32_t unreported;	    /* the queues that have moved since their last snapshot */
	struct rt_text stalled;
};

/*
 * watch.c. With the lock held, which it frees now and then so that no other thread waits long for
 * it. The caller fills in `now` and `stopped_ns`.
 */
void rt_watch_queues(struct rt_sighting *seen);
void rt_forget_watch(void);
/* Takes the lock for the heartbeat, which leaves it alone while another thread forks. */
void rt_lock_between_forks(const struct rt_event *coming);
/* A wait is reported at intervals that double from 1 s to 60 s, and when a warning is due. */
bool rt_stall_is_due(int64_t waited_ms, int64_t reported_ms);

/* pace.c. With the lock held. The second frees it for a while. */
struct rt_tracked_qp;
void rt_sample_qp(struct rt_tracked_qp *qp, bool has_posted, bool has_completed, int64_t now);
void rt_record_pace(bool exiting);
void rt_forget_pace(void);

/* activity.c. With the lock held, which it may free for a while. */
void rt_watch_activity(const struct rt_sighting *seen);
void rt_forget_activity(void);

/* arguments.c. The first is called with the lock held, and the second without. */
void rt_remember_destroyed(const struct rt_event *event);
void rt_check_argument(enum rt_event_type call, uint64_t object, uint64_t caller);

/* children.c. Without the lock. */
void rt_look_at_crashed_child(void);

/* A thread that sleeps on a descriptor. */
struct rt_sleeper {
	uint32_t tid;
	int fd;
	const char *call;
};

struct rt_threads_seen {
	unsigned int occupied; /* as rt_occupied_threads() counts them */
	struct rt_text text;
	bool with_sleepers;
	RT_LIST(struct rt_sleeper) sleepers; /* the caller frees this */
};

/* threads.c. Without the lock. */
unsigned int rt_application_threads(void);
bool rt_application_has_ended(void);
/* Counts the threads that neither wait in an RDMA call nor for another thread. */
unsigned int rt_occupied_threads(void);
struct rt_threads_seen rt_read_threads(bool with_sleepers);
bool rt_main_thread_is_in(enum rt_event_type call);

/*
 * sleepers.c. Takes a system call and its first arguments. Returns its name if it is a kind of
 * poll, select or epoll_wait, and otherwise NULL.
 */
const char *rt_note_sleeper(struct rt_threads_seen *seen, uint32_t tid, long call, uint64_t first,
			    uint64_t second);
