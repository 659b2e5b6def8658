/*
 * The rules that one process can decide, and what they are written with. Each tests the facts, and
 * if they hold states the cause and returns true.
 */
#pragma once

#include <string.h>

#include "diagnosis/engine/failure.h"
#include "diagnosis/engine/words.h"
#include "diagnosis/rules/host.h"
#include "tracepoints/address.h"

typedef bool rt_rule(struct rt_failure *failure);

/*
 * For a failure that an event reports. The first that applies names the cause, and the last always
 * applies. A call that is wrong in itself comes before a port or a peer that is not there.
 */
#define RT_RULES_IN_ORDER                                                                          \
	rt_rule_injected, rt_rule_probe, rt_rule_device_fault, rt_rule_cgroup_limit,               \
		rt_rule_map_count, rt_rule_denied_to_child, rt_rule_fd_limit, rt_rule_host,        \
		rt_rule_invalid_argument, rt_rule_context_mismatch, rt_rule_access_flags,          \
		rt_rule_mapping, rt_rule_over_device_limit, rt_rule_memlock, rt_rule_still_in_use, \
		rt_rule_iwarp_without_cm, rt_rule_bad_transition, rt_rule_attr_mask,               \
		rt_rule_attr_out_of_range, rt_rule_gid_was_empty, rt_rule_grh_required,            \
		rt_rule_loopback_address, rt_rule_port_down, rt_rule_port_event,                   \
		rt_rule_wrong_namespace, rt_rule_gid_index, rt_rule_gid_moved,                     \
		rt_rule_qp_peer_unresolved, rt_rule_attr_doubtful, rt_rule_address_not_local,      \
		rt_rule_address_not_rdma, rt_rule_port_in_use, rt_rule_source_port_in_use,         \
		rt_rule_cm_peer_unresolved, rt_rule_no_listener, rt_rule_stale_connection,         \
		rt_rule_reject_reason, rt_rule_rejected_by_peer, rt_rule_neighbour_changed,        \
		rt_rule_unreachable, rt_rule_depth_over_limit, rt_rule_private_data,               \
		rt_rule_cm_wrong_state, rt_rule_request_withdrawn, rt_rule_no_read_depth,          \
		rt_rule_post_too_early, rt_rule_malformed_request, rt_rule_queue_full,             \
		rt_rule_local_buffer, rt_rule_device_path, rt_rule_receive_too_small,              \
		rt_rule_cq_error, rt_rule_path_mtu, rt_rule_remote_symptom,                        \
		rt_rule_responder_event, rt_rule_unsupported, rt_rule_inherited,                   \
		rt_rule_object_destroyed, rt_rule_flush, rt_rule_out_of_resources,                 \
		rt_rule_firmware_refused, rt_rule_cm_error_event, rt_rule_unexplained
rt_rule RT_RULES_IN_ORDER;

/* For what goes wrong although no call fails. */
rt_rule rt_rule_unanswered, rt_rule_no_progress, rt_rule_first_read, rt_rule_gave_up_on_port,
	rt_rule_datagram_over_mtu, rt_rule_blocked_destroy, rt_rule_stalled_process,
	rt_rule_stalled_by_cq, rt_rule_completions_lost, rt_rule_page_lost, rt_rule_check,
	rt_rule_bad_buffer_at_post;

/* check.c. The pages that had gone from this part of a region, or NULL. */
const struct rt_gone_pages *rt_gone_from(const struct rt_mr *mr, uint64_t address, uint64_t length);
void rt_state_gone_pages(struct rt_failure *failure, const struct rt_engine *owner,
			 const struct rt_mr *mr, const struct rt_gone_pages *gone);

/* True for a flush that may really be this side refusing one of the outstanding requests. */
bool rt_flush_may_be_refusal(const struct rt_failure *failure);
/* The requests that can have caused the failure. */
const rt_requests *rt_suspects(const struct rt_failure *failure);

/* leaks.c. The live objects of a kind that one place made, if they are most of that kind. */
struct rt_pile {
	const struct rt_object *oldest, *newest;
	size_t count;
	const char *sign; /* that they are leaked, or NULL if there is none */
};

struct rt_pile rt_find_pile(const struct rt_process *process, enum rt_kind kind, bool at_limit);
void rt_state_pile(struct rt_failure *failure, const struct rt_pile *pile);
/* Looks behind a limit that a rule has named. */
void rt_look_for_leak(struct rt_failure *failure);
