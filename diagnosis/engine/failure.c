/* Makes failures, keeps them in the engine's list, and links consequences to their causes. */
#include "diagnosis/engine/failure.h"

#include <stdlib.h>
#include <string.h>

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

/* A flush also lists the requests queued behind it. Keep only those that it can belong to. */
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
	if (event->type == RT_EV_completion_error && failure->qp)
		failure->awaited_ms = rt_failed_qp(failure)->snapshot.waited_ms;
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

const rt_failures *rt_failures_on(const struct rt_engine *engine, uint64_t serial)
{
	static const rt_failures none;

	return rt_map_get(&engine->failures_on, 0, serial) ?: &none;
}

static void list_under(struct rt_failure *failure, uint64_t serial)
{
	struct rt_engine *engine = failure->engine;
	rt_failures *list = rt_map_get(&engine->failures_on, 0, serial);

	if (!serial)
		return;
	if (!list && (list = calloc(1, sizeof(*list))) &&
	    !rt_map_put(&engine->failures_on, 0, serial, list)) {
		free(list);
		list = NULL;
	}
	if (!list || !RT_APPEND(*list, failure))
		engine->process.blind_spots |= 1U << RT_BLIND_OUT_OF_MEMORY;
}

static void drop_list(struct rt_engine *engine, uint64_t serial)
{
	rt_failures *list = rt_map_get(&engine->failures_on, 0, serial);

	rt_map_remove(&engine->failures_on, 0, serial);
	if (list)
		free(list->item);
	free(list);
}

static void unlist(const struct rt_failure *failure, uint64_t serial)
{
	rt_failures *list = rt_map_get(&failure->engine->failures_on, 0, serial);
	size_t kept = 0;

	for (size_t i = 0; list && i < list->count; i++)
		if (list->item[i] != failure)
			list->item[kept++] = list->item[i];
	if (kept)
		list->count = kept;
	else
		drop_list(failure->engine, serial);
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
	unlist(oldest, oldest->listed_qp);
	unlist(oldest, oldest->id);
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

static bool is_unchecked_step(const struct rt_failure *earlier, const struct rt_failure *failure)
{
	return earlier->qp == failure->qp && !earlier->root &&
	       earlier->finding.severity == RT_ERROR &&
	       rt_verb_of(earlier->event.type) == RT_EV_ibv_modify_qp &&
	       earlier->event.modify_qp.qp_state > rt_failed_qp(failure)->attr.qp_state &&
	       earlier->event.modify_qp.qp_state <= IBV_QPS_RTS &&
	       (rt_verb_of(failure->event.type) != RT_EV_ibv_modify_qp ||
		failure->event.modify_qp.qp_state > earlier->event.modify_qp.qp_state);
}

/* Once a QP has failed, what else goes wrong on it follows from that, in whichever order seen. But
 * an SRD QP has many peers, and goes on working. */
static void link_consequences(struct rt_failure *failure)
{
	struct rt_engine *engine = failure->engine;
	struct rt_failure *first;

	if (!failure->qp || failure->finding.severity != RT_ERROR ||
	    rt_failed_qp(failure)->transport == RT_TRANSPORT_SRD)
		return;
	first = rt_first_error_on(engine, failure->qp);
	for (size_t i = 0; i < engine->unexcused.count; i++) {
		struct rt_failure *earlier = engine->unexcused.item[i];

		/* A step of its set-up failed, and the program went on as if it had not. */
		if (!failure->root && is_unchecked_step(earlier, failure))
			failure->root = earlier;
		/* The wait ended in this error. */
		if (earlier->qp == failure->qp && earlier->excuse == RT_EXCUSE_PROGRESS &&
		    (earlier->secondary || earlier->finding.id == failure->finding.id) &&
		    failure->event.type == RT_EV_completion_error)
			earlier->root = failure;
	}
	if (!first || failure->root)
		return;
	if (failure->secondary || first->finding.id == failure->finding.id)
		failure->root = first;
	else if (first->secondary)
		first->root = failure;
}

void rt_failure_changed(struct rt_failure *failure)
{
	/* A wait can be put down to a QP only once more is known. */
	if (failure->listed_qp != failure->qp) {
		unlist(failure, failure->listed_qp);
		list_under(failure, failure->listed_qp = failure->qp);
	}
	if (failure->engine->on_failure)
		failure->engine->on_failure(failure);
}

void rt_failure_add(struct rt_failure *failure)
{
	struct rt_engine *engine = failure->engine;

	RT_EACH_ITEM(request, failure->requests) {
		request->sges = NULL;
		request->sge_count = 0;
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
	list_under(failure, failure->id);
	if (failure->excuse)
		await_excuse(engine, failure);
	rt_failure_changed(failure);
}

struct rt_failure *rt_first_error_on(const struct rt_engine *engine, uint64_t qp)
{
	return RT_FIND_FAILURE_ON(each, engine, qp,
				  each->finding.severity == RT_ERROR && !each->root &&
					  !rt_is_harmless_to_qp(each) &&
					  (each->excuse == RT_EXCUSE_NONE ||
					   each->event.type == RT_EV_rdma_get_cm_event));
}

struct rt_failure *rt_finding_on(const struct rt_engine *engine, uint64_t qp, enum rt_cause id)
{
	return qp ? RT_FIND_FAILURE_ON(each, engine, qp, each->finding.id == id)
		  : RT_FIND_FAILURE(each, engine, !each->qp && each->finding.id == id);
}

void rt_engine_release(struct rt_engine *engine)
{
	for (struct rt_failure *failure = engine->failures, *next; failure; failure = next) {
		next = failure->next;
		drop_list(engine, failure->listed_qp);
		drop_list(engine, failure->id);
		rt_failure_free(failure);
	}
	rt_map_free(&engine->failures_on);
	for (size_t i = 0; i < engine->inner.count; i++)
		rt_failure_free(engine->inner.item[i]);
	free(engine->inner.item);
	free(engine->unexcused.item);
	rt_process_release(&engine->process);
}
