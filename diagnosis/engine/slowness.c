#include "diagnosis/engine/slowness.h"

#include "diagnosis/engine/failure.h"
#include "diagnosis/engine/words.h"

#define SHORTEST_RUN_MS 1500
#define SHORTEST_TIMED_RUN_MS 100
#define MANY_REGISTRATIONS 500

/* Most costs are estimates, which a short run upsets. Registrations are timed one by one. */
static uint64_t shortest_run_ms(const struct rt_pace *pace, enum rt_cause id)
{
	return id == RT_CAUSE_SLOW_REGISTRATION && pace->totals.deregistered >= MANY_REGISTRATIONS
		       ? SHORTEST_TIMED_RUN_MS
		       : SHORTEST_RUN_MS;
}

struct rt_failure *rt_begin_slowness(struct rt_engine *engine, enum rt_cause id,
				     const struct rt_qp *qp, uint64_t cost_ms)
{
	const struct rt_pace *pace = &engine->process.pace;
	struct rt_event event = { .type = RT_EV_throughput, .time = pace->totals_at };
	struct rt_failure *failure;

	if (pace->totals.span_ms < shortest_run_ms(pace, id) ||
	    rt_share_of_run(pace, cost_ms) < RT_LARGE_SHARE)
		return NULL;
	failure = RT_FIND_FAILURE(each, engine, each->finding.id == id);
	if (!failure && (failure = rt_failure_new(engine, &event, qp))) {
		failure->count = 0; /* until it is added */
		failure->requests.count = 0;
		failure->finding.severity = RT_WARNING;
		rt_describe_symptom(failure);
		if (qp)
			rt_locate(failure, "made", &qp->object.created.site);
	}
	if (failure)
		failure->waited_ms =
			cost_ms < pace->totals.span_ms ? cost_ms : pace->totals.span_ms;
	return failure;
}

void rt_end_slowness(struct rt_failure *failure)
{
	const struct rt_pace *pace = &failure->engine->process.pace;
	unsigned int share = rt_share_of_run(pace, failure->waited_ms);
	const char *meaning = rt_causes[failure->finding.id].meaning;

	rt_set_text(&failure->finding.summary, "about %s of %s (%u%%) was lost: %c%s",
		    rt_seconds((int64_t)failure->waited_ms * RT_NS_PER_MS).text,
		    rt_seconds((int64_t)pace->totals.span_ms * RT_NS_PER_MS).text, share,
		    meaning[0] - 'A' + 'a', meaning + 1);
	rt_values(&failure->finding, RT_NUMBER("cost_ms", failure->waited_ms),
		  RT_NUMBER("cost_percent", share), RT_NUMBER("run_ms", pace->totals.span_ms));
	if (!failure->count) {
		failure->count = 1;
		rt_failure_add(failure);
	}
}

const char *rt_advice_for(const struct rt_process *process, struct rt_advice advice)
{
	const struct rt_host *host = &process->host;

	if (advice.nccl && (rt_software(host, "libnccl") || rt_software(host, "librccl")))
		return advice.nccl;
	if (advice.ucx && rt_software(host, "libuct"))
		return advice.ucx;
	return advice.libfabric && rt_software(host, "libfabric") ? advice.libfabric : advice.verbs;
}
