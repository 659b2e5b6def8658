#include "diagnosis/rules/slow.h"

#include <stdlib.h>
#include <sys/param.h>

#define FEWEST_COMPLETIONS 8

uint64_t rt_busy_ms(const struct rt_engine *engine, const struct rt_qp *qp)
{
	const struct rt_ev_qp_snapshot *counts = &qp->snapshot;

	if (counts->send_completed < FEWEST_COMPLETIONS || counts->busy_ms < counts->waited_ms ||
	    rt_first_error_on(engine, qp->object.serial))
		return 0;
	return counts->busy_ms - counts->waited_ms;
}

struct rt_other_end rt_other_end_of(const struct rt_port_use *use, const struct rt_qp *qp)
{
	return use->peers ? use->peers->find(use->peers, use->engine, qp)
			  : (struct rt_other_end){ 0 };
}

bool rt_is_far_below_line_rate(const struct rt_port_use *use)
{
	const struct rt_ev_link *link =
		rt_link(&use->engine->process.host, use->device, use->port_num);

	return !link || !link->rate_mbps || use->bytes / use->busy_ms / 125 < link->rate_mbps / 2;
}

void rt_state_pace(struct rt_failure *failure, const struct rt_port_use *use,
		   const struct rt_qp *qp, enum rt_counter_kind kind)
{
	const struct rt_ev_qp_snapshot *counts = &qp->snapshot;
	uint64_t busy_ms = rt_busy_ms(use->engine, qp) ?: 1;
	struct rt_finding *finding = &failure->finding;
	struct rt_text risen = { "" };

	rt_evidence(finding,
		    "the program waited %s for QP 0x%x, which did %" PRIu64 " requests and %" PRIu64
		    " kB a second meanwhile.",
		    rt_seconds((int64_t)busy_ms * RT_NS_PER_MS).text, qp->made.qp_num,
		    counts->send_posted * 1000 / busy_ms, counts->send_bytes / busy_ms);
	rt_values(finding, RT_NUMBER("busy_ms", busy_ms),
		  RT_NUMBER("send_posted", counts->send_posted));
	if (counts->latency_count)
		rt_evidence(finding, "%s took from %" PRIu64 " to %" PRIu64 " us.",
			    rt_counted(counts->latency_count, "sampled request").text,
			    counts->latency_min / 1000, counts->latency_max / 1000);
	RT_EACH_ITEM(counter, use->engine->process.pace.counters)
		if (kind && counter->kind == (int)kind &&
		    RT_ON_PORT(counter, use->device, use->port_num))
			rt_extend(&risen, "%s%s +%" PRIu64, risen.text[0] ? ", " : "",
				  counter->name.text, counter->total);
	if (risen.text[0]) {
		rt_evidence(finding, "the counters of %s port %u, which all its users share: %s.",
			    use->device, use->port_num, risen.text);
		rt_text_value(finding, "counters", risen.text);
	}
}
