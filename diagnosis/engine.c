/* Notices failures among a process's events, and hands each to the rules. */
#include <stdlib.h>
#include <string.h>

#include "diagnosis/rules/rules.h"

#define PACKED_PER_EVENT 2

static bool is_error_event(int event_type)
{
	switch (event_type) {
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_PATH_MIG_ERR:
	case IBV_EVENT_DEVICE_FATAL:
	case IBV_EVENT_PORT_ERR:
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_WQ_FATAL:
		return true;
	default:
		return false;
	}
}

static bool is_error_cm_event(const struct rt_ev_cm_event *event)
{
	const char *name = rt_constant_name(rt_cm_event_names, event->event);

	return event->event == RDMA_CM_EVENT_REJECTED ||
	       event->event == RDMA_CM_EVENT_UNREACHABLE ||
	       event->event == RDMA_CM_EVENT_DEVICE_REMOVAL || (name && strstr(name, "_ERROR"));
}

/* Answers that only look like failures. */
static bool is_routine(const struct rt_event *event)
{
	enum rt_layout layout = rt_event_layout(event->type);

	if (event->error == EAGAIN || event->error == EINTR || event->error == EINPROGRESS)
		return layout != RT_LAYOUT_reg_mr && layout != RT_LAYOUT_post;
	/* Table scans run into empty slots, and find the table's end by failing. */
	if (layout == RT_LAYOUT_query_gid || layout == RT_LAYOUT_query_pkey)
		return true;
	/* librdmacm tests for AF_IB when it starts, and ignores these two answers. */
	return event->depth &&
	       (event->type == RT_EV_ibv_query_ece || event->type == RT_EV_rdma_getaddrinfo ||
		(event->type == RT_EV_rdma_bind_addr &&
		 !strncmp(event->address.src.addr.text, "ib:", 3)));
}

bool rt_is_failure(const struct rt_event *event)
{
	if (event->error)
		return !is_routine(event);
	return event->type == RT_EV_completion_error || rt_will_crash(event) ||
	       (event->type == RT_EV_ibv_get_device_list && !event->device_list.num_devices) ||
	       (event->type == RT_EV_rdma_get_cm_event && is_error_cm_event(&event->cm_event)) ||
	       (event->type == RT_EV_ibv_get_async_event &&
		is_error_event(event->async_event.event_type));
}

static struct rt_failure *diagnose(struct rt_engine *engine, const struct rt_event *event)
{
	struct rt_failure *failure = rt_failure_new(engine, event, NULL);

	if (failure) {
		rt_describe_symptom(failure);
		rt_apply_rules(failure);
	}
	return failure;
}

/* Removes and returns the failure that this thread's current call has had inside it. */
static struct rt_failure *take_inner(struct rt_engine *engine, const struct rt_event *outer)
{
	for (size_t i = 0; i < engine->inner.count; i++) {
		struct rt_failure *inner = engine->inner.item[i];

		if (inner->event.tid != outer->tid)
			continue;
		if (outer->depth && inner->event.seq <= outer->begin_seq)
			return NULL; /* an earlier sibling's: their common caller decides */
		engine->inner.item[i] = engine->inner.item[--engine->inner.count];
		if (inner->event.seq > outer->begin_seq)
			return inner;
		rt_failure_free(inner); /* left by a call that never returned */
		break;
	}
	return NULL;
}

static void keep_inner(struct rt_engine *engine, struct rt_failure *failure)
{
	for (size_t i = 0; i < engine->inner.count; i++) {
		struct rt_failure **earlier = &engine->inner.item[i];

		if ((*earlier)->event.tid != failure->event.tid)
			continue;
		/* Once a cause is known, what fails next is the clean-up. */
		if ((*earlier)->finding.id != RT_CAUSE_UNEXPLAINED) {
			rt_failure_free(failure);
		} else {
			rt_failure_free(*earlier);
			*earlier = failure;
		}
		return;
	}
	if (!RT_APPEND(engine->inner, failure))
		rt_failure_free(failure);
}

/* The program saw the outer call fail; the inner one usually knows why. */
static struct rt_failure *choose(struct rt_failure *outer, struct rt_failure *inner)
{
	if (!outer || !inner)
		return outer ?: inner;
	if (inner->finding.id == RT_CAUSE_UNEXPLAINED &&
	    outer->finding.id != RT_CAUSE_UNEXPLAINED) {
		rt_failure_free(inner);
		return outer;
	}
	if (rt_event_layout(inner->event.type) == rt_event_layout(outer->event.type) &&
	    rt_event_layout(inner->event.type) == RT_LAYOUT_reg_mr)
		rt_set_text(&inner->finding.summary, "%s", outer->finding.summary ?: "");
	else
		rt_set_text(&inner->finding.summary, "%s, because %s", outer->finding.summary ?: "",
			    inner->finding.summary ?: "");
	inner->id = inner->id ?: outer->id;
	rt_failure_free(outer);
	return inner;
}

static void examine(struct rt_engine *engine, const struct rt_event *event)
{
	struct rt_failure *inner =
		rt_event_is_return(event->type) ? take_inner(engine, event) : NULL;
	struct rt_failure *failure;

	if (!rt_is_failure(event)) {
		rt_failure_free(inner);
		return;
	}
	failure = choose(diagnose(engine, event), inner);
	if (failure && event->depth)
		keep_inner(engine, failure);
	else if (failure)
		rt_failure_add(failure);
}

static bool precedes_its_event(enum rt_event_type type)
{
	return type == RT_EV_request || type == RT_EV_sge || type == RT_EV_module ||
	       type == RT_EV_memory_range || type == RT_EV_mapping || type == RT_EV_inherited;
}

void rt_engine_feed(struct rt_engine *engine, const struct rt_event *event)
{
	rt_fold(&engine->process, event);
	if (precedes_its_event(event->type))
		return;
	rt_excuse_by(engine, event);
	examine(engine, event);
	rt_examine_silence(engine, event);
	rt_clear_listed(&engine->process);
	/* A rule can unpack every QP, and in a storm of failures would do so for each. */
	rt_pack_qps(&engine->process, event->type == RT_EV_heartbeat ? SIZE_MAX : PACKED_PER_EVENT);
}

void rt_engine_release(struct rt_engine *engine)
{
	for (struct rt_failure *failure = engine->failures, *next; failure; failure = next) {
		next = failure->next;
		rt_failure_free(failure);
	}
	for (size_t i = 0; i < engine->inner.count; i++)
		rt_failure_free(engine->inner.item[i]);
	free(engine->inner.item);
	free(engine->unexcused.item);
	rt_process_release(&engine->process);
}
