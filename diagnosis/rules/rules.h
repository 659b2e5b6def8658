/*
 * The rules that one process can decide. Each tests the facts, and if they hold states the cause
 * and returns true. The first that does so wins.
 */
#ifndef RT_RULES_H
#define RT_RULES_H

#include "diagnosis/address.h"
#include "diagnosis/rules/host.h"
#include "diagnosis/words.h"

typedef bool rt_rule(struct rt_failure *failure);

void rt_apply_rules(struct rt_failure *failure);
/* The call's arguments, as evidence. */
void rt_state_fields(struct rt_failure *failure);

/* snapshot.c: looks for what goes wrong with no failing call, such as a stall. */
void rt_examine_silence(struct rt_engine *engine, const struct rt_event *event);

/* host.c */
rt_rule rt_rule_host, rt_rule_fd_limit;

/* port.c */
rt_rule rt_rule_port_down, rt_rule_port_event, rt_rule_gave_up_on_port;
const struct rt_ev_port *rt_port_of_qp(const struct rt_process *process, const struct rt_qp *qp);

/* memory.c */
rt_rule rt_rule_access_flags, rt_rule_mapping, rt_rule_memlock;
const struct rt_ev_mapping *rt_gpu_mapping(const struct rt_host *host, uint64_t address);
struct rt_text rt_mapping_text(const struct rt_ev_mapping *mapping);

/* create.c */
rt_rule rt_rule_over_device_limit, rt_rule_unsupported;
/* The device that the failed call acted on. Never NULL. */
const struct rt_ev_device *rt_device_called(const struct rt_failure *failure);
bool rt_is_unsupported(int error);

/* arguments.c */
rt_rule rt_rule_invalid_argument, rt_rule_context_mismatch;

/* qp_state.c */
rt_rule rt_rule_iwarp_without_cm, rt_rule_bad_transition, rt_rule_attr_mask,
	rt_rule_attr_out_of_range, rt_rule_attr_doubtful;
/* IBV_QPS_UNKNOWN where the events do not show every move. */
int rt_qp_state(const struct rt_process *process, const struct rt_qp *qp);

/* gid.c */
rt_rule rt_rule_grh_required, rt_rule_gid_index, rt_rule_gid_moved, rt_rule_qp_peer_unresolved;
/* False unless the failed call was given an address. */
bool rt_attempted_path(const struct rt_failure *failure, struct rt_path *path);
const struct rt_ev_port *rt_port_of_path(const struct rt_failure *failure,
					 const struct rt_path *path);
void rt_state_route(struct rt_finding *finding, const struct rt_host *host,
		    const struct rt_name *peer);

/* post.c */
rt_rule rt_rule_malformed_request, rt_rule_post_too_early, rt_rule_queue_full,
	rt_rule_datagram_over_mtu;

/* local.c */
rt_rule rt_rule_local_buffer, rt_rule_device_path, rt_rule_receive_too_small;
/* Soft-RoCE reports a request that its own side refuses as a flush, of all that are outstanding. */
bool rt_is_telling_flush(const struct rt_failure *failure);
/* The requests that can have caused the failure. */
const rt_requests *rt_suspects(const struct rt_failure *failure);

/* waits.c */
rt_rule rt_rule_blocked_destroy, rt_rule_stalled_process, rt_rule_stalled_by_cq;
rt_rule rt_rule_cq_error, rt_rule_completions_lost;

/* cm_call.c */
rt_rule rt_rule_private_data, rt_rule_cm_wrong_state;
/* True for the entry of a call in which rdma-core will follow a null pointer. */
bool rt_will_crash(const struct rt_event *event);

/* cm_address.c */
rt_rule rt_rule_loopback_address, rt_rule_address_not_rdma, rt_rule_address_not_local;
rt_rule rt_rule_port_in_use, rt_rule_source_port_in_use, rt_rule_cm_peer_unresolved;

/* cm_connect.c */
rt_rule rt_rule_no_listener, rt_rule_rejected_by_peer, rt_rule_unreachable, rt_rule_unanswered;
/* The id whose connection request a blocked thread has awaited the answer to for longest, or NULL.
 */
const struct rt_id *rt_awaited_id(const struct rt_process *process,
				  const struct rt_ev_blocked *blocked);

/* depth.c */
rt_rule rt_rule_depth_over_limit, rt_rule_no_read_depth;
/* What a side of a connection passed, with the defaults filled in. */
struct rt_depths rt_depths_asked(const struct rt_process *process, const struct rt_id *id);
/* initiator_depth is the QP's max_rd_atomic, and responder_resources its max_dest_rd_atomic. */
struct rt_depths rt_depths_in_effect(const struct rt_process *process, const struct rt_qp *qp);
void rt_state_depths(struct rt_finding *finding, const struct rt_engine *engine,
		     const struct rt_qp *qp, const struct rt_id *id, const char *side);
void rt_state_overrun(struct rt_finding *finding);
/* Warns if the QP's side asked for more reads than `peer` offered to serve. */
bool rt_depth_mismatch(struct rt_failure *failure, struct rt_depths peer);

/* completion.c */
rt_rule rt_rule_flush, rt_rule_remote_symptom, rt_rule_responder_event;
bool rt_completed_with(const struct rt_failure *failure, enum ibv_wc_status status);
/* The retries ran out, or a request is stalled. */
bool rt_got_no_answer(const struct rt_failure *failure);
void rt_state_requests(struct rt_failure *failure);
/* The GID that the QP sends from, and the port's counters. */
void rt_state_source(struct rt_failure *failure);
void rt_state_counters(struct rt_failure *failure);
/* Uses the number of flushes behind a failed request to pick it from its chain. */
bool rt_blame_by_flushes(struct rt_failure *failure, const struct rt_ev_qp_snapshot *snapshot);

/* objects.c */
rt_rule rt_rule_still_in_use, rt_rule_object_destroyed, rt_rule_denied_to_child, rt_rule_inherited;

#endif
