/* The steps of rt_judge(), and the checks that they are made of. */
#pragma once

#include "diagnosis/job/facts.h"

/* refusals.c. Explains an error by what the trace of the peer that refused the request shows. */
void rt_explain_refusal(const struct rt_job *job, struct rt_failure *failure);
/* Looks for requests that the peer refused or dropped, with no error on this side. */
void rt_find_unseen_refusals(struct rt_engine *engine, const struct rt_qp *qp,
			     const struct rt_peer *peer);

/* datagrams.c */
void rt_check_datagrams(const struct rt_job *job, struct rt_engine *engine, const struct rt_qp *qp);

/* handshakes.c. It ignores all but failed connection requests and binds. */
void rt_explain_handshake(const struct rt_job *job, struct rt_failure *failure);

/* silence.c */
void rt_explain_silence(const struct rt_job *job, struct rt_failure *failure);
void rt_add_peer_to_hang(const struct rt_job *job, struct rt_failure *failure);

/* devices.c. Makes a dead adapter one finding, and folds under it what failed with it. */
void rt_follow_device_faults(const struct rt_job *job);

/* unread.c */
void rt_find_unread(struct rt_engine *engine, const struct rt_qp *qp, const struct rt_peer *peer);

/* disconnects.c */
void rt_check_disconnect(struct rt_engine *engine, const struct rt_qp *qp,
			 const struct rt_peer *peer);

/* hangs.c */
void rt_find_hangs(struct rt_job *job);

/* deaths.c. Once all that follows from each death is known, it settles what the death is. */
void rt_weigh_deaths(const struct rt_job *job);

/* neighbours.c */
bool rt_check_interface(struct rt_failure *failure, const struct rt_peer *peer);
void rt_explain_missing_gid(const struct rt_job *job, struct rt_failure *failure);

/* piles.c */
void rt_warn_of_piles(struct rt_engine *engine);

/* launcher.c */
void rt_find_dead_ranks(struct rt_job *job);

/* gaps.c */
void rt_list_gaps(struct rt_job *job);
/* Lists as gaps the peers whose traces could have explained a failure. */
void rt_list_missing_peers(struct rt_job *job);

/* consequences.c */
void rt_list_consequences(struct rt_job *job);

/* pair.c */
/* Each check returns true if the two ends disagree, and has then named the cause. */
bool rt_check_numbers(struct rt_failure *failure, const struct rt_peer *peer);
bool rt_check_types(struct rt_failure *failure, const struct rt_peer *peer);
bool rt_check_psn(struct rt_failure *failure, const struct rt_peer *peer);
bool rt_check_mtu(struct rt_failure *failure, const struct rt_peer *peer);
bool rt_check_addresses(const struct rt_job *job, struct rt_failure *failure,
			const struct rt_peer *peer);
/* Warns of a disagreement on a connection that was sent on, although nothing failed. */
void rt_find_silent_mismatch(struct rt_engine *engine, const struct rt_qp *qp,
			     const struct rt_peer *peer);

/* receives.c */
enum rt_receives {
	RT_RECEIVES_UNKNOWN,
	RT_RECEIVES_ENOUGH,
	RT_RECEIVES_LACKING
};

/* 0 if none was seen. The process may have posted a larger one after *valid_until. */
uint64_t rt_largest_receive(const struct rt_process *process, const struct rt_qp *qp,
			    int64_t *valid_until);
bool rt_check_receive_size(struct rt_failure *failure, const struct rt_peer *peer);
/* It names the cause only when it returns RT_RECEIVES_LACKING. */
enum rt_receives rt_check_receive_count(struct rt_failure *failure, const struct rt_peer *peer);

/* remote_access.c */
/*
 * Returns true if it found the request that the peer's regions do not allow. With `refused`, one of
 * the requests is known to have been refused, so a cause may also be found by elimination.
 */
bool rt_check_remote_access(struct rt_failure *failure, const struct rt_peer *peer, bool refused);

/* network.c */
/* True if a port at either end was seen to be down at about the time of the failure. */
bool rt_link_was_down(const struct rt_failure *failure, const struct rt_peer *peer);
void rt_blame_network(struct rt_failure *failure, const struct rt_peer *peer);
/* Merges the network failures that share a port, a host or a pair of hosts. */
void rt_group_network_faults(const struct rt_job *job);

/* unpaired.c */
/* The QP that an unpaired one was meant for, if the traces suggest one. */
struct rt_peer rt_intended_peer(const struct rt_job *job, const struct rt_failure *failure);

/* listeners.c */
/* How a listener differs from the one that the client wanted, from worst to best fit. */
enum rt_fit {
	RT_FIT_OTHER_PORT,
	RT_FIT_OTHER_SPACE,
	RT_FIT_OTHER_ADDRESS,
	RT_FIT_OTHER_TIME,
};

struct rt_listener {
	struct rt_peer peer; /* its id is the listening one, or NULL if none was found */
	enum rt_fit fit;
	int64_t started, stopped; /* relative to the failure, by the corrected clocks */
};

/* What the traces show at the address that a client asked for. */
struct rt_server {
	struct rt_listener best;
	const struct rt_engine *other; /* a process there that is not the client */
	struct rt_failure *failed;     /* a bind or listen on the port that was asked for */
};

struct rt_server rt_find_server(const struct rt_job *job, const struct rt_failure *failure);
/* Another process that listened on the port when this bind or listen failed. */
struct rt_listener rt_port_holder(const struct rt_job *job, const struct rt_failure *failure);

/* slow.c */
void rt_find_slow_parts(struct rt_job *job);

/* outliers.c. It adds to the findings, so it comes last. */
void rt_state_outliers(struct rt_job *job);

/* checks.c. The first makes an error of what one process could not be sure of. */
void rt_settle_checks(const struct rt_job *job, struct rt_failure *failure);
void rt_find_stale_accesses(struct rt_engine *engine, const struct rt_qp *qp,
			    const struct rt_peer *peer);

/* injections.c */
void rt_follow_injections(const struct rt_job *job);
