/* Turns every process's failures into a few findings: refined by the peer, folded and merged. */
#include "diagnosis/job/rules.h"

static struct rt_failure *suspect_remote_requests(struct rt_engine *engine, const struct rt_qp *qp)
{
	struct rt_failure *failure = rt_unseen_failure(engine, qp);

	RT_EACH_ITEM(request, qp->remote_requests)
		RT_KEEP(failure->requests, *request);
	return failure;
}

/*
 * An iWARP request completes once it is sent, so a refused one shows only as a lost connection. On
 * other transports the same happens to a requester that never polls.
 */
static void find_unseen_refusal(struct rt_engine *engine, const struct rt_qp *qp,
				const struct rt_peer *peer)
{
	const struct rt_failure *own = rt_first_error_on(engine, qp->object.serial);
	bool iwarp = rt_is_iwarp(&engine->process, &qp->object);
	bool refused = rt_ended_by_itself(qp, peer);
	struct rt_failure *failure;

	if ((own && !own->secondary) ||
	    (!iwarp && !rt_first_error_on(peer->engine, peer->qp->object.serial)))
		return;
	failure = suspect_remote_requests(engine, qp);
	/* What only elimination shows, such as a region that went at about then, is last. */
	if (rt_check_remote_access(failure, peer, false) ||
	    (iwarp && refused && !rt_primary_on(peer->engine, peer->qp, peer->id) &&
	     (rt_check_receive_size(failure, peer) ||
	      rt_check_receive_count(failure, peer) == RT_RECEIVES_LACKING)) ||
	    (refused && rt_check_remote_access(failure, peer, true))) {
		rt_set_text(&failure->finding.summary,
			    "%s was refused by the peer, which ended the connection",
			    rt_operation(failure->requests.count ? failure->requests.item->wr.opcode
								 : IBV_WR_SEND));
		rt_failure_add(failure);
	} else {
		rt_failure_free(failure);
	}
}

/* An unreliable connection's responder drops what it refuses, and tells nobody. */
static void find_dropped_write(struct rt_engine *engine, const struct rt_qp *qp,
			       const struct rt_peer *peer)
{
	struct rt_failure *failure = suspect_remote_requests(engine, qp);

	if (rt_check_remote_access(failure, peer, false)) {
		failure->finding.severity = RT_WARNING;
		rt_set_text(&failure->finding.summary,
			    "an RDMA write on a UC QP was dropped by the peer");
		rt_failure_add(failure);
	} else {
		rt_failure_free(failure);
	}
}

/* An iWARP connector is never told what the acceptor asked for. */
static void find_unseen_depths(struct rt_engine *engine, const struct rt_qp *qp,
			       const struct rt_peer *peer)
{
	const struct rt_id *id = rt_by_serial(&engine->process, qp->id);
	struct rt_failure *failure;

	if (!id || id->peer.known || !peer->id || !(qp->snapshot.opcodes & RT_READ_OPCODES))
		return;
	failure = suspect_remote_requests(engine, qp);
	if (rt_depth_mismatch(failure, rt_depths_asked(&peer->engine->process, peer->id)))
		rt_failure_add(failure);
	else
		rt_failure_free(failure);
}

static void for_each_connection(const struct rt_job *job,
				void (*look)(struct rt_engine *engine, const struct rt_qp *qp,
					     const struct rt_peer *peer))
{
	RT_EACH_PROCESS(engine, job) {
		RT_EACH_OBJECT(const struct rt_qp, qp, &engine->process, RT_KIND_QP) {
			struct rt_peer peer = rt_find_peer(job, engine, qp, NULL);

			if (peer.qp)
				look(engine, qp, &peer);
		}
	}
}

static void find_unseen(struct rt_engine *engine, const struct rt_qp *qp,
			const struct rt_peer *peer)
{
	if (qp->snapshot.send_posted && qp->made.qp_type == IBV_QPT_UC) {
		find_dropped_write(engine, qp, peer);
	} else if (qp->snapshot.send_posted) {
		find_unseen_refusal(engine, qp, peer);
		find_unseen_depths(engine, qp, peer);
	}
	rt_find_undrained(engine, qp, peer);
}

static bool needs_peer(const struct rt_failure *failure)
{
	return rt_is_silence(failure) || failure->finding.id == RT_CAUSE_RECV_TOO_SMALL ||
	       failure->finding.id == RT_CAUSE_NO_RECV_POSTED ||
	       (failure->finding.confidence == RT_POSSIBLE && (failure->qp || failure->id) &&
		failure->finding.id != RT_CAUSE_UNEXPLAINED);
}

static bool explain_refusal(struct rt_failure *failure, const struct rt_peer *peer)
{
	/* Soft-RoCE checks the QP first and has a status for each; hardware may not. */
	if (rt_completed_with(failure, IBV_WC_REM_ACCESS_ERR))
		return rt_check_remote_access(failure, peer, false) ||
		       rt_check_responder_qp(failure, peer) ||
		       rt_check_remote_access(failure, peer, true);
	if (rt_completed_with(failure, IBV_WC_RNR_RETRY_EXC_ERR))
		return rt_check_receive_count(failure, peer);
	if (failure->finding.id == RT_CAUSE_REMOTE_INVALID_REQUEST &&
	    rt_check_responder_qp(failure, peer))
		return true;
	if (failure->finding.id == RT_CAUSE_REMOTE_INVALID_REQUEST ||
	    failure->finding.id == RT_CAUSE_REMOTE_OPERATION ||
	    (failure->finding.id == RT_CAUSE_UNEXPLAINED &&
	     failure->event.type == RT_EV_completion_error))
		return rt_check_receive_size(failure, peer) || rt_check_mtu(failure, peer);
	return failure->finding.id == RT_CAUSE_RECV_TOO_SMALL &&
	       rt_check_receive_size(failure, peer);
}

static void refine(const struct rt_job *job, struct rt_failure *failure)
{
	struct rt_finding *finding = &failure->finding;
	struct rt_peer peer = rt_peer_of(job, failure);

	if (!peer.engine || failure->secondary || rt_is_silence(failure))
		return;
	if (finding->id == RT_CAUSE_CM_DEPTH_ZERO || finding->id == RT_CAUSE_CM_DEPTH_MISMATCH ||
	    finding->id == RT_CAUSE_CM_DEPTH_OVER_LIMIT) {
		rt_add_peer_depths(failure, &peer);
	} else if (failure->event.type == RT_EV_completion_error && peer.qp && failure->qp &&
		   !explain_refusal(failure, &peer) && finding->confidence == RT_POSSIBLE) {
		rt_evidence(finding, "the peer is %s. Its trace does not single out one cause.",
			    rt_who(&peer.engine->process).text);
		rt_fix(finding, "check the candidates against the peer's calls, which `rdmatrace "
				"show` prints from the trace.");
	}
	if (peer.ambiguous)
		rt_evidence(finding,
			    "more than one recorded connection fits; this is the nearest in time.");
}

static void refine_sender(const struct rt_job *job, struct rt_failure *failure)
{
	if (!rt_is_on_receive(failure))
		refine(job, failure);
}

static void refine_receiver(const struct rt_job *job, struct rt_failure *failure)
{
	if (rt_is_on_receive(failure))
		refine(job, failure);
}

static void fold(const struct rt_job *job, struct rt_failure *failure)
{
	rt_fold_on_connection(job, failure);
}

static void explain_handshake(const struct rt_job *job, struct rt_failure *failure)
{
	if (failure->finding.id == RT_CAUSE_CM_NO_LISTENER)
		rt_check_no_listener(job, failure);
	else if (failure->finding.id == RT_CAUSE_CM_REJECTED)
		rt_check_rejection(job, failure);
	else if (failure->finding.id == RT_CAUSE_CM_UNREACHABLE)
		rt_check_unreachable(job, failure);
	else if (failure->finding.id == RT_CAUSE_CM_PORT_IN_USE &&
		 failure->event.type != RT_EV_rdma_connect)
		rt_find_port_holder(job, failure);
}

static void explain_silence(const struct rt_job *job, struct rt_failure *failure)
{
	struct rt_peer peer;

	if (rt_is_silence(failure)) {
		rt_explain_silence(job, failure);
	} else if (failure->secondary && failure->finding.severity == RT_ERROR) {
		peer = rt_peer_of(job, failure);
		if (peer.engine && failure->event.type != RT_EV_ibv_get_async_event)
			rt_blame_ending(failure, &peer);
	}
}

static void for_each_failure(const struct rt_job *job,
			     void (*step)(const struct rt_job *job, struct rt_failure *failure))
{
	RT_EACH_PROCESS(engine, job)
		RT_EACH_FAILURE(failure, engine)
			if (rt_is_open(failure))
				step(job, failure);
}

static void list_missing_peers(struct rt_job *job)
{
	rt_failures lonely = { 0 };

	RT_EACH_PROCESS(engine, job)
		RT_EACH_FAILURE(failure, engine)
			if (rt_is_open_error(failure) && needs_peer(failure) &&
			    failure->finding.confidence != RT_CONFIRMED &&
			    !rt_peer_of(job, failure).engine &&
			    (rt_is_silence(failure) || rt_failed_id(failure) ||
			     rt_has_destination(rt_failed_qp(failure))))
				RT_KEEP(lonely, failure);
	rt_list_missing_peers(job, &lonely);
	free(lonely.item);
}

/* Each step can rely on what the earlier ones have explained. */
void rt_judge(struct rt_job *job)
{
	rt_join(job);
	rt_list_gaps(job);

	for_each_failure(job, refine_sender);
	for_each_failure(job, refine_receiver);
	for_each_connection(job, find_unseen);
	RT_EACH_PROCESS(engine, job)
		RT_EACH_OBJECT(const struct rt_qp, qp, &engine->process, RT_KIND_QP)
			rt_check_datagrams(job, engine, qp);
	for_each_failure(job, fold);

	for_each_failure(job, explain_handshake);
	for_each_failure(job, explain_silence);
	for_each_failure(job, fold);
	for_each_failure(job, rt_add_peer_to_hang);
	for_each_connection(job, rt_find_silent_mismatch);
	RT_EACH_PROCESS(engine, job)
		rt_find_unnoticed_death(job, engine);
	rt_find_dead_ranks(job);

	list_missing_peers(job);
	rt_group_network_faults(job);
	rt_merge_repeats(job);
	rt_list_consequences(job);
}

void rt_job_release(struct rt_job *job)
{
	rt_unjoin(job);
	RT_EACH_PROCESS(engine, job) {
		rt_engine_release(engine);
		free(engine);
	}
	free(job->engines.item);
	free(job->findings.item);
	rt_free_lines(&job->gaps);
	*job = (struct rt_job){ 0 };
}
