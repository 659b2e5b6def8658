/* Messages, and the receives that the peer had for them. */
#include "diagnosis/job/rules.h"

#define HANG_MS 2000

struct receives {
	uint64_t posted, used, largest;
	int64_t counted_at, valid_until;
	bool shared;
};

static struct receives receives_of(const struct rt_process *process, const struct rt_qp *qp)
{
	const struct rt_srq *srq = rt_by_serial(process, qp->srq);
	struct receives count = { qp->snapshot.recv_posted, qp->snapshot.recv_completed,
				  qp->snapshot.largest_recv, .counted_at = qp->snapshot_time };

	if (srq) {
		count = (struct receives){ .posted = srq->snapshot.recv_posted,
					   .largest = srq->snapshot.largest_recv,
					   .counted_at = srq->snapshot_time,
					   .shared = true };
		RT_EACH_OBJECT(const struct rt_qp, each, process, RT_KIND_QP)
			count.used += each->srq == qp->srq ? each->snapshot.recv_completed : 0;
	}
	/* An XRC target's receives are in SRQs that only the sender's requests name. */
	if ((srq || !qp->made.srq) && qp->made.qp_type != IBV_QPT_XRC_RECV)
		count.valid_until = rt_counts_hold_until(process, count.counted_at);
	if (count.valid_until && !srq && !rt_alive(&qp->object))
		count.valid_until = process->last_time;
	return count;
}

uint64_t rt_largest_receive(const struct rt_process *process, const struct rt_qp *qp,
			    int64_t *valid_until)
{
	const struct rt_srq *srq = rt_by_serial(process, qp->srq);

	*valid_until = rt_counts_hold_until(process, srq ? srq->snapshot_time : qp->snapshot_time);
	return srq ? srq->snapshot.largest_recv : qp->snapshot.largest_recv;
}

static const struct rt_request *longest_of(const rt_requests *requests, uint32_t opcodes)
{
	const struct rt_request *longest = NULL;

	RT_EACH_ITEM(request, *requests)
		if ((!opcodes || rt_opcode_in(&request->wr, opcodes)) &&
		    (!longest || request->wr.length > longest->wr.length))
			longest = request;
	return longest;
}

/* Soft-RoCE and hardware each have their own status for it. */
static bool may_be_overflow(const struct rt_failure *failure)
{
	return rt_is_on_receive(failure) && (rt_completed_with(failure, IBV_WC_LOC_LEN_ERR) ||
					     rt_completed_with(failure, IBV_WC_LOC_QP_OP_ERR) ||
					     rt_completed_with(failure, IBV_WC_REM_INV_REQ_ERR));
}

static struct rt_failure *overflow_on(const struct rt_engine *engine, const struct rt_qp *qp)
{
	RT_EACH_FAILURE(failure, engine)
		if (failure->qp == qp->object.serial && may_be_overflow(failure))
			return failure;
	return NULL;
}

static void conclude_too_small(struct rt_failure *failure, const struct rt_side *sender,
			       struct rt_request message, const struct rt_side *receiver,
			       const struct rt_request *receive, uint64_t room)
{
	struct rt_finding *finding = &failure->finding;

	rt_conclude(finding, RT_CAUSE_RECV_TOO_SMALL, RT_CONFIRMED,
		    "the message has %s, but the receive has room for %" PRIu64 ".",
		    rt_counted(message.wr.length, "byte").text, room);
	rt_evidence(finding, "%s posted a %s.", rt_qp_text(sender->engine, sender->qp).text,
		    rt_request_text(sender->engine, &message).text);
	if (receive)
		rt_evidence(finding, "%s had a %s.",
			    rt_qp_text(receiver->engine, receiver->qp).text,
			    rt_request_text(receiver->engine, receive).text);
	else
		rt_evidence(finding, "the largest receive that %s posted%s had %s.",
			    rt_qp_text(receiver->engine, receiver->qp).text,
			    receiver->qp->srq ? " to its SRQ" : "", rt_counted(room, "byte").text);
	rt_fix(finding, "post receives of at least %s, or send at most %" PRIu64 ".",
	       rt_counted(message.wr.length, "byte").text, room);
}

/* For the sender's failure, or for the receiver's if the sender saw none. */
bool rt_check_receive_size(struct rt_failure *failure, const struct rt_peer *peer)
{
	struct rt_side ours = { failure->engine, rt_failed_qp(failure), NULL };
	struct rt_side theirs = { peer->engine, peer->qp, NULL };
	bool receiving = may_be_overflow(failure);
	const struct rt_side *sender = receiving ? &theirs : &ours;
	const struct rt_side *receiver = receiving ? &ours : &theirs;
	struct rt_failure *overflow = overflow_on(receiver->engine, receiver->qp);
	const struct rt_request *receive = overflow ? longest_of(&overflow->requests, 0) : NULL;
	const struct rt_request *message =
		receiving ? NULL : longest_of(&failure->requests, RT_SEND_OPCODES);
	struct receives count = receives_of(&receiver->engine->process, receiver->qp);
	uint64_t room = receive ? receive->wr.length : count.largest;

	/* An iWARP or UC send completes before the receiver has looked at it. */
	if (!message && (receiving || rt_is_iwarp(&sender->engine->process, &sender->qp->object)))
		message = longest_of(&sender->qp->longest_send, 0);
	if (!message || (!receive && !count.posted) || message->wr.length <= room)
		return false;
	if (!receiving)
		rt_blame_request(failure, message);
	conclude_too_small(failure, sender, receiving ? *message : failure->requests.item[0],
			   receiver, receive, room);
	/* A larger one may have been posted since the last count. */
	if (!overflow && !rt_peer_after(peer, count.valid_until, failure->event.time) &&
	    !receiver->engine->process.exited)
		failure->finding.confidence = RT_LIKELY;
	rt_settle(failure, peer);
	if (overflow && overflow != failure)
		rt_fold_under(overflow, failure);
	return true;
}

static bool sends_only_messages(const struct rt_qp *qp)
{
	return qp->snapshot.opcodes && !(qp->snapshot.opcodes & ~RT_MESSAGE_OPCODES);
}

static void state_receives(struct rt_failure *failure, const struct rt_peer *peer,
			   const struct receives *count)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	struct rt_finding *finding = &failure->finding;

	rt_state_requests(failure);
	rt_evidence(finding, "%s had posted %s%s and completed %" PRIu64 ", as counted %s this.",
		    rt_qp_text(peer->engine, peer->qp).text,
		    rt_counted(count->posted, "receive").text, count->shared ? " to its SRQ" : "",
		    count->used,
		    rt_when_text(peer, count->valid_until ?: count->counted_at, failure->event.time)
			    .text);
	if (sends_only_messages(qp))
		rt_evidence(finding, "this side had posted %s.",
			    rt_counted(qp->snapshot.send_posted, "message").text);
	if (qp->attr.attr_mask & IBV_QP_RNR_RETRY &&
	    !rt_is_iwarp(&failure->engine->process, &qp->object))
		rt_evidence(finding, "this side's rnr_retry is %u%s.", qp->attr.rnr_retry,
			    qp->attr.rnr_retry == RT_ENDLESS_RETRIES ? ", which means forever"
								     : "");
	rt_fix(finding, "have the peer post receives before this side can send, and another for "
			"each one that completes.");
}

/* What the counts say about the first of the failure's requests, at about the time of failure. */
static enum rt_receives weigh(const struct rt_failure *failure, const struct receives *count,
			      bool *proved)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	const struct rt_ev_request *wr =
		failure->requests.count ? &failure->requests.item->wr : NULL;
	uint64_t last_due = qp->snapshot.send_posted - qp->snapshot.last_unsignaled;

	if (!sends_only_messages(qp) || !wr || count->shared) {
		*proved = !count->posted || (count->shared && count->used == count->posted);
		if (count->used >= count->posted)
			return RT_RECEIVES_LACKING;
		/* Receives that it has not polled may be used up all the same. */
		if (!count->shared && count->posted >= qp->snapshot.send_posted)
			return RT_RECEIVES_ENOUGH;
		return count->shared && wr && sends_only_messages(qp) && count->posted <= wr->index
			       ? RT_RECEIVES_LACKING
			       : RT_RECEIVES_UNKNOWN;
	}
	/* Each request takes one receive, so the request with index N needs N + 1 of them. */
	*proved = count->posted <= wr->index;
	if (*proved)
		return RT_RECEIVES_LACKING;
	if (wr->send_flags & IBV_SEND_SIGNALED || count->posted >= last_due)
		return RT_RECEIVES_ENOUGH;
	return count->used == count->posted ? RT_RECEIVES_LACKING : RT_RECEIVES_UNKNOWN;
}

static enum rt_receives check_endless_wait(struct rt_failure *failure, const struct rt_peer *peer,
					   const struct receives *count)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	const struct rt_request *oldest = failure->requests.count ? failure->requests.item : NULL;
	enum rt_receives verdict;
	bool proved;

	if (!(qp->snapshot.opcodes & RT_MESSAGE_OPCODES) ||
	    qp->attr.rnr_retry != RT_ENDLESS_RETRIES ||
	    (oldest && oldest->wr.send_flags & IBV_SEND_SIGNALED &&
	     !rt_opcode_in(&oldest->wr, RT_MESSAGE_OPCODES)))
		return RT_RECEIVES_ENOUGH;
	if (!count->valid_until ||
	    rt_peer_probably_before(peer, count->valid_until, rt_onset(failure)))
		return RT_RECEIVES_UNKNOWN;
	verdict = weigh(failure, count, &proved);
	if (verdict != RT_RECEIVES_LACKING)
		return verdict;
	proved &= rt_peer_after(peer, count->valid_until, rt_onset(failure)) &&
		  (sends_only_messages(qp) ||
		   (oldest && rt_opcode_in(&oldest->wr, RT_MESSAGE_OPCODES)));
	rt_conclude(&failure->finding, RT_CAUSE_RNR_FOREVER, proved ? RT_CONFIRMED : RT_LIKELY,
		    "the peer has no receive posted, and with rnr_retry 7 this side retries "
		    "forever.");
	state_receives(failure, peer, count);
	rt_settle(failure, peer);
	return verdict;
}

/* iWARP has no retries: a message without a receive ends the connection. */
static enum rt_receives check_dropped_connection(struct rt_failure *failure,
						 const struct rt_peer *peer,
						 const struct receives *count)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	uint64_t sent =
		sends_only_messages(qp) ? qp->snapshot.send_posted - qp->snapshot.send_failed : 0;
	bool none = !count->posted && qp->snapshot.opcodes & RT_SEND_OPCODES;

	if (!count->valid_until || (!none && sent <= count->posted) ||
	    (!peer->engine->process.exited &&
	     rt_peer_probably_before(peer, count->valid_until, failure->event.time) &&
	     !rt_happened(&peer->qp->broken)))
		return RT_RECEIVES_UNKNOWN;
	if (qp->longest_send.count)
		rt_blame_request(failure, qp->longest_send.item);
	rt_conclude(&failure->finding, RT_CAUSE_NO_RECV_POSTED,
		    peer->qp->broken.call == RT_EV_ibv_get_async_event ? RT_CONFIRMED : RT_LIKELY,
		    "the peer had no receive posted for a message, and on iWARP that ends the "
		    "connection.");
	state_receives(failure, peer, count);
	rt_settle(failure, peer);
	return RT_RECEIVES_LACKING;
}

/* For status 13, a hang, or an iWARP connection that ended by itself. */
enum rt_receives rt_check_receive_count(struct rt_failure *failure, const struct rt_peer *peer)
{
	struct receives count = receives_of(&peer->engine->process, peer->qp);
	bool iwarp = rt_is_iwarp(&peer->engine->process, &peer->qp->object), proved, spare;

	if (rt_is_hang(failure))
		return iwarp ? RT_RECEIVES_ENOUGH : check_endless_wait(failure, peer, &count);
	if (iwarp)
		return check_dropped_connection(failure, peer, &count);

	/* The status is the peer's own word, but a page fault on a posted receive gives it too. */
	spare = weigh(failure, &count, &proved) == RT_RECEIVES_ENOUGH &&
		rt_peer_before(peer, count.counted_at,
			       failure->requests.count ? failure->requests.item->not_before : 0);
	rt_conclude(&failure->finding, RT_CAUSE_NO_RECV_POSTED,
		    spare || !count.valid_until ? RT_LIKELY : RT_CONFIRMED,
		    "the peer had no receive posted, and the retries ran out.");
	state_receives(failure, peer, &count);
	rt_settle(failure, peer);
	return RT_RECEIVES_LACKING;
}

static bool has_hang(const struct rt_engine *engine, enum rt_cause id)
{
	RT_EACH_FAILURE(failure, engine)
		if (failure->finding.id == id && failure->finding.severity == RT_ERROR)
			return true;
	return false;
}

/* Alone, a process cannot tell a message that waits in its CQ from one that was never sent. */
void rt_find_undrained(struct rt_engine *engine, const struct rt_qp *qp, const struct rt_peer *peer)
{
	const struct rt_process *process = &engine->process;
	const struct rt_cq *cq = rt_by_serial(process, qp->recv_cq);
	const struct rt_ev_qp_snapshot *sent = &peer->qp->snapshot;
	struct rt_failure *failure;

	if (process->stalled_ms < HANG_MS || !cq || !cq->snapshot.slept_on || !cq->snapshot.armed ||
	    cq->snapshot.solicited_only || cq->snapshot.drained_since_arm ||
	    !rt_alive(&qp->object) || rt_happened(&qp->broken) || !sent->exact ||
	    !sends_only_messages(peer->qp) || peer->qp->made.qp_type != IBV_QPT_RC ||
	    sent->send_completed <= qp->snapshot.recv_completed ||
	    (peer->qp->attr.sq_psn ^ qp->attr.rq_psn) & RT_PSN_MASK ||
	    !rt_peer_before(peer, peer->qp->snapshot_time, process->last_time) ||
	    has_hang(engine, RT_CAUSE_CQ_NOT_DRAINED))
		return;
	failure = rt_unseen_failure(engine, qp);
	failure->excuse = RT_EXCUSE_PROGRESS;
	failure->waited_ms = process->stalled_ms;
	rt_set_text(&failure->finding.summary, "ibv_get_cq_event has waited for %s",
		    rt_seconds(process->stalled_ms * RT_NS_PER_MS).text);
	rt_locate(failure, "its CQ created", &cq->object.created.site);
	rt_conclude(
		&failure->finding, RT_CAUSE_CQ_NOT_DRAINED,
		rt_is_iwarp(process, &qp->object) ? RT_LIKELY : RT_CONFIRMED,
		"a receive completed before the CQ was armed, which raises no event, and the CQ "
		"has not been polled since.");
	rt_evidence(&failure->finding,
		    "%s has had %s acknowledged, but this side has polled %" PRIu64 ".",
		    rt_qp_text(peer->engine, peer->qp).text,
		    rt_counted(sent->send_completed, "message").text, qp->snapshot.recv_completed);
	rt_evidence(&failure->finding, "the CQ was armed %s, and has raised %s.",
		    rt_counted(cq->snapshot.arms, "time").text,
		    rt_counted(cq->snapshot.events, "event").text);
	rt_fix(&failure->finding,
	       "after each ibv_req_notify_cq, poll the CQ until it is empty, and only then wait.");
	rt_settle(failure, peer);
	rt_failure_add(failure);
}
