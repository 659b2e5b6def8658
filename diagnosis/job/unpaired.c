/*
 * A QP that pairs with none either has a peer that was not recorded, or was connected wrongly.
 * This looks for the QP that it was meant for. Only one that has never heard from its peer can
 * have been connected wrongly.
 */
#include <byteswap.h>

#include "diagnosis/job/steps.h"
#include "tracepoints/address.h"

#define QPN_MASK 0xffffff

/*
 * How well another QP fits as the intended peer, from worst to best. A QP "names" the device and
 * the QP number that it sends to.
 */
enum fit {
	FIT_NONE,
	FIT_FACING,  /* each names the other's device, and neither the other's number */
	FIT_TAKEN,   /* we name it, and it is connected to another */
	FIT_MANGLED, /* facing, and both numbers are wrong in the same way */
	FIT_NAMED,   /* we name it, and it names nobody */
	FIT_ONE_WAY, /* one names the other, which gets back a right number or address */
};

struct search {
	const struct rt_job *job;
	struct rt_side ours;
	struct rt_side best;
	enum fit fit;
	int64_t distance;
	size_t equals;
};

/* False only if it is known to belong to another time or job. */
static bool may_be_contemporary(const struct search *search, const struct rt_peer *peer)
{
	const struct rt_qp *qp = search->ours.qp;

	return !rt_other_jobs(&search->ours.engine->process, peer->process) &&
	       !rt_peer_after(peer, peer->qp->object.created.began, qp->ready_to_receive.time) &&
	       !rt_peer_before(peer, rt_gone_by(peer->process, peer->qp), qp->object.created.began);
}

static void consider(struct search *search, const struct rt_side *theirs, enum fit fit)
{
	struct rt_peer peer = rt_as_peer(search->job, &search->ours.engine->process, theirs);
	int64_t distance = llabs(theirs->qp->object.created.time + peer.shift -
				 search->ours.qp->ready_to_receive.time);

	if (!fit || fit < search->fit || theirs->qp == search->ours.qp ||
	    theirs->qp == search->best.qp || theirs->qp->id ||
	    theirs->qp->made.qp_type != search->ours.qp->made.qp_type ||
	    !may_be_contemporary(search, &peer))
		return;
	search->equals = fit == search->fit ? search->equals + 1 : 1;
	if (fit > search->fit || distance < search->distance) {
		search->best = *theirs;
		search->fit = fit;
		search->distance = distance;
	}
}

static enum fit fit_of_named(const struct search *search, const struct rt_side *theirs)
{
	const struct rt_qp *qp = theirs->qp;
	const struct rt_qp *partner = rt_find_peer(search->job, theirs->engine, qp, NULL).qp;
	struct rt_peer peer = rt_as_peer(search->job, &search->ours.engine->process, theirs);

	if (!rt_has_destination(qp))
		return FIT_NAMED;
	/*
	 * If two hosts give out the same QP number, a QP that was given its own address by mistake
	 * is paired with itself. It is not connected to another.
	 */
	if (partner && (rt_has_heard(qp) || partner != qp))
		return rt_clocks_are_tied(&peer) ? FIT_TAKEN : FIT_NONE;
	if (qp->answered_by)
		return FIT_NONE;
	/*
	 * If its number and its address are both right, it is from another run, or the join would
	 * have paired the two.
	 */
	return (qp->attr.dest_qp_num == search->ours.qp->made.qp_num) !=
			       rt_reaches(search->job, qp, &search->ours)
		       ? FIT_ONE_WAY
		       : FIT_NONE;
}

static bool mangled_alike(const struct rt_qp *a, const struct rt_qp *b, bool one_device)
{
	uint32_t ours = a->made.qp_num, theirs = b->made.qp_num;
	uint32_t we_name = a->attr.dest_qp_num, they_name = b->attr.dest_qp_num;

	/* One device gives out consecutive numbers, so there equal differences are chance. */
	return (!((we_name ^ bswap_32(theirs)) & QPN_MASK) &&
		!((they_name ^ bswap_32(ours)) & QPN_MASK)) ||
	       (we_name == ours && they_name == theirs) || (!we_name && !they_name) ||
	       (!one_device && we_name - theirs == they_name - ours);
}

/* The fit of an unpaired QP that sends to our device. */
static enum fit fit_of_unpaired(const struct search *search, const struct rt_side *theirs,
				bool one_device)
{
	const struct rt_qp *ours = search->ours.qp, *qp = theirs->qp;
	bool we_reach = rt_reaches(search->job, ours, theirs);
	bool we_name = ours->attr.dest_qp_num == qp->made.qp_num;

	if (qp->answered_by)
		return FIT_NONE;
	if (qp->attr.dest_qp_num == ours->made.qp_num)
		return we_name != we_reach ? FIT_ONE_WAY : FIT_NONE;
	if (!we_reach || we_name || rt_has_heard(qp))
		return FIT_NONE;
	if (mangled_alike(ours, qp, one_device))
		return FIT_MANGLED;
	return one_device ? FIT_NONE : FIT_FACING;
}

/* Both sides name the other's number, and neither the other's address. */
static void consider_wrong_addresses(struct search *search)
{
	const struct rt_qp *ours = search->ours.qp;

	RT_EACH_MATCH(entry, &search->job->joined->unpaired,
		      rt_mix(ours->attr.dest_qp_num, ours->made.qp_num)) {
		const struct rt_qp *qp = entry->item;

		if (!rt_has_heard(qp) && !rt_address_equal(&qp->attr.dgid, &ours->attr.dgid))
			consider(search, &(struct rt_side){ entry->engine, qp, NULL }, FIT_FACING);
	}
}

struct rt_peer rt_intended_peer(const struct rt_job *job, const struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_qp *qp = rt_failed_qp(failure);
	struct search search = { .job = job, .ours = { failure->engine, qp, NULL } };
	uint64_t device = rt_device_key(process, &qp->object);
	struct rt_path path = rt_path_of(&qp->attr);
	struct rt_peer peer;
	RT_SCOPED rt_sides named = { 0 };

	if (qp->id || qp->answered_by || !rt_has_destination(qp))
		return (struct rt_peer){ 0 };
	named = rt_qps_at(job, &path, qp->attr.dest_qp_num);
	RT_EACH_ITEM(theirs, named)
		consider(&search, theirs, fit_of_named(&search, theirs));
	RT_EACH_MATCH(entry, &job->joined->unpaired, device) {
		struct rt_side theirs = { entry->engine, entry->item, NULL };

		consider(&search, &theirs,
			 fit_of_unpaired(&search, &theirs, entry->minor == device));
	}
	if (!search.fit)
		consider_wrong_addresses(&search);
	if (!search.fit || (search.fit == FIT_FACING && search.equals > 1))
		return (struct rt_peer){ 0 };

	peer = rt_as_peer(job, process, &search.best);
	peer.own = rt_handshake_bounds(&search.ours, &search.best);
	peer.ambiguous = search.equals > 1 || search.fit <= FIT_TAKEN ||
			 (search.fit == FIT_NAMED && !rt_clocks_are_tied(&peer) &&
			  !rt_same_job(process, peer.process));
	return peer;
}
