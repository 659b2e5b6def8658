/* Read depths: how many RDMA reads and atomics may be in flight on a connection. */
#include "diagnosis/rules/depth.h"
#include "diagnosis/rules/list.h"

#define DEPTH_MAXIMUM 255 /* RDMA_MAX_INIT_DEPTH and RDMA_MAX_RESP_RES */

/* librdmacm keeps the device's limits in 8 bits. */
static struct rt_depths device_limits(const struct rt_process *process, const struct rt_id *id)
{
	const struct rt_ev_device *device = rt_device_of(process, &id->object);

	return (struct rt_depths){ .known = device->name.text[0],
				   .initiator_depth = (uint8_t)device->max_qp_init_rd_atom,
				   .responder_resources = (uint8_t)device->max_qp_rd_atom };
}

static bool is_default(const struct rt_id *id, uint32_t value)
{
	return !id->params.known || value == DEPTH_MAXIMUM;
}

struct rt_depths rt_depths_asked(const struct rt_process *process, const struct rt_id *id)
{
	struct rt_depths asked = device_limits(process, id);

	/* The default is the device's limit, and for an acceptor no more than the peer can use. */
	if (id->passive && id->peer.responder_resources < asked.initiator_depth)
		asked.initiator_depth = id->peer.responder_resources;
	if (id->passive && id->peer.initiator_depth < asked.responder_resources)
		asked.responder_resources = id->peer.initiator_depth;
	if (!is_default(id, id->params.initiator_depth))
		asked.initiator_depth = id->params.initiator_depth;
	if (!is_default(id, id->params.responder_resources))
		asked.responder_resources = id->params.responder_resources;
	asked.known = rt_happened(&id->asked);
	return asked;
}

struct rt_depths rt_depths_in_effect(const struct rt_process *process, const struct rt_qp *qp)
{
	const struct rt_id *id = rt_by_serial(process, qp->id);

	if (rt_adapter_for(process, &qp->object)->cm_moves_qps)
		return id ? id->negotiated : (struct rt_depths){ 0 };
	return (struct rt_depths){ .known = qp->attr.attr_mask & IBV_QP_MAX_DEST_RD_ATOMIC,
				   .initiator_depth = qp->attr.max_rd_atomic,
				   .responder_resources = qp->attr.max_dest_rd_atomic };
}

void rt_state_depths(struct rt_finding *finding, const struct rt_engine *engine,
		     const struct rt_qp *qp, const struct rt_id *id, const char *side)
{
	struct rt_depths effect =
		qp ? rt_depths_in_effect(&engine->process, qp) : (struct rt_depths){ 0 };

	if (id && rt_happened(&id->asked)) {
		struct rt_depths asked = rt_depths_asked(&engine->process, id);

		rt_evidence(finding,
			    "%s asked for initiator_depth %u and responder_resources %u%s, in %s "
			    "at %s.",
			    side, asked.initiator_depth, asked.responder_resources,
			    id->params.known ? "" : " (by default: conn_param was NULL)",
			    rt_call_name(id->asked.call).text,
			    rt_site_text(engine, &id->asked.site).text);
	} else if (effect.known) {
		rt_evidence(finding,
			    "%s set max_dest_rd_atomic %u at %s and max_rd_atomic %u at %s, with "
			    "ibv_modify_qp.",
			    side, effect.responder_resources,
			    rt_site_text(engine, &qp->ready_to_receive.site).text,
			    effect.initiator_depth,
			    rt_site_text(engine, &qp->ready_to_send.site).text);
	}
	if (effect.known)
		rt_evidence(finding,
			    "in effect for %s: max_rd_atomic %u (reads that it may issue), "
			    "max_dest_rd_atomic %u (reads that it will serve).",
			    side, effect.initiator_depth, effect.responder_resources);
}

void rt_state_overrun(struct rt_finding *finding)
{
	rt_evidence(finding, "when a responder's depth is overrun, iWARP terminates the "
			     "connection; on IB or RoCE the read fails with IBV_WC_REM_INV_REQ_ERR "
			     "and both QPs go to the error state.");
}

static void state_both_sides(struct rt_failure *failure, struct rt_depths peer)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_qp *qp = rt_failed_qp(failure);
	const struct rt_id *id = rt_failed_id(failure);
	struct rt_depths asked = id ? rt_depths_asked(process, id) : (struct rt_depths){ 0 };
	struct rt_depths effect = qp ? rt_depths_in_effect(process, qp) : (struct rt_depths){ 0 };

	rt_state_requests(failure);
	rt_state_depths(&failure->finding, failure->engine, qp, id, "this side");
	if (asked.known)
		rt_values(&failure->finding, RT_NUMBER("initiator_depth", asked.initiator_depth),
			  RT_NUMBER("responder_resources", asked.responder_resources));
	if (effect.known)
		rt_values(&failure->finding, RT_NUMBER("max_rd_atomic", effect.initiator_depth),
			  RT_NUMBER("max_dest_rd_atomic", effect.responder_resources));
	if (peer.known) {
		rt_values(&failure->finding,
			  RT_NUMBER("peer_initiator_depth", peer.initiator_depth),
			  RT_NUMBER("peer_responder_resources", peer.responder_resources));
		rt_evidence(&failure->finding,
			    "the peer asked for initiator_depth %u and responder_resources %u.",
			    peer.initiator_depth, peer.responder_resources);
	}
	rt_state_overrun(&failure->finding);
}

bool rt_rule_depth_over_limit(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_ev_connect *call = &failure->event.connect;
	const struct rt_id *id = rt_failed_id(failure);
	struct rt_depths limit;
	bool outbound, inbound;
	const char *field;
	uint32_t most;

	if (rt_event_layout(failure->event.type) != RT_LAYOUT_connect ||
	    failure->event.error != EINVAL || !id || id->ps != RDMA_PS_TCP)
		return false;
	limit = device_limits(process, id);
	outbound = !is_default(id, call->initiator_depth) &&
		   call->initiator_depth > limit.initiator_depth;
	inbound = !is_default(id, call->responder_resources) &&
		  call->responder_resources > limit.responder_resources;
	if (!limit.known || (!outbound && !inbound))
		return false;
	field = outbound ? "initiator_depth" : "responder_resources";
	most = outbound ? limit.initiator_depth : limit.responder_resources;
	rt_conclude(&failure->finding, RT_CAUSE_CM_DEPTH_OVER_LIMIT, RT_CONFIRMED,
		    "%s %u is above %s's limit of %u.", field,
		    outbound ? call->initiator_depth : call->responder_resources,
		    rt_device_of(process, &id->object)->name.text, most);
	rt_evidence(&failure->finding,
		    "the device allows max_qp_init_rd_atom %u and max_qp_rd_atom %u. librdmacm "
		    "refused the call, so nothing took effect and the peer was not told.",
		    limit.initiator_depth, limit.responder_resources);
	rt_values(&failure->finding, RT_TEXT("field", field), RT_NUMBER("limit", most));
	state_both_sides(failure, id->peer);
	rt_fix(&failure->finding,
	       "pass at most %u as initiator_depth and %u as responder_resources, or 255 for the "
	       "device's maximum.",
	       limit.initiator_depth, limit.responder_resources);
	return rt_soften_by(failure, RT_EXCUSE_RETRY);
}

static const struct rt_request *first_read(const struct rt_failure *failure)
{
	return RT_FIND(failure->requests, request, rt_is_read(&request->wr));
}

/* Depending on the device, a depth of 0 shows as a stall, a refused post or a failed read. */
static bool could_be_depth(const struct rt_failure *failure, const struct rt_qp *qp)
{
	if (failure->event.type == RT_EV_qp_snapshot)
		return true;
	if (rt_failed_adapter(failure)->errors_end_connection)
		return failure->event.type == RT_EV_completion_error ||
		       failure->event.error == EINVAL;
	return qp->id && rt_completed_with(failure, IBV_WC_REM_INV_REQ_ERR);
}

static void conclude_zero(struct rt_failure *failure, const struct rt_qp *qp,
			  const struct rt_id *id)
{
	const char *field = id ? "initiator_depth" : "max_rd_atomic";
	const struct rt_stamp *set = id ? &id->asked : &qp->ready_to_send;

	rt_conclude(
		&failure->finding, RT_CAUSE_CM_DEPTH_ZERO, RT_CONFIRMED,
		"this side reads, but passed %s 0 to %s, which allows it no RDMA reads or atomics.",
		field, rt_call_name(set->call).text);
	rt_fix(&failure->finding,
	       "set %s to 1 or more at %s, and give the peer at least as much as %s.", field,
	       rt_site_text(failure->engine, &set->site).text,
	       id ? "responder_resources" : "max_dest_rd_atomic");
}

static void conclude_mismatch(struct rt_failure *failure, uint32_t asked, uint32_t offered)
{
	rt_conclude(
		&failure->finding, RT_CAUSE_CM_DEPTH_MISMATCH, RT_CONFIRMED,
		"this side's initiator_depth is %u, but the peer's responder_resources is %u%s.",
		asked, offered, offered ? "" : ", so it serves no reads");
	rt_values(&failure->finding, RT_NUMBER("peer_responder_resources", offered));
	if (offered)
		rt_fix(&failure->finding,
		       "raise the peer's responder_resources to %u, or lower initiator_depth to "
		       "%u.",
		       asked, offered);
	else
		rt_fix(&failure->finding,
		       "raise the peer's responder_resources to %u, where it calls rdma_accept or "
		       "rdma_connect.",
		       asked);
}

bool rt_rule_no_read_depth(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_request *read = first_read(failure);
	const struct rt_qp *qp = rt_failed_qp(failure);
	const struct rt_id *id = rt_failed_id(failure);
	struct rt_depths asked, effect;
	bool none_in_effect;

	if (!read || !qp || qp->made.qp_type != IBV_QPT_RC || !could_be_depth(failure, qp))
		return false;
	effect = rt_depths_in_effect(process, qp);
	none_in_effect = effect.known && !effect.initiator_depth;
	asked = id ? rt_depths_asked(process, id) : effect;

	if (id && asked.known && is_default(id, id->params.initiator_depth) && none_in_effect) {
		conclude_mismatch(failure, asked.initiator_depth ?: 1, 0);
	} else if (id && asked.known && !asked.initiator_depth) {
		/* A program that manages its own QP may have set other depths itself. */
		if (!none_in_effect && !rt_completed_with(failure, IBV_WC_REM_INV_REQ_ERR))
			return false;
		conclude_zero(failure, qp, id);
	} else if (id && none_in_effect && id->peer.known && !id->peer.responder_resources) {
		conclude_mismatch(failure, asked.initiator_depth, 0);
	} else if (none_in_effect && rt_failed_adapter(failure)->zero_depth_blocks_reads) {
		conclude_zero(failure, qp, NULL);
	} else {
		return false;
	}
	rt_blame_request(failure, read);
	state_both_sides(failure, id ? id->peer : (struct rt_depths){ 0 });
	return true;
}

bool rt_depth_mismatch(struct rt_failure *failure, struct rt_depths peer)
{
	const struct rt_request *read = first_read(failure);
	const struct rt_id *id = rt_failed_id(failure);

	/* A side that leaves its depth to the library has asked for whatever the peer offers. */
	if (!read || !id || !peer.known || is_default(id, id->params.initiator_depth) ||
	    id->params.initiator_depth <= peer.responder_resources)
		return false;
	failure->finding.severity = RT_WARNING;
	conclude_mismatch(failure, id->params.initiator_depth, peer.responder_resources);
	rt_blame_request(failure, read);
	rt_set_text(&failure->finding.summary,
		    "RDMA reads are posted on a connection whose read depths disagree");
	state_both_sides(failure, peer);
	return true;
}

bool rt_rule_first_read(struct rt_failure *failure)
{
	const struct rt_id *id = rt_failed_id(failure);

	if (rt_rule_no_read_depth(failure))
		failure->finding.severity = RT_WARNING; /* it has not struck yet */
	else if (!id || !rt_depth_mismatch(failure, id->peer))
		return false;
	return !rt_finding_on(failure->engine, failure->qp, failure->finding.id);
}
