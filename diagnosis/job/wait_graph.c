#include "diagnosis/job/wait_graph.h"

/* The moment lies this far before the first wait's end, which allows for the hosts' clocks. */
#define MARGIN_NS RT_NS_PER_SECOND
/* Without a time-out to vouch for it, a wait must be this long. */
#define UNVOUCHED_NS (3 * RT_NS_PER_SECOND)
/* A trace that is being written can lag by this much. */
#define LAG_NS (3 * RT_NS_PER_SECOND)

const struct rt_spell *rt_fruitless_wait(const struct rt_process *process)
{
	const struct rt_spell *wait = rt_last_wait(process);
	int64_t length = wait ? rt_spell_end(process, wait) - wait->from : 0;

	if (!wait || (process->exited && !process->exit_status) || rt_faulted(process))
		return NULL;
	if (rt_timed_itself_out(process))
		return length >= RT_HANG_MS * RT_NS_PER_MS - MARGIN_NS ? wait : NULL;
	/* A job that has sat out such a wait before, as for a checkpoint, is not hung yet. */
	return length >= UNVOUCHED_NS && length > process->activity.longest_wait * 3 / 2 ? wait
											 : NULL;
}

static int64_t moment_of(const struct rt_wait_graph *graph, const struct rt_process *process)
{
	return graph->wall - process->wall_offset;
}

static enum rt_stance stance_of(struct rt_party *party, int64_t moment)
{
	const struct rt_process *process = &party->engine->process;
	/* Its recorder saw it end only later, or has not yet, so it was stopped and not dead. */
	bool stopped = process->reaped_at ? process->reaped_at > moment + MARGIN_NS / 2
					  : !rt_has_ended(process);

	if (process->last_time < moment - LAG_NS && stopped && !process->detached)
		return process->reaped_at || process->still_recording ? RT_AWAY : RT_WORKS;
	if (process->last_time < moment && !stopped && rt_ended_by(process) < moment)
		return RT_GONE;
	party->spell = rt_spell_at(process, moment);
	if (!party->spell)
		return RT_WORKS;
	return rt_is_waiting(process, party->spell) ? RT_WAITS : RT_AWAY;
}

static void admit(struct rt_wait_graph *graph, struct rt_engine *engine, struct rt_map *taken)
{
	const struct rt_process *process = &engine->process;
	const struct rt_process *first =
		graph->parties.count ? &graph->parties.item->engine->process : process;
	struct rt_party party = { .engine = engine };

	/* A launcher can use one job id for several runs. */
	if (rt_map_get(taken, 0, (uintptr_t)engine) ||
	    process->first_time > moment_of(graph, process) ||
	    (rt_has_ended(process) &&
	     rt_ended_by(process) + process->wall_offset < first->first_time + first->wall_offset))
		return;
	party.stance = stance_of(&party, moment_of(graph, process));
	RT_KEEP(graph->parties, party);
	rt_remember(taken, 0, (uintptr_t)engine, (void *)graph->parties.count);
}

static void admit_all(struct rt_wait_graph *graph, const rt_index *ranks, struct rt_map *taken)
{
	struct rt_map jobs = { 0 };

	for (size_t i = 0; i < graph->parties.count; i++) {
		struct rt_engine *engine = graph->parties.item[i].engine;
		uint64_t key = rt_job_key(&engine->process);

		if (engine->process.start.rank >= 0 && key && !rt_map_get(&jobs, 0, key)) {
			rt_remember(&jobs, 0, key, engine);
			RT_EACH_MATCH(rank, ranks, key)
				admit(graph, rank->engine, taken);
		}
		RT_EACH_OBJECT(const struct rt_qp, qp, &engine->process, RT_KIND_QP) {
			struct rt_engine *peer = rt_find_peer(graph->job, engine, qp, NULL).engine;

			if (peer)
				admit(graph, peer, taken);
		}
	}
	rt_map_free(&jobs);
}

static bool is_awaited(const struct rt_party *party, uint64_t serial)
{
	const struct rt_cq *cq = rt_by_serial(&party->engine->process, serial);

	return cq && cq->awaited_at >= party->spell->from;
}

static bool waits_on(const struct rt_party *party, const struct rt_qp *qp, int64_t moment)
{
	const struct rt_ev_qp_snapshot *counts = &qp->snapshot;

	if (!rt_happened(&qp->ready_to_receive) && !qp->id)
		return false;
	if (qp->object.created.time > moment ||
	    (rt_happened(&qp->closed) && qp->closed.time < moment))
		return false;
	return qp->direct ||
	       (is_awaited(party, qp->recv_cq) &&
		(qp->srq || counts->recv_posted > counts->recv_completed)) ||
	       (is_awaited(party, qp->send_cq) && counts->send_signaled > counts->send_completed);
}

static void add_edges(struct rt_wait_graph *graph, struct rt_party *party,
		      const struct rt_map *taken)
{
	const struct rt_process *process = &party->engine->process;

	RT_EACH_OBJECT(const struct rt_qp, qp, process, RT_KIND_QP) {
		struct rt_peer peer = rt_find_peer(graph->job, party->engine, qp, NULL);
		size_t number = (size_t)rt_map_get(taken, 0, (uintptr_t)peer.engine);
		struct rt_party *to = number && number <= graph->parties.count
					      ? &graph->parties.item[number - 1]
					      : NULL;

		if (!waits_on(party, qp, moment_of(graph, process)) || peer.engine == party->engine)
			continue;
		if (!peer.engine && (rt_has_destination(qp) || qp->id)) {
			graph->incomplete = true;
			party->through = qp;
		}
		if (!peer.qp || !to || to->engine != peer.engine)
			continue;
		to->is_awaited = true;
		RT_KEEP(graph->edges, (struct rt_wait_edge){ party, to, qp, peer.qp });
	}
}

/* Ranks count from 0. Missing ones above the highest cannot be noticed. */
static bool lacks_a_rank(const struct rt_wait_graph *graph)
{
	int highest = -1, count = 0;

	RT_EACH_ITEM(party, graph->parties) {
		int rank = party->engine->process.start.rank;

		highest = rank > highest ? rank : highest;
		count += rank >= 0;
	}
	return count <= highest;
}

struct rt_wait_graph rt_wait_graph_of(const struct rt_job *job, struct rt_engine *first,
				      const rt_index *ranks, struct rt_map *taken)
{
	const struct rt_spell *wait = rt_fruitless_wait(&first->process);
	struct rt_wait_graph graph = { .job = job,
				       .wall = rt_spell_end(&first->process, wait) - MARGIN_NS +
					       first->process.wall_offset };

	admit(&graph, first, taken);
	admit_all(&graph, ranks, taken);
	graph.incomplete = lacks_a_rank(&graph);
	RT_EACH_ITEM(party, graph.parties)
		if (party->stance == RT_WAITS)
			add_edges(&graph, party, taken);
	return graph;
}

void rt_follow_waits(struct rt_wait_graph *graph)
{
	RT_SCOPED RT_LIST(struct rt_party *) queue = { 0 };
	RT_SCOPED rt_index into = { 0 };

	RT_EACH_ITEM(edge, graph->edges)
		rt_enter(&into, (uintptr_t)edge->to, into.count, NULL, edge);
	rt_sort_index(&into);
	RT_EACH_ITEM(party, graph->parties)
		if (party->is_culprit)
			RT_KEEP(queue, party);
	for (size_t i = 0; i < queue.count; i++) {
		RT_EACH_MATCH(entry, &into, (uintptr_t)queue.item[i]) {
			const struct rt_wait_edge *edge = entry->item;

			if (edge->from->awaits || edge->from->is_culprit)
				continue;
			edge->from->awaits = edge->to;
			edge->from->through = edge->qp;
			edge->from->hops = edge->to->is_culprit ? 1 : edge->to->hops + 1;
			RT_KEEP(queue, edge->from);
		}
	}
}

struct rt_party *rt_find_cycle(struct rt_wait_graph *graph)
{
	struct rt_party *at = graph->parties.item;
	unsigned int place = 0;

	RT_EACH_ITEM(edge, graph->edges) {
		if (!edge->from->awaits) {
			edge->from->awaits = edge->to;
			edge->from->through = edge->qp;
		}
	}
	/* After as many steps as there are parties, a walk that goes on is inside a cycle. */
	for (size_t step = 0; at && step < graph->parties.count; step++)
		at = at->awaits;
	for (; at && !at->is_culprit; at = at->awaits) {
		at->is_culprit = true;
		at->hops = place++;
	}
	RT_EACH_ITEM(party, graph->parties)
		if (!party->is_culprit)
			party->awaits = NULL;
	return at;
}

void rt_wait_graph_release(struct rt_wait_graph *graph)
{
	free(graph->parties.item);
	free(graph->edges.item);
}
