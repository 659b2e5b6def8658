/* On DC, SRD and UD a QP has no one peer. Each request names its own, by address and number. */
#include "diagnosis/job/facts.h"

/* No handshake ties the two hosts' clocks, so the wall clocks may be all there is to go by. */
#define WALL_DOUBT_NS RT_NS_PER_SECOND

static bool can_serve(const struct rt_qp *target, const struct rt_qp *sender)
{
	if (sender->transport == RT_TRANSPORT_DCI)
		return target->transport == RT_TRANSPORT_DCT;
	return target->transport == sender->transport &&
	       target->made.qp_type == sender->made.qp_type;
}

/* True if the target existed at some time between the sender's start and its failure. */
static bool is_contemporary(const struct rt_failure *failure, const struct rt_peer *target)
{
	int64_t doubt = target->one_clock ? 0 : WALL_DOUBT_NS;

	return rt_peer_probably_before(target, target->qp->object.created.began - doubt,
				       failure->event.time) &&
	       !rt_peer_probably_before(target, rt_gone_by(target->process, target->qp) + doubt,
					failure->engine->process.first_time);
}

/* Of several QPs with one address and number, the one with the highest score is taken. */
static unsigned int score(const struct rt_failure *failure, const struct rt_peer *target)
{
	const struct rt_process *ours = &failure->engine->process;
	const struct rt_qp *qp = rt_failed_qp(failure);
	bool same_manager =
		rt_subnet_manager(ours, qp) == rt_subnet_manager(target->process, target->qp);
	bool same_rail =
		!strcmp(rt_device_name(ours, qp), rt_device_name(target->process, target->qp));
	bool existed = !rt_peer_probably_before(target, rt_gone_by(target->process, target->qp),
						rt_onset(failure));

	return same_manager * 4 + same_rail * 2 + existed;
}

struct rt_peer rt_addressed_peer(const struct rt_job *job, const struct rt_failure *failure)
{
	const struct rt_destination *to = rt_failed_destination(failure);
	const struct rt_side ours = { failure->engine, rt_failed_qp(failure), NULL };
	const struct rt_process *process = &failure->engine->process;
	RT_SCOPED rt_sides named = rt_qps_at(job, &to->path, to->qp_num);
	struct rt_peer best = { 0 };
	size_t count = 0;

	RT_EACH_ITEM(theirs, named) {
		struct rt_peer next = rt_as_peer(job, process, theirs);

		if (theirs->qp == ours.qp || !can_serve(theirs->qp, ours.qp) ||
		    rt_other_subnets(&ours, &to->path, theirs) || !is_contemporary(failure, &next))
			continue;
		if (!count++ || score(failure, &next) >= score(failure, &best))
			best = next;
	}
	best.ambiguous = count > 1;
	return best;
}

void rt_fold_target_events(struct rt_failure *failure, const struct rt_peer *target)
{
	if (rt_is_silence(failure))
		return;
	RT_EACH_ITEM(theirs, *rt_failures_on(target->engine, target->qp->object.serial))
		if ((*theirs)->secondary && !(*theirs)->root &&
		    (*theirs)->event.type == RT_EV_ibv_get_async_event)
			rt_fold_under(*theirs, failure);
}
