/* The life of a failure record. */
#include <stdlib.h>
#include <string.h>

#include "diagnosis/words.h"

#define LIVE_FAILURES_KEPT 256
#define UNEXCUSED_KEPT 256

static void find_objects(struct rt_failure *failure, const struct rt_qp *qp)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_event *event = &failure->event;
	uint64_t handle = event->type == RT_EV_ibv_get_async_event ? event->async_event.element
								   : event->subject;
	const struct rt_id *id = qp ? NULL : rt_find(process, RT_KIND_ID, handle);

	if (!qp)
		qp = id ? rt_by_serial(process, id->qp) : rt_find(process, RT_KIND_QP, handle);
	if (!id && qp)
		id = rt_by_serial(process, qp->id);
	failure->qp = qp ? qp->object.serial : 0;
	failure->id = id ? id->object.serial : 0;
	if (id)
		failure->peer = id->dst;
	if (rt_event_layout(event->type) == RT_LAYOUT_address && event->address.dst.addr.text[0])
		failure->peer = event->address.dst;
}

/* With a flush, the requests behind it can be listed too. They are not what it belongs to. */
static void keep_requests(struct rt_failure *failure)
{
	const struct rt_ev_completion_error *wc = &failure->event.completion_error;
	bool flush =
		failure->event.type == RT_EV_completion_error && wc->status == IBV_WC_WR_FLUSH_ERR;

	RT_EACH_ITEM(request, failure->engine->process.listed) {
		if (flush && request->wr.wr_id != wc->wr_id)
			continue;
		if (!RT_APPEND(failure->requests, *request) ||
		    (flush && request->wr.send_flags & IBV_SEND_SIGNALED))
			break;
	}
}

struct rt_failure *rt_failure_new(struct rt_engine *engine, const struct rt_event *event,
				  const struct rt_qp *qp)
{
	struct rt_failure *failure = malloc(sizeof(*failure));

	if (!failure) {
		engine->process.blind_spots |= 1U << RT_BLIND_OUT_OF_MEMORY;
		return NULL;
	}
	*failure = (struct rt_failure){
		.engine = engine, .event = *event, .finding.severity = RT_ERROR, .count = 1
	};
	find_objects(failure, qp);
	keep_requests(failure);
	rt_locate(failure, "called", &event->site);
	return failure;
}

void rt_failure_free(struct rt_failure *failure)
{
	if (!failure)
		return;
	rt_finding_release(&failure->finding);
	free(failure->requests.item);
	free(failure);
}

static void forget_oldest(struct rt_engine *engine)
{
	struct rt_failure *oldest = engine->failures;
	size_t kept = 0;

	engine->failures = oldest->next;
	engine->failure_count--;
	for (size_t i = 0; i < engine->unexcused.count; i++)
		if (engine->unexcused.item[i] != oldest)
			engine->unexcused.item[kept++] = engine->unexcused.item[i];
	engine->unexcused.count = kept;
	RT_EACH_FAILURE(failure, engine)
		if (failure->root == oldest)
			failure->root = failure; /* still a consequence, of something forgotten */
	rt_failure_free(oldest);
}

static void await_excuse(struct rt_engine *engine, struct rt_failure *failure)
{
	if (engine->unexcused.count == UNEXCUSED_KEPT)
		memmove(engine->unexcused.item, engine->unexcused.item + 1,
			--engine->unexcused.count * sizeof(struct rt_failure *));
	if (!RT_APPEND(engine->unexcused, failure))
		engine->process.blind_spots |= 1U << RT_BLIND_OUT_OF_MEMORY;
}

/* Once a QP has failed, what else goes wrong on it follows from that, in whichever order seen. */
static void link_consequences(struct rt_failure *failure)
{
	struct rt_engine *engine = failure->engine;
	struct rt_failure *first = rt_first_error_on(engine, failure->qp);

	if (!failure->qp || failure->finding.severity != RT_ERROR)
		return;
	for (size_t i = 0; i < engine->unexcused.count; i++) {
		struct rt_failure *earlier = engine->unexcused.item[i];

		/* The wait ended in this error. */
		if (earlier->qp == failure->qp && earlier->excuse == RT_EXCUSE_PROGRESS &&
		    (earlier->secondary || earlier->finding.id == failure->finding.id) &&
		    failure->event.type == RT_EV_completion_error)
			earlier->root = failure;
	}
	if (!first)
		return;
	if (failure->secondary || first->finding.id == failure->finding.id)
		failure->root = first;
	else if (first->secondary)
		first->root = failure;
}

void rt_failure_add(struct rt_failure *failure)
{
	struct rt_engine *engine = failure->engine;

	for (size_t i = 0; i < failure->requests.count; i++) {
		failure->requests.item[i].sges = NULL;
		failure->requests.item[i].sge_count = 0;
	}
	rt_excuse_by_history(failure);
	link_consequences(failure);
	if (engine->process.history_limit && engine->failure_count == LIVE_FAILURES_KEPT) {
		if (failure->root == engine->failures)
			failure->root = failure;
		forget_oldest(engine);
	}
	*(engine->failures ? &engine->last_failure->next : &engine->failures) = failure;
	engine->last_failure = failure;
	engine->failure_count++;
	if (failure->excuse)
		await_excuse(engine, failure);
	if (engine->on_failure)
		engine->on_failure(failure);
}

struct rt_failure *rt_first_error_on(const struct rt_engine *engine, uint64_t qp)
{
	if (!qp)
		return NULL;
	RT_EACH_FAILURE(failure, engine)
		if (failure->qp == qp && failure->finding.severity == RT_ERROR && !failure->root &&
		    (failure->excuse == RT_EXCUSE_NONE ||
		     failure->event.type == RT_EV_rdma_get_cm_event))
			return failure;
	return NULL;
}

struct rt_qp *rt_failed_qp(const struct rt_failure *failure)
{
	return rt_by_serial(&failure->engine->process, failure->qp);
}

struct rt_id *rt_failed_id(const struct rt_failure *failure)
{
	return rt_by_serial(&failure->engine->process, failure->id);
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

void rt_locate(struct rt_failure *failure, const char *verb, const struct rt_site *site)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	struct rt_text where = rt_who(&failure->engine->process);

	if (qp)
		rt_extend(&where, ", QP 0x%x", qp->made.qp_num);
	rt_set_text(&failure->finding.site, "%s", rt_site_text(failure->engine, site).text);
	rt_set_text(&failure->finding.where, "%s, %s at %s", where.text, verb,
		    failure->finding.site ?: "");
}

void rt_blame_request(struct rt_failure *failure, const struct rt_request *request)
{
	struct rt_request guilty = *request;

	failure->requests.count = 0;
	if (RT_APPEND(failure->requests, guilty))
		rt_describe_symptom(failure);
}
