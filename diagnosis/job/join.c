/* Finds the other end of a connection, and bounds the difference between the two clocks. */
#include <stdlib.h>
#include <string.h>

#include "diagnosis/job/job.h"

#define UNBOUNDED (INT64_MAX / 4)
#define DRIFT_DIVISOR 2000 /* NTP slews a clock by at most 500 ppm */
#define PSN_MASK 0xffffff

bool rt_same_kernel(const struct rt_process *a, const struct rt_process *b)
{
	return a == b ||
	       (a->start.boot_id.text[0] && !strcmp(a->start.boot_id.text, b->start.boot_id.text));
}

static int64_t drift(const struct rt_peer *peer, int64_t our_time)
{
	return peer->min_offset == peer->max_offset
		       ? 0
		       : llabs(our_time - peer->measured) / DRIFT_DIVISOR;
}

bool rt_peer_before(const struct rt_peer *peer, int64_t peer_time, int64_t our_time)
{
	return peer_time - peer->min_offset + drift(peer, our_time) < our_time;
}

bool rt_peer_after(const struct rt_peer *peer, int64_t peer_time, int64_t our_time)
{
	return peer_time - peer->max_offset - drift(peer, our_time) > our_time;
}

/* Our event caused theirs, so their clock can be ahead by no more than the gap between the two. */
static void we_caused(struct rt_peer *peer, const struct rt_stamp *ours,
		      const struct rt_stamp *theirs)
{
	if (rt_happened(ours) && rt_happened(theirs) &&
	    theirs->time - ours->began < peer->max_offset)
		peer->max_offset = theirs->time - ours->began;
}

static void they_caused(struct rt_peer *peer, const struct rt_stamp *theirs,
			const struct rt_stamp *ours)
{
	if (rt_happened(ours) && rt_happened(theirs) &&
	    theirs->began - ours->time > peer->min_offset)
		peer->min_offset = theirs->began - ours->time;
}

static void bound_by_handshake(struct rt_peer *peer, const struct rt_qp *qp, const struct rt_id *id)
{
	if (qp && peer->qp) {
		/* Neither can name the other's QP before it exists. */
		we_caused(peer, &qp->object.created, &peer->qp->ready_to_receive);
		they_caused(peer, &peer->qp->object.created, &qp->ready_to_receive);
	}
	if (id && peer->id && id->passive) {
		they_caused(peer, &peer->id->asked, &id->object.created);
		we_caused(peer, &id->asked, &peer->id->established);
	} else if (id && peer->id) {
		we_caused(peer, &id->asked, &peer->id->object.created);
		they_caused(peer, &peer->id->asked, &id->established);
	}
}

/* True if the address that `from` sends to is one of the port that `to` is on. */
static bool addresses(const struct rt_qp *from, const struct rt_process *process,
		      const struct rt_qp *to)
{
	const char *device = rt_device_of(process, &to->object)->name.text;
	const struct rt_host *host = &process->host;

	for (size_t i = 0; from->attr.is_global && i < host->gids.count; i++)
		if (!strcmp(host->gids.item[i].device.text, device) &&
		    rt_address_equal(&host->gids.item[i].gid, &from->attr.dgid))
			return true;
	for (size_t i = 0; from->attr.dlid && i < host->ports.count; i++)
		if (!strcmp(host->ports.item[i].device.text, device) &&
		    host->ports.item[i].link_layer == IBV_LINK_LAYER_INFINIBAND &&
		    host->ports.item[i].lid == from->attr.dlid)
			return true;
	return false;
}

static bool qps_pair(const struct rt_process *ours, const struct rt_qp *qp,
		     const struct rt_process *theirs, const struct rt_qp *other)
{
	return qp->attr.attr_mask & other->attr.attr_mask & IBV_QP_DEST_QPN &&
	       qp->attr.dest_qp_num == other->made.qp_num &&
	       other->attr.dest_qp_num == qp->made.qp_num && addresses(qp, theirs, other) &&
	       addresses(other, ours, qp);
}

static bool ids_pair(const struct rt_id *id, const struct rt_id *other)
{
	const struct rt_id *active = id->passive ? other : id, *passive = id->passive ? id : other;

	return id->passive != other->passive && rt_happened(&active->asked) &&
	       rt_endpoint_equal(&active->src, &passive->dst) &&
	       rt_endpoint_equal(&active->dst, &passive->src);
}

struct search {
	const struct rt_process *process;
	const struct rt_qp *qp;
	const struct rt_id *id;
	struct rt_peer best;
	int best_score;
	int64_t best_distance;
};

static int64_t wall_time(const struct rt_process *process, const struct rt_qp *qp,
			 const struct rt_id *id)
{
	if (qp && rt_happened(&qp->ready_to_receive))
		return process->wall_offset + qp->ready_to_receive.time;
	return process->wall_offset + (id ? id->object.created.time : 0);
}

/* Numbers and ports are reused, so several can fit: prefer matching PSNs, then the nearest in time.
 */
static void consider(struct search *search, struct rt_peer peer)
{
	const struct rt_process *theirs = &peer.engine->process;
	const struct rt_qp *qp = search->qp;
	int64_t distance = llabs(wall_time(theirs, peer.qp, peer.id) -
				 wall_time(search->process, qp, search->id));
	int score = 1 + (theirs->run == search->process->run);

	peer.min_offset = -UNBOUNDED;
	peer.max_offset = UNBOUNDED;
	peer.measured = wall_time(search->process, qp, search->id) - search->process->wall_offset;
	bound_by_handshake(&peer, qp, search->id);
	if (rt_same_kernel(search->process, theirs)) {
		if (peer.min_offset > 0 || peer.max_offset < 0)
			return; /* they were not alive together */
		peer.min_offset = peer.max_offset = 0;
	} else if (peer.min_offset > peer.max_offset) {
		return;
	}
	if (qp && peer.qp && !((qp->attr.rq_psn ^ peer.qp->attr.sq_psn) & PSN_MASK) &&
	    !((qp->attr.sq_psn ^ peer.qp->attr.rq_psn) & PSN_MASK))
		score += 2;

	if (score < search->best_score)
		return;
	peer.ambiguous = score == search->best_score;
	if (peer.ambiguous && distance >= search->best_distance) {
		search->best.ambiguous = true;
		return;
	}
	search->best = peer;
	search->best_score = score;
	search->best_distance = distance;
}

struct rt_peer rt_find_peer(const struct rt_job *job, const struct rt_engine *engine,
			    const struct rt_qp *qp, const struct rt_id *id)
{
	struct search search = { .process = &engine->process, .qp = qp, .id = id };
	bool by_qp = qp && qp->attr.attr_mask & IBV_QP_DEST_QPN;

	RT_EACH_PROCESS(other, job) {
		const struct rt_process *theirs = &other->process;

		if (by_qp) {
			RT_EACH_OBJECT(const struct rt_qp, candidate, theirs, RT_KIND_QP)
				if (qps_pair(search.process, qp, theirs, candidate))
					consider(&search, (struct rt_peer){
								  .engine = other,
								  .qp = candidate,
								  .id = rt_by_serial(
									  theirs, candidate->id) });
		} else if (id) {
			RT_EACH_OBJECT(const struct rt_id, candidate, theirs, RT_KIND_ID)
				if (ids_pair(id, candidate))
					consider(&search, (struct rt_peer){
								  .engine = other,
								  .id = candidate,
								  .qp = rt_by_serial(
									  theirs, candidate->qp) });
		}
	}
	return search.best;
}
