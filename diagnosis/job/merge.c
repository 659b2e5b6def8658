/* Many identical failures become one finding, with a list of who had them. */
#include "diagnosis/job/facts.h"

#define PROCESSES_NAMED 3
#define RANGES_NAMED 24
#define LINES_INHERITED 4

static int by_rank(const void *first, const void *second)
{
	const struct rt_process *a = *(const struct rt_process *const *)first;
	const struct rt_process *b = *(const struct rt_process *const *)second;

	return RT_COMPARE(a->start.rank, b->start.rank)		  ?:
	       strcmp(a->start.host.text, b->start.host.text) ?:
	       RT_COMPARE(a->pid, b->pid)		      ?: RT_COMPARE(a->id, b->id);
}

static void sort_unique(rt_processes *processes)
{
	size_t kept = 0;

	RT_SORT(*processes, by_rank);
	for (size_t i = 0; i < processes->count; i++)
		if (!kept || processes->item[kept - 1] != processes->item[i])
			processes->item[kept++] = processes->item[i];
	processes->count = kept;
}

static struct rt_text ranks_text(const rt_processes *processes)
{
	const struct rt_process **all = processes->item;
	struct rt_text text = rt_format("ranks ");
	size_t ranges = 0, first = 0;

	for (size_t last; first < processes->count && ranges++ < RANGES_NAMED; first = last + 1) {
		for (last = first; last + 1 < processes->count &&
				   all[last + 1]->start.rank - all[last]->start.rank <= 1;
		     last++)
			;
		rt_extend(&text, "%s%d", first ? ", " : "", all[first]->start.rank);
		if (all[last]->start.rank != all[first]->start.rank)
			rt_extend(&text, "-%d", all[last]->start.rank);
	}
	if (first < processes->count)
		rt_extend(&text, " and %zu more", processes->count - first);
	return text;
}

struct rt_text rt_processes_text(rt_processes *processes)
{
	struct rt_text text = { "" };

	sort_unique(processes);
	if (processes->count > 1 && processes->item[0]->start.rank >= 0)
		return ranks_text(processes);
	for (size_t i = 0; i < processes->count && i < PROCESSES_NAMED; i++)
		rt_extend(&text, "%s%s", i ? ", " : "", rt_who(processes->item[i]).text);
	if (processes->count > PROCESSES_NAMED)
		rt_extend(&text, " and %zu more", processes->count - PROCESSES_NAMED);
	return text;
}

void rt_merge_into(struct rt_failure *first, struct rt_failure *repeat)
{
	rt_lines *then = &first->finding.consequences;

	repeat->root = first;
	first->count += repeat->count;
	repeat->count = 0;
	RT_EACH_ITEM(line, repeat->finding.consequences)
		if (then->count < LINES_INHERITED)
			rt_add_line(then, "%s", *line);
}

int rt_by_importance(const void *first, const void *second)
{
	const struct rt_failure *a = *(struct rt_failure *const *)first;
	const struct rt_failure *b = *(struct rt_failure *const *)second;

	return RT_COMPARE(b->finding.severity, a->finding.severity)	    ?:
	       RT_COMPARE(b->finding.confidence, a->finding.confidence) ?:
	       RT_COMPARE(rt_wall_time(a), rt_wall_time(b));
}

/* Failures with the same key are the same mistake. */
static uint64_t mistake_key(const struct rt_job *job, const struct rt_failure *failure)
{
	uint64_t key = rt_mix(failure->finding.id, failure->finding.severity);

	if (failure->finding.id == RT_CAUSE_PEER_EXITED ||
	    failure->finding.id == RT_CAUSE_PROCESS_CRASHED)
		return rt_mix_text(key, rt_ending_text(&failure->engine->process).text);
	/* These are already grouped by place, which says more than the call site. */
	if (rt_is_device_fault(failure) || failure->event.type == RT_EV_activity ||
	    (rt_is_network_fault(failure) && rt_peer_of(job, failure).qp))
		return (uintptr_t)failure;
	key = rt_mix(rt_mix(key, failure->event.type), failure->event.error);
	return rt_mix_text(key, failure->finding.site);
}

static void list_who(const struct rt_job *job, struct rt_failure *failure, const rt_index *repeats)
{
	struct rt_finding *finding = &failure->finding;
	RT_SCOPED rt_processes processes = { 0 };

	RT_KEEP(processes, &failure->engine->process);
	RT_EACH_MATCH(entry, repeats, (uintptr_t)failure)
		RT_KEEP(processes, &entry->engine->process);
	sort_unique(&processes);
	RT_EACH_ITEM(process, processes) {
		int rank = (*process)->start.rank;

		if (rank >= 0 && (!finding->ranks.count ||
				  finding->ranks.item[finding->ranks.count - 1] != rank))
			RT_KEEP(finding->ranks, rank);
	}
	if (processes.count == 1)
		return;
	rt_evidence(finding, "this happened in %s.", rt_processes_text(&processes).text);
	if (job->joined->clock_count > 1 &&
	    !RT_FIND(processes, other, !rt_same_kernel(processes.item[0], *other))) {
		rt_evidence(finding, "all of them are on host %s.",
			    processes.item[0]->start.host.text);
		rt_text_value(finding, "shared_host", processes.item[0]->start.host.text);
	}
}

void rt_merge_repeats(struct rt_job *job)
{
	struct rt_map firsts = { 0 };
	RT_SCOPED rt_index repeats = { 0 };
	RT_SCOPED RT_LIST(struct rt_failure *) roots = { 0 };

	RT_EACH_IN_JOB(engine, failure, job)
		if (!failure->root)
			RT_KEEP(roots, failure);
	RT_SORT(roots, rt_by_importance);
	RT_EACH_ITEM(root, roots) {
		uint64_t key = mistake_key(job, *root);
		struct rt_failure *first = rt_map_get(&firsts, 0, key);

		if (first) {
			rt_merge_into(first, *root);
		} else {
			rt_remember(&firsts, 0, key, *root);
			RT_KEEP(job->findings, *root);
		}
	}
	RT_EACH_IN_JOB(engine, failure, job)
		if (!failure->count)
			rt_enter(&repeats, (uintptr_t)rt_root_of(failure), 0, engine, failure);
	rt_sort_index(&repeats);
	RT_EACH_ITEM(finding, job->findings)
		list_who(job, *finding, &repeats);
	rt_map_free(&firsts);
}
