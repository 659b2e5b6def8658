/* Objects from one place that pile up. */
#include "diagnosis/rules/list.h"

#define SMALLEST_PILE 8
/* A program may make all its QPs before it connects any. So many, though, are more often a leak. */
#define UNUSED_QPS 64
#define MADE_DURING_TRAFFIC 32

static bool is_in(const struct rt_pile *pile, const struct rt_object *object)
{
	return rt_alive(object) &&
	       object->created.site.caller == pile->oldest->created.site.caller &&
	       object->created.call == pile->oldest->created.call;
}

/* Boyer and Moore's vote finds the place that made most of the live objects, if one did. */
static struct rt_pile largest_pile(const struct rt_process *process, enum rt_kind kind)
{
	struct rt_pile pile = { 0 };
	size_t lead = 0;

	RT_EACH_OBJECT(const struct rt_object, object, process, kind) {
		if (!rt_alive(object))
			continue;
		pile.oldest = lead ? pile.oldest : object;
		lead = is_in(&pile, object) ? lead + 1 : lead - 1;
	}
	RT_EACH_NEWEST(const struct rt_object, object, process, kind) {
		if (!lead || !is_in(&pile, object))
			continue;
		pile.newest = pile.count++ ? pile.newest : object;
		pile.oldest = object;
	}
	return pile;
}

static size_t connections_ended_meanwhile(const struct rt_process *process,
					  const struct rt_pile *pile, enum rt_kind kind)
{
	size_t count = 0;

	RT_EACH_OBJECT(const struct rt_object, object, process, kind)
		count += !rt_alive(object) && object->destroyed.seq > pile->oldest->created.seq &&
			 object->destroyed.seq < pile->newest->created.seq;
	return count;
}

static int64_t first_traffic(const struct rt_process *process)
{
	RT_EACH_OBJECT(const struct rt_qp, qp, process, RT_KIND_QP)
		if (rt_has_heard(qp))
			return qp->answered_by ?: qp->received_by;
	return INT64_MAX;
}

/* What shows that the program has no use for them, or NULL. `at_limit` admits weaker signs. */
static const char *sign_of_leak(const struct rt_process *process, const struct rt_pile *pile,
				bool at_limit)
{
	enum rt_kind kind = pile->oldest->kind;
	size_t half = pile->count / 2;
	int64_t traffic = first_traffic(process);

	if (kind == RT_KIND_QP) {
		if (RT_COUNT_ALIVE(struct rt_qp, qp, process, kind,
				   is_in(pile, &qp->object) &&
					   (rt_happened(&qp->closed) || rt_happened(&qp->broken)) &&
					   (qp->closed.time ?: qp->broken.time) <
						   pile->newest->created.time) > half)
			return "most belong to connections that are over";
		if (at_limit && RT_COUNT_ALIVE(struct rt_qp, qp, process, kind,
					       is_in(pile, &qp->object) &&
						       !rt_happened(&qp->ready_to_receive)) >=
					(half > UNUSED_QPS ? half : UNUSED_QPS))
			return "most were never connected";
		return NULL;
	}
	if (kind != RT_KIND_ID &&
	    (connections_ended_meanwhile(process, pile, RT_KIND_QP) >= half ||
	     connections_ended_meanwhile(process, pile, RT_KIND_ID) >= half) &&
	    RT_COUNT_ALIVE(struct rt_object, qp, process, RT_KIND_QP, true) < half)
		return "connections came and went while they were made, and they stayed";
	if (at_limit &&
	    RT_COUNT_ALIVE(struct rt_object, each, process, kind,
			   is_in(pile, each) && each->created.time > traffic) >=
		    MADE_DURING_TRAFFIC &&
	    RT_COUNT_ALIVE(struct rt_object, qp, process, RT_KIND_QP, true) < half)
		return "more were made for as long as traffic ran";
	return NULL;
}

struct rt_pile rt_find_pile(const struct rt_process *process, enum rt_kind kind, bool at_limit)
{
	struct rt_pile pile = largest_pile(process, kind);

	if (pile.count >= SMALLEST_PILE)
		pile.sign = sign_of_leak(process, &pile, at_limit);
	return pile;
}

void rt_state_pile(struct rt_failure *failure, const struct rt_pile *pile)
{
	struct rt_finding *finding = &failure->finding;
	struct rt_text call = rt_call_name(pile->oldest->created.call);
	struct rt_text site = rt_site_text(failure->engine, &pile->oldest->created.site);
	int64_t span = pile->newest->created.time - pile->oldest->created.time;

	finding->id = RT_CAUSE_LEAK;
	finding->confidence = RT_LIKELY;
	rt_set_text(&finding->cause, "the %zu objects that %s made at %s were never destroyed.",
		    pile->count, call.text, site.text);
	rt_cite(finding, "where the oldest was made", failure->engine, &pile->oldest->created.site);
	rt_evidence(finding, "they piled up in %s, and %s.", rt_seconds(span).text, pile->sign);
	rt_values(finding, RT_NUMBER("leaked", pile->count), RT_TEXT("leaked_by", call.text),
		  RT_TEXT("leak_site", site.text), RT_NUMBER("leak_ms", span / RT_NS_PER_MS));
	rt_fix(finding, "destroy each one when it is done with, also on the paths that fail and "
			"retry. A higher limit only delays this.");
}

static bool is_a_limit(enum rt_cause id)
{
	return id == RT_CAUSE_MEMLOCK || id == RT_CAUSE_CGROUP_LIMIT || id == RT_CAUSE_FD_LIMIT ||
	       id == RT_CAUSE_OUT_OF_RESOURCES || id == RT_CAUSE_MAP_COUNT;
}

static bool uses_up(enum rt_kind kind, enum rt_cause limit)
{
	if (limit == RT_CAUSE_FD_LIMIT)
		return kind == RT_KIND_OTHER || kind == RT_KIND_DEVICE;
	return limit != RT_CAUSE_MEMLOCK || (kind != RT_KIND_PD && kind != RT_KIND_OTHER);
}

void rt_look_for_leak(struct rt_failure *failure)
{
	struct rt_finding *finding = &failure->finding;
	enum rt_cause limit = finding->id;
	struct rt_pile worst = { 0 };

	for (int kind = 0; is_a_limit(limit) && kind < RT_KIND_COUNT; kind++) {
		struct rt_pile pile = rt_find_pile(&failure->engine->process, kind, true);

		if (pile.sign && kind != RT_KIND_ID && uses_up(kind, limit) &&
		    pile.count > worst.count)
			worst = pile;
	}
	if (!worst.sign)
		return;
	rt_evidence(finding, "%s", finding->cause ?: "");
	rt_candidate(finding, "%s: if the program does need them all, %s", rt_causes[limit].id,
		     finding->fix ?: "");
	rt_text_value(finding, "limit_id", rt_causes[limit].id);
	rt_state_pile(failure, &worst);
	rt_excuse_retries(failure->engine);
}
