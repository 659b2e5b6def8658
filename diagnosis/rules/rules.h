/*
 * The rules that one process can decide. Each tests the facts, and if they hold states the cause
 * and returns true. The first that does so wins.
 */
#ifndef RT_RULES_H
#define RT_RULES_H

#include "diagnosis/address.h"
#include "diagnosis/words.h"

typedef bool rt_rule(struct rt_failure *failure);

void rt_apply_rules(struct rt_failure *failure);
/* Looks for what goes wrong with no failing call: a stall, or a read that cannot be served. */
void rt_examine_snapshot(struct rt_engine *engine, const struct rt_event *event);

/* cm_address.c */
rt_rule rt_rule_loopback_address;

/* cm_connect.c */
rt_rule rt_rule_no_listener, rt_rule_rejected_by_peer;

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
void rt_state_requests(struct rt_failure *failure);
/* Uses the number of flushes behind a failed request to pick it from its chain. */
bool rt_blame_by_flushes(struct rt_failure *failure, const struct rt_ev_qp_snapshot *snapshot);

/* objects.c */
rt_rule rt_rule_still_in_use;

#endif
