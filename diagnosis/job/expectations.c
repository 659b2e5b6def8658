/*
 * A server that polls for its next request looks just like a rank that polls for a late peer. These
 * are the signs that a process did expect something.
 */
#include <signal.h>

#include "diagnosis/job/wait_graph.h"

bool rt_timed_itself_out(const struct rt_process *process)
{
	return process->signal == SIGABRT || process->signal == SIGALRM;
}

static bool gave_up(const struct rt_process *process)
{
	return process->exited && process->exit_status && !rt_was_told_to_end(process);
}

/* As NCCL does: with each receive it writes to the sender where the message may go. */
static bool has_asked(const struct rt_qp *qp)
{
	const struct rt_ev_qp_snapshot *counts = &qp->snapshot;

	return !qp->direct && counts->opcodes == 1U << IBV_WR_RDMA_WRITE &&
	       counts->send_posted == counts->recv_posted &&
	       counts->recv_posted > counts->recv_completed;
}

static bool is_client(const struct rt_process *process, const struct rt_qp *qp)
{
	const struct rt_id *id = rt_by_serial(process, qp->id);

	return id && !id->passive;
}

bool rt_awaits_reply(const struct rt_process *process, const struct rt_qp *qp)
{
	return has_asked(qp) ||
	       (rt_sends_only_messages(qp) && (!qp->id || is_client(process, qp)) &&
		qp->snapshot.send_posted == qp->snapshot.recv_completed + 1);
}

static bool has_unread(const struct rt_qp *receiver, const struct rt_qp *sender)
{
	return rt_sends_only_messages(sender) && !receiver->direct &&
	       sender->snapshot.send_posted > receiver->snapshot.recv_completed;
}

static bool left_a_message_unread(const struct rt_wait_graph *graph, const struct rt_party *party)
{
	RT_EACH_OBJECT(const struct rt_qp, qp, &party->engine->process, RT_KIND_QP) {
		const struct rt_qp *sender = rt_find_peer(graph->job, party->engine, qp, NULL).qp;

		if (sender && has_unread(qp, sender))
			return true;
	}
	return false;
}

static const struct rt_process *first_waiter(const struct rt_wait_graph *graph)
{
	return &graph->parties.item->engine->process;
}

/* MPI polls only inside a call that the program is waiting in. */
static bool uses_mpi(const struct rt_wait_graph *graph)
{
	return rt_software(&first_waiter(graph)->host, "libmpi");
}

static bool one_timed_out(const struct rt_wait_graph *graph)
{
	return RT_FIND(graph->parties, party,
		       party->stance == RT_WAITS && rt_timed_itself_out(&party->engine->process));
}

/* Ranks of one program that all wait, but for one. */
static bool only_one_differs(const struct rt_wait_graph *graph)
{
	const char *command = first_waiter(graph)->start.command ?: "";
	size_t others = 0;

	RT_EACH_ITEM(party, graph->parties) {
		others += party->stance != RT_WAITS;
		if (strcmp(party->engine->process.start.command ?: "", command) != 0)
			return false;
	}
	return others == 1 && graph->parties.count > 2;
}

static bool ranks_expect(const struct rt_wait_graph *graph)
{
	size_t culprits = 0, quitters = 0;

	RT_EACH_ITEM(party, graph->parties) {
		culprits += party->is_culprit;
		quitters += party->stance == RT_WAITS && gave_up(&party->engine->process);
	}
	/* A few that wait for many are a master and its workers, or a server and its clients. */
	if (culprits * 2 >= graph->parties.count && graph->parties.count > 2)
		return false;
	return uses_mpi(graph) || quitters > 1 || only_one_differs(graph) ||
	       RT_FIND(graph->parties, party,
		       party->is_culprit && left_a_message_unread(graph, party));
}

static bool is_asked_for(const struct rt_wait_graph *graph)
{
	return RT_FIND(graph->edges, edge, edge->to->is_culprit && has_asked(edge->qp));
}

static bool has_no_reply(const struct rt_wait_edge *edge)
{
	const struct rt_process *process = &edge->from->engine->process;

	return rt_awaits_reply(process, edge->qp) &&
	       (gave_up(process) || has_unread(edge->peer_qp, edge->qp) ||
		(is_client(process, edge->qp) && edge->qp->snapshot.recv_completed));
}

bool rt_expects_absent(const struct rt_wait_graph *graph)
{
	if (one_timed_out(graph) || is_asked_for(graph))
		return true;
	if (first_waiter(graph)->start.rank >= 0 && ranks_expect(graph))
		return true;
	return RT_FIND(graph->edges, edge,
		       edge->to->is_culprit && !edge->qp->direct && has_no_reply(edge));
}

/* A server goes on polling when a client has left, however it left. */
static bool misses(const struct rt_wait_edge *edge)
{
	const struct rt_process *ours = &edge->from->engine->process;
	const struct rt_process *theirs = &edge->to->engine->process;
	bool client = is_client(ours, edge->qp), asked = rt_awaits_reply(ours, edge->qp);

	if (theirs->signal || theirs->exit_status)
		return client || asked;
	return asked && (client || gave_up(ours));
}

bool rt_expects_gone(const struct rt_wait_graph *graph, const struct rt_party *gone)
{
	const struct rt_process *process = &gone->engine->process;

	if (rt_was_interrupted(process))
		return false;
	return one_timed_out(graph) || is_asked_for(graph) ||
	       (process->start.rank >= 0 && ranks_expect(graph)) ||
	       RT_FIND(graph->edges, edge, edge->to == gone && !edge->qp->direct && misses(edge));
}

bool rt_expects_each_other(const struct rt_wait_graph *graph)
{
	bool all_asked = true, only_poll = true;

	RT_EACH_ITEM(party, graph->parties) {
		if (!party->is_culprit)
			continue;
		if (party->spell->doing == RT_RUNNING)
			return false;
		all_asked &= has_asked(party->through);
		/* Beside a progress thread, the program itself may be computing. */
		only_poll &= party->spell->occupied_threads <= 1;
	}
	return all_asked || one_timed_out(graph) || (uses_mpi(graph) && only_poll);
}
