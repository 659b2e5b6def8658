/* The order of the rules, and what is said when none applies. */
#include "diagnosis/rules/rules.h"

#include <string.h>

static bool routine(struct rt_failure *failure, const char *why)
{
	failure->finding.severity = RT_INFO;
	rt_conclude(&failure->finding, RT_CAUSE_CALL_PROBE, RT_LIKELY, "%s.", why);
	return true;
}

static bool rule_probe(struct rt_failure *failure)
{
	const struct rt_event *event = &failure->event;
	const struct rt_id *id = rt_failed_id(failure);

	if (rt_is_unsupported(event->error) && strstr(rt_event_name(event->type), "_query_"))
		return routine(failure, "the program asked about an optional feature");
	if (event->type == RT_EV_ibv_qp_to_qp_ex)
		return routine(failure, "the program asked whether the QP is an extended one");
	if (event->error == EBADF && rt_event_layout(event->type) == RT_LAYOUT_reg_mr)
		return routine(failure,
			       "registering an invalid descriptor is the usual test for dma-buf");
	if (event->type == RT_EV_rdma_disconnect &&
	    (!id || id->disconnected || !rt_happened(&id->established)))
		return routine(failure, "the id was not connected any more");
	return false;
}

/* As when two ranks connect to each other at once, and one drops its own attempt. */
static bool rule_request_withdrawn(struct rt_failure *failure)
{
	const struct rt_id *id = rt_failed_id(failure);

	return rt_event_layout(failure->event.type) == RT_LAYOUT_reject &&
	       failure->event.error == EINVAL && id && id->passive && !rt_happened(&id->asked) &&
	       routine(failure, "the request was already over, as when its sender gives up");
}

void rt_state_fields(struct rt_failure *failure)
{
	struct rt_text line = { "" };

	for (const struct rt_field *field = rt_payload_fields(failure->event.type); field->name;
	     field++) {
		struct rt_text value = rt_field_text(&failure->event, field);

		if (!value.text[0] || !strcmp(value.text, "0") || !strcmp(value.text, "none"))
			continue;
		if (strlen(line.text) > 100) {
			rt_evidence(&failure->finding, "%s,", line.text);
			line.text[0] = '\0';
		}
		rt_extend(&line, "%s%s %s", line.text[0] ? ", " : "", field->name, value.text);
	}
	if (line.text[0])
		rt_evidence(&failure->finding, "%s.", line.text);
}

static bool rule_unexplained(struct rt_failure *failure)
{
	const struct rt_event *event = &failure->event;
	const struct rt_qp *qp = rt_failed_qp(failure);
	int error = rt_failure_errno(failure);

	rt_conclude(&failure->finding, RT_CAUSE_UNEXPLAINED, RT_POSSIBLE,
		    "no rule explains this from the recorded facts%s%s.",
		    error > 0 ? "; the system's words are: " : "",
		    error > 0 ? strerror(error) : "");
	rt_state_requests(failure);
	rt_state_fields(failure);
	rt_fix(&failure->finding, "check these values against the man page, and the kernel log "
				  "(dmesg) for the driver's reason.");

	if (qp && (rt_happened(&qp->broken) || rt_happened(&qp->closed)) && event->error)
		failure->secondary = true;
	/* siw fails the request that it is sending when the peer ends the connection. */
	if (qp && rt_completed_with(failure, IBV_WC_LOC_QP_OP_ERR) &&
	    rt_is_iwarp(&failure->engine->process, &qp->object))
		failure->secondary = true;
	if (rt_event_layout(event->type) == RT_LAYOUT_post)
		rt_hold_for(failure, RT_EXCUSE_POSTED);
	else if (event->error || event->type == RT_EV_rdma_get_cm_event)
		rt_hold_for(failure, RT_EXCUSE_RETRY);
	return true;
}

static rt_rule *const rules[] = {
	rule_probe,
	rt_rule_denied_to_child,
	rt_rule_fd_limit,
	rt_rule_host,

	rt_rule_invalid_argument,
	rt_rule_context_mismatch,
	rt_rule_access_flags,
	rt_rule_mapping,
	rt_rule_over_device_limit,
	rt_rule_memlock,
	rt_rule_still_in_use,

	/* A call that is wrong in itself comes before a port or a peer that is not there. */
	rt_rule_iwarp_without_cm,
	rt_rule_bad_transition,
	rt_rule_attr_mask,
	rt_rule_attr_out_of_range,
	rt_rule_grh_required,
	rt_rule_loopback_address,
	rt_rule_port_down,
	rt_rule_port_event,
	rt_rule_gid_index,
	rt_rule_gid_moved,
	rt_rule_qp_peer_unresolved,
	rt_rule_attr_doubtful,

	rt_rule_address_not_local,
	rt_rule_address_not_rdma,
	rt_rule_port_in_use,
	rt_rule_source_port_in_use,
	rt_rule_cm_peer_unresolved,
	rt_rule_no_listener,
	rt_rule_rejected_by_peer,
	rt_rule_unreachable,
	rt_rule_depth_over_limit,
	rt_rule_private_data,
	rt_rule_cm_wrong_state,
	rule_request_withdrawn,

	rt_rule_no_read_depth,
	rt_rule_post_too_early,
	rt_rule_malformed_request,
	rt_rule_queue_full,
	rt_rule_local_buffer,
	rt_rule_device_path,
	rt_rule_receive_too_small,
	rt_rule_cq_error,
	rt_rule_remote_symptom,
	rt_rule_responder_event,

	rt_rule_unsupported,
	rt_rule_inherited,
	rt_rule_object_destroyed,
	rt_rule_flush,
	rule_unexplained,
};

void rt_apply_rules(struct rt_failure *failure)
{
	const struct rt_qp *qp = rt_failed_qp(failure);

	if (qp)
		rt_blame_by_flushes(failure, &qp->snapshot);
	for (size_t i = 0; i < RT_COUNT(rules) && !rules[i](failure); i++)
		;
}
