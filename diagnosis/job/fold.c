/* Follows a failure back to the one that caused it. */
#include "diagnosis/job/facts.h"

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

/* True for an error that says only that the peer refused, so that the mistake may be the peer's. */
static bool is_symptom(const struct rt_failure *failure)
{
	return failure->finding.id == RT_CAUSE_CM_REJECTED ||
	       failure->finding.id == RT_CAUSE_REMOTE_INVALID_REQUEST ||
	       failure->finding.id == RT_CAUSE_REMOTE_OPERATION;
}

static bool is_primary(const struct rt_failure *failure, bool symptom)
{
	return rt_is_open_error(failure) && !failure->secondary && !rt_is_harmless_to_qp(failure) &&
	       failure->finding.id != RT_CAUSE_CM_REJECTED && is_symptom(failure) == symptom;
}

static struct rt_failure *first_on(const struct rt_engine *engine, const struct rt_qp *qp,
				   const struct rt_id *id, bool symptom)
{
	struct rt_failure *on_qp = RT_FIND_FAILURE_ON(each, engine, qp ? qp->object.serial : 0,
						      is_primary(each, symptom));
	struct rt_failure *on_id = RT_FIND_FAILURE_ON(each, engine, id ? id->object.serial : 0,
						      is_primary(each, symptom));

	return on_id && (!on_qp || on_id->event.time < on_qp->event.time) ? on_id : on_qp;
}

struct rt_failure *rt_primary_on(const struct rt_engine *engine, const struct rt_qp *qp,
				 const struct rt_id *id)
{
	return first_on(engine, qp, id, false) ?: first_on(engine, qp, id, true);
}

void rt_fold_on_connection(const struct rt_job *job, struct rt_failure *failure)
{
	struct rt_failure *cause =
		rt_primary_on(failure->engine, rt_failed_qp(failure), rt_failed_id(failure));
	bool follows = failure->secondary || failure->finding.id == RT_CAUSE_CM_REJECTED;
	struct rt_peer peer = rt_peer_of(job, failure);

	if (rt_failed_destination(failure) && peer.qp)
		rt_fold_target_events(failure, &peer);
	if (rt_failed_destination(failure) && !rt_completed_with(failure, IBV_WC_WR_FLUSH_ERR))
		return;
	if (cause && cause != failure && (follows || cause->finding.id == failure->finding.id)) {
		rt_fold_under(failure, cause);
		return;
	}
	if (!follows && !is_symptom(failure))
		return;
	cause = peer.engine ? rt_primary_on(peer.engine, peer.qp, peer.id) : NULL;
	/* Only an error on one of the peer's receives can explain why it refused a request. */
	if (!cause || (!follows && !rt_is_on_receive(cause)))
		return;
	/* Two ends that wait for each other each have a reason of their own. */
	if (rt_is_hang(failure) && (rt_is_hang(cause) || rt_is_network_fault(cause)))
		return;
	rt_fold_under(failure, cause);
}
