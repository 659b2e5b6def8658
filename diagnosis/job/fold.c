/* Follows a failure back to the one that caused it. */
#include "diagnosis/job/rules.h"

struct rt_failure *rt_root_of(const struct rt_failure *failure)
{
	while (failure->root && failure->root != failure)
		failure = failure->root;
	return (struct rt_failure *)failure;
}

bool rt_fold_under(struct rt_failure *failure, struct rt_failure *cause)
{
	for (const struct rt_failure *step = cause; step; step = step->root)
		if (step == failure)
			return false;
	failure->root = cause;
	return true;
}

/* What one end sees of a mistake that may be the other's. */
static bool is_symptom(const struct rt_failure *failure)
{
	switch (failure->finding.id) {
	case RT_CAUSE_CM_REJECTED:
	case RT_CAUSE_REMOTE_INVALID_REQUEST:
	case RT_CAUSE_REMOTE_OPERATION:
		return true;
	default:
		return false;
	}
}

static bool is_on(const struct rt_failure *failure, const struct rt_qp *qp, const struct rt_id *id)
{
	return (qp && failure->qp == qp->object.serial) || (id && failure->id == id->object.serial);
}

struct rt_failure *rt_primary_on(const struct rt_engine *engine, const struct rt_qp *qp,
				 const struct rt_id *id)
{
	struct rt_failure *symptom = NULL;

	RT_EACH_FAILURE(failure, engine) {
		if (!rt_is_open_error(failure) || failure->secondary || !is_on(failure, qp, id) ||
		    failure->finding.id == RT_CAUSE_CM_REJECTED)
			continue;
		if (!is_symptom(failure))
			return failure;
		symptom = symptom ?: failure;
	}
	return symptom;
}

bool rt_fold_on_connection(const struct rt_job *job, struct rt_failure *failure)
{
	struct rt_failure *cause =
		rt_primary_on(failure->engine, rt_failed_qp(failure), rt_failed_id(failure));
	bool follows = failure->secondary || failure->finding.id == RT_CAUSE_CM_REJECTED;
	struct rt_peer peer;

	if (cause && cause != failure && (follows || cause->finding.id == failure->finding.id))
		return rt_fold_under(failure, cause);
	if (!follows && !is_symptom(failure))
		return false;
	peer = rt_peer_of(job, failure);
	cause = peer.engine ? rt_primary_on(peer.engine, peer.qp, peer.id) : NULL;
	/* A refusal comes from the peer's receive, not from what the peer was sending. */
	if (!cause || (!follows && !rt_is_on_receive(cause)))
		return false;
	/* Two ends that wait for each other each have a reason of their own. */
	if (rt_is_hang(failure) && (rt_is_hang(cause) || rt_is_network_fault(cause)))
		return false;
	return rt_fold_under(failure, cause);
}
