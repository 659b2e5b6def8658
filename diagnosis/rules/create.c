/* Objects that are too large for the device, or that it does not have. */
#include "diagnosis/rules/list.h"

/* No adapter is known to take more inline data than this. */
#define ANY_ADAPTER_INLINE 1024

static bool over(struct rt_failure *failure, const char *field, int64_t value,
		 const char *limit_name, int64_t limit)
{
	if (limit <= 0 || value <= limit)
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_OVER_DEVICE_LIMIT, RT_CONFIRMED,
		    "%s is %" PRId64 ", above the device's limit of %" PRId64 ".",
		    strcmp(field, "num_qps") ? field : "the number of QPs", value, limit);
	rt_evidence(&failure->finding, "%s of %s is %" PRId64 ".", limit_name,
		    rt_failed_device(failure)->name.text, limit);
	rt_values(&failure->finding, RT_TEXT("field", field), RT_NUMBER(field, value),
		  RT_NUMBER("limit", limit));
	rt_fix(&failure->finding, "ask for at most %" PRId64 ".", limit);
	return true;
}

static bool inline_too_large(struct rt_failure *failure, const struct rt_ev_device *device)
{
	uint32_t asked = failure->event.create_qp.max_inline_data;
	uint32_t limit = rt_adapter_of(device)->max_inline_data;
	struct rt_finding *finding = &failure->finding;

	if (limit)
		return over(failure, "max_inline_data", asked, "the inline limit", limit);
	if (!asked || failure->event.error != EINVAL)
		return false;
	rt_conclude(finding, RT_CAUSE_OVER_DEVICE_LIMIT,
		    asked > ANY_ADAPTER_INLINE ? RT_LIKELY : RT_POSSIBLE,
		    "max_inline_data is %u, which may be more than %s takes.", asked,
		    device->name.text);
	rt_evidence(finding,
		    "the other sizes are within the device's limits, and no query gives this one.");
	rt_values(finding, RT_TEXT("field", "max_inline_data"),
		  RT_NUMBER("max_inline_data", asked));
	if (finding->confidence == RT_POSSIBLE)
		rt_candidate(finding, "inline data and SGEs make each request so large that "
				      "max_send_wr of them do not fit.");
	rt_fix(finding,
	       "try max_inline_data 0; if that works, search for the largest value that does.");
	return true;
}

static bool qp_too_large(struct rt_failure *failure, const struct rt_ev_device *device)
{
	const struct rt_ev_create_qp *qp = &failure->event.create_qp;
	const struct rt_process *process = &failure->engine->process;
	size_t alive = RT_COUNT_ALIVE(struct rt_object, other, process, RT_KIND_QP,
				      rt_device_of(process, other) == device);

	return over(failure, "max_send_wr", qp->max_send_wr, "max_qp_wr", device->max_qp_wr) ||
	       over(failure, "max_send_sge", qp->max_send_sge, "max_sge", device->max_sge) ||
	       (!qp->srq &&
		(over(failure, "max_recv_wr", qp->max_recv_wr, "max_qp_wr", device->max_qp_wr) ||
		 over(failure, "max_recv_sge", qp->max_recv_sge, "max_sge", device->max_sge))) ||
	       over(failure, "num_qps", alive + 1, "max_qp", device->max_qp) ||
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
	return (failure->event.error == EINVAL || failure->event.error == ENOMEM) &&
	       too_large(failure, rt_failed_device(failure)) &&
	       rt_hold_for(failure, RT_EXCUSE_RETRY);
}
