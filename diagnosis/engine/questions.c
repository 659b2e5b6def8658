/* The questions that rules ask about one failure. */
#include "diagnosis/engine/failure.h"

struct rt_qp *rt_failed_qp(const struct rt_failure *failure)
{
	return rt_by_serial(&failure->engine->process, failure->qp);
}

struct rt_id *rt_failed_id(const struct rt_failure *failure)
{
	return rt_by_serial(&failure->engine->process, failure->id);
}

const struct rt_ev_device *rt_failed_device(const struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_event *event = &failure->event;
	const struct rt_object *object = rt_by_serial(process, failure->qp ?: failure->id ?: failure->cq);

	if (!object)
		object = rt_find_any(process, event->type == RT_EV_blocked ? event->blocked.object
									   : event->subject);
	if (!object && event->type == RT_EV_completion_error)
		object = rt_find(process, RT_KIND_CQ, event->completion_error.cq);
	if (!object && rt_event_layout(event->type) == RT_LAYOUT_create_qp)
		object = rt_find(process, RT_KIND_DEVICE, event->create_qp.context);
	return rt_device_of(process, object);
}

const struct rt_adapter *rt_failed_adapter(const struct rt_failure *failure)
{
	return rt_adapter_of(rt_failed_device(failure));
}

int rt_failure_errno(const struct rt_failure *failure)
{
	const struct rt_event *event = &failure->event;

	if (event->error || event->type != RT_EV_rdma_get_cm_event)
		return event->error;
	/* -1 is librdmacm's own "a follow-up call failed", not EPERM. */
	return event->cm_event.status < -1 && event->cm_event.status > -4096
		       ? -event->cm_event.status
		       : 0;
}

bool rt_completed_with(const struct rt_failure *failure, enum ibv_wc_status status)
{
	return failure->event.type == RT_EV_completion_error &&
	       failure->event.completion_error.status == (int)status;
}

bool rt_is_on_receive(const struct rt_failure *failure)
{
	return failure->event.type == RT_EV_completion_error &&
	       (failure->event.completion_error.queue == RT_QUEUE_RECV ||
		failure->event.completion_error.queue == RT_QUEUE_SRQ);
}

bool rt_raised(const struct rt_failure *failure, enum ibv_event_type type)
{
	return failure->event.type == RT_EV_ibv_get_async_event &&
	       failure->event.async_event.event_type == (int)type;
}

const struct rt_vendor_code *rt_failed_vendor_code(const struct rt_failure *failure)
{
	bool completion = failure->event.type == RT_EV_completion_error;

	return rt_vendor_code(rt_failed_adapter(failure),
			      completion ? failure->event.completion_error.vendor_err : 0);
}

bool rt_timed_out(const struct rt_failure *failure)
{
	return rt_completed_with(failure, IBV_WC_RETRY_EXC_ERR) ||
	       rt_failed_vendor_code(failure)->no_answer;
}

const struct rt_destination *rt_failed_destination(const struct rt_failure *failure)
{
	const rt_requests *requests = &failure->requests;
	const struct rt_request *last =
		requests->count ? &requests->item[requests->count - 1] : NULL;

	return last && last->to.known ? &last->to : NULL;
}

uint64_t rt_largest_packet(const struct rt_failure *failure)
{
	uint64_t mtu = rt_mtu_bytes(rt_failed_qp(failure)->attr.path_mtu), length = 0;

	RT_EACH_ITEM(request, failure->requests)
		length = request->wr.length > length ? request->wr.length : length;
	return mtu < length ? mtu : length;
}

bool rt_got_no_answer(const struct rt_failure *failure)
{
	return rt_timed_out(failure) ||
	       (failure->event.type == RT_EV_qp_snapshot && failure->waited_ms);
}
