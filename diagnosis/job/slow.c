/* The slowness that only the whole job shows. */
#include "diagnosis/feed/feed.h"
#include "diagnosis/job/steps.h"

#define FEWEST_RANKS 3
#define RANKS_PER_STRAGGLER 8 /* more of them than this are no exception */
#define FEWEST_STEPS 4
#define TRAFFIC_WITHIN 8 /* times the usual; a master or a logger has a job of its own */

struct finder {
	struct rt_peer_finder base;
	const struct rt_job *job;
};

static struct rt_other_end find(const struct rt_peer_finder *base, const struct rt_engine *engine,
				const struct rt_qp *qp)
{
	struct rt_peer peer = rt_find_peer(((const struct finder *)base)->job, engine, qp, NULL);

	return peer.qp && !peer.ambiguous ? (struct rt_other_end){ peer.process, peer.qp }
					  : (struct rt_other_end){ 0 };
}

static uint32_t usual_rate(const struct rt_job *job)
{
	RT_SCOPED rt_index rates = { 0 };

	RT_EACH_PROCESS(engine, job)
		RT_EACH_ITEM(link, engine->process.host.links)
			rt_enter(&rates, link->rate_mbps, 0, engine, link);
	rt_sort_index(&rates);
	return rates.count ? rates.item[rates.count / 2].key : 0;
}

static unsigned int waiting_share(const struct rt_process *process)
{
	return rt_share_of_run(&process->pace, process->pace.totals.waited_ms);
}

static uint64_t requests_of(const struct rt_process *process)
{
	return process->pace.totals.send_requests + process->pace.totals.recv_requests;
}

static void blame(struct rt_engine *engine, const struct rt_process *usual, size_t count)
{
	unsigned int own = waiting_share(&engine->process), others = waiting_share(usual);
	struct rt_failure *failure =
		rt_begin_slowness(engine, RT_CAUSE_SLOW_STRAGGLER, NULL,
				  engine->process.pace.totals.span_ms * (others - own) / 100);

	if (!failure)
		return;
	rt_conclude(&failure->finding, RT_CAUSE_SLOW_STRAGGLER, RT_LIKELY,
		    "rank %d comes late again and again. It waited for %u%% of the run, and "
		    "others of the %zu ranks for about %u%%.",
		    engine->process.start.rank, own, count, others);
	rt_evidence(&failure->finding,
		    "rank %d, which is typical, waited %s in all, and at most %s at one go.",
		    usual->start.rank,
		    rt_seconds((int64_t)usual->pace.totals.waited_ms * RT_NS_PER_MS).text,
		    rt_seconds((int64_t)usual->pace.totals.longest_wait_ms * RT_NS_PER_MS).text);
	rt_values(&failure->finding, RT_NUMBER("waiting_percent", own),
		  RT_NUMBER("usual_waiting_percent", others));
	rt_fix(&failure->finding,
	       "the time goes outside RDMA. Compare that rank's share of the work, its input, its "
	       "CPU binding and its GPU's clocks with the others'. If it follows the host, drain "
	       "that.");
	rt_end_slowness(failure);
}

static bool has_other_trouble(const struct rt_engine *engine)
{
	return RT_FIND_FAILURE(each, engine,
			       each->finding.severity != RT_INFO &&
				       each->event.type == RT_EV_throughput);
}

/*
 * NCCL's sender waits for its receiver by watching memory, so it seems not to wait either. But
 * nobody then waits for its messages, as somebody does for a straggler's.
 */
static bool holds_nobody_up(const struct finder *finder, const struct rt_engine *engine,
			    unsigned int usual_share)
{
	bool has_receiver = false;

	RT_EACH_OBJECT(const struct rt_qp, qp, &engine->process, RT_KIND_QP) {
		struct rt_other_end peer = qp->snapshot.opcodes & RT_MESSAGE_OPCODES
						   ? find(&finder->base, engine, qp)
						   : (struct rt_other_end){ 0 };

		if (peer.process && waiting_share(peer.process) * 2 > usual_share)
			return false;
		has_receiver |= peer.process && peer.process != &engine->process;
	}
	return has_receiver;
}

/* The ranks of one program, in order of how much they waited. */
static void find_stragglers(const struct finder *finder, const struct rt_entry *ranks, size_t count)
{
	const struct rt_process *usual = &ranks[count * 2 / 3].engine->process;
	unsigned int share = waiting_share(usual);
	RT_SCOPED rt_index late = { 0 };

	/* One long wait is a checkpoint or a hang. */
	if (count < FEWEST_RANKS ||
	    usual->pace.totals.longest_wait_ms * FEWEST_STEPS > usual->pace.totals.waited_ms)
		return;
	for (size_t i = 0; i < count && ranks[i].minor * 2 <= share; i++)
		if (!holds_nobody_up(finder, ranks[i].engine, share))
			RT_KEEP(late, ranks[i]);
	if (late.count > 1 && late.count * RANKS_PER_STRAGGLER > count)
		return;
	RT_EACH_ITEM(rank, late) {
		const struct rt_process *process = &rank->engine->process;

		if (requests_of(process) * TRAFFIC_WITHIN >= requests_of(usual) &&
		    requests_of(process) <= requests_of(usual) * TRAFFIC_WITHIN &&
		    rank->minor + RT_LARGE_SHARE * 3 / 2 <= share &&
		    !has_other_trouble(rank->engine))
			blame(rank->engine, usual, count);
	}
}

void rt_find_slow_parts(struct rt_job *job)
{
	struct finder finder = { { find, usual_rate(job) }, job };
	RT_SCOPED rt_index ranks = { 0 };

	RT_EACH_PROCESS(engine, job) {
		const struct rt_process *process = &engine->process;

		rt_find_slowness(engine, &finder.base);
		if (process->start.rank >= 0 && !process->activity.polls_unseen &&
		    process->pace.totals.span_ms)
			rt_enter(&ranks, rt_mix_text(rt_job_key(process), process->start.command),
				 waiting_share(process), engine, NULL);
	}
	rt_sort_index(&ranks);
	for (size_t first = 0, end = 0; first < ranks.count; first = end) {
		while (end < ranks.count && ranks.item[end].key == ranks.item[first].key)
			end++;
		find_stragglers(&finder, ranks.item + first, end - first);
	}
}
