/* A disconnect that came too early, or that is never answered. */
#include "diagnosis/job/steps.h"
#include "diagnosis/job/wait_graph.h"

static struct rt_failure *new_hang(struct rt_engine *engine, const struct rt_qp *qp, int64_t waited)
{
	struct rt_failure *failure = rt_unseen_failure(engine, qp);

	failure->excuse = RT_EXCUSE_PROGRESS;
	failure->waited_ms = waited / RT_NS_PER_MS;
	failure->event.time = qp->closed.time + waited;
	rt_locate(failure, "called", &qp->closed.site);
	return failure;
}

/* Only counts can show that a message is missing, and only where every request is one. */
static bool lost_a_message(const struct rt_qp *qp, const struct rt_qp *receiver)
{
	const struct rt_ev_qp_snapshot *sent = &qp->snapshot;

	if (!sent->exact || receiver->direct || !qp->last_send.count ||
	    (sent->send_completed == sent->send_signaled && !sent->last_unsignaled))
		return false;
	return rt_sends_only_messages(qp) ? sent->send_posted > receiver->snapshot.recv_completed
					  : !receiver->snapshot.recv_completed;
}

static bool find_early(struct rt_engine *engine, const struct rt_qp *qp, const struct rt_peer *peer)
{
	const struct rt_cq *cq = rt_by_serial(peer->process, peer->qp->recv_cq);
	const struct rt_spell *wait = rt_fruitless_wait(peer->process);
	const struct rt_request *last = qp->last_send.item;
	struct rt_failure *failure;
	int64_t end;

	if (!wait || !cq || cq->awaited_at < wait->from || !lost_a_message(qp, peer->qp) ||
	    (!peer->qp->srq && peer->qp->snapshot.recv_posted <= peer->qp->snapshot.recv_completed))
		return false;
	end = rt_spell_end(peer->process, wait);
	if (rt_peer_probably_before(peer, end - RT_NS_PER_SECOND, qp->closed.time))
		return false;
	failure = new_hang(engine, qp, end - wait->from);
	rt_set_text(&failure->finding.summary, "%s cut off a message that the peer then waited for",
		    rt_call_name(qp->closed.call).text);
	rt_conclude(&failure->finding, RT_CAUSE_EARLY_DISCONNECT, RT_LIKELY,
		    "the connection was closed before its last message was known to be complete, "
		    "so that message was flushed.");
	rt_evidence(&failure->finding, "the %s, at most %s before the close.",
		    rt_request_text(engine, last).text,
		    rt_seconds(qp->closed.time - last->not_before).text);
	rt_evidence(&failure->finding, "%s has received %s, and waited %s for another.",
		    rt_qp_text(peer->engine, peer->qp).text,
		    rt_counted(peer->qp->snapshot.recv_completed, "message").text,
		    rt_seconds(end - wait->from).text);
	rt_request_values(&failure->finding, &last->wr);
	rt_values(&failure->finding, RT_TEXT("call", rt_call_name(qp->closed.call).text),
		  RT_NUMBER("send_posted", qp->snapshot.send_posted),
		  RT_NUMBER("peer_recv_completed", peer->qp->snapshot.recv_completed),
		  RT_NUMBER("waited_ms", failure->waited_ms));
	rt_fix(&failure->finding, "signal the last send, and poll its completion before closing.");
	rt_failure_add(failure);
	return true;
}

static void find_unanswered(struct rt_engine *engine, const struct rt_qp *qp,
			    const struct rt_peer *peer)
{
	const struct rt_process *process = &engine->process;
	const struct rt_id *id = rt_by_serial(process, qp->id);
	struct rt_failure *failure;
	int64_t waited;

	if (!id || !peer->id || !rt_awaits_disconnect(id) || id->awaited_at < id->closed.time ||
	    (process->exited && !process->exit_status))
		return;
	waited = process->last_time - id->closed.time;
	if (waited < RT_HANG_MS * RT_NS_PER_MS ||
	    rt_peer_probably_before(peer,
				    rt_happened(&peer->id->closed) ? peer->id->closed.began
								   : peer->process->last_time,
				    id->closed.time + RT_HANG_MS * RT_NS_PER_MS - RT_NS_PER_SECOND))
		return;
	failure = new_hang(engine, qp, waited);
	rt_set_text(&failure->finding.summary, "RDMA_CM_EVENT_DISCONNECTED was awaited for %s",
		    rt_seconds(waited).text);
	rt_conclude(&failure->finding, RT_CAUSE_DISCONNECT_UNANSWERED, RT_LIKELY,
		    "the peer was alive, and did not call rdma_disconnect, which is what answers "
		    "this side's.");
	rt_evidence(&failure->finding, "this side called %s.",
		    rt_stamp_text(engine, &id->closed).text);
	rt_evidence(&failure->finding, "%s %s its own RDMA_CM_EVENT_DISCONNECTED.",
		    rt_who(peer->process).text, peer->id->disconnected ? "took" : "never took");
	if (rt_happened(&peer->process->last_call)) {
		rt_evidence(&failure->finding, "its last call was %s.",
			    rt_stamp_text(peer->engine, &peer->process->last_call).text);
		rt_peer_call_values(&failure->finding, peer, &peer->process->last_call);
	}
	rt_values(&failure->finding, RT_NUMBER("waited_ms", failure->waited_ms),
		  RT_NUMBER("peer_took_event", peer->id->disconnected));
	rt_fix(&failure->finding,
	       "have the peer take its CM events and call rdma_disconnect too, or "
	       "destroy the id here without waiting.");
	rt_failure_add(failure);
}

void rt_check_disconnect(struct rt_engine *engine, const struct rt_qp *qp,
			 const struct rt_peer *peer)
{
	if (rt_happened(&qp->closed) && !rt_happened(&qp->broken) && peer->engine != engine &&
	    !rt_primary_on(engine, qp, NULL) && !rt_primary_on(peer->engine, peer->qp, peer->id) &&
	    !RT_FIND_FAILURE_ON(each, engine, qp->object.serial, rt_is_hang(each)) &&
	    !find_early(engine, qp, peer))
		find_unanswered(engine, qp, peer);
}
