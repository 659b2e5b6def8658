/* Decides from what a program does whether a failure did any harm. */
#include "diagnosis/engine/failure.h"
#include "tracepoints/address.h"

/* A program that lives this long after a failure did not die of it. */
#define SURVIVED_NS (5 * RT_NS_PER_SECOND)
#define MOVED_ON_NS (3 * RT_NS_PER_SECOND)

bool rt_soften_by(struct rt_failure *failure, enum rt_excuse excuse)
{
	failure->excuse = excuse;
	return true;
}

bool rt_hold_for(struct rt_failure *failure, enum rt_excuse excuse)
{
	failure->held = true;
	/* These two are settled by what the program does next, however long that takes. */
	failure->patience = excuse == RT_EXCUSE_FALLBACK || excuse == RT_EXCUSE_CARRIED_ON
				    ? SURVIVED_NS + 2 * RT_NS_PER_SECOND
				    : RT_NS_PER_SECOND;
	return rt_soften_by(failure, excuse);
}

/* What no RDMA program can do without, unless it can get it in another way. */
static bool is_essential(const struct rt_event *event)
{
	switch (rt_event_layout(event->type)) {
	case RT_LAYOUT_reg_mr:
		return (event->reg_mr.kind == RT_MR_MEMORY || event->reg_mr.kind == RT_MR_DMABUF) &&
		       !(event->reg_mr.access & IBV_ACCESS_ON_DEMAND);
	case RT_LAYOUT_create_qp: /* DC and the like are asked for, to see whether they are there */
		return event->create_qp.qp_type != IBV_QPT_DRIVER || event->create_qp.max_send_wr;
	case RT_LAYOUT_alloc_pd:
		return event->type == RT_EV_ibv_alloc_pd;
	case RT_LAYOUT_open_device:
		return event->type != RT_EV_mlx5dv_open_device;
	case RT_LAYOUT_create_object:
	case RT_LAYOUT_alloc_mw:
	case RT_LAYOUT_devx:
	case RT_LAYOUT_on_context:
	case RT_LAYOUT_on_object:
	case RT_LAYOUT_on_pd:
		return rt_event_destroys(event->type);
	default:
		return event->type != RT_EV_ibv_set_ece && event->type != RT_EV_ibv_query_ece &&
		       event->type != RT_EV_ibv_modify_cq &&
		       event->type != RT_EV_ibv_modify_qp_rate_limit;
	}
}

bool rt_hold_as_probe(struct rt_failure *failure)
{
	failure->quiet = !is_essential(&failure->event);
	return rt_hold_for(failure, failure->quiet ? RT_EXCUSE_CARRIED_ON : RT_EXCUSE_RETRY);
}

/*
 * A held failure that is excused was routine, and becomes info. One that was not held was a real
 * mistake that the job survived, and becomes a warning.
 */
static void excuse(struct rt_failure *failure, const char *why)
{
	struct rt_finding *finding = &failure->finding;

	failure->excuse = RT_EXCUSE_NONE;
	if (failure->engine->on_excuse)
		failure->engine->on_excuse(failure);
	if (!failure->held) {
		finding->severity = finding->severity == RT_INFO ? RT_INFO : RT_WARNING;
		rt_evidence(finding, "%s.", why);
		return;
	}
	finding->severity = RT_INFO;
	rt_conclude(finding, RT_CAUSE_CALL_PROBE, RT_LIKELY, "%s, so this did no harm.", why);
}

static bool is_retry(const struct rt_event *failed, const struct rt_event *event)
{
	enum rt_layout layout = rt_event_layout(failed->type);
	bool same_site = failed->site.caller == event->site.caller;
	bool soon = event->tid == failed->tid && event->time - failed->time < RT_NS_PER_SECOND;

	if (!rt_event_is_return(event->type) || rt_event_layout(event->type) != layout ||
	    rt_is_failure(event))
		return false;
	switch (layout) {
	case RT_LAYOUT_reg_mr:
		/* An unrelated registration proves nothing: it may just be smaller. */
		return same_site || failed->reg_mr.iova == event->reg_mr.iova;
	case RT_LAYOUT_create_qp:
	case RT_LAYOUT_create_cq:
	case RT_LAYOUT_create_srq:
	case RT_LAYOUT_open_device:
		return same_site || soon;
	case RT_LAYOUT_modify_qp:
		return event->type == failed->type && event->subject == failed->subject &&
		       event->modify_qp.qp_state == failed->modify_qp.qp_state;
	case RT_LAYOUT_cm_event:
		return event->cm_event.event == RDMA_CM_EVENT_ROUTE_RESOLVED ||
		       event->cm_event.event == RDMA_CM_EVENT_ESTABLISHED;
	default:
		return event->type == failed->type &&
		       (event->subject == failed->subject || same_site || soon);
	}
}

static bool is_new_work(const struct rt_event *event)
{
	enum rt_layout layout = rt_event_layout(event->type);

	if (event->type == RT_EV_qp_snapshot)
		return event->qp_snapshot.reason == RT_SNAPSHOT_FIRST_POST;
	return layout == RT_LAYOUT_reg_mr || layout == RT_LAYOUT_create_qp ||
	       layout == RT_LAYOUT_create_cq || layout == RT_LAYOUT_listen ||
	       event->type == RT_EV_rdma_connect || event->type == RT_EV_rdma_accept;
}

static bool survived(const struct rt_failure *failure, const struct rt_event *event)
{
	return event->type == RT_EV_process_exit ? !event->process_exit.status
						 : event->time - failure->event.time >= SURVIVED_NS;
}

static bool is_established(const struct rt_event *event)
{
	return event->type == RT_EV_rdma_get_cm_event &&
	       (event->cm_event.event == RDMA_CM_EVENT_ESTABLISHED ||
		event->cm_event.event == RDMA_CM_EVENT_CONNECT_RESPONSE);
}

static bool connects_after_all(const struct rt_failure *failure, const struct rt_ev_cm_event *event)
{
	const struct rt_id *id = rt_failed_id(failure);
	bool reached_host = id && rt_happened(&id->asked);

	/*
	 * If the address did not resolve, a client may go on to the server's next address. If it
	 * did, a connection to any other address is to another server, and excuses nothing.
	 */
	return event->dst.port == failure->peer.port &&
	       (!reached_host || rt_address_equal(&event->dst.addr, &failure->peer.addr));
}

static bool queue_moved_on(const struct rt_failure *failure, const struct rt_event *event)
{
	const struct rt_ev_qp_snapshot *now = &event->qp_snapshot;
	const struct rt_ev_post *refused = &failure->event.post;
	bool receives = failure->event.type == RT_EV_ibv_post_recv;

	if (event->subject != failure->event.subject)
		return false;
	if (event->type == RT_EV_srq_snapshot)
		return event->srq_snapshot.recv_posted > refused->accepted;
	return event->type == RT_EV_qp_snapshot &&
	       (receives ? now->recv_posted : now->send_posted) > refused->accepted;
}

/* Posting receives until one is refused is a way to fill the queue. */
static bool filled_on_purpose(const struct rt_failure *failure, const struct rt_event *event)
{
	return failure->finding.id == RT_CAUSE_QUEUE_FULL && failure->requests.count &&
	       failure->requests.item->wr.queue != RT_QUEUE_SEND &&
	       event->type == RT_EV_qp_snapshot &&
	       (event->qp_snapshot.reason == RT_SNAPSHOT_FIRST_POST ||
		event->qp_snapshot.recv_completed >
			failure->event.post.accepted - failure->event.post.outstanding ||
		(!failure->qp && event->qp_snapshot.recv_completed));
}

static bool gives_up(const struct rt_failure *failure, const struct rt_event *event)
{
	if (event->type != failure->event.type)
		return false;
	if (event->type == RT_EV_process_stall)
		return event->process_stall.reason == RT_SNAPSHOT_ABANDONED;
	return event->type == RT_EV_qp_snapshot && event->subject == failure->event.subject &&
	       event->qp_snapshot.reason == RT_SNAPSHOT_ABANDONED;
}

static bool wait_ended(const struct rt_failure *failure, const struct rt_event *event)
{
	const struct rt_event *stall = &failure->event;

	if (failure->abandoned_at && event->type == RT_EV_heartbeat &&
	    event->time - failure->abandoned_at >= MOVED_ON_NS)
		return true;
	if (failure->finding.id == RT_CAUSE_CM_UNREACHABLE)
		return !rt_failed_id(failure) || !rt_awaits_answer(rt_failed_id(failure)) ||
		       (event->type == RT_EV_process_exit && !event->process_exit.status);
	if (stall->type == RT_EV_blocked)
		return !RT_FIND(failure->engine->process.waits, wait,
				wait->tid == stall->blocked.thread);
	if (stall->type == RT_EV_process_stall)
		return (event->type == RT_EV_process_stall &&
			event->process_stall.reason == RT_SNAPSHOT_RESUMED) ||
		       (event->type == RT_EV_process_exit && !event->process_exit.status);
	return event->type == RT_EV_qp_snapshot && event->subject == stall->subject &&
	       event->qp_snapshot.send_completed > stall->qp_snapshot.send_completed;
}

static const char *excuse_in(const struct rt_failure *failure, const struct rt_event *event)
{
	bool went_on = is_new_work(event) || is_retry(&failure->event, event);

	switch (failure->excuse) {
	case RT_EXCUSE_RETRY:
		return is_retry(&failure->event, event) ? "a later try worked" : NULL;
	case RT_EXCUSE_CARRIED_ON:
		return went_on || survived(failure, event) ? "the program went on without it"
							   : NULL;
	case RT_EXCUSE_FALLBACK:
		return went_on ? "the program found another way" : NULL;
	case RT_EXCUSE_CONNECTED:
		return is_established(event) && connects_after_all(failure, &event->cm_event)
			       ? "a later try connected"
			       : NULL;
	case RT_EXCUSE_OTHER_CONNECTION:
		return is_established(event) && rt_address_equal(&event->cm_event.dst.addr,
								 &failure->peer.addr)
			       ? "another connection with that host was made"
			       : NULL;
	case RT_EXCUSE_POSTED:
		return queue_moved_on(failure, event) || filled_on_purpose(failure, event)
			       ? "the queue went on working"
			       : NULL;
	case RT_EXCUSE_FINISHED:
		return event->type == RT_EV_process_exit && !event->process_exit.status
			       ? "the program finished all the same"
			       : NULL;
	case RT_EXCUSE_PROGRESS:
		return wait_ended(failure, event) ? "the wait ended" : NULL;
	default:
		return NULL;
	}
}

/* Programs try every device, port or local address to find those that they can use. */
static bool can_scan(const struct rt_event *event)
{
	return event->type == RT_EV_rdma_bind_addr || event->type == RT_EV_ibv_query_port ||
	       event->type == RT_EV_ibv_open_device;
}

static bool uses_rdma(const struct rt_process *process)
{
	RT_EACH_NEWEST(const struct rt_qp, qp, process, RT_KIND_QP)
		if (rt_happened(&qp->ready_to_receive))
			return true;
	return false;
}

void rt_excuse_by(struct rt_engine *engine, const struct rt_event *event)
{
	size_t kept = 0;

	if (rt_is_failure(event) || event->error)
		return;
	if (can_scan(event))
		engine->scanned_from = event->site.caller;
	for (size_t i = 0; i < engine->unexcused.count; i++) {
		struct rt_failure *failure = engine->unexcused.item[i];
		const char *why = excuse_in(failure, event);

		if (gives_up(failure, event))
			failure->abandoned_at = event->time;
		/* A job that goes on without RDMA may be right, but deserves a warning. */
		if (!why && failure->excuse == RT_EXCUSE_FALLBACK && survived(failure, event)) {
			why = "the program went on without it";
			failure->held = uses_rdma(&engine->process);
		}
		if (why)
			excuse(failure, why);
		else
			engine->unexcused.item[kept++] = failure;
	}
	engine->unexcused.count = kept;
}

void rt_excuse_retries(struct rt_engine *engine)
{
	RT_EACH_FAILURE(failure, engine)
		if (failure->excuse == RT_EXCUSE_CONNECTED && failure->held)
			excuse(failure, "the program tried again");
}

/* A search for the largest size makes an object at this site and destroys it unused. */
static bool ends_a_search(const struct rt_process *process, const struct rt_event *failed)
{
	const struct rt_object *last;
	const struct rt_mr *mr;

	switch (rt_event_layout(failed->type)) {
	case RT_LAYOUT_create_qp:
		last = process->newest[RT_KIND_QP];
		if (last && rt_happened(&((const struct rt_qp *)last)->ready_to_receive))
			return false;
		break;
	case RT_LAYOUT_create_cq:
		last = process->newest[RT_KIND_CQ];
		break;
	case RT_LAYOUT_create_srq:
		last = process->newest[RT_KIND_SRQ];
		break;
	case RT_LAYOUT_reg_mr:
		last = process->newest[RT_KIND_MR];
		mr = (const struct rt_mr *)last;
		if (mr && mr->region.length >= failed->reg_mr.length)
			return false;
		RT_EACH_NEWEST(const struct rt_qp, qp, process, RT_KIND_QP)
			if (qp->snapshot.send_posted)
				return false; /* registering per message, not searching */
		break;
	default:
		return false;
	}
	return last && !rt_alive(last) && last->created.site.caller == failed->site.caller;
}

/* When two ranks connect to each other at once, one accepts, and its own request is refused. */
static bool accepted_from(const struct rt_process *process, const struct rt_address *peer)
{
	return RT_COUNT_ALIVE(struct rt_id, id, process, RT_KIND_ID,
			      id->passive && rt_happened(&id->asked) && !id->disconnected &&
				      rt_address_equal(&id->dst.addr, &peer->addr));
}

void rt_excuse_by_history(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;

	/* A state dump may have left out the event that excused it. */
	if (failure->event.restated & (RT_RESTATED_ROUTINE | RT_RESTATED_SURVIVED)) {
		failure->held = failure->event.restated & RT_RESTATED_ROUTINE;
		excuse(failure, "the program went on");
		return;
	}
	if (!failure->held)
		return;
	if (failure->excuse == RT_EXCUSE_FALLBACK && can_scan(&failure->event) &&
	    failure->event.site.caller == failure->engine->scanned_from)
		excuse(failure, "the program tries each in turn, and another worked");
	else if (failure->excuse == RT_EXCUSE_CARRIED_ON && process->exited &&
		 !process->exit_status)
		excuse(failure, "the program had finished");
	else if (failure->event.error != EFAULT && ends_a_search(process, &failure->event))
		excuse(failure, "the program is searching for the largest size that works");
	else if (failure->excuse == RT_EXCUSE_OTHER_CONNECTION &&
		 accepted_from(process, &failure->peer))
		excuse(failure, "another connection with that host was made");
}
