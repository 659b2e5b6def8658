/* Refused state changes and attributes. The masks are those of the InfiniBand specification. */
#include "diagnosis/rules/list.h"

#define PATH_BITS (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
#define RETRY_BITS (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)
#define LARGEST_TIMER 31
#define LARGEST_RETRY_COUNT 7
#define LARGEST_QP_NUM 0xffffff

struct masks {
	uint32_t required, optional;
};

static bool is_legal(int from, int to)
{
	switch (to) {
	case IBV_QPS_RESET:
		return true;
	case IBV_QPS_INIT:
		return from == IBV_QPS_RESET || from == IBV_QPS_INIT;
	case IBV_QPS_RTR:
		return from == IBV_QPS_INIT;
	case IBV_QPS_RTS:
		return from >= IBV_QPS_RTR && from <= IBV_QPS_SQE;
	case IBV_QPS_SQD:
		return from == IBV_QPS_RTS || from == IBV_QPS_SQD;
	default:
		return to == IBV_QPS_ERR && from != IBV_QPS_RESET;
	}
}

static int target_of(const struct rt_ev_modify_qp *call, int from)
{
	return call->attr_mask & IBV_QP_STATE ? call->qp_state : from;
}

/* IBV_QPS_UNKNOWN unless this is a refused ibv_modify_qp on a QP whose state is known. */
static int state_before(const struct rt_failure *failure)
{
	if (failure->event.type != RT_EV_ibv_modify_qp || failure->event.error != EINVAL)
		return IBV_QPS_UNKNOWN;
	return rt_qp_state(&failure->engine->process, rt_failed_qp(failure));
}

bool rt_rule_iwarp_without_cm(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_event *event = &failure->event;
	const struct rt_qp *qp = rt_failed_qp(failure);

	if (event->type != RT_EV_ibv_modify_qp || !qp ||
	    !rt_failed_adapter(failure)->cm_moves_qps ||
	    (event->modify_qp.qp_state != IBV_QPS_RTR &&
	     event->modify_qp.qp_state != IBV_QPS_RTS) ||
	    process->newest[RT_KIND_ID] || !rt_sequence_unbroken(process))
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_IWARP_NEEDS_CM, RT_CONFIRMED,
		    "%s is an iWARP device, whose QPs only rdma_cm can connect.",
		    rt_failed_device(failure)->name.text);
	rt_evidence(&failure->finding,
		    "the program tried to move QP 0x%x to %s itself, and has no rdma_cm id. iWARP "
		    "runs on a TCP connection, which only rdma_connect and rdma_accept make.",
		    qp->made.qp_num, RT_NAME_OF(qp_state, event->modify_qp.qp_state));
	rt_values(&failure->finding, RT_CONSTANT("qp_state", qp_state, event->modify_qp.qp_state));
	rt_fix(&failure->finding,
	       "connect with rdma_cm (perftest takes -R), or use a RoCE or InfiniBand device.");
	return rt_hold_for(failure, RT_EXCUSE_FALLBACK);
}

bool rt_rule_bad_transition(struct rt_failure *failure)
{
	const struct rt_ev_modify_qp *call = &failure->event.modify_qp;
	int from = state_before(failure), to = target_of(call, from);
	struct rt_finding *finding = &failure->finding;

	if (from == IBV_QPS_UNKNOWN || is_legal(from, to) || !(call->attr_mask & IBV_QP_STATE))
		return false;
	rt_conclude(finding, RT_CAUSE_BAD_TRANSITION, RT_CONFIRMED,
		    "a QP cannot move from %s to %s.", RT_NAME_OF(qp_state, from),
		    RT_NAME_OF(qp_state, to));
	rt_values(finding, RT_CONSTANT("cur_qp_state", qp_state, from),
		  RT_CONSTANT("qp_state", qp_state, to));
	if (rt_failed_qp(failure)->id)
		rt_evidence(finding,
			    "this QP belongs to an rdma_cm id, which makes the moves itself.");
	else
		rt_evidence(finding,
			    "the order is RESET, INIT, RTR, RTS, each with its own ibv_modify_qp.");
	if (to == IBV_QPS_ERR)
		rt_fix(finding, "leave it out: a QP that was never set up has nothing to flush.");
	else if (from < to && from < IBV_QPS_RTS)
		rt_fix(finding, "move it to %s first, and check that call's result.",
		       RT_NAME_OF(qp_state, from + 1));
	else
		rt_fix(finding, "leave this step out, or start again from IBV_QPS_RESET.");
	failure->secondary = from == IBV_QPS_ERR;
	/* Clean-up code moves every QP to ERR, whatever became of it. */
	if (to == IBV_QPS_ERR)
		finding->severity = RT_INFO;
	return rt_soften_by(failure, RT_EXCUSE_RETRY);
}

/* The attr_mask bits that this move requires and allows. False if they are not known. */
static bool masks_for(int type, int from, int to, struct masks *masks)
{
	bool datagram = type == IBV_QPT_UD,
	     responds = type == IBV_QPT_RC || type == IBV_QPT_XRC_RECV;
	bool requests = type == IBV_QPT_RC || type == IBV_QPT_XRC_SEND;
	uint32_t key = datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
	uint32_t initial = IBV_QP_PKEY_INDEX | IBV_QP_PORT | key;
	uint32_t running = IBV_QP_CUR_STATE | key |
			   (datagram ? 0 : IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE) |
			   (responds ? IBV_QP_MIN_RNR_TIMER : 0);

	if (!datagram && !responds && !requests && type != IBV_QPT_UC)
		return false;
	if (to == IBV_QPS_RESET || to == IBV_QPS_ERR)
		*masks = (struct masks){ 0, 0 };
	else if (to == IBV_QPS_INIT)
		*masks = (struct masks){ from == IBV_QPS_RESET ? initial : 0, initial };
	else if (to == IBV_QPS_RTR && from == IBV_QPS_INIT)
		*masks = (struct masks){
			(datagram ? 0 : PATH_BITS) |
				(responds ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0),
			IBV_QP_PKEY_INDEX | key | (datagram ? 0 : IBV_QP_ALT_PATH)
		};
	else if (to == IBV_QPS_RTS && from == IBV_QPS_RTR)
		*masks = (struct masks){ IBV_QP_SQ_PSN | (requests   ? RETRY_BITS
							  : responds ? IBV_QP_TIMEOUT
								     : 0),
					 running };
	else if (to == IBV_QPS_RTS)
		*masks = (struct masks){ 0, running | IBV_QP_RATE_LIMIT };
	else
		return false;
	return true;
}

bool rt_rule_attr_mask(struct rt_failure *failure)
{
	const struct rt_ev_modify_qp *call = &failure->event.modify_qp;
	int from = state_before(failure), to = target_of(call, from);
	struct rt_finding *finding = &failure->finding;
	uint32_t missing, extra;
	struct masks masks;
	int type;

	if (from == IBV_QPS_UNKNOWN)
		return false;
	type = rt_failed_qp(failure)->made.qp_type;
	if (!(call->attr_mask & IBV_QP_STATE) && from < IBV_QPS_RTS &&
	    masks_for(type, from, from + 1, &masks) && masks.required &&
	    (call->attr_mask & masks.required) == masks.required)
		to = from + 1; /* the call has that move's attributes, and lacks IBV_QP_STATE */
	if (!masks_for(type, from, to, &masks))
		return false;
	missing = (masks.required | (to != from ? IBV_QP_STATE : 0)) & ~call->attr_mask;
	extra = call->attr_mask & ~(masks.required | masks.optional | IBV_QP_STATE);
	if (!missing && !extra)
		return false;

	rt_conclude(finding, RT_CAUSE_ATTR_MASK, RT_CONFIRMED,
		    "the mask %s %s, for %s from %s to %s.", missing ? "lacks" : "must not have",
		    rt_flags(rt_qp_attr_mask_names, missing ?: extra).text,
		    RT_NAME_OF(qp_type, type), RT_NAME_OF(qp_state, from),
		    RT_NAME_OF(qp_state, to));
	if (missing && extra)
		rt_evidence(finding, "it also has %s, which this move does not take.",
			    rt_flags(rt_qp_attr_mask_names, extra).text);
	rt_evidence(finding, "the mask was 0x%x. Extra bits fail just as missing ones do.",
		    call->attr_mask);
	rt_values(finding, RT_CONSTANT("qp_type", qp_type, type),
		  RT_CONSTANT("cur_qp_state", qp_state, from),
		  RT_CONSTANT("qp_state", qp_state, to), RT_NUMBER("attr_mask", call->attr_mask),
		  RT_NUMBER("missing_mask", missing), RT_NUMBER("extra_mask", extra));
	rt_fix(finding, "pass %s.",
	       rt_flags(rt_qp_attr_mask_names,
			masks.required | IBV_QP_STATE | (call->attr_mask & masks.optional))
		       .text);
	return rt_soften_by(failure, RT_EXCUSE_RETRY);
}

static bool outside(struct rt_failure *failure, const char *field, uint32_t value, uint32_t least,
		    uint32_t most, const char *why)
{
	if (value >= least && value <= most)
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_ATTR_OUT_OF_RANGE, RT_CONFIRMED,
		    "%s is %u, outside the range from %u to %u.", field, value, least, most);
	rt_evidence(&failure->finding, "the limit is %s.", why);
	rt_values(&failure->finding, RT_TEXT("field", field), RT_NUMBER(field, value),
		  RT_NUMBER("minimum", least), RT_NUMBER("limit", most));
	if (least == most)
		rt_fix(&failure->finding, "set %s to %u.", field, most);
	else
		rt_fix(&failure->finding, "set %s to a value from %u to %u.", field, least, most);
	return rt_soften_by(failure, RT_EXCUSE_RETRY);
}

static bool no_such_port(struct rt_failure *failure, const char *field, uint32_t number)
{
	const struct rt_ev_device *device = rt_failed_device(failure);

	return device->phys_port_cnt &&
	       outside(failure, field, number, 1, device->phys_port_cnt,
		       rt_format("the number of ports that %s has; they count from 1",
				 device->name.text)
			       .text);
}

static bool mtu_above(struct rt_failure *failure, int limit, const char *name)
{
	int mtu = failure->event.modify_qp.path_mtu;

	if (!rt_mtu_bytes(limit) ||
	    !outside(failure, "path_mtu", mtu, IBV_MTU_256, limit,
		     rt_format("the port's %s, %s", name, RT_NAME_OF(mtu, limit)).text))
		return false;
	if (rt_mtu_bytes(mtu))
		rt_evidence(&failure->finding, "path_mtu %d is %s.", mtu, RT_NAME_OF(mtu, mtu));
	rt_fix(&failure->finding,
	       "pass the port's active_mtu. It is an enum ibv_mtu, not a number of bytes.");
	return true;
}

static struct rt_ev_port_limits limits_of_port(const struct rt_failure *failure)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	uint32_t number = failure->event.modify_qp.port_num ?: qp ? qp->attr.port_num : 0;
	const struct rt_ev_port_limits *limits = rt_port_limits(
		&failure->engine->process.host, rt_failed_device(failure)->name.text, number);

	return limits ? *limits : (struct rt_ev_port_limits){ 0 };
}

/* Every driver refuses these. */
static bool breaks_hard_limit(struct rt_failure *failure)
{
	const struct rt_ev_modify_qp *call = &failure->event.modify_qp;
	const struct rt_ev_device *device = rt_failed_device(failure);
	struct rt_ev_port_limits port = limits_of_port(failure);
	uint32_t mask = call->attr_mask;

	return (mask & IBV_QP_PORT && no_such_port(failure, "port_num", call->port_num)) ||
	       (mask & IBV_QP_AV && no_such_port(failure, "ah_attr.port_num", call->ah_port_num)) ||
	       (mask & IBV_QP_AV && port.port_num &&
		outside(failure, "ah_attr.port_num", call->ah_port_num, port.port_num,
			port.port_num, "the QP's own port")) ||
	       (mask & IBV_QP_PATH_MTU && mtu_above(failure, port.max_mtu, "max_mtu")) ||
	       (mask & IBV_QP_MAX_QP_RD_ATOMIC && device->max_qp_init_rd_atom > 0 &&
		outside(failure, "max_rd_atomic", call->max_rd_atomic, 0,
			device->max_qp_init_rd_atom, "the device's max_qp_init_rd_atom")) ||
	       (mask & IBV_QP_TIMEOUT &&
		outside(failure, "timeout", call->timeout, 0, LARGEST_TIMER,
			"that of a 5-bit exponent: the wait is 4.096 us times 2 to that power"));
}

bool rt_rule_attr_out_of_range(struct rt_failure *failure)
{
	const struct rt_event *event = &failure->event;

	if (event->error != EINVAL)
		return false;
	if (event->type == RT_EV_ibv_query_port)
		return no_such_port(failure, "port_num", event->query_port.port_num) &&
		       rt_hold_for(failure, RT_EXCUSE_FALLBACK);
	return (event->type == RT_EV_ibv_create_ah &&
		no_such_port(failure, "port_num", event->create_ah.port_num)) ||
	       (event->type == RT_EV_ibv_modify_qp && breaks_hard_limit(failure));
}

/* Some drivers accept these, so they are the cause only if nothing else is. */
bool rt_rule_attr_doubtful(struct rt_failure *failure)
{
	const struct rt_ev_modify_qp *call = &failure->event.modify_qp;
	const struct rt_ev_device *device = rt_failed_device(failure);
	struct rt_ev_port_limits port;

	if (failure->event.type != RT_EV_ibv_modify_qp || failure->event.error != EINVAL)
		return false;
	port = limits_of_port(failure);
	if (!((device->max_qp_rd_atom > 0 &&
	       outside(failure, "max_dest_rd_atomic", call->max_dest_rd_atomic, 0,
		       device->max_qp_rd_atom, "the device's max_qp_rd_atom")) ||
	      (port.pkey_tbl_len && outside(failure, "pkey_index", call->pkey_index, 0,
					    port.pkey_tbl_len - 1, "the port's P_Key table")) ||
	      outside(failure, "retry_cnt", call->retry_cnt, 0, LARGEST_RETRY_COUNT,
		      "that of a 3-bit field") ||
	      outside(failure, "rnr_retry", call->rnr_retry, 0, LARGEST_RETRY_COUNT,
		      "that of a 3-bit field") ||
	      outside(failure, "min_rnr_timer", call->min_rnr_timer, 0, LARGEST_TIMER,
		      "that of a 5-bit field") ||
	      outside(failure, "dest_qp_num", call->dest_qp_num, 0, LARGEST_QP_NUM,
		      "that of a 24-bit field") ||
	      (call->attr_mask & IBV_QP_PATH_MTU &&
	       mtu_above(failure, port.active_mtu, "active_mtu"))))
		return false;
	failure->finding.confidence = RT_LIKELY;
	return true;
}
