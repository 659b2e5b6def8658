/* Lists under an injected fault what followed from it. A mistake of the program's stays apart. */
#include "diagnosis/job/steps.h"

static bool can_follow(const struct rt_failure *failure, const struct rt_failure *fault)
{
	enum rt_cause id = failure->finding.id;
	const char *name = rt_causes[id].id;

	if (fault->event.type == RT_EV_injected) /* a delay */
		return failure->event.type == RT_EV_throughput || rt_is_hang(failure);
	return rt_follows_an_end(failure) || rt_is_hang(failure) || rt_is_network_fault(failure) ||
	       !strncmp(name, "peer.", strlen("peer.")) ||
	       !strncmp(name, "hang.", strlen("hang.")) || id == RT_CAUSE_PROCESS_CRASHED ||
	       id == RT_CAUSE_CM_REJECTED || id == RT_CAUSE_CM_UNREACHABLE ||
	       id == RT_CAUSE_CM_NO_LISTENER ||
	       (id == RT_CAUSE_UNEXPLAINED && failure->engine == fault->engine);
}

static bool came_after(const struct rt_job *job, const struct rt_failure *failure,
		       const struct rt_failure *fault)
{
	struct rt_peer peer = rt_peer_of(job, failure);

	if (failure->engine == fault->engine)
		return failure->event.time >= fault->event.time;
	if (peer.engine != fault->engine) {
		if (!rt_same_job(&failure->engine->process, &fault->engine->process) && peer.engine)
			return false;
		peer = rt_as_peer(job, &failure->engine->process,
				  &(struct rt_side){ .engine = fault->engine });
	}
	return !rt_other_jobs(&failure->engine->process, &fault->engine->process) &&
	       rt_peer_probably_before(&peer, fault->event.time, failure->event.time);
}

void rt_follow_injections(const struct rt_job *job)
{
	RT_SCOPED rt_failures faults = { 0 };

	RT_EACH_PROCESS(engine, job) {
		struct rt_failure *first = RT_FIND_FAILURE(
			each, engine, each->finding.id == RT_CAUSE_INJECTED && rt_is_open(each));

		if (first)
			RT_KEEP(faults, first);
	}
	if (!faults.count)
		return;
	RT_EACH_IN_JOB(engine, failure, job) {
		struct rt_failure **fault =
			rt_is_open(failure) && failure->finding.id != RT_CAUSE_INJECTED
				? RT_FIND(faults, each,
					  can_follow(failure, *each) &&
						  came_after(job, failure, *each))
				: NULL;

		if (fault)
			rt_fold_under(failure, *fault);
	}
}
