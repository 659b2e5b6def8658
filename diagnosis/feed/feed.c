#include "diagnosis/feed/feed.h"

#include "diagnosis/rules/list.h"

void rt_apply_rules(struct rt_failure *failure)
{
	static rt_rule *const rules[] = { RT_RULES_IN_ORDER };
	const struct rt_qp *qp = rt_failed_qp(failure);

	if (qp)
		rt_blame_by_flushes(failure, &qp->snapshot);
	for (size_t i = 0; i < RT_COUNT(rules) && !rules[i](failure); i++)
		;
	rt_look_for_leak(failure);
	/* A QP refuses a post for what it was made with. */
	if (qp && rt_event_layout(failure->event.type) == RT_LAYOUT_post &&
	    failure->finding.id != RT_CAUSE_INJECTED)
		rt_cite(&failure->finding, "where the QP was made", failure->engine,
			&qp->object.created.site);
}

/* Removes and returns the failure that this thread's current call has had inside it. */
static struct rt_failure *take_inner(struct rt_engine *engine, const struct rt_event *outer)
{
	struct rt_failure **slot = RT_FIND(engine->inner, each, (*each)->event.tid == outer->tid);
	struct rt_failure *inner = slot ? *slot : NULL;

	if (!inner || (outer->depth && inner->event.seq <= outer->begin_seq))
		return NULL; /* it came from an earlier nested call, not this one */
	*slot = engine->inner.item[--engine->inner.count];
	if (inner->event.seq > outer->begin_seq)
		return inner;
	rt_failure_free(inner); /* left by a call that never returned */
	return NULL;
}

static void keep_inner(struct rt_engine *engine, struct rt_failure *failure)
{
	struct rt_failure **earlier =
		RT_FIND(engine->inner, each, (*each)->event.tid == failure->event.tid);

	/* Once a cause is known, what fails next is the clean-up. */
	if (earlier && (*earlier)->finding.id == RT_CAUSE_UNEXPLAINED) {
		rt_failure_free(*earlier);
		*earlier = failure;
	} else if (earlier || !RT_APPEND(engine->inner, failure)) {
		rt_failure_free(failure);
	}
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
	if (rt_event_layout(outer->event.type) == RT_LAYOUT_reg_mr &&
	    rt_event_layout(inner->event.type) == RT_LAYOUT_reg_mr)
		rt_set_text(&inner->finding.summary, "%s", outer->finding.summary ?: "");
	else
		rt_set_text(&inner->finding.summary, "%s, because %s", outer->finding.summary ?: "",
			    inner->finding.summary ?: "");
	inner->id = inner->id ?: outer->id;
	rt_failure_free(outer);
	return inner;
}

static void examine_event(struct rt_engine *engine, const struct rt_event *event)
{
	struct rt_failure *inner =
		rt_event_is_return(event->type) ? take_inner(engine, event) : NULL;
	struct rt_failure *failure;

	if (!rt_is_failure(event) && !engine->process.injected.text[0]) {
		rt_failure_free(inner);
		return;
	}
	failure = rt_failure_new(engine, event, NULL);
	if (failure) {
		rt_describe_symptom(failure);
		rt_apply_rules(failure);
	}
	failure = choose(failure, inner);
	if (failure && event->depth)
		keep_inner(engine, failure);
	else if (failure)
		rt_failure_add(failure);
}

void rt_engine_feed(struct rt_engine *engine, const struct rt_event *event)
{
	rt_apply_event(&engine->process, event);
	if (rt_is_preamble(event))
		return;
	rt_excuse_by(engine, event);
	examine_event(engine, event);
	rt_find_silent_failures(engine, event);
	rt_clear_listed(&engine->process);
}
