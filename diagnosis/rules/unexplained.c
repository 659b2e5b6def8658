/* Failures that are routine, that the device does not support, or that no other rule explains. */
#include "diagnosis/rules/list.h"

static bool is_unsupported(int error)
{
	return error == EOPNOTSUPP || error == ENOSYS || error == EPROTONOSUPPORT;
}

static bool routine(struct rt_failure *failure, const char *why)
{
	failure->finding.severity = RT_INFO;
	rt_conclude(&failure->finding, RT_CAUSE_CALL_PROBE, RT_LIKELY, "%s.", why);
	return true;
}

bool rt_rule_probe(struct rt_failure *failure)
{
	const struct rt_event *event = &failure->event;
	const struct rt_id *id = rt_failed_id(failure);

	if (is_unsupported(event->error) && strstr(rt_event_name(event->type), "_query_"))
		return routine(failure, "the program asked about an optional feature");
	if (rt_failed_vendor_code(failure)->is_routine)
		return routine(failure,
			       "on this adapter the QP goes on working, and programs send again");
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
bool rt_rule_request_withdrawn(struct rt_failure *failure)
{
	const struct rt_id *id = rt_failed_id(failure);

	return rt_event_layout(failure->event.type) == RT_LAYOUT_reject &&
	       failure->event.error == EINVAL && id && id->passive && !rt_happened(&id->asked) &&
	       routine(failure, "the request was already over, as when its sender gives up");
}

bool rt_rule_unsupported(struct rt_failure *failure)
{
	const struct rt_host *host = &failure->engine->process.host;
	const char *name = rt_failed_device(failure)->name.text;
	const struct rt_ev_host_device *device =
		RT_FIND(host->devices, each, !strcmp(each->device.text, name));
	const char *provider = device ? device->provider.text : "";
	struct rt_text who = rt_format("%s", *name ? name : "the device");

	if (!is_unsupported(failure->event.error))
		return false;
	if (*provider)
		who = rt_format("the %s provider (%s)", provider, name);
	rt_conclude(&failure->finding, RT_CAUSE_UNSUPPORTED, RT_CONFIRMED,
		    "%s does not support %s, or one of the options passed to it.", who.text,
		    rt_event_name(failure->event.type));
	if (*provider)
		rt_values(&failure->finding, RT_TEXT("provider", provider));
	rt_state_fields(failure);
	rt_fix(&failure->finding,
	       "check the device's capabilities first (ibv_query_device_ex, `ibv_devinfo -v`), and "
	       "do without the feature where it is missing.");
	rt_hold_as_probe(failure);
	return rt_hold_for(failure, RT_EXCUSE_CARRIED_ON);
}

/* strerror() may lock and allocate, for its locale. An older libc has nothing that does not. */
static const char *error_words(int error __attribute__((unused)))
{
#if __GLIBC_PREREQ(2, 32)
	if (error > 0)
		return strerrordesc_np(error);
#endif
	return NULL;
}

bool rt_rule_unexplained(struct rt_failure *failure)
{
	const struct rt_event *event = &failure->event;
	const struct rt_qp *qp = rt_failed_qp(failure);
	const char *words = error_words(rt_failure_errno(failure));

	rt_conclude(&failure->finding, RT_CAUSE_UNEXPLAINED, RT_POSSIBLE,
		    "no rule explains this from the recorded facts%s%s.",
		    words ? "; the system's words are: " : "", words ?: "");
	rt_state_requests(failure);
	rt_state_fields(failure);
	rt_fix(&failure->finding, "check these values against the man page, and the kernel log "
				  "(dmesg) for the driver's reason.");

	if (qp && (rt_happened(&qp->broken) || rt_happened(&qp->closed)) && event->error)
		failure->secondary = true;
	/* The request that is being sent when the peer ends the connection can fail like this. */
	if (qp && rt_completed_with(failure, IBV_WC_LOC_QP_OP_ERR) &&
	    rt_failed_adapter(failure)->errors_end_connection)
		failure->secondary = true;
	if (rt_event_layout(event->type) == RT_LAYOUT_post)
		rt_hold_for(failure, RT_EXCUSE_POSTED);
	else if (event->error || event->type == RT_EV_rdma_get_cm_event)
		rt_hold_as_probe(failure);
	return true;
}
