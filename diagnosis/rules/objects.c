/* Objects that are still in use, already destroyed, or another process's. */
#include "diagnosis/rules/list.h"

#define DEPENDANTS_SHOWN 6

static bool depends_on(const struct rt_object *object, uint64_t serial)
{
	const struct rt_qp *qp = (const struct rt_qp *)object;

	if (object->kind == RT_KIND_QP &&
	    (qp->send_cq == serial || qp->recv_cq == serial || qp->srq == serial))
		return true;
	if (object->kind == RT_KIND_CQ && ((const struct rt_cq *)object)->channel == serial)
		return true;
	return object->owner == serial;
}

static struct rt_text object_text(const struct rt_object *object)
{
	const struct rt_mr *mr = (const struct rt_mr *)object;

	if (object->kind == RT_KIND_QP)
		return rt_format("QP 0x%x", ((const struct rt_qp *)object)->made.qp_num);
	if (object->kind == RT_KIND_MR)
		return rt_format("the MR of %s with lkey 0x%x",
				 rt_counted(mr->region.length, "byte").text, mr->region.lkey);
	if (object->kind == RT_KIND_CQ)
		return rt_format("CQ 0x%" PRIx64, object->handle);
	return rt_format("%s 0x%" PRIx64, object->kind == RT_KIND_SRQ ? "SRQ" : "object",
			 object->handle);
}

static void state_user(struct rt_failure *failure, const struct rt_object *user, bool first)
{
	rt_evidence(&failure->finding, "%s, made by %s at %s, is alive.", object_text(user).text,
		    rt_call_name(user->created.call).text, rt_made_at(failure->engine, user));
	rt_cite(&failure->finding, "where its user was made", failure->engine, &user->created.site);
	if (first)
		rt_values(&failure->finding, RT_NUMBER("user", user->handle),
			  RT_TEXT("user_made_by", rt_call_name(user->created.call).text));
}

bool rt_rule_still_in_use(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_object *target = rt_find_any(process, failure->event.subject);
	struct rt_finding *finding = &failure->finding;
	size_t count = 0;

	if (failure->event.error != EBUSY || !rt_event_destroys(failure->event.type))
		return false;
	finding->severity = RT_WARNING;
	rt_conclude(finding, RT_CAUSE_STILL_IN_USE, RT_CONFIRMED,
		    "other objects still use it, so it was not destroyed.");
	for (int kind = 0; target && kind < RT_KIND_COUNT; kind++)
		RT_EACH_OBJECT(const struct rt_object, object, process, kind)
			if (rt_alive(object) && depends_on(object, target->serial) &&
			    count++ < DEPENDANTS_SHOWN)
				state_user(failure, object, count == 1);
	rt_values(finding, RT_NUMBER("users", count));
	if (count > DEPENDANTS_SHOWN)
		rt_evidence(finding, "so are %zu more.", count - DEPENDANTS_SHOWN);
	if (!count) {
		finding->confidence = RT_LIKELY;
		rt_evidence(finding, "the user is not one that the tracer follows: a bound memory "
				     "window, a multicast group, or a provider's own object.");
	}
	rt_fix(finding, "destroy those first: QPs, then SRQs, CQs, address handles and MRs, then "
			"channels and the PD.");
	return true;
}

bool rt_rule_object_destroyed(struct rt_failure *failure)
{
	const struct rt_event *event = &failure->event;
	const struct rt_process *process = &failure->engine->process;
	const struct rt_id *id = rt_by_serial(process, failure->id);
	/* Every call on an id goes through its channel's descriptor. */
	const struct rt_object *gone = rt_destroyed_with(process, rt_object_used(event))
					       ?: id ? rt_destroyed_with(process, id->channel)
						     : NULL;
	bool closed_channel = event->error == EBADF && rt_event_is_wait(event->type);
	struct rt_finding *finding = &failure->finding;

	/* Another thread's destroy can be recorded after the failure that it causes. */
	if (!event->error || (!gone && !closed_channel))
		return false;
	if (gone) {
		/* Something that is not traced may have been given the same address since. */
		rt_conclude(finding, RT_CAUSE_OBJECT_DESTROYED,
			    closed_channel ? RT_CONFIRMED : RT_LIKELY,
			    "the program had already destroyed the object that this call uses.");
		rt_evidence(finding, "%s, made by %s at %s, went in %s at %s, %s earlier.",
			    object_text(gone).text, rt_call_name(gone->created.call).text,
			    rt_made_at(failure->engine, gone),
			    rt_call_name(gone->destroyed.call).text,
			    rt_site_text(failure->engine, &gone->destroyed.site).text,
			    rt_seconds(event->time - gone->destroyed.time).text);
		rt_cite(finding, "where it was made", failure->engine, &gone->created.site);
		rt_cite(finding, "where it was destroyed", failure->engine, &gone->destroyed.site);
		rt_values(finding, RT_TEXT("made_by", rt_call_name(gone->created.call).text),
			  RT_TEXT("destroyed_by", rt_call_name(gone->destroyed.call).text));
	} else {
		rt_conclude(finding, RT_CAUSE_OBJECT_DESTROYED, RT_LIKELY,
			    "the descriptor that this call waits on had been closed.");
		rt_evidence(finding,
			    "it belongs to object 0x%" PRIx64
			    ", which another thread was destroying, or whose descriptor the "
			    "program closed itself.",
			    rt_object_used(event));
	}
	rt_values(finding, RT_NUMBER("object", gone ? gone->handle : rt_object_used(event)));
	rt_fix(finding,
	       gone && id && gone->handle == id->channel
		       ? "destroy every id before its event channel."
		       : "stop and join the threads that use an object before destroying it.");
	/* Closing its channel is a common way to end an event thread. */
	return (closed_channel ? rt_hold_for : rt_soften_by)(failure, RT_EXCUSE_CARRIED_ON);
}

static bool state_inherited(struct rt_failure *failure, enum rt_confidence confidence)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_host *host = &process->host;

	/* The `inherited` event comes just before its failure, with at most a `module` between. */
	if (!host->inherited_seq || failure->event.seq - host->inherited_seq > 2)
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_INHERITED, confidence,
		    "this process, pid %u, uses an object that its parent, pid %u, made before the "
		    "fork.",
		    process->pid, host->inherited.parent_pid);
	rt_evidence(&failure->finding, "the object is 0x%" PRIx64 ", made by %s at %s.",
		    host->inherited.object, host->inherited.made_by.text,
		    rt_site_text(failure->engine, &host->inherited_site).text);
	rt_evidence(&failure->finding, "the kernel ties RDMA descriptors and pinned "
				       "pages to the process that made them.");
	rt_values(&failure->finding, RT_NUMBER("object", host->inherited.object),
		  RT_TEXT("made_by", host->inherited.made_by.text),
		  RT_NUMBER("parent_pid", host->inherited.parent_pid));
	rt_fix(&failure->finding, "fork first, and open the device and make every object in the "
				  "process that uses it.");
	/* A child's exit handlers often tear down what is still the parent's. */
	if (rt_event_destroys(failure->event.type) || failure->event.type == RT_EV_rdma_destroy_id)
		failure->finding.severity = RT_WARNING;
	return true;
}

bool rt_rule_denied_to_child(struct rt_failure *failure)
{
	return failure->event.error == EACCES && state_inherited(failure, RT_CONFIRMED);
}

bool rt_rule_inherited(struct rt_failure *failure)
{
	return state_inherited(failure, RT_LIKELY);
}
