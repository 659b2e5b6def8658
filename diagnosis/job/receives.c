/* Messages, and the receives that the peer had for them. */
#include "diagnosis/job/steps.h"

struct receives {
	uint64_t posted, used, largest;
	int64_t counted_at, valid_until;
	bool shared;
	bool inexact; /* the peer posts them without verbs */
};

/*
 * The latest time at which a queue's counts are known to have been those of its last snapshot, or 0
 * if the trace cannot be trusted to have counted everything.
 */
static int64_t counts_hold_until(const struct rt_process *process, int64_t snapshot_time)
{
	if (process->start.level == RT_LEVEL_CONTROL || process->lost_events ||
	    process->blind_spots & (1U << RT_BLIND_DIRECT_QUEUES | 1U << RT_BLIND_OUT_OF_MEMORY))
		return 0;
	return snapshot_time > process->counts_current_at ? snapshot_time
							  : process->counts_current_at;
}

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
	count.inexact = qp->direct || (srq && srq->direct);
	/* An XRC target's receives are in SRQs that only the sender's requests name. */
	if (!count.inexact && (srq || !qp->made.srq) && qp->made.qp_type != IBV_QPT_XRC_RECV)
		count.valid_until = counts_hold_until(process, count.counted_at);
	if (count.valid_until && !srq && !rt_alive(&qp->object))
		count.valid_until = process->last_time;
	return count;
}

uint64_t rt_largest_receive(const struct rt_process *process, const struct rt_qp *qp,
			    int64_t *valid_until)
{
	const struct rt_srq *srq = rt_by_serial(process, qp->srq);

	*valid_until = counts_hold_until(process, srq ? srq->snapshot_time : qp->snapshot_time);
	if (qp->direct || (srq && srq->direct))
		return 0;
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

/* Devices differ in the status that they give a receive that is too small for its message. */
static bool may_be_overflow(const struct rt_failure *failure)
{
	return rt_is_on_receive(failure) && (rt_completed_with(failure, IBV_WC_LOC_LEN_ERR) ||
					     rt_completed_with(failure, IBV_WC_LOC_QP_OP_ERR) ||
					     rt_completed_with(failure, IBV_WC_REM_INV_REQ_ERR));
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
	rt_values(finding, RT_NUMBER("message_length", message.wr.length),
		  RT_NUMBER("recv_length", room));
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
	struct rt_failure *overflow = RT_FIND_FAILURE_ON(
		each, receiver->engine, receiver->qp->object.serial, may_be_overflow(each));
	const struct rt_request *receive = overflow ? longest_of(&overflow->requests, 0) : NULL;
	const struct rt_request *message =
		receiving ? NULL : longest_of(&failure->requests, RT_SEND_OPCODES);
	struct receives count = receives_of(&receiver->engine->process, receiver->qp);
	uint64_t room = receive ? receive->wr.length : count.largest;

	/* An iWARP or UC send completes before the receiver has looked at it. */
	if (!message && (receiving || rt_failed_adapter(failure)->completes_before_ack))
		message = longest_of(&sender->qp->longest_send, 0);
	if (!message || (!receive && (!count.posted || count.inexact)) ||
	    message->wr.length <= room)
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

static void state_counts(struct rt_failure *failure, const struct rt_peer *peer,
			 const struct receives *count)
{
	struct rt_finding *finding = &failure->finding;

	rt_evidence(finding, "%s had posted %s%s and completed %" PRIu64 ", as counted %s this.",
		    rt_qp_text(peer->engine, peer->qp).text,
		    rt_counted(count->posted, "receive").text, count->shared ? " to its SRQ" : "",
		    count->used,
		    rt_when_text(peer, count->valid_until ?: count->counted_at, failure->event.time)
			    .text);
	rt_values(finding, RT_NUMBER("send_posted", rt_failed_qp(failure)->snapshot.send_posted),
		  RT_NUMBER("peer_recv_posted", count->posted),
		  RT_NUMBER("peer_recv_completed", count->used),
		  RT_NUMBER("peer_uses_srq", count->shared));
}

static void state_reset(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_object *before = rt_by_serial(peer->process, peer->qp->object.predecessor);
	struct rt_finding *finding = &failure->finding;

	rt_set_text(
		&finding->cause,
		"the peer moved its QP to RESET, which dropped its %s, and posted none after that.",
		rt_counted(peer->qp->receives_dropped, "receive").text);
	if (before)
		rt_evidence(finding, "it did so in %s.",
			    rt_stamp_text(peer->engine, &before->destroyed).text);
	rt_number_value(finding, "peer_receives_dropped", peer->qp->receives_dropped);
	rt_fix(finding, "have the peer post its receives again after each move to RESET, once the "
			"QP is in INIT.");
}

static void state_receives(struct rt_failure *failure, const struct rt_peer *peer,
			   const struct receives *count)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	struct rt_finding *finding = &failure->finding;

	if (!count->inexact)
		state_counts(failure, peer, count);
	if (rt_sends_only_messages(qp) && !qp->direct)
		rt_evidence(finding, "this side had posted %s.",
			    rt_counted(qp->snapshot.send_posted, "message").text);
	if (qp->attr.attr_mask & IBV_QP_RNR_RETRY && !rt_failed_adapter(failure)->runs_over_tcp) {
		rt_number_value(finding, "rnr_retry", qp->attr.rnr_retry);
		rt_evidence(finding, "this side's rnr_retry is %u%s.", qp->attr.rnr_retry,
			    qp->attr.rnr_retry == RT_ENDLESS_RETRIES ? ", which means forever"
								     : "");
	}
	rt_fix(finding, "have the peer post receives before this side can send, and another for "
			"each one that completes.");
	if (peer->qp->receives_dropped && !count->posted)
		state_reset(failure, peer);
}

/*
 * Says whether the peer had a receive for the first of the failure's requests. *proved is set if
 * the counts leave no doubt that it had none.
 */
static enum rt_receives compare_counts(const struct rt_failure *failure,
				       const struct receives *count, bool *proved)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	const struct rt_ev_request *wr =
		failure->requests.count ? &failure->requests.item->wr : NULL;
	uint64_t last_due = qp->snapshot.send_posted - qp->snapshot.last_unsignaled;

	if (!rt_sends_only_messages(qp) || !wr || count->shared) {
		*proved = !count->posted || (count->shared && count->used == count->posted);
		if (count->used >= count->posted)
			return RT_RECEIVES_LACKING;
		/* A receive that the peer has not polled may be used up all the same. */
		if (!count->shared && count->posted >= qp->snapshot.send_posted)
			return RT_RECEIVES_ENOUGH;
		return count->shared && wr && rt_sends_only_messages(qp) &&
				       count->posted <= wr->index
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
	verdict = compare_counts(failure, count, &proved);
	if (verdict != RT_RECEIVES_LACKING)
		return verdict;
	proved &= rt_peer_after(peer, count->valid_until, rt_onset(failure)) &&
		  (rt_sends_only_messages(qp) ||
		   (oldest && rt_opcode_in(&oldest->wr, RT_MESSAGE_OPCODES)));
	rt_conclude_by(
		peer, failure, RT_CAUSE_RNR_FOREVER, proved ? RT_CONFIRMED : RT_LIKELY,
		"the peer has no receive posted, and with rnr_retry 7 this side retries forever.");
	state_receives(failure, peer, count);
	return verdict;
}

/* iWARP has no retries: a message without a receive ends the connection. */
static enum rt_receives check_dropped_connection(struct rt_failure *failure,
						 const struct rt_peer *peer,
						 const struct receives *count)
{
	const struct rt_qp *qp = rt_failed_qp(failure);
	uint64_t sent = rt_sends_only_messages(qp)
				? qp->snapshot.send_posted - qp->snapshot.send_failed
				: 0;
	bool none = !count->posted && qp->snapshot.opcodes & RT_SEND_OPCODES;

	if (!count->valid_until || (!none && sent <= count->posted) ||
	    (!peer->process->exited &&
	     rt_peer_probably_before(peer, count->valid_until, failure->event.time) &&
	     !rt_happened(&peer->qp->broken)))
		return RT_RECEIVES_UNKNOWN;
	if (qp->longest_send.count)
		rt_blame_request(failure, qp->longest_send.item);
	rt_conclude_by(peer, failure, RT_CAUSE_NO_RECV_POSTED,
		       peer->qp->broken.call == RT_EV_ibv_get_async_event ? RT_CONFIRMED
									  : RT_LIKELY,
		       "the peer had no receive posted for a message, and on iWARP that ends the "
		       "connection.");
	state_receives(failure, peer, count);
	return RT_RECEIVES_LACKING;
}

/* For status 13, a hang, or an iWARP connection that ended by itself. */
enum rt_receives rt_check_receive_count(struct rt_failure *failure, const struct rt_peer *peer)
{
	struct receives count = receives_of(peer->process, peer->qp);
	bool never_retried =
		rt_adapter_for(peer->process, &peer->qp->object)->errors_end_connection;
	bool proved, spare;

	if (rt_is_hang(failure))
		return never_retried ? RT_RECEIVES_ENOUGH
				     : check_endless_wait(failure, peer, &count);
	if (never_retried)
		return check_dropped_connection(failure, peer, &count);

	/*
	 * With this status the peer itself says that it had no receive. A page fault on a posted
	 * receive gives the same status, so it is only `likely` if the counts show one to spare.
	 */
	spare = compare_counts(failure, &count, &proved) == RT_RECEIVES_ENOUGH &&
		rt_peer_before(peer, count.counted_at,
			       failure->requests.count ? failure->requests.item->not_before : 0);
	rt_conclude_by(peer, failure, RT_CAUSE_NO_RECV_POSTED,
		       spare || !count.valid_until ? RT_LIKELY : RT_CONFIRMED,
		       "the peer had no receive posted, and the retries ran out.");
	state_receives(failure, peer, &count);
	return RT_RECEIVES_LACKING;
}
