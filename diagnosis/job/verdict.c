/* Turns every process's failures into a few findings: refined by the peer, folded and merged. */
#include <stdlib.h>
#include <string.h>

#include "diagnosis/job/job.h"

#define MISSING_PEERS_NAMED 5
#define ALSO_NAMED 8

static bool is_open(const struct rt_failure *failure)
{
	return !failure->root && failure->finding.severity != RT_INFO;
}

static struct rt_peer peer_of(const struct rt_job *job, const struct rt_failure *failure)
{
	return rt_find_peer(job, failure->engine, rt_failed_qp(failure), rt_failed_id(failure));
}

/* A failure that the requester never saw, made from the last that was recorded of its QP. */
static struct rt_failure *unseen_failure(struct rt_engine *engine, const struct rt_qp *qp)
{
	struct rt_event event = { .type = RT_EV_qp_snapshot,
				  .qp_snapshot = qp->snapshot,
				  .time = rt_happened(&qp->broken) ? qp->broken.time
								   : engine->process.last_time };
	struct rt_failure *failure = rt_failure_new(engine, &event, qp);

	for (size_t i = 0; failure && i < qp->remote_requests.count; i++)
		if (!RT_APPEND(failure->requests, qp->remote_requests.item[i]))
			break;
	return failure;
}

/* An orderly close breaks one end only: the other asked for it. */
static bool ended_by_itself(const struct rt_qp *qp, const struct rt_peer *peer)
{
	const struct rt_stamp *closed = &peer->qp->closed;

	if (peer->qp->broken.call == RT_EV_ibv_get_async_event)
		return true;
	return rt_happened(&qp->broken) &&
	       (rt_happened(&peer->qp->broken) ||
		rt_peer_after(peer,
			      rt_happened(closed) ? closed->began : peer->engine->process.last_time,
			      qp->broken.time));
}

/*
 * An iWARP write completes once it is sent, so a refused one shows only as a lost connection. On
 * other transports the same happens to a requester that never polls.
 */
static void find_unseen_refusal(const struct rt_job *job, struct rt_engine *engine,
				const struct rt_qp *qp)
{
	const struct rt_failure *own = rt_first_error_on(engine, qp->object.serial);
	struct rt_failure *failure;
	struct rt_peer peer;

	if (own && !own->secondary)
		return;
	peer = rt_find_peer(job, engine, qp, rt_by_serial(&engine->process, qp->id));
	if (!peer.qp || (!rt_is_iwarp(&engine->process, &qp->object) &&
			 !rt_first_error_on(peer.engine, peer.qp->object.serial)))
		return;
	failure = unseen_failure(engine, qp);
	if (failure && rt_check_remote_access(failure, &peer, ended_by_itself(qp, &peer))) {
		rt_set_text(&failure->finding.summary,
			    "%s was refused by the peer, which ended the connection",
			    rt_operation(failure->requests.item[0].wr.opcode));
		rt_failure_add(failure);
	} else {
		rt_failure_free(failure);
	}
}

/* An iWARP connector is never told what the acceptor asked for. */
static void find_unseen_mismatch(const struct rt_job *job, struct rt_engine *engine,
				 const struct rt_qp *qp)
{
	const struct rt_id *id = rt_by_serial(&engine->process, qp->id);
	struct rt_failure *failure;
	struct rt_peer peer;

	if (!id || id->peer.known || !(qp->snapshot.opcodes & RT_READ_OPCODES))
		return;
	peer = rt_find_peer(job, engine, qp, id);
	failure = peer.id ? unseen_failure(engine, qp) : NULL;
	if (failure && rt_depth_mismatch(failure, rt_depths_asked(&peer.engine->process, peer.id)))
		rt_failure_add(failure);
	else
		rt_failure_free(failure);
}

static bool needs_peer(const struct rt_failure *failure)
{
	return failure->finding.confidence == RT_POSSIBLE &&
	       failure->finding.id != RT_CAUSE_UNEXPLAINED;
}

static void refine(struct rt_failure *failure, const struct rt_peer *peer)
{
	struct rt_finding *finding = &failure->finding;
	bool access = rt_completed_with(failure, IBV_WC_REM_ACCESS_ERR);

	if (finding->id == RT_CAUSE_CM_DEPTH_ZERO || finding->id == RT_CAUSE_CM_DEPTH_MISMATCH ||
	    finding->id == RT_CAUSE_CM_DEPTH_OVER_LIMIT) {
		rt_add_peer_depths(failure, peer);
	} else if (peer->qp && (access || finding->id == RT_CAUSE_REMOTE_INVALID_REQUEST)) {
		/* Soft-RoCE checks the QP first and has a status for each; hardware may not. */
		if (!(access && rt_check_remote_access(failure, peer, false)) &&
		    !rt_check_responder_qp(failure, peer) && access)
			rt_check_remote_access(failure, peer, true);
	}
	if (needs_peer(failure)) {
		rt_evidence(finding, "the peer is %s. Its trace does not single out one cause.",
			    rt_who(&peer->engine->process).text);
		rt_fix(finding, "check the candidates against the peer's calls, which "
				"`babeltrace2` prints from the trace.");
	}
	if (peer->ambiguous)
		rt_evidence(finding,
			    "more than one recorded connection fits; this is the nearest in time.");
}

static void refine_all(struct rt_job *job, struct rt_engine *engine, size_t *missing_peers)
{
	RT_EACH_FAILURE(failure, engine) {
		struct rt_peer peer;

		if (!is_open(failure))
			continue;
		if (failure->finding.id == RT_CAUSE_CM_NO_LISTENER) {
			rt_add_listeners(job, failure);
			continue;
		}
		peer = peer_of(job, failure);
		if (peer.engine)
			refine(failure, &peer);
		else if (needs_peer(failure) && (*missing_peers)++ < MISSING_PEERS_NAMED)
			rt_add_line(&job->gaps,
				    "no trace of the peer of %s was found. Record both sides, and "
				    "give `report` both folders.",
				    failure->finding.where ?: "");
	}
}

/* The failure on this QP or id that needs no other to explain it. */
static struct rt_failure *primary_on(const struct rt_engine *engine, const struct rt_qp *qp,
				     const struct rt_id *id)
{
	RT_EACH_FAILURE(failure, engine)
		if (is_open(failure) && failure->finding.severity == RT_ERROR &&
		    !failure->secondary && failure->finding.id != RT_CAUSE_CM_REJECTED &&
		    ((qp && failure->qp == qp->object.serial) ||
		     (id && failure->id == id->object.serial)))
			return failure;
	return NULL;
}

static void fold(const struct rt_job *job, struct rt_failure *failure)
{
	struct rt_failure *own =
		primary_on(failure->engine, rt_failed_qp(failure), rt_failed_id(failure));
	bool follows = failure->secondary || failure->finding.id == RT_CAUSE_CM_REJECTED;
	struct rt_peer peer;

	if (own && own != failure && (follows || own->finding.id == failure->finding.id)) {
		failure->root = own;
	} else if (follows) {
		peer = peer_of(job, failure);
		if (peer.engine)
			failure->root = primary_on(peer.engine, peer.qp, peer.id);
	}
}

static void count_flushes(struct rt_job *job, struct rt_failure *root,
			  const struct rt_engine *engine, const struct rt_qp *qp)
{
	if (!qp || !qp->snapshot.flushed)
		return;
	rt_add_line(&root->finding.consequences,
		    "%s flushed (IBV_WC_WR_FLUSH_ERR) on QP 0x%x of %s.",
		    rt_counted(qp->snapshot.flushed, "request").text, qp->made.qp_num,
		    rt_who(&engine->process).text);
	job->consequences += qp->snapshot.flushed;
}

static void list_consequences(struct rt_job *job, struct rt_failure *failure)
{
	struct rt_failure *root = failure->root;

	if (is_open(failure) && failure->finding.severity == RT_ERROR) {
		struct rt_peer peer = peer_of(job, failure);

		count_flushes(job, failure, failure->engine, rt_failed_qp(failure));
		if (peer.qp && !failure->secondary && peer.qp != rt_failed_qp(failure))
			count_flushes(job, failure, peer.engine, peer.qp);
	}
	while (root && root->root)
		root = root->root;
	/* Flushes are counted above, and a warning of the same cause adds nothing to its error. */
	if (!root || rt_completed_with(failure, IBV_WC_WR_FLUSH_ERR) ||
	    failure->finding.id == root->finding.id)
		return;
	rt_add_line(&root->finding.consequences, "%s: %s.", rt_who(&failure->engine->process).text,
		    failure->finding.summary ?: "");
	job->consequences++;
}

static bool is_repeat(const struct rt_failure *a, const struct rt_failure *b)
{
	return a->finding.id == b->finding.id && a->finding.severity == b->finding.severity &&
	       a->finding.confidence == b->finding.confidence && a->event.type == b->event.type &&
	       a->event.error == b->event.error &&
	       !strcmp(a->finding.site ?: "", b->finding.site ?: "");
}

static void merge(struct rt_job *job, struct rt_failure *failure)
{
	for (size_t i = 0; i < job->findings.count; i++) {
		struct rt_failure *first = job->findings.item[i];
		rt_lines *then = &first->finding.consequences;

		if (!is_repeat(first, failure))
			continue;
		if (first->count++ <= ALSO_NAMED && first->engine != failure->engine)
			rt_evidence(&first->finding, "the same in %s.",
				    failure->finding.where ?: "");
		for (size_t j = 0;
		     j < failure->finding.consequences.count && then->count < ALSO_NAMED; j++)
			rt_add_line(then, "%s", failure->finding.consequences.item[j]);
		return;
	}
	if (!RT_APPEND(job->findings, failure))
		rt_add_line(&job->gaps, "a finding was dropped for lack of memory.");
}

static int by_importance(const void *first, const void *second)
{
	const struct rt_failure *a = *(struct rt_failure *const *)first,
				*b = *(struct rt_failure *const *)second;
	int64_t a_time = a->event.time + a->engine->process.wall_offset;
	int64_t b_time = b->event.time + b->engine->process.wall_offset;

	if (a->finding.severity != b->finding.severity)
		return (int)b->finding.severity - (int)a->finding.severity;
	if (a->finding.confidence != b->finding.confidence)
		return (int)b->finding.confidence - (int)a->finding.confidence;
	return (a_time > b_time) - (a_time < b_time);
}

void rt_judge(struct rt_job *job)
{
	size_t missing_peers = 0;

	rt_list_gaps(job);
	RT_EACH_PROCESS(engine, job) {
		RT_EACH_OBJECT(const struct rt_qp, qp, &engine->process, RT_KIND_QP) {
			if (qp->remote_requests.count) {
				find_unseen_refusal(job, engine, qp);
				find_unseen_mismatch(job, engine, qp);
			}
		}
	}
	RT_EACH_PROCESS(engine, job)
		refine_all(job, engine, &missing_peers);
	RT_EACH_PROCESS(engine, job)
		RT_EACH_FAILURE(failure, engine)
			if (is_open(failure))
				fold(job, failure);
	RT_EACH_PROCESS(engine, job)
		RT_EACH_FAILURE(failure, engine)
			list_consequences(job, failure);
	RT_EACH_PROCESS(engine, job)
		RT_EACH_FAILURE(failure, engine)
			if (!failure->root)
				merge(job, failure);
	if (job->findings.count)
		qsort(job->findings.item, job->findings.count, sizeof(struct rt_failure *),
		      by_importance);
}

void rt_job_release(struct rt_job *job)
{
	RT_EACH_PROCESS(engine, job) {
		rt_engine_release(engine);
		free(engine);
	}
	free(job->engines.item);
	free(job->findings.item);
	rt_free_lines(&job->gaps);
	*job = (struct rt_job){ 0 };
}
