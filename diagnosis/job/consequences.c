/* Says under each root cause what followed from it, in a few lines however large the job. */
#include <signal.h>

#include "diagnosis/job/steps.h"

#define QPS_NAMED 3
#define KINDS_NAMED 8

static uint64_t kind_of(const struct rt_failure *failure)
{
	const struct rt_event *event = &failure->event;
	uint64_t kind = rt_mix(event->type, event->error);

	if (event->type == RT_EV_completion_error)
		return rt_mix(kind, event->completion_error.status);
	if (event->type == RT_EV_rdma_get_cm_event)
		return rt_mix(kind, event->cm_event.event);
	if (event->type == RT_EV_ibv_get_async_event)
		return rt_mix(kind, event->async_event.event_type);
	return event->type == RT_EV_process_exit ? rt_mix(kind, failure->engine->process.signal)
						 : kind;
}

/* A QP's flushes are counted once, under the first root cause that claims them. */
static void claim_flushes(rt_index *flushed, struct rt_map *claimed, struct rt_failure *root,
			  struct rt_engine *engine, const struct rt_qp *qp)
{
	if (!qp || !qp->snapshot.flushed || rt_map_get(claimed, 0, (uintptr_t)qp))
		return;
	rt_remember(claimed, 0, (uintptr_t)qp, root);
	rt_enter(flushed, (uintptr_t)root, flushed->count, engine, qp);
}

static void find_flushes(const struct rt_job *job, rt_index *flushed, struct rt_map *claimed,
			 struct rt_failure *failure)
{
	struct rt_failure *root = rt_root_of(failure);
	struct rt_peer peer = rt_peer_of(job, failure);

	claim_flushes(flushed, claimed, root, failure->engine, rt_failed_qp(failure));
	if (!failure->secondary)
		claim_flushes(flushed, claimed, root, peer.engine, peer.qp);
	if (failure->finding.id != RT_CAUSE_PEER_EXITED)
		return;
	RT_EACH_OBJECT(const struct rt_qp, qp, &failure->engine->process, RT_KIND_QP) {
		peer = rt_find_peer(job, failure->engine, qp, NULL);
		if (rt_alive(&qp->object) && !rt_happened(&qp->closed))
			claim_flushes(flushed, claimed, root, peer.engine, peer.qp);
	}
}

static size_t run_length(const rt_index *index, size_t first, bool by_minor)
{
	size_t end = first + 1;

	while (end < index->count && index->item[end].key == index->item[first].key &&
	       (!by_minor || index->item[end].minor == index->item[first].minor))
		end++;
	return end - first;
}

static struct rt_text who_of(const struct rt_entry *entries, size_t count)
{
	RT_SCOPED rt_processes processes = { 0 };

	for (size_t i = 0; i < count; i++)
		RT_KEEP(processes, &entries[i].engine->process);
	return rt_processes_text(&processes);
}

static void state_flushes(struct rt_job *job, struct rt_failure *root,
			  const struct rt_entry *entries, size_t count)
{
	rt_lines *then = &root->finding.consequences;
	uint64_t total = 0;

	for (size_t i = 0; i < count; i++) {
		const struct rt_qp *qp = entries[i].item;

		total += qp->snapshot.flushed;
		if (count <= QPS_NAMED)
			rt_add_line(then, "%s flushed (IBV_WC_WR_FLUSH_ERR) on %s.",
				    rt_counted(qp->snapshot.flushed, "request").text,
				    rt_qp_text(entries[i].engine, qp).text);
	}
	if (count > QPS_NAMED)
		rt_add_line(then, "%s flushed (IBV_WC_WR_FLUSH_ERR) on %zu QPs of %s.",
			    rt_counted(total, "request").text, count, who_of(entries, count).text);
	rt_number_value(&root->finding, "flushed_requests", total);
	job->consequences += total;
}

static void state_kind(const struct rt_entry *entries, size_t count, size_t kinds)
{
	const struct rt_failure *first = entries->item;
	rt_lines *then = &rt_root_of(first)->finding.consequences;
	const struct rt_finding *finding = &first->finding;

	if (kinds == KINDS_NAMED)
		rt_add_line(then, "and failures of other kinds.");
	else if (count == 1 && finding->id == RT_CAUSE_PEER_EXITED)
		rt_add_line(then, "%s.", finding->summary);
	else if (count == 1)
		rt_add_line(then, "%s: %s.", finding->where ?: "", finding->summary ?: "");
	else
		rt_add_line(then, "%s, %zu times in all: %s.", who_of(entries, count).text, count,
			    finding->id == RT_CAUSE_PEER_EXITED
				    ? rt_ending_text(&first->engine->process).text
				    : finding->summary);
}

static bool is_worth_a_line(struct rt_failure *failure)
{
	const struct rt_failure *root = rt_root_of(failure);

	/*
	 * Flushes, waits and killed ranks have lines of their own. A failure with the same cause in
	 * the same process as its root adds nothing.
	 */
	return failure != root && failure->count && failure->event.type != RT_EV_activity &&
	       !rt_completed_with(failure, IBV_WC_WR_FLUSH_ERR) &&
	       (failure->finding.id != RT_CAUSE_PEER_EXITED ||
		failure->engine->process.start.rank < 0) &&
	       (failure->finding.id != root->finding.id || failure->engine != root->engine);
}

/* Libraries such as UCX abort at an error. The ranks that a launcher ended have their own line. */
static void state_crashes(struct rt_job *job)
{
	RT_SCOPED rt_index crashed = { 0 };

	RT_EACH_PROCESS(engine, job) {
		const struct rt_process *process = &engine->process;
		const struct rt_failure *error = rt_crashed(process) ? rt_last_error(engine) : NULL;

		if (error && (process->start.rank < 0 || rt_faulted(process) ||
			      rt_root_of(error)->engine == engine))
			rt_enter(&crashed, (uintptr_t)rt_root_of(error), process->signal, engine,
				 error);
	}
	rt_sort_index(&crashed);
	for (size_t i = 0, count; i < crashed.count; i += count) {
		const struct rt_entry *first = &crashed.item[i];
		struct rt_finding *finding = &rt_root_of(first->item)->finding;

		count = run_length(&crashed, i, true);
		rt_add_line(&finding->consequences, "%s%s then %s.", count > 1 ? "each of " : "",
			    who_of(first, count).text,
			    first->minor == SIGABRT ? "aborted (SIGABRT)"
						    : rt_ending_text(&first->engine->process).text);
		rt_number_value(finding, first->minor == SIGABRT ? "aborted" : "crashed", count);
	}
	job->consequences += crashed.count;
}

/* In both indexes, the key is the root cause's address. */
void rt_list_consequences(struct rt_job *job)
{
	RT_SCOPED rt_index flushed = { 0 }, followers = { 0 };
	struct rt_map claimed = { 0 };
	size_t kinds = 0;

	RT_EACH_IN_JOB(engine, failure, job) {
		if (failure->finding.severity == RT_INFO ||
		    rt_root_of(failure)->finding.severity == RT_INFO)
			continue;
		job->consequences += failure->root && failure->count &&
				     failure->event.type == RT_EV_activity &&
				     engine->process.start.rank < 0;
		if (failure->finding.severity == RT_ERROR)
			find_flushes(job, &flushed, &claimed, failure);
		if (is_worth_a_line(failure))
			rt_enter(&followers, (uintptr_t)rt_root_of(failure), kind_of(failure),
				 engine, failure);
	}
	rt_sort_index(&flushed);
	rt_sort_index(&followers);
	for (size_t i = 0; i < followers.count; i += run_length(&followers, i, true)) {
		kinds = i && followers.item[i - 1].key == followers.item[i].key ? kinds + 1 : 0;
		if (kinds <= KINDS_NAMED)
			state_kind(&followers.item[i], run_length(&followers, i, true), kinds);
	}
	for (size_t i = 0; i < flushed.count; i += run_length(&flushed, i, false))
		state_flushes(job, (struct rt_failure *)(uintptr_t)flushed.item[i].key,
			      &flushed.item[i], run_length(&flushed, i, false));
	job->consequences += followers.count;
	state_crashes(job);
	rt_map_free(&claimed);
}
