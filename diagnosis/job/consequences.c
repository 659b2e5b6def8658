/* Says under each root cause what followed from it, in a few lines however large the job. */
#include "diagnosis/job/rules.h"

#define QPS_NAMED 3
#define KINDS_NAMED 8

/* In both indexes, the key is the root cause's address. */
static struct rt_failure *root_in(const struct rt_entry *entry)
{
	return (struct rt_failure *)(uintptr_t)entry->key;
}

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

/* A QP's flushes count once, for the first error that reaches them. */
static void claim_flushes(rt_index *flushed, struct rt_map *claimed, struct rt_failure *root,
			  struct rt_engine *engine, const struct rt_qp *qp)
{
	if (!qp || !qp->snapshot.flushed || rt_map_get(claimed, 0, (uintptr_t)qp))
		return;
	rt_remember(claimed, 0, (uintptr_t)qp, root);
	RT_KEEP(*flushed, (struct rt_entry){ (uintptr_t)root, flushed->count, engine, qp });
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
	rt_processes processes = { 0 };
	struct rt_text text;

	for (size_t i = 0; i < count; i++)
		RT_KEEP(processes, &entries[i].engine->process);
	text = rt_processes_text(&processes);
	free(processes.item);
	return text;
}

static void state_flushes(struct rt_job *job, const struct rt_entry *entries, size_t count)
{
	rt_lines *then = &root_in(entries)->finding.consequences;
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
	job->consequences += total;
}

static void state_kind(const struct rt_entry *entries, size_t count, size_t kinds)
{
	rt_lines *then = &root_in(entries)->finding.consequences;
	const struct rt_failure *first = entries->item;
	const struct rt_finding *finding = &first->finding;

	if (kinds > KINDS_NAMED)
		return;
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

static bool is_worth_a_line(const struct rt_job *job, struct rt_failure *failure)
{
	const struct rt_failure *root = rt_root_of(failure);

	/* Flushes and killed ranks are told apart. A warning of the same cause adds nothing. */
	return failure != root && !rt_is_repeat(job, failure) &&
	       !rt_completed_with(failure, IBV_WC_WR_FLUSH_ERR) &&
	       (failure->finding.id != RT_CAUSE_PEER_EXITED ||
		failure->engine->process.start.rank < 0) &&
	       (failure->finding.id != root->finding.id || failure->engine != root->engine);
}

void rt_list_consequences(struct rt_job *job)
{
	rt_index flushed = { 0 }, followers = { 0 };
	struct rt_map claimed = { 0 };
	size_t kinds = 0;

	RT_EACH_PROCESS(engine, job) {
		RT_EACH_FAILURE(failure, engine) {
			if (failure->finding.severity == RT_INFO)
				continue;
			if (failure->finding.severity == RT_ERROR)
				find_flushes(job, &flushed, &claimed, failure);
			if (is_worth_a_line(job, failure))
				RT_KEEP(followers,
					(struct rt_entry){ (uintptr_t)rt_root_of(failure),
							   kind_of(failure), engine, failure });
		}
	}
	rt_sort_index(&flushed);
	rt_sort_index(&followers);
	for (size_t i = 0; i < followers.count; i += run_length(&followers, i, true)) {
		kinds = i && followers.item[i - 1].key == followers.item[i].key ? kinds + 1 : 0;
		state_kind(&followers.item[i], run_length(&followers, i, true), kinds);
	}
	for (size_t i = 0; i < flushed.count; i += run_length(&flushed, i, false))
		state_flushes(job, &flushed.item[i], run_length(&flushed, i, false));
	job->consequences += followers.count;
	free(flushed.item);
	free(followers.item);
	rt_map_free(&claimed);
}
