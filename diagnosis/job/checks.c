/* The checks that need the peer's trace. */
#include "diagnosis/job/steps.h"
#include "diagnosis/rules/list.h"

/* Where the clocks are only estimated, a wrong order by less than this proves nothing. */
#define CLOCK_MARGIN_NS (100 * RT_NS_PER_MS)
#define WRITING_OPCODES \
	(1U << IBV_WR_RDMA_WRITE | 1U << IBV_WR_RDMA_WRITE_WITH_IMM | RT_ATOMIC_OPCODES)

static bool has_written(const struct rt_process *process)
{
	RT_EACH_OBJECT(const struct rt_qp, qp, process, RT_KIND_QP)
		if (qp->snapshot.opcodes & WRITING_OPCODES)
			return true;
	return false;
}

void rt_settle_checks(const struct rt_job *job, struct rt_failure *failure)
{
	struct rt_finding *finding = &failure->finding;
	struct rt_peer peer;

	if (failure->event.type != RT_EV_check || finding->severity != RT_INFO)
		return;
	peer = rt_peer_of(job, failure);
	if (!peer.qp || peer.ambiguous)
		return;
	if (finding->id == RT_CAUSE_BUFFER_REUSED && rt_seen_to_its_end(peer.process) &&
	    !peer.qp->direct && !has_written(peer.process))
		rt_evidence(finding, "the peer wrote no answer that could have shown its arrival.");
	else if (finding->id == RT_CAUSE_OVERLAPPING_RECEIVES && peer.qp->sends_vary &&
		 !peer.qp->sends_repeat)
		rt_evidence(finding, "each message that the peer sent had other contents.");
	else
		return;
	finding->severity = RT_ERROR;
	rt_free_lines(&finding->alternatives);
}

/*
 * A region that is deregistered just after a request can seem to go first, by the estimated clocks.
 * If it really had, the request would have failed, or have reached the key's next owner.
 */
static bool was_deregistered(const struct rt_qp *qp, const struct rt_peer *peer,
			     const struct rt_mr *mr, const struct rt_request *request)
{
	int64_t time = mr->object.destroyed.time;

	if (rt_alive(&mr->object) || !rt_peer_probably_before(peer, time, request->not_before))
		return false;
	if (rt_peer_before(peer, time, request->not_before) || qp->snapshot.send_failed)
		return true;
	RT_EACH_OBJECT(const struct rt_mr, other, peer->process, RT_KIND_MR)
		if (other != mr && other->region.rkey == mr->region.rkey)
			return true;
	return false;
}

static bool blame_access(struct rt_engine *engine, const struct rt_qp *qp,
			 const struct rt_peer *peer, const struct rt_mr *mr,
			 const struct rt_request *request)
{
	const struct rt_ev_request *wr = &request->wr;
	const struct rt_gone_pages *gone =
		wr->rkey == mr->region.rkey && rt_remote_access_needed(wr) &&
				rt_covers(mr, wr->remote_addr, wr->length)
			? rt_gone_from(mr, mr->region.addr + wr->remote_addr - mr->region.iova,
				       wr->length)
			: NULL;
	struct rt_failure *failure;

	if (!gone || was_deregistered(qp, peer, mr, request))
		return false;
	if (!rt_peer_before(peer, gone->time, request->not_before) &&
	    !(rt_clocks_are_tied(peer) &&
	      rt_peer_probably_before(peer, gone->time + CLOCK_MARGIN_NS, request->not_before)))
		return false;
	failure = rt_unseen_failure(engine, qp);
	rt_blame_request(failure, request);
	rt_conclude(&failure->finding, RT_CAUSE_STALE_REGION,
		    rt_peer_before(peer, gone->time, request->not_before) ? RT_CONFIRMED
									  : RT_LIKELY,
		    "%s had given up the pages of its region with rkey 0x%x, so the request "
		    "reached memory "
		    "that it no longer sees.",
		    rt_who(peer->process).text, wr->rkey);
	rt_set_text(&failure->finding.summary, "%s uses a stale memory region of the peer",
		    rt_operation(wr->opcode));
	rt_state_requests(failure);
	rt_state_gone_pages(failure, peer->engine, mr, gone);
	rt_settle(failure, peer);
	rt_add_if(true, failure);
	return true;
}

void rt_find_stale_accesses(struct rt_engine *engine, const struct rt_qp *qp,
			    const struct rt_peer *peer)
{
	if (!qp->last_accesses.count)
		return;
	RT_EACH_OBJECT(const struct rt_mr, mr, peer->process, RT_KIND_MR) {
		if (!mr->gone.count || strcmp(rt_device_name(peer->process, mr),
					      rt_device_name(peer->process, peer->qp)) != 0)
			continue;
		for (size_t i = qp->last_accesses.count; i-- > 0;)
			if (blame_access(engine, qp, peer, mr, &qp->last_accesses.item[i]))
				return;
	}
}
