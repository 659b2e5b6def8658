/* Follows the waits that never ended to what held them up. */
#include "diagnosis/job/steps.h"
#include "diagnosis/job/wait_graph.h"

/* An error this long before the queues stopped can still be why they did. */
#define BEFORE_QUIET_NS (30 * RT_NS_PER_SECOND)

static bool is_missing_receive(const struct rt_failure *root)
{
	return root->finding.id == RT_CAUSE_RNR_FOREVER;
}

/*
 * A wait can also end in an error, as when the retries run out. That is why the job stood still,
 * unless the error only shows that somebody had given up.
 */
static bool ends_a_wait(const struct rt_failure *root)
{
	if (root->finding.id == RT_CAUSE_PEER_EXITED ||
	    (root->event.type != RT_EV_completion_error &&
	     root->event.type != RT_EV_ibv_get_async_event))
		return false;
	return rt_is_silence(root) ? rt_timed_out(root) : !rt_follows_an_end(root);
}

/* The root of the earliest error that can have brought the job to a stop. */
static struct rt_failure *earlier_error(const struct rt_wait_graph *graph)
{
	const struct rt_process *first = &graph->parties.item->engine->process;
	const struct rt_spell *wait = rt_last_wait(first);
	int64_t quiet = wait->quiet_since + first->wall_offset;
	int64_t end = rt_spell_end(first, wait) + first->wall_offset;
	struct rt_failure *earliest = NULL;

	RT_EACH_ITEM(party, graph->parties) {
		RT_EACH_FAILURE(failure, party->engine) {
			struct rt_failure *root = rt_root_of(failure);

			if (root->finding.severity != RT_ERROR ||
			    rt_wall_time(failure) > (ends_a_wait(root) ? end : graph->wall) ||
			    (!rt_is_hang(failure) &&
			     rt_wall_time(failure) < quiet - BEFORE_QUIET_NS))
				continue;
			if (!earliest || is_missing_receive(earliest) > is_missing_receive(root) ||
			    (is_missing_receive(earliest) == is_missing_receive(root) &&
			     rt_wall_time(root) < rt_wall_time(earliest)))
				earliest = root;
		}
	}
	return earliest;
}

/* MPI ranks also wait for each other through shared memory, and connect only when they must. */
static bool waits_for_every_rank(const struct rt_wait_graph *graph)
{
	const struct rt_process *first = &graph->parties.item->engine->process;

	return first->start.rank >= 0 &&
	       (rt_software(&first->host, "libmpi") || first->activity.polls_unseen);
}

static size_t mark_culprits(struct rt_wait_graph *graph, enum rt_stance stance)
{
	bool any_rank = waits_for_every_rank(graph);
	size_t count = 0;

	RT_EACH_ITEM(party, graph->parties) {
		party->is_culprit =
			party->stance == stance &&
			(party->is_awaited || (any_rank && party->engine->process.start.rank >= 0));
		count += party->is_culprit;
	}
	return count;
}

static bool ended_badly(const struct rt_process *process)
{
	return process->signal || process->exit_status;
}

static bool blame_gone(struct rt_wait_graph *graph, bool only_bad_ends)
{
	struct rt_party *first = NULL;

	mark_culprits(graph, RT_GONE);
	RT_EACH_ITEM(party, graph->parties) {
		const struct rt_process *process = &party->engine->process;

		if (party->is_culprit && (ended_badly(process) || !only_bad_ends) &&
		    (!first || rt_ended_by(process) + process->wall_offset <
				       rt_ended_by(&first->engine->process) +
					       first->engine->process.wall_offset) &&
		    rt_expects_gone(graph, party))
			first = party;
	}
	if (!first)
		return false;
	rt_follow_waits(graph);
	rt_blame_failure(graph,
			 rt_root_of(rt_reason_for_end(first->engine,
						      rt_died_outright(&first->engine->process) &&
								      !graph->incomplete
							      ? RT_CONFIRMED
							      : RT_LIKELY)),
			 true);
	return true;
}

static bool is_running(const struct rt_party *party)
{
	return party->spell && party->spell->doing == RT_RUNNING;
}

/*
 * GPUs of one host wait for each other over NVLink, where nothing is seen. So a rank that keeps a
 * CPU busy may itself be waiting, for another on its host. Returns false if that is open.
 */
static bool look_within_host(struct rt_wait_graph *graph, struct rt_party *culprit)
{
	const struct rt_process *process = &culprit->engine->process;
	struct rt_party *idle = NULL;
	size_t others = 0, idlers = 0;

	if (!rt_uses_gpu(&process->host) || !is_running(culprit))
		return true;
	RT_EACH_ITEM(party, graph->parties) {
		if (party->stance != RT_AWAY || party->is_culprit ||
		    !rt_same_kernel(process, &party->engine->process))
			continue;
		others++;
		idlers += !is_running(party);
		idle = is_running(party) ? idle : party;
	}
	if (idlers != 1)
		return !others;
	RT_EACH_ITEM(party, graph->parties)
		party->hops += party->awaits != NULL;
	*culprit = (struct rt_party){ culprit->engine, RT_WAITS, culprit->spell, .awaits = idle,
				      .hops = 1 };
	idle->is_culprit = true;
	return false;
}

/*
 * An NCCL sender waits for its receiver by reading memory. One that has received a message more
 * than it has sent may be doing that, if one of its receivers waits for something else.
 */
static bool may_await_a_receiver(const struct rt_wait_graph *graph, const struct rt_party *culprit)
{
	uint64_t sent = 0, received = 0;
	bool has_unready_receiver = false;

	RT_EACH_OBJECT(const struct rt_qp, qp, &culprit->engine->process, RT_KIND_QP) {
		struct rt_peer peer = rt_find_peer(graph->job, culprit->engine, qp, NULL);

		received += qp->snapshot.recv_completed;
		if (!peer.qp || !(qp->snapshot.opcodes & 1U << IBV_WR_RDMA_WRITE_WITH_IMM))
			continue;
		sent += peer.qp->snapshot.recv_completed;
		has_unready_receiver |=
			peer.qp->snapshot.recv_posted == peer.qp->snapshot.recv_completed &&
			rt_last_wait(peer.process);
	}
	return has_unready_receiver && received > sent;
}

static bool blame_absent(struct rt_wait_graph *graph, const struct rt_failure *missing_receive)
{
	size_t count = mark_culprits(graph, RT_AWAY);
	bool sure = !graph->parties.item->engine->process.activity.polls_unseen &&
		    (count * 2 < graph->parties.count || graph->parties.count == 2);
	struct rt_party *culprit;

	/* Between two processes, the missing receive says more than the absence. */
	if (!count || (missing_receive && graph->parties.count <= 2) || !rt_expects_absent(graph))
		return false;
	if (waits_for_every_rank(graph) &&
	    RT_FIND(graph->parties, party, party->stance == RT_WORKS))
		return false;
	rt_follow_waits(graph);
	sure &= !RT_FIND(graph->parties, party,
			 party->is_culprit && may_await_a_receiver(graph, party));
	if (count == 1 && (culprit = RT_FIND(graph->parties, party, party->is_culprit)))
		sure &= look_within_host(graph, culprit);
	rt_blame_absent(graph, sure ? RT_LIKELY : RT_POSSIBLE);
	return true;
}

static bool blame_cycle(struct rt_wait_graph *graph)
{
	struct rt_party *first;

	if (graph->incomplete || RT_FIND(graph->edges, edge, edge->to->stance != RT_WAITS) ||
	    (waits_for_every_rank(graph) &&
	     RT_FIND(graph->parties, party, party->stance != RT_WAITS)))
		return false;
	RT_EACH_ITEM(party, graph->parties)
		party->is_culprit = false;
	first = rt_find_cycle(graph);
	if (!first || !rt_expects_each_other(graph))
		return false;
	rt_follow_waits(graph);
	rt_blame_cycle(graph, first);
	return true;
}

static void judge(struct rt_wait_graph *graph)
{
	struct rt_failure *error = earlier_error(graph);

	if (error && !is_missing_receive(error)) {
		rt_blame_failure(graph, error, false);
		return;
	}
	if (blame_gone(graph, true) || blame_absent(graph, error))
		return;
	if (error)
		rt_blame_failure(graph, error, false);
	else if (!blame_gone(graph, false) && !blame_cycle(graph))
		rt_report_time_outs(graph);
}

void rt_find_hangs(struct rt_job *job)
{
	RT_SCOPED rt_index waiters = { 0 }, ranks = { 0 };
	struct rt_map taken = { 0 };

	RT_EACH_PROCESS(engine, job) {
		const struct rt_process *process = &engine->process;
		const struct rt_spell *wait = rt_fruitless_wait(process);

		if (wait)
			rt_enter(&waiters, rt_spell_end(process, wait) + process->wall_offset, 0,
				 engine, NULL);
		if (process->start.rank >= 0)
			rt_enter(&ranks, rt_job_key(process), process->start.rank, engine, NULL);
	}
	rt_sort_index(&waiters);
	rt_sort_index(&ranks);
	RT_EACH_ITEM(waiter, waiters) {
		struct rt_wait_graph graph = rt_wait_graph_of(job, waiter->engine, &ranks, &taken);

		if (graph.parties.count && graph.parties.item->engine == waiter->engine)
			judge(&graph);
		rt_wait_graph_release(&graph);
	}
	rt_map_free(&taken);
}
