/* Says what failed, in the terms that the program saw. */
#include "diagnosis/engine/failure.h"
#include "diagnosis/engine/words.h"
#include "tracepoints/address.h"

static void set_peer(struct rt_failure *failure, const struct rt_qp *qp)
{
	const struct rt_event *event = &failure->event;
	struct rt_finding_peer *peer = &failure->finding.peer;
	struct rt_path path = qp ? rt_path_of(&qp->attr) : (struct rt_path){ 0 };
	const struct rt_destination *to = rt_failed_destination(failure);

	if (to)
		path = to->path;
	rt_path_in(&failure->event, &path);
	if (failure->peer.addr.text[0])
		peer->address = failure->peer.addr;
	else if (path.is_global)
		peer->address = rt_address_plain(&path.dgid);
	peer->port = failure->peer.port;
	peer->lid = path.dlid;
	if (to)
		peer->qp = to->qp_num;
	else if (rt_verb_of(event->type) == RT_EV_ibv_modify_qp && event->modify_qp.dest_qp_num)
		peer->qp = event->modify_qp.dest_qp_num;
	else if (event->type == RT_EV_datagram)
		peer->qp = event->datagram.remote_qpn;
	else if (qp && qp->attr.dest_qp_num)
		peer->qp = qp->attr.dest_qp_num;
}

/* Fills in when and where it happened. What a rule has set is kept where the failure is silent. */
static void set_place(struct rt_failure *failure)
{
	const struct rt_ev_device *device = rt_failed_device(failure);
	const struct rt_qp *qp = rt_failed_qp(failure);
	const struct rt_id *id = rt_failed_id(failure);
	struct rt_finding *finding = &failure->finding;
	struct rt_path path;

	finding->time = failure->event.time;
	if (device->name.text[0])
		finding->device = device->name;
	else if (rt_event_layout(failure->event.type) == RT_LAYOUT_open_device)
		finding->device = failure->event.open_device.device;
	if (qp && qp->attr.port_num)
		finding->port = qp->attr.port_num;
	else if (id || rt_path_in(&failure->event, &path))
		finding->port = (id ? id->port_num : path.port_num) ?: finding->port;
	finding->qp = qp ? qp->made.qp_num : 0;
	set_peer(failure, qp);
}

void rt_locate(struct rt_failure *failure, const char *verb, const struct rt_site *site)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	struct rt_text where = rt_who(&failure->engine->process);

	set_place(failure);
	if (qp)
		rt_extend(&where, ", QP 0x%x", qp->made.qp_num);
	failure->finding.call = (struct rt_cited_call){ NULL, failure->engine, *site };
	rt_set_text(&failure->finding.site, "%s", rt_site_text(failure->engine, site).text);
	if (site->caller)
		rt_extend(&where, ", %s at %s", verb, failure->finding.site ?: "");
	rt_set_text(&failure->finding.where, "%s", where.text);
}

void rt_blame_request(struct rt_failure *failure, const struct rt_request *request)
{
	struct rt_request guilty = *request;

	failure->requests.count = 0;
	if (RT_APPEND(failure->requests, guilty))
		rt_describe_symptom(failure);
}

static void describe_completion(struct rt_failure *failure)
{
	const struct rt_ev_completion_error *wc = &failure->event.completion_error;
	const rt_requests *requests = &failure->requests;
	const char *operation = wc->queue == RT_QUEUE_SRQ ? "receive" : "request";
	const char *meaning = rt_failed_vendor_code(failure)->meaning;
	const struct rt_qp *qp = rt_failed_qp(failure);
	bool one_site = requests->count;
	struct rt_text summary;

	if (requests->count)
		operation = rt_operation(requests->item[0].wr.opcode);
	for (size_t i = 1; i < requests->count; i++) {
		if (requests->item[i].wr.opcode != requests->item[0].wr.opcode)
			operation = "request";
		one_site &= requests->item[i].site.caller == requests->item[0].site.caller &&
			    requests->item[i].site.parents[0] == requests->item[0].site.parents[0];
	}
	summary = rt_format("%s completed with %s (status %d)", operation,
			    RT_NAME_OF(wc_status, wc->status), wc->status);
	/* NCCL prints the code in decimal and UCX in hex, and people mistake one for the other. */
	if (wc->vendor_err)
		rt_extend(&summary, ", vendor code 0x%x (%u%s%s)", wc->vendor_err, wc->vendor_err,
			  meaning ? ": " : "", meaning ?: "");
	rt_set_text(&failure->finding.summary, "%s", summary.text);
	/* A request that was read from memory has no call site. */
	if (qp && qp->direct)
		rt_locate(failure, "created", &qp->object.created.site);
	else if (one_site)
		rt_locate(failure, "posted", &requests->item[0].site);
	else
		rt_locate(failure, "polled", &failure->event.site);
}

static void describe_call(struct rt_failure *failure)
{
	const struct rt_ev_firmware_status *firmware = &failure->engine->process.firmware;
	const struct rt_event *event = &failure->event;
	struct rt_text summary = rt_format("%s failed", rt_event_name(event->type));

	if (firmware->command)
		summary = rt_format("the DEVX command %s failed",
				    RT_NAME_OF(devx_command, firmware->command));
	if (event->error == RT_ERROR_UNKNOWN)
		rt_extend(&summary, ", returning %" PRId64, event->ret);
	else
		rt_extend(&summary, " with %s", RT_NAME_OF(error, event->error));
	if (firmware->command && firmware->status)
		rt_extend(&summary, " (firmware status %s, syndrome 0x%x)",
			  RT_NAME_OF(firmware_status, firmware->status), firmware->syndrome);
	rt_set_text(&failure->finding.summary, "%s", summary.text);
}

static void describe_cm_event(struct rt_failure *failure)
{
	const struct rt_ev_cm_event *event = &failure->event.cm_event;
	const struct rt_id *id = rt_failed_id(failure);
	struct rt_text summary = rt_format("%s arrived with status %d",
					   RT_NAME_OF(cm_event, event->event), event->status);

	if (rt_failure_errno(failure))
		rt_extend(&summary, " (%s)", RT_NAME_OF(error, rt_failure_errno(failure)));
	else if (event->reject_reason)
		rt_extend(&summary, " (%s)", RT_NAME_OF(reject_reason, event->reject_reason));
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
		return rt_format("the device raised %s",
				 RT_NAME_OF(async_event, event->async_event.event_type));
	case RT_EV_ibv_get_device_list:
		return rt_format("ibv_get_device_list found no device");
	case RT_EV_blocked:
		return rt_format("%s has been blocked for %u s", event->blocked.call.text,
				 event->blocked.seconds);
	case RT_EV_process_stall:
		return rt_format("the process has made no progress for %s",
				 rt_seconds(event->process_stall.waited_ms * RT_NS_PER_MS).text);
	case RT_EV_process_exit:
		return rt_format("the process exited with status %d", event->process_exit.status);
	case RT_EV_child_crashed:
		return rt_format("the child with pid %u was killed by SIGSEGV",
				 event->child_crashed.child);
	case RT_EV_cq_snapshot:
		return rt_format("completions never arrived");
	case RT_EV_check:
		return rt_format("a request failed a check");
	case RT_EV_injected:
		return rt_format("a call was delayed by %s",
				 rt_seconds((int64_t)event->injected.delay_ns).text);
	case RT_EV_datagram:
		return rt_format("a datagram of %s was dropped",
				 rt_counted(event->datagram.length, "byte").text);
	default:
		return rt_format("%s is about to crash", rt_call_name(event->type).text);
	}
}

/* The request that failed, or NULL while it could be any of several. */
static const struct rt_request *guilty_request(const struct rt_failure *failure)
{
	const rt_requests *requests = &failure->requests;

	if (failure->event.type == RT_EV_process_stall || !requests->count)
		return NULL;
	/* A stalled queue lists its requests oldest first, and the oldest holds up the rest. */
	return requests->count == 1 || failure->waited_ms ? requests->item : NULL;
}

static void set_event_values(struct rt_finding *finding, const struct rt_event *event)
{
	const struct rt_ev_completion_error *wc = &event->completion_error;

	if (rt_event_is_return(event->type) || rt_event_is_entry(event->type))
		rt_values(finding, RT_TEXT("call", rt_call_name(event->type).text));
	if (event->error)
		return;
	if (event->type == RT_EV_completion_error)
		rt_values(finding, RT_CONSTANT("status", wc_status, wc->status),
			  RT_NUMBER("vendor_err", wc->vendor_err), RT_NUMBER("wr_id", wc->wr_id));
	else if (event->type == RT_EV_rdma_get_cm_event)
		rt_values(finding, RT_CONSTANT("event", cm_event, event->cm_event.event),
			  RT_SIGNED("event_status", event->cm_event.status));
	else if (event->type == RT_EV_ibv_get_async_event)
		rt_values(finding,
			  RT_CONSTANT("event", async_event, event->async_event.event_type));
	else if (event->type == RT_EV_datagram)
		rt_values(finding, RT_NUMBER("length", event->datagram.length));
	else if (event->type == RT_EV_blocked)
		rt_values(finding, RT_TEXT("call", event->blocked.call.text));
	else if (event->type == RT_EV_process_exit)
		rt_values(finding, RT_SIGNED("exit_status", event->process_exit.status));
}

static void set_symptom_values(struct rt_failure *failure)
{
	const struct rt_request *request = guilty_request(failure);
	const struct rt_ev_firmware_status *firmware = &failure->engine->process.firmware;
	struct rt_finding symptom = { 0 };

	set_event_values(&symptom, &failure->event);
	if (rt_failure_errno(failure) > 0)
		rt_values(&symptom, RT_CONSTANT("errno", error, rt_failure_errno(failure)));
	if (rt_event_layout(failure->event.type) == RT_LAYOUT_cm_event &&
	    failure->event.cm_event.reject_reason)
		rt_values(&symptom,
			  RT_NUMBER("reject_reason", failure->event.cm_event.reject_reason));
	if (rt_failed_vendor_code(failure)->meaning)
		rt_values(&symptom,
			  RT_TEXT("vendor_meaning", rt_failed_vendor_code(failure)->meaning));
	if (firmware->command)
		rt_values(&symptom, RT_CONSTANT("command", devx_command, firmware->command),
			  RT_CONSTANT("firmware_status", firmware_status, firmware->status),
			  RT_NUMBER("syndrome", firmware->syndrome));
	if (failure->waited_ms)
		rt_values(&symptom, RT_NUMBER("waited_ms", failure->waited_ms));
	if (request)
		rt_request_values(&symptom, &request->wr);
	rt_take_symptom_values(&failure->finding, &symptom);
}

void rt_describe_symptom(struct rt_failure *failure)
{
	const struct rt_event *event = &failure->event;
	char **summary = &failure->finding.summary;

	set_place(failure);
	set_symptom_values(failure);
	if (event->error)
		describe_call(failure);
	else if (event->type == RT_EV_completion_error)
		describe_completion(failure);
	else if (event->type == RT_EV_rdma_get_cm_event)
		describe_cm_event(failure);
	else if (event->type == RT_EV_qp_snapshot)
		describe_snapshot(failure);
	else
		rt_set_text(summary, "%s", describe_other(event).text);
}

bool rt_blame_by_flushes(struct rt_failure *failure, const struct rt_ev_qp_snapshot *snapshot)
{
	/* Everything behind the guilty request is flushed, signaled or not. */
	uint64_t index = snapshot->send_posted - snapshot->send_failed;

	if (failure->event.type != RT_EV_completion_error || failure->requests.count < 2 ||
	    !snapshot->exact || failure->event.completion_error.queue != RT_QUEUE_SEND ||
	    rt_completed_with(failure, IBV_WC_WR_FLUSH_ERR))
		return false;
	for (size_t i = 0; i < failure->requests.count; i++) {
		/*
		 * Flushes that are not yet polled would point to an earlier request. So the count
		 * decides only if the CQ is empty, or if there is no earlier candidate.
		 */
		if (failure->requests.item[i].wr.index == index &&
		    (snapshot->cq_drained || (!i && !failure->event.completion_error.unlisted))) {
			rt_blame_request(failure, &failure->requests.item[i]);
			return true;
		}
	}
	return false;
}
