/* Requests that are malformed, and posts that are refused. */
#include "diagnosis/rules/list.h"

#define LARGEST_OPCODE 31 /* with room for those of a newer rdma-core */
#define WRITE_OPCODES (1U << IBV_WR_RDMA_WRITE | 1U << IBV_WR_RDMA_WRITE_WITH_IMM)
#define IMMEDIATE_OPCODES (1U << IBV_WR_SEND_WITH_IMM | 1U << IBV_WR_RDMA_WRITE_WITH_IMM)
/* A program that finds its queue full normally polls, and tries again. */
#define FULL_QUEUE_PATIENCE (10 * RT_NS_PER_SECOND)

static bool was_refused(const struct rt_failure *failure)
{
	return rt_event_layout(failure->event.type) == RT_LAYOUT_post;
}

static const struct rt_srq *failed_srq(const struct rt_failure *failure)
{
	return rt_find(&failure->engine->process, RT_KIND_SRQ, failure->event.subject);
}

static bool too_many_sges(struct rt_failure *failure, const struct rt_qp *qp,
			  const struct rt_ev_request *wr)
{
	const struct rt_srq *srq = failed_srq(failure);
	bool sending = wr->queue == RT_QUEUE_SEND;
	const char *field = srq ? "max_sge" : sending ? "max_send_sge" : "max_recv_sge";
	uint32_t granted;

	if (!was_refused(failure) || (!srq && (!qp || qp->object.created.call == RT_EV_qp_adopted)))
		return false;
	granted = srq ? srq->made.max_sge : sending ? qp->made.max_send_sge : qp->made.max_recv_sge;
	if (wr->num_sge <= granted)
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_TOO_MANY_SGE, RT_CONFIRMED,
		    "num_sge is %u, and the queue was granted a %s of %u.", wr->num_sge, field,
		    granted);
	rt_values(&failure->finding, RT_NUMBER(field, granted));
	rt_fix(&failure->finding,
	       "create the queue with a %s of at least %u, or split the request.", field,
	       wr->num_sge);
	return true;
}

static bool inline_too_long(struct rt_failure *failure, const struct rt_qp *qp,
			    const struct rt_ev_request *wr)
{
	if (!was_refused(failure) || !qp || qp->object.created.call == RT_EV_qp_adopted ||
	    !(wr->send_flags & IBV_SEND_INLINE) || rt_is_read(wr) ||
	    wr->length <= qp->made.max_inline_data)
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_INLINE_TOO_LONG, RT_CONFIRMED,
		    "%s were posted with IBV_SEND_INLINE, and the QP was granted a max_inline_data "
		    "of %u.",
		    rt_counted(wr->length, "byte").text, qp->made.max_inline_data);
	rt_values(&failure->finding, RT_NUMBER("max_inline_data", qp->made.max_inline_data));
	rt_fix(&failure->finding,
	       "drop IBV_SEND_INLINE above %u bytes and use a registered buffer, or ask for more "
	       "max_inline_data.",
	       qp->made.max_inline_data);
	return true;
}

static bool misaligned(struct rt_failure *failure, const struct rt_ev_request *wr)
{
	if (!rt_opcode_in(wr, RT_ATOMIC_OPCODES) || !(wr->remote_addr % RT_ATOMIC_BYTES) ||
	    (failure->event.error != EINVAL && !rt_completed_with(failure, IBV_WC_REM_INV_REQ_ERR)))
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_ATOMIC_MISALIGNED, RT_CONFIRMED,
		    "the atomic's target, 0x%" PRIx64 ", is not aligned to 8 bytes.",
		    wr->remote_addr);
	rt_fix(&failure->finding, "place the counter at a multiple of 8.");
	return true;
}

static bool failed_locally(const struct rt_failure *failure)
{
	return failure->event.error == EINVAL || rt_completed_with(failure, IBV_WC_LOC_LEN_ERR) ||
	       rt_completed_with(failure, IBV_WC_LOC_QP_OP_ERR) ||
	       rt_completed_with(failure, IBV_WC_LOC_PROT_ERR) || rt_flush_may_be_refusal(failure);
}

static const struct rt_ev_port_limits *limits_of(const struct rt_process *process,
						 const struct rt_qp *qp)
{
	return qp ? rt_port_limits(RT_PORT_OF(process, qp)) : NULL;
}

static bool over_mtu(struct rt_failure *failure, const struct rt_qp *qp, uint64_t length)
{
	const struct rt_ev_port_limits *port = limits_of(&failure->engine->process, qp);
	uint32_t mtu = port ? rt_mtu_bytes(port->active_mtu) : 0;

	if (!mtu || qp->made.qp_type != IBV_QPT_UD || length <= mtu)
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_UD_OVER_MTU, RT_CONFIRMED,
		    "a datagram is one packet, and %s do not fit the MTU of %u.",
		    rt_counted(length, "byte").text, mtu);
	rt_evidence(
		&failure->finding,
		"%s port %u has active_mtu %s. Soft-RoCE drops such a send and reports success.",
		port->device.text, port->port_num, RT_NAME_OF(mtu, port->active_mtu));
	rt_values(&failure->finding, RT_NUMBER("mtu", mtu));
	rt_fix(&failure->finding, "send at most %u bytes at a time, or use a connected QP.", mtu);
	return true;
}

bool rt_rule_datagram_over_mtu(struct rt_failure *failure)
{
	failure->finding.severity = RT_WARNING;
	return !rt_finding_on(failure->engine, failure->qp, RT_CAUSE_UD_OVER_MTU) &&
	       over_mtu(failure, rt_failed_qp(failure), failure->event.datagram.length);
}

static bool too_long(struct rt_failure *failure, const struct rt_qp *qp,
		     const struct rt_ev_request *wr)
{
	const struct rt_ev_port_limits *port = limits_of(&failure->engine->process, qp);

	if (wr->queue != RT_QUEUE_SEND || !failed_locally(failure))
		return false;
	if (over_mtu(failure, qp, wr->length))
		return true;
	if (!port || !port->max_msg_sz || wr->length <= port->max_msg_sz ||
	    (rt_failed_adapter(failure)->max_msg_sz_binds_only_sends &&
	     !rt_opcode_in(wr, RT_SEND_OPCODES)))
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_MESSAGE_TOO_LONG, RT_CONFIRMED,
		    "the message has %" PRIu64 " bytes, above the port's max_msg_sz of %u.",
		    wr->length, port->max_msg_sz);
	rt_values(&failure->finding, RT_NUMBER("max_msg_sz", port->max_msg_sz));
	rt_fix(&failure->finding, "split it into requests of at most %u bytes.", port->max_msg_sz);
	return true;
}

static const char *flaw_of(const struct rt_qp *qp, const struct rt_ev_request *wr)
{
	if (wr->queue == RT_QUEUE_RECV)
		return qp->made.srq
			       ? "a QP with an SRQ takes its receives only from ibv_post_srq_recv"
			       : NULL;
	if (wr->queue == RT_QUEUE_SEND && wr->opcode > LARGEST_OPCODE)
		return "the opcode is none that exists, as in a request that was never initialised";
	if (qp->made.qp_type == IBV_QPT_UD && rt_opcode_in(wr, WRITE_OPCODES | RT_READ_OPCODES))
		return "a UD QP can only send; it has no RDMA or atomic operations";
	if (qp->made.qp_type == IBV_QPT_UC && rt_is_read(wr))
		return "a UC QP has no reads or atomics";
	if (rt_is_read(wr) && wr->send_flags & IBV_SEND_INLINE)
		return "IBV_SEND_INLINE is only for sends and writes";
	if (rt_opcode_in(wr, RT_ATOMIC_OPCODES) && wr->length < RT_ATOMIC_BYTES)
		return "an atomic needs a local buffer of 8 bytes";
	return NULL;
}

static bool invalid(struct rt_failure *failure, const struct rt_qp *qp,
		    const struct rt_ev_request *wr)
{
	const struct rt_adapter *adapter = rt_failed_adapter(failure);

	if (!qp || !failed_locally(failure))
		return false;
	if (flaw_of(qp, wr))
		rt_conclude(&failure->finding, RT_CAUSE_INVALID_REQUEST, RT_CONFIRMED, "%s.",
			    flaw_of(qp, wr));
	else if (adapter->lacks_atomics_and_immediate &&
		 rt_opcode_in(wr, RT_ATOMIC_OPCODES | IMMEDIATE_OPCODES))
		rt_conclude(&failure->finding, RT_CAUSE_INVALID_REQUEST, RT_CONFIRMED,
			    "%s has no atomics and no immediate data.", adapter->name);
	else
		return false;
	rt_values(&failure->finding, RT_CONSTANT("qp_type", qp_type, qp->made.qp_type));
	rt_fix(&failure->finding,
	       "change the request, or the kind of QP; ibv_post_send(3) has the table.");
	return true;
}

bool rt_rule_malformed_request(struct rt_failure *failure)
{
	const struct rt_qp *qp = rt_failed_qp(failure);

	if (!was_refused(failure) && failure->event.type != RT_EV_completion_error)
		return false;
	RT_EACH_ITEM(request, *rt_suspects(failure)) {
		const struct rt_ev_request *wr = &request->wr;

		if (too_many_sges(failure, qp, wr) || inline_too_long(failure, qp, wr) ||
		    misaligned(failure, wr) || too_long(failure, qp, wr) ||
		    invalid(failure, qp, wr)) {
			rt_blame_request(failure, request);
			rt_state_requests(failure);
			return !was_refused(failure) || rt_soften_by(failure, RT_EXCUSE_POSTED);
		}
	}
	return false;
}

/* Some devices refuse a post on a closed connection. The others accept it, and flush it. */
static bool posted_too_late(struct rt_failure *failure, const struct rt_qp *qp)
{
	if (failure->event.error != ENOTCONN || !rt_happened(&qp->closed) ||
	    rt_happened(&qp->broken))
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_POST_WRONG_STATE, RT_CONFIRMED,
		    "the program had already closed the connection, in %s at %s.",
		    rt_call_name(qp->closed.call).text,
		    rt_site_text(failure->engine, &qp->closed.site).text);
	rt_cite(&failure->finding, "where it was closed", failure->engine, &qp->closed.site);
	rt_state_requests(failure);
	rt_values(&failure->finding, RT_TEXT("closed_by", rt_call_name(qp->closed.call).text));
	rt_fix(&failure->finding, "stop posting before closing the connection.");
	failure->secondary = true;
	return rt_hold_for(failure, RT_EXCUSE_CARRIED_ON);
}

bool rt_rule_post_too_early(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_qp *qp = rt_failed_qp(failure);
	const struct rt_id *id = rt_failed_id(failure);
	struct rt_finding *finding = &failure->finding;
	bool sending = failure->event.type != RT_EV_ibv_post_recv;
	int state = rt_qp_state(process, qp), needed = sending ? IBV_QPS_RTS : IBV_QPS_INIT;

	if (!was_refused(failure) || !qp)
		return false;
	if (state < needed)
		rt_conclude(finding, RT_CAUSE_POST_WRONG_STATE, RT_CONFIRMED,
			    "the QP is in %s, and %s can be posted only from %s on.",
			    RT_NAME_OF(qp_state, state), sending ? "sends" : "receives",
			    RT_NAME_OF(qp_state, needed));
	else if (sending && rt_failed_adapter(failure)->cm_moves_qps &&
		 (!id || !rt_happened(&id->established)) && !rt_happened(&qp->broken))
		rt_conclude(finding, RT_CAUSE_POST_WRONG_STATE,
			    id && rt_happened(&id->asked) ? RT_LIKELY : RT_CONFIRMED,
			    "the QP is not connected yet, and sends can be posted only from "
			    "IBV_QPS_RTS on.");
	else
		return posted_too_late(failure, qp);
	if (state < needed)
		rt_values(finding, RT_CONSTANT("qp_state", qp_state, state));
	rt_values(finding, RT_CONSTANT("needed_state", qp_state, needed));
	rt_state_requests(failure);
	if (id)
		rt_fix(finding, "post sends only after RDMA_CM_EVENT_ESTABLISHED.");
	else
		rt_fix(finding,
		       "move the QP to %s first, and check the result of each ibv_modify_qp.",
		       RT_NAME_OF(qp_state, needed));
	failure->secondary = true;
	return rt_soften_by(failure, RT_EXCUSE_POSTED);
}

static bool state_unsignaled_run(struct rt_failure *failure, uint32_t depth)
{
	rt_conclude(&failure->finding, RT_CAUSE_UNSIGNALED_OVERFLOW, RT_CONFIRMED,
		    "the last %s were all unsignaled, and they fill the send queue's %u slots.",
		    rt_counted(failure->event.post.unsignaled, "request").text, depth);
	rt_evidence(&failure->finding, "an adapter frees slots only when a later, signaled "
				       "request's completion is polled.");
	rt_values(&failure->finding, RT_NUMBER("unsignaled", failure->event.post.unsignaled),
		  RT_NUMBER("max_send_wr", depth));
	rt_fix(&failure->finding,
	       "set IBV_SEND_SIGNALED on at least one request in every %u, and poll for it.",
	       depth / 2 ?: 1);
	return rt_soften_by(failure, RT_EXCUSE_POSTED);
}

bool rt_rule_queue_full(struct rt_failure *failure)
{
	const struct rt_ev_post *post = &failure->event.post;
	const struct rt_qp *qp = rt_failed_qp(failure);
	const struct rt_srq *srq = failed_srq(failure);
	bool sending = !srq && failure->event.type != RT_EV_ibv_post_recv;
	struct rt_finding *finding = &failure->finding;
	const char *field = srq ? "max_wr" : sending ? "max_send_wr" : "max_recv_wr";
	const char *queue = srq ? "SRQ" : sending ? "send queue" : "receive queue";
	uint64_t outstanding = post->outstanding, polled;
	uint32_t depth;

	/* Soft-RoCE's ibv_wr_* calls say ENOSPC. */
	if (!was_refused(failure) || (!qp && !srq) ||
	    (failure->event.error != ENOMEM && failure->event.error != ENOSPC))
		return false;
	depth = srq ? srq->made.max_wr : sending ? qp->made.max_send_wr : qp->made.max_recv_wr;
	if (srq)
		outstanding = post->accepted < depth ? post->accepted : depth;
	/* A batch is refused whole, so its own requests count. */
	if (failure->event.type == RT_EV_ibv_wr_complete && outstanding < depth)
		outstanding += failure->requests.count;
	if (sending && depth && post->unsignaled >= depth && qp->snapshot.exact)
		return state_unsignaled_run(failure, depth);
	rt_conclude(finding, RT_CAUSE_QUEUE_FULL, outstanding >= depth ? RT_CONFIRMED : RT_LIKELY,
		    "the %s is full: %s outstanding, and its depth is %u.", queue,
		    rt_counted(outstanding, "request").text, depth);
	if (qp) {
		polled = sending ? qp->snapshot.send_completed : qp->snapshot.recv_completed;
		rt_evidence(finding, "%" PRIu64 " were posted, and %s polled.", post->accepted,
			    rt_counted(polled, "completion").text);
	}
	rt_values(finding, RT_NUMBER("outstanding", outstanding), RT_NUMBER(field, depth));
	rt_fix(finding, "poll for completions before posting more, or raise %s.", field);
	rt_hold_for(failure, RT_EXCUSE_POSTED);
	failure->patience = FULL_QUEUE_PATIENCE;
	failure->secondary = true;
	return true;
}
