/* Calls refused for an argument that was left unset, or that belongs to another device context. */
#include "diagnosis/rules/list.h"

static bool invalid(struct rt_failure *failure, const char *field, int value, const char *flaw,
		    const char *fix)
{
	rt_conclude(&failure->finding, RT_CAUSE_INVALID_ARGUMENT, RT_CONFIRMED, "%s is %s.", field,
		    flaw);
	rt_state_fields(failure);
	rt_values(&failure->finding, RT_TEXT("field", field), RT_SIGNED(field, value));
	rt_fix(&failure->finding, "%s.", fix);
	return true;
}

static bool qp_is_unset(struct rt_failure *failure)
{
	const struct rt_ev_create_qp *qp = &failure->event.create_qp;
	const struct rt_adapter *adapter = rt_failed_adapter(failure);

	if (failure->event.type == RT_EV_ibv_create_qp_entry)
		return invalid(failure, qp->send_cq ? "recv_cq" : "send_cq", 0, "NULL",
			       "give the QP both CQs, which can be the same one");
	if (qp->qp_type < IBV_QPT_RC)
		return invalid(failure, "qp_type", qp->qp_type,
			       rt_format("%d, which is no type", qp->qp_type).text,
			       "set qp_type, usually to IBV_QPT_RC");
	if (adapter->refuses_empty_queues && (!qp->max_send_wr || (!qp->max_recv_wr && !qp->srq)))
		return invalid(
			failure, qp->max_send_wr ? "max_recv_wr" : "max_send_wr", 0,
			rt_format("0, and %s makes no QP with an empty queue", adapter->name).text,
			"ask for at least 1 request in each queue");
	return false;
}

static bool is_unset(struct rt_failure *failure)
{
	const struct rt_event *event = &failure->event;
	int cqe = event->create_cq.cqe;

	switch (rt_event_layout(event->type)) {
	case RT_LAYOUT_create_qp:
		return qp_is_unset(failure);
	case RT_LAYOUT_create_cq:
		return cqe < 1 &&
		       invalid(failure, "cqe", cqe,
			       rt_format("%d, and a CQ needs at least 1 entry", cqe).text,
			       "ask for as many entries as its QPs can have requests outstanding");
	case RT_LAYOUT_reg_mr:
		return event->reg_mr.kind == RT_MR_MEMORY && !event->reg_mr.length &&
		       invalid(failure, "length", 0, "0, and an empty range cannot be registered",
			       "check the length. An empty message needs no region: post it with "
			       "num_sge 0");
	default:
		return event->type == RT_EV_rdma_resolve_route && !event->address.timeout_ms &&
		       invalid(failure, "timeout_ms", 0, "0, which the kernel refuses",
			       "pass a time, such as 2000");
	}
}

bool rt_rule_invalid_argument(struct rt_failure *failure)
{
	if ((failure->event.error != EINVAL && failure->event.type != RT_EV_ibv_create_qp_entry) ||
	    !is_unset(failure))
		return false;
	/* Middleware registers empty buffers and ignores the result. */
	return !failure->event.error || rt_hold_for(failure, RT_EXCUSE_CARRIED_ON);
}

static void state_context(struct rt_failure *failure, const char *key, const char *what,
			  const struct rt_object *object)
{
	const struct rt_device *device = rt_by_serial(&failure->engine->process, object->device);

	if (!device)
		return;
	rt_values(&failure->finding, RT_NUMBER(key, device->object.handle));
	rt_evidence(&failure->finding, "%s is on context 0x%" PRIx64 " of %s, opened at %s.", what,
		    device->object.handle, device->facts.name.text,
		    rt_made_at(failure->engine, &device->object));
}

static bool contexts_differ(struct rt_failure *failure, uint64_t pd_handle, const char *field,
			    const char *name, uint64_t handle)
{
	const struct rt_object *pd = rt_find(&failure->engine->process, RT_KIND_PD, pd_handle);
	const struct rt_object *other = rt_find_any(&failure->engine->process, handle);

	if (!pd || !other || !pd->device || !other->device || pd->device == other->device)
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_CONTEXT_MISMATCH, RT_CONFIRMED,
		    "the PD and %s belong to different device contexts.", name);
	rt_values(&failure->finding, RT_TEXT("field", field));
	state_context(failure, "pd_context", "the PD", pd);
	state_context(failure, "other_context", name, other);
	rt_fix(&failure->finding, "make the PD and the CQs on one context. With rdma_cm that is "
				  "id->verbs, not the result of ibv_open_device.");
	return true;
}

bool rt_rule_context_mismatch(struct rt_failure *failure)
{
	const struct rt_event *event = &failure->event;
	const struct rt_ev_create_qp *qp = &event->create_qp;

	if (event->error != EINVAL && event->error != ENOENT)
		return false;
	if (rt_event_layout(event->type) == RT_LAYOUT_id_qp)
		return contexts_differ(failure, event->id_qp.pd, "id", "the id", event->id_qp.id);
	return rt_event_layout(event->type) == RT_LAYOUT_create_qp &&
	       (contexts_differ(failure, qp->pd, "send_cq", "send_cq", qp->send_cq) ||
		contexts_differ(failure, qp->pd, "recv_cq", "recv_cq", qp->recv_cq) ||
		contexts_differ(failure, qp->pd, "srq", "the SRQ", qp->srq));
}
