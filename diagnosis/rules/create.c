/* Objects that are too large for the device, or that it does not have. */
#include <string.h>

#include "diagnosis/rules/rules.h"

/* No query gives the inline limit. These are the drivers' own, and one that no adapter exceeds. */
#define SOFT_ROCE_INLINE 512
#define SOFT_IWARP_INLINE 80
#define ANY_ADAPTER_INLINE 1024

const struct rt_ev_device *rt_device_called(const struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_event *event = &failure->event;
	const struct rt_object *object = rt_find_any(process, event->subject);

	if (!object && rt_event_layout(event->type) == RT_LAYOUT_create_qp)
		object = rt_find(process, RT_KIND_DEVICE, event->create_qp.context);
	return rt_device_of(process, object);
}

static bool over(struct rt_failure *failure, const char *field, int64_t value,
		 const char *limit_name, int64_t limit)
{
	if (limit <= 0 || value <= limit)
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_OVER_DEVICE_LIMIT, RT_CONFIRMED,
		    "%s is %" PRId64 ", above the device's limit of %" PRId64 ".", field, value,
		    limit);
	rt_evidence(&failure->finding, "%s of %s is %" PRId64 ".", limit_name,
		    rt_device_called(failure)->name.text, limit);
	rt_fix(&failure->finding, "ask for at most %" PRId64 ".", limit);
	return true;
}

static bool inline_too_large(struct rt_failure *failure, const struct rt_ev_device *device)
{
	uint32_t asked = failure->event.create_qp.max_inline_data;
	struct rt_finding *finding = &failure->finding;

	if (rt_is_soft_roce(device) || rt_is_soft_iwarp(device))
		return over(failure, "max_inline_data", asked, "the inline limit",
			    rt_is_soft_roce(device) ? SOFT_ROCE_INLINE : SOFT_IWARP_INLINE);
	if (!asked || failure->event.error != EINVAL)
		return false;
	rt_conclude(finding, RT_CAUSE_OVER_DEVICE_LIMIT,
		    asked > ANY_ADAPTER_INLINE ? RT_LIKELY : RT_POSSIBLE,
		    "max_inline_data is %u, which may be more than %s takes.", asked,
		    device->name.text);
	rt_evidence(finding,
		    "the other sizes are within the device's limits, and no query gives this one.");
	if (finding->confidence == RT_POSSIBLE)
		rt_add_line(&finding->alternatives, "inline data and SGEs make each request so "
						    "large that max_send_wr of them do not fit.");
	rt_fix(finding,
	       "try max_inline_data 0; if that works, search for the largest value that does.");
	return true;
}

static bool qp_too_large(struct rt_failure *failure, const struct rt_ev_device *device)
{
	const struct rt_ev_create_qp *qp = &failure->event.create_qp;
	int64_t alive = 0;

	RT_EACH_OBJECT(const struct rt_object, other, &failure->engine->process, RT_KIND_QP)
		alive +=
			rt_alive(other) && rt_device_of(&failure->engine->process, other) == device;
	return over(failure, "max_send_wr", qp->max_send_wr, "max_qp_wr", device->max_qp_wr) ||
	       over(failure, "max_send_sge", qp->max_send_sge, "max_sge", device->max_sge) ||
	       (!qp->srq &&
		(over(failure, "max_recv_wr", qp->max_recv_wr, "max_qp_wr", device->max_qp_wr) ||
		 over(failure, "max_recv_sge", qp->max_recv_sge, "max_sge", device->max_sge))) ||
	       over(failure, "the number of QPs", alive + 1, "max_qp", device->max_qp) ||
	       inline_too_large(failure, device);
}

static bool too_large(struct rt_failure *failure, const struct rt_ev_device *device)
{
	const struct rt_event *event = &failure->event;

	switch (rt_event_layout(event->type)) {
	case RT_LAYOUT_create_qp:
		return qp_too_large(failure, device);
	case RT_LAYOUT_create_cq:
		return over(failure, "cqe", event->create_cq.cqe, "max_cqe", device->max_cqe) ||
		       over(failure, "comp_vector", event->create_cq.comp_vector,
			    "the last completion vector", device->num_comp_vectors - 1);
	case RT_LAYOUT_resize_cq:
		return over(failure, "cqe", event->resize_cq.cqe, "max_cqe", device->max_cqe);
	case RT_LAYOUT_create_srq:
		return over(failure, "max_wr", event->create_srq.max_wr, "max_srq_wr",
			    device->max_srq_wr) ||
		       over(failure, "max_sge", event->create_srq.max_sge, "max_srq_sge",
			    device->max_srq_sge);
	case RT_LAYOUT_reg_mr:
		return !(event->reg_mr.access & IBV_ACCESS_ON_DEMAND) &&
		       over(failure, "length", (int64_t)event->reg_mr.length, "max_mr_size",
			    (int64_t)device->max_mr_size);
	default:
		return false;
	}
}

bool rt_rule_over_device_limit(struct rt_failure *failure)
{
	if ((failure->event.error != EINVAL && failure->event.error != ENOMEM) ||
	    !too_large(failure, rt_device_called(failure)))
		return false;
	rt_hold_for(failure, RT_EXCUSE_RETRY);
	return true;
}

bool rt_is_unsupported(int error)
{
	return error == EOPNOTSUPP || error == ENOSYS || error == EPROTONOSUPPORT;
}

bool rt_rule_unsupported(struct rt_failure *failure)
{
	const struct rt_host *host = &failure->engine->process.host;
	const char *name = rt_device_called(failure)->name.text;
	const struct rt_ev_host_device *device =
		RT_FIND(host->devices, each, !strcmp(each->device.text, name));
	struct rt_text who = rt_format("%s", *name ? name : "the device");

	if (!rt_is_unsupported(failure->event.error))
		return false;
	if (device && device->provider.text[0])
		who = rt_format("the %s provider (%s)", device->provider.text, name);
	rt_conclude(&failure->finding, RT_CAUSE_UNSUPPORTED, RT_CONFIRMED,
		    "%s does not support %s, or one of the options passed to it.", who.text,
		    rt_event_name(failure->event.type));
	rt_state_fields(failure);
	rt_fix(&failure->finding,
	       "check the device's capabilities first (ibv_query_device_ex, `ibv_devinfo -v`), and "
	       "do without the feature where it is missing.");
	rt_hold_for(failure, RT_EXCUSE_CARRIED_ON);
	return true;
}
