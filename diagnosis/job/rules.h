/* The rules that need more than one process. They replace or add to what it concluded alone. */
#ifndef RT_JOB_RULES_H
#define RT_JOB_RULES_H

#include "diagnosis/job/join.h"

#define RT_ENDLESS_RETRIES 7

static inline bool rt_is_open(const struct rt_failure *failure)
{
	return !failure->root && failure->finding.severity != RT_INFO;
}

static inline bool rt_is_open_error(const struct rt_failure *failure)
{
	return !failure->root && failure->finding.severity == RT_ERROR;
}

/* facts.c: questions that several rules ask. */
struct rt_peer rt_peer_of(const struct rt_job *job, const struct rt_failure *failure);
/* A failure that the process never saw, made from the last that was recorded of its QP. */
struct rt_failure *rt_unseen_failure(struct rt_engine *engine, const struct rt_qp *qp);
/* True if the connection broke, and neither side had asked for that. */
bool rt_ended_by_itself(const struct rt_qp *qp, const struct rt_peer *peer);
bool rt_is_hang(const struct rt_failure *failure);
bool rt_is_on_receive(const struct rt_failure *failure);
/* The time by which the peer had stopped answering, and one too late to be the reason. */
int64_t rt_onset(const struct rt_failure *failure);
int64_t rt_too_late(const struct rt_failure *failure);
/* True if a request or a reply ever got through, in either direction. */
bool rt_carried_traffic(const struct rt_process *process, const struct rt_qp *qp,
			const struct rt_peer *peer);
/* The latest time at which a queue with a snapshot of this time is known to have matched it. */
int64_t rt_counts_hold_until(const struct rt_process *process, int64_t snapshot_time);
int64_t rt_wall_time(const struct rt_failure *failure);
/* "QP 0x11 of rank 3 (host a, pid 412)" */
struct rt_text rt_qp_text(const struct rt_engine *engine, const struct rt_qp *qp);
/* "ibv_dereg_mr at a.c:1" */
struct rt_text rt_stamp_text(const struct rt_engine *engine, const struct rt_stamp *stamp);
/* "2.1 s before" or "about 3 ms after" */
struct rt_text rt_when_text(const struct rt_peer *peer, int64_t peer_time, int64_t our_time);
/* Makes the failure a cause in its own right, at most `likely` if the peer's trace is in doubt. */
void rt_settle(struct rt_failure *failure, const struct rt_peer *peer);

/* remote_access.c, responder.c */
bool rt_check_remote_access(struct rt_failure *failure, const struct rt_peer *peer, bool refused);
bool rt_check_responder_qp(struct rt_failure *failure, const struct rt_peer *peer);
void rt_add_peer_depths(struct rt_failure *failure, const struct rt_peer *peer);

/* handshakes.c */
void rt_check_no_listener(const struct rt_job *job, struct rt_failure *failure);
void rt_find_port_holder(const struct rt_job *job, struct rt_failure *failure);
void rt_check_rejection(const struct rt_job *job, struct rt_failure *failure);
void rt_check_unreachable(const struct rt_job *job, struct rt_failure *failure);

/* receives.c */
/* 0 if none was posted. The process may have posted a larger one after *valid_until. */
uint64_t rt_largest_receive(const struct rt_process *process, const struct rt_qp *qp,
			    int64_t *valid_until);
bool rt_check_receive_size(struct rt_failure *failure, const struct rt_peer *peer);
enum rt_receives {
	RT_RECEIVES_UNKNOWN,
	RT_RECEIVES_ENOUGH,
	RT_RECEIVES_LACKING
};
enum rt_receives rt_check_receive_count(struct rt_failure *failure, const struct rt_peer *peer);
void rt_find_undrained(struct rt_engine *engine, const struct rt_qp *qp,
		       const struct rt_peer *peer);

/* datagrams.c */
void rt_check_datagrams(const struct rt_job *job, struct rt_engine *engine, const struct rt_qp *qp);

/* pair.c: two ends that disagree. */
bool rt_check_types(struct rt_failure *failure, const struct rt_peer *peer);
bool rt_check_psn(struct rt_failure *failure, const struct rt_peer *peer);
bool rt_check_mtu(struct rt_failure *failure, const struct rt_peer *peer);
bool rt_check_addresses(const struct rt_job *job, struct rt_failure *failure,
			const struct rt_peer *peer);
bool rt_check_numbers(struct rt_failure *failure, const struct rt_peer *peer);
void rt_find_silent_mismatch(struct rt_engine *engine, const struct rt_qp *qp,
			     const struct rt_peer *peer);

/* strays.c: the QP that an unpaired one was meant for, if the traces suggest one. */
struct rt_peer rt_intended_peer(const struct rt_job *job, const struct rt_failure *failure);

/* silence.c: requests that were never answered, and connections that just ended. */
bool rt_is_silence(const struct rt_failure *failure);
void rt_explain_silence(const struct rt_job *job, struct rt_failure *failure);
void rt_add_peer_to_hang(const struct rt_job *job, struct rt_failure *failure);

/* network.c */
bool rt_check_own_link(struct rt_failure *failure);
void rt_blame_network(struct rt_failure *failure, const struct rt_peer *peer);
bool rt_is_network_fault(const struct rt_failure *failure);
void rt_group_network_faults(const struct rt_job *job);

/* endings.c, launcher.c */
bool rt_has_ended(const struct rt_process *process);
bool rt_crashed(const struct rt_process *process);
/* It ended no earlier than its last event, and no later than this. */
int64_t rt_ended_by(const struct rt_process *process);
struct rt_text rt_ending_text(const struct rt_process *process);
/* A QP that was in use when the process ended, or NULL. */
const struct rt_qp *rt_open_qp(const struct rt_process *process);
/* The error that a process had just before it ended, or NULL. */
struct rt_failure *rt_last_error(const struct rt_engine *engine);
/* Why it ended: that error, or else its `peer.exited`, which is made if need be. */
struct rt_failure *rt_reason_for_end(struct rt_engine *engine, enum rt_confidence confidence);
/* Folds the failure under the peer's end, if the peer ended first. */
bool rt_blame_ending(struct rt_failure *failure, const struct rt_peer *peer);
void rt_find_unnoticed_death(const struct rt_job *job, struct rt_engine *engine);
void rt_find_dead_ranks(struct rt_job *job);

/* fold.c */
/* Does nothing, and returns false, if the cause itself follows from the failure. */
bool rt_fold_under(struct rt_failure *failure, struct rt_failure *cause);
/* The error on this QP or id that needs no other to explain it, or NULL. */
struct rt_failure *rt_primary_on(const struct rt_engine *engine, const struct rt_qp *qp,
				 const struct rt_id *id);
bool rt_fold_on_connection(const struct rt_job *job, struct rt_failure *failure);

/* consequences.c, merge.c */
typedef RT_LIST(struct rt_failure *) rt_failures;
typedef RT_LIST(const struct rt_process *) rt_processes;
void rt_list_consequences(struct rt_job *job);
/* Makes `repeat` one more instance of `first`, with no finding of its own. */
void rt_merge_into(const struct rt_job *job, struct rt_failure *first, struct rt_failure *repeat);
bool rt_is_repeat(const struct rt_job *job, const struct rt_failure *failure);
int rt_by_importance(const void *first, const void *second);
void rt_merge_repeats(struct rt_job *job);
/* "ranks 0-3, 7", or the processes by name. It sorts the list. */
struct rt_text rt_processes_text(rt_processes *processes);

/* gaps.c */
void rt_list_gaps(struct rt_job *job);
void rt_list_missing_peers(struct rt_job *job, const rt_failures *lonely);

#endif
