/* What several of the job's rules ask about failures and processes, or do to them. */
#pragma once

#include "diagnosis/engine/words.h"
#include "diagnosis/job/join.h"

/* A dead port or adapter is noticed only when something fails, which can be this much later. */
#define RT_NOTICED_WITHIN_NS (5 * RT_NS_PER_SECOND)

/* A failure is open while it is an error or a warning that has not been put under a cause. */
static inline bool rt_is_open(const struct rt_failure *failure)
{
	return !failure->root && failure->finding.severity != RT_INFO;
}

static inline bool rt_is_open_error(const struct rt_failure *failure)
{
	return !failure->root && failure->finding.severity == RT_ERROR;
}

bool rt_is_hang(const struct rt_failure *failure);
/* True if the connection was ended, and not merely left unanswered. */
bool rt_is_flush(const struct rt_failure *failure);
/* True for a request that was never answered, or a connection that ended with no reason given. */
bool rt_is_silence(const struct rt_failure *failure);
/* True for a failure that a peer's end or teardown is enough to cause. */
bool rt_follows_an_end(const struct rt_failure *failure);
bool rt_sends_only_messages(const struct rt_qp *qp);
bool rt_is_network_fault(const struct rt_failure *failure);
/* The time by which the peer had stopped answering. */
int64_t rt_onset(const struct rt_failure *failure);
/* The same, if the adapter retried only for as long as it was asked to. */
int64_t rt_latest_onset(const struct rt_failure *failure);
/* What the peer did after this time cannot be the reason for the failure. */
int64_t rt_too_late(const struct rt_failure *failure);
/* What it did before this time was early enough, however long the adapter retried. */
int64_t rt_early_enough(const struct rt_failure *failure);
int64_t rt_wall_time(const struct rt_failure *failure);
/* How long the QP waits for an acknowledgement before it sends again. */
int64_t rt_retry_interval(const struct rt_qp *qp);
/* True if a request or a reply ever got through, in either direction. */
bool rt_carried_traffic(const struct rt_process *process, const struct rt_qp *qp,
			const struct rt_peer *peer);

/* The failure's own QP, for a question that is asked of both ends. */
struct rt_peer rt_own_end(const struct rt_failure *failure);
struct rt_peer rt_peer_of(const struct rt_job *job, const struct rt_failure *failure);
/*
 * Puts the peer's process and QP into the finding. rt_judge() does this for every peer that the
 * join knows, so a rule calls it only for one that it found by other means.
 */
void rt_name_peer(struct rt_failure *failure, const struct rt_peer *peer);
/* Makes a failure that the process itself never saw, from the last that was recorded of its QP. */
struct rt_failure *rt_unseen_failure(struct rt_engine *engine, const struct rt_qp *qp);
/* Adds such a failure to its process if a rule found a cause for it, and otherwise frees it. */
void rt_add_if(bool explained, struct rt_failure *failure);
/* Makes the failure a cause in its own right, at most `likely` if the peer's trace is in doubt. */
void rt_settle(struct rt_failure *failure, const struct rt_peer *peer);
/* Concludes as rt_conclude() does, lists the requests that failed, and settles. */
#define rt_conclude_by(peer, failure, ...)                                          \
	(rt_conclude(&(failure)->finding, __VA_ARGS__), rt_state_requests(failure), \
	 rt_settle(failure, peer))
/* Sends the reader to the peer's calls, when its trace leaves several causes possible. */
void rt_refer_to_peer(struct rt_finding *finding);

/* Gives the call that the peer made, and its place, as values. */
void rt_peer_call_values(struct rt_finding *finding, const struct rt_peer *peer,
			 const struct rt_stamp *stamp);

/* "QP 0x11 of rank 3 (host a, pid 412)" */
struct rt_text rt_qp_text(const struct rt_engine *engine, const struct rt_qp *qp);
/* "ibv_dereg_mr at a.c:1" */
struct rt_text rt_stamp_text(const struct rt_engine *engine, const struct rt_stamp *stamp);
/* "2.1 s before" or "about 3 ms after" */
struct rt_text rt_when_text(const struct rt_peer *peer, int64_t peer_time, int64_t our_time);

/* destinations.c. For a failure whose request names its peer. */
struct rt_peer rt_addressed_peer(const struct rt_job *job, const struct rt_failure *failure);
/* Folds under a refused request the events that its refusal raised at the target. */
void rt_fold_target_events(struct rt_failure *failure, const struct rt_peer *target);

/* fold.c */
/* Does nothing, and returns false, if the cause itself follows from the failure. */
bool rt_fold_under(struct rt_failure *failure, struct rt_failure *cause);
/* The error on this QP or id that needs no other to explain it, or NULL. */
struct rt_failure *rt_primary_on(const struct rt_engine *engine, const struct rt_qp *qp,
				 const struct rt_id *id);
/* Folds the failure under an error at either end of its connection, if one explains it. */
void rt_fold_on_connection(const struct rt_job *job, struct rt_failure *failure);

/* endings.c */
/* False for a process that runs on, and true even if only its trace is known to have stopped. */
bool rt_has_ended(const struct rt_process *process);
/* True only if the trace shows that the process itself ended. */
bool rt_end_is_recorded(const struct rt_process *process);
bool rt_crashed(const struct rt_process *process);
/* True for a crash that no program chooses. An abort can be a watchdog's. */
bool rt_faulted(const struct rt_process *process);
/* By Ctrl-C; and by that or SIGTERM. A handler or a shell may have made an exit status of it. */
bool rt_was_interrupted(const struct rt_process *process);
bool rt_was_told_to_end(const struct rt_process *process);
/* A traced process has a heartbeat each second. True if its recorder saw it end long after the
 * last. */
bool rt_fell_silent(const struct rt_process *process);
/* False if its events stop before it did, or if that is not known. */
bool rt_seen_to_its_end(const struct rt_process *process);
bool rt_was_in_use(const struct rt_process *process, const struct rt_qp *qp);
/* True for an end that no program chooses when it gives up on a peer. */
bool rt_died_outright(const struct rt_process *process);
/* It ended no earlier than its last event, and no later than this. */
int64_t rt_ended_by(const struct rt_process *process);
/* The time by which the QP was gone: destroyed, or ended with its process. */
int64_t rt_gone_by(const struct rt_process *process, const struct rt_qp *qp);
struct rt_text rt_ending_text(const struct rt_process *process);
/* A QP that was in use when the process ended, or NULL. */
const struct rt_qp *rt_open_qp(const struct rt_process *process);
/* The error that a process had just before it ended, or NULL. */
struct rt_failure *rt_last_error(const struct rt_engine *engine);
/* Why it ended: its last error, or else its `peer.exited`, which is made if need be. */
struct rt_failure *rt_reason_for_end(struct rt_engine *engine, enum rt_confidence confidence);
/* Folds the failure under the peer's end, if the peer ended first. */
bool rt_blame_ending(struct rt_failure *failure, const struct rt_peer *peer);
void rt_find_unnoticed_death(const struct rt_job *job, struct rt_engine *engine);

/* deaths.c. Adds the `peer.exited` of a process. */
struct rt_failure *rt_new_death(struct rt_engine *engine);

/* merge.c */
typedef RT_LIST(const struct rt_process *) rt_processes;

/* Makes `repeat` one more instance of `first`. Its own count becomes 0. */
void rt_merge_into(struct rt_failure *first, struct rt_failure *repeat);
int rt_by_importance(const void *first, const void *second);
void rt_merge_repeats(struct rt_job *job);
/* "ranks 0-3, 7", or the processes by name. It sorts the list. */
struct rt_text rt_processes_text(rt_processes *processes);
