/* Says what failed, in the terms that the program saw. */
#include "diagnosis/words.h"

static void describe_completion(struct rt_failure *failure)
{
	const struct rt_ev_completion_error *wc = &failure->event.completion_error;
	const rt_requests *requests = &failure->requests;
	const char *operation = wc->queue == RT_QUEUE_SRQ ? "receive" : "request";
	bool one_site = requests->count;

	if (requests->count)
		operation = rt_operation(requests->item[0].wr.opcode);
	for (size_t i = 1; i < requests->count; i++) {
		if (requests->item[i].wr.opcode != requests->item[0].wr.opcode)
			operation = "request";
		one_site &= requests->item[i].site.caller == requests->item[0].site.caller &&
			    requests->item[i].site.parents[0] == requests->item[0].site.parents[0];
	}
	rt_set_text(&failure->finding.summary, "%s completed with %s (status %d)", operation,
		    rt_named(rt_wc_status_names, wc->status).text, wc->status);
	if (one_site)
		rt_locate(failure, "posted", &requests->item[0].site);
	else
		rt_locate(failure, "polled", &failure->event.site);
}

static void describe_cm_event(struct rt_failure *failure)
{
	const struct rt_ev_cm_event *event = &failure->event.cm_event;
	const struct rt_id *id = rt_failed_id(failure);
	struct rt_text summary =
		rt_format("%s arrived with status %d",
			  rt_named(rt_cm_event_names, event->event).text, event->status);

	if (rt_failure_errno(failure))
		rt_extend(&summary, " (%s)",
			  rt_named(rt_error_names, rt_failure_errno(failure)).text);
	else if (event->reject_reason)
		rt_extend(&summary, " (%s)",
			  rt_named(rt_reject_reason_names, event->reject_reason).text);
	rt_set_text(&failure->finding.summary, "%s", summary.text);
	if (id && rt_happened(&id->asked))
		rt_locate(failure, id->passive ? "accepted" : "connected", &id->asked.site);
	else
		rt_locate(failure, "received", &failure->event.site);
}

static void describe_snapshot(struct rt_failure *failure)
{
	const struct rt_ev_qp_snapshot *snapshot = &failure->event.qp_snapshot;
	const struct rt_request *request = failure->requests.count ? failure->requests.item : NULL;
	const char *operation = request ? rt_operation(request->wr.opcode) : "request";
	const struct rt_qp *qp = rt_failed_qp(failure);

	if (snapshot->reason == RT_SNAPSHOT_FIRST_POST)
		rt_set_text(&failure->finding.summary,
			    "%s was posted beyond the connection's read depth", operation);
	else if (snapshot->waited_ms)
		rt_set_text(&failure->finding.summary, "%s has not completed for %s", operation,
			    rt_seconds((int64_t)(snapshot->waited_ms * RT_NS_PER_MS)).text);
	else
		rt_set_text(&failure->finding.summary, "%s never completed", operation);
	if (request)
		rt_locate(failure, "posted", &request->site);
	else if (qp)
		rt_locate(failure, "created", &qp->object.created.site);
}

static struct rt_text describe_other(const struct rt_event *event)
{
	switch (event->type) {
	case RT_EV_ibv_get_async_event:
		return rt_format(
			"the device raised %s",
			rt_named(rt_async_event_names, event->async_event.event_type).text);
	case RT_EV_ibv_get_device_list:
		return rt_format("ibv_get_device_list found no device");
	case RT_EV_blocked:
		return rt_format("%s has been blocked for %u s", event->blocked.call.text,
				 event->blocked.seconds);
	case RT_EV_process_stall:
		return rt_format(
			"the process has made no progress for %s",
			rt_seconds((int64_t)(event->process_stall.waited_ms * RT_NS_PER_MS)).text);
	case RT_EV_process_exit:
		return rt_format("the process exited with status %d", event->process_exit.status);
	case RT_EV_cq_snapshot:
		return rt_format("completions never arrived");
	case RT_EV_datagram:
		return rt_format("a datagram of %s was dropped",
				 rt_counted(event->datagram.length, "byte").text);
	default:
		return rt_format("%s is about to crash", rt_call_name(event->type).text);
	}
}

void rt_describe_symptom(struct rt_failure *failure)
{
	const struct rt_event *event = &failure->event;
	char **summary = &failure->finding.summary;

	if (event->error == RT_ERROR_UNKNOWN)
		rt_set_text(summary, "%s failed, returning %" PRId64, rt_event_name(event->type),
			    event->ret);
	else if (event->error)
		rt_set_text(summary, "%s failed with %s", rt_event_name(event->type),
			    rt_named(rt_error_names, event->error).text);
	else if (event->type == RT_EV_completion_error)
		describe_completion(failure);
	else if (event->type == RT_EV_rdma_get_cm_event)
		describe_cm_event(failure);
	else if (event->type == RT_EV_qp_snapshot)
		describe_snapshot(failure);
	else
		rt_set_text(summary, "%s", describe_other(event).text);
}
