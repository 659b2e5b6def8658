/* Calls refused for an argument that was left unset, or that belongs to another device context. */
#include "diagnosis/rules/rules.h"

static bool invalid(struct rt_failure *failure, const char *flaw, const char *fix)
{
	rt_conclude(&failure->finding, RT_CAUSE_INVALID_ARGUMENT, RT_CONFIRMED, "%s.", flaw);
	rt_state_fields(failure);
	rt_fix(&failure->finding, "%s.", fix);
	return true;
}

static bool qp_is_unset(struct rt_failure *failure)
{
	const struct rt_ev_create_qp *qp = &failure->event.create_qp;

	if (failure->event.type == RT_EV_ibv_create_qp_entry)
		return invalid(failure, qp->send_cq ? "recv_cq is NULL" : "send_cq is NULL",
			       "give the QP both CQs, which can be the same one");
	if (qp->qp_type < IBV_QPT_RC)
		return invalid(failure,
			       rt_format("qp_type is %d, which is no type", qp->qp_type).text,
			       "set qp_type, usually to IBV_QPT_RC");
	if (rt_is_soft_iwarp(rt_device_called(failure)) &&
	    (!qp->max_send_wr || (!qp->max_recv_wr && !qp->srq)))
		return invalid(failure,
			       rt_format("%s is 0, and soft iWARP makes no QP with an empty queue",
					 qp->max_send_wr ? "max_recv_wr" : "max_send_wr")
				       .text,
			       "ask for at least 1 request in each queue");
	return false;
}

static bool is_unset(struct rt_failure *failure)
{
	const struct rt_event *event = &failure->event;

	switch (rt_event_layout(event->type)) {
	case RT_LAYOUT_create_qp:
		return qp_is_unset(failure);
	case RT_LAYOUT_create_cq:
		return event->create_cq.cqe < 1 &&
		       invalid(failure,
			       rt_format("cqe is %d, and a CQ needs at least 1 entry",
					 event->create_cq.cqe)
				       .text,
			       "ask for as many entries as its QPs can have requests outstanding");
	case RT_LAYOUT_reg_mr:
		return event->reg_mr.kind == RT_MR_MEMORY && !event->reg_mr.length &&
		       invalid(failure, "length is 0, and an empty range cannot be registered",
			       "check the length. An empty message needs no region: post it with "
			       "num_sge 0");
	default:
		return event->type == RT_EV_rdma_resolve_route && !event->address.timeout_ms &&
		       invalid(failure, "timeout_ms is 0, which the kernel refuses",
			       "pass a time, such as 2000");
	}
}

bool rt_rule_invalid_argument(struct rt_failure *failure)
{
	if ((failure->event.error != EINVAL && failure->event.type != RT_EV_ibv_create_qp_entry) ||
	    !is_unset(failure))
		return false;
	/* Middleware registers empty buffers and ignores the result. */
	if (failure->event.error)
		rt_hold_for(failure, RT_EXCUSE_CARRIED_ON);
	return true;
}

static void state_context(struct rt_failure *failure, const char *what,
			  const struct rt_object *object)
{
	const struct rt_device *device = rt_by_serial(&failure->engine->process, object->device);

	if (device)
		rt_evidence(&failure->finding,
			    "%s is on context 0x%" PRIx64 " of %s, opened at %s.", what,
			    device->object.handle, device->facts.name.text,
			    rt_site_text(failure->engine, &device->object.created.site).text);
}

static bool apart(struct rt_failure *failure, const char *name, const struct rt_object *object,
		  const char *other_name, const struct rt_object *other)
{
	if (!object || !other || !object->device || !other->device ||
	    object->device == other->device)
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_CONTEXT_MISMATCH, RT_CONFIRMED,
		    "%s and %s belong to different device contexts.", name, other_name);
	state_context(failure, name, object);
	state_context(failure, other_name, other);
	rt_fix(&failure->finding, "make the PD and the CQs on one context. With rdma_cm that is "
				  "id->verbs, not the result of ibv_open_device.");
	return true;
}

bool rt_rule_context_mismatch(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_event *event = &failure->event;
	const struct rt_ev_create_qp *qp = &event->create_qp;
	const struct rt_object *pd;

	if (event->error != EINVAL && event->error != ENOENT)
		return false;
	if (rt_event_layout(event->type) == RT_LAYOUT_id_qp)
		return apart(failure, "the PD", rt_find(process, RT_KIND_PD, event->id_qp.pd),
			     "the id", rt_find(process, RT_KIND_ID, event->id_qp.id));
	if (rt_event_layout(event->type) != RT_LAYOUT_create_qp)
		return false;
	pd = rt_find(process, RT_KIND_PD, qp->pd);
	return apart(failure, "the PD", pd, "send_cq", rt_find(process, RT_KIND_CQ, qp->send_cq)) ||
	       apart(failure, "the PD", pd, "recv_cq", rt_find(process, RT_KIND_CQ, qp->recv_cq)) ||
	       apart(failure, "the PD", pd, "the SRQ", rt_find(process, RT_KIND_SRQ, qp->srq));
}
