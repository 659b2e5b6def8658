/* Orders events across hosts by cause: a reply follows its request, whatever the clocks say. */
#include "diagnosis/job/join.h"

#define DRIFT_DIVISOR 2000 /* NTP slews a clock by at most 500 ppm */
#define WALL_TOLERANCE RT_NS_PER_SECOND

enum {
	BY_KERNEL,
	BY_PROCESS
};

/* A kernel's monotonic clock. */
struct rt_clock {
	uint32_t number;
	int64_t wall_offset;
	bool corrected;
	struct pool *pools, **last;
};

/* The tightest bounds between a clock and another. Each of the two has its own copy. */
struct pool {
	struct rt_clock *other;
	struct rt_bounds bounds;
	struct pool *next;
};

bool rt_same_kernel(const struct rt_process *a, const struct rt_process *b)
{
	return a == b ||
	       (a->start.boot_id.text[0] && !strcmp(a->start.boot_id.text, b->start.boot_id.text));
}

static int64_t gap(const struct rt_order *order)
{
	return order->later - order->earlier;
}

static void tighten(struct rt_order *order, struct rt_order other)
{
	if (other.known && (!order->known || gap(&other) < gap(order)))
		*order = other;
}

static void caused(struct rt_order *order, const struct rt_stamp *cause, int64_t effect)
{
	tighten(order, (struct rt_order){ rt_happened(cause) && effect, cause->began, effect });
}

/*
 * The time by which the peer had first answered. A refusal counts, since it too can come only from
 * a QP that is ready to receive.
 */
static int64_t first_answer(const struct rt_side *end)
{
	const struct rt_failure *failure;

	if (end->qp->answered_by || end->qp->broken.call != RT_EV_completion_error)
		return end->qp->answered_by;
	failure = rt_first_error_on(end->engine, end->qp->object.serial);
	return failure && (rt_completed_with(failure, IBV_WC_REM_ACCESS_ERR) ||
			   rt_completed_with(failure, IBV_WC_REM_INV_REQ_ERR) ||
			   rt_completed_with(failure, IBV_WC_REM_OP_ERR) ||
			   rt_completed_with(failure, IBV_WC_RNR_RETRY_EXC_ERR))
		       ? failure->event.time
		       : 0;
}

static struct rt_order order_between(const struct rt_side *from, const struct rt_side *to)
{
	struct rt_order order = { 0 };

	if (from->id && to->id && from->id->passive != to->id->passive)
		caused(&order, &from->id->asked,
		       to->id->passive ? to->id->object.created.time : to->id->established.time);
	if (from->qp && to->qp && rt_has_destination(to->qp) &&
	    to->qp->attr.dest_qp_num == from->qp->made.qp_num) {
		/* Neither can name the other's QP before it exists. */
		caused(&order, &from->qp->object.created, to->qp->ready_to_receive.time);
		caused(&order, &from->qp->ready_to_receive, first_answer(to));
		caused(&order, &from->qp->ready_to_send, to->qp->received_by);
	}
	return order;
}

struct rt_bounds rt_handshake_bounds(const struct rt_side *ours, const struct rt_side *theirs)
{
	return (struct rt_bounds){ order_between(ours, theirs), order_between(theirs, ours) };
}

/* A trip there and back cannot take less than no time, once drift is allowed for. */
static bool can_follow(const struct rt_order *there, const struct rt_order *back)
{
	return !there->known || !back->known ||
	       gap(there) + gap(back) + llabs(back->later - there->earlier) / DRIFT_DIVISOR >= 0;
}

bool rt_bounds_agree(const struct rt_bounds *a, const struct rt_bounds *b)
{
	return can_follow(&a->ours_first, &b->theirs_first) &&
	       can_follow(&b->ours_first, &a->theirs_first);
}

bool rt_fits_wall_clocks(const struct rt_side *ours, const struct rt_side *theirs)
{
	const struct rt_process *a = &ours->engine->process, *b = &theirs->engine->process;
	struct rt_order there = order_between(ours, theirs), back = order_between(theirs, ours);
	int64_t shift = rt_same_kernel(a, b) ? 0 : b->wall_offset - a->wall_offset;
	int64_t slack = rt_same_kernel(a, b) ? 0 : WALL_TOLERANCE;

	return (!there.known || gap(&there) + shift >= -slack) &&
	       (!back.known || gap(&back) - shift >= -slack);
}

static struct rt_clock *clock_of(struct rt_joined *joined, const struct rt_process *process)
{
	struct rt_clock *clock = rt_map_get(&joined->clock_of, BY_PROCESS, (uintptr_t)process);

	if (clock)
		return clock;
	clock = rt_map_get(&joined->clock_of, BY_KERNEL, rt_kernel_key(process));
	if (!clock) {
		clock = rt_allocate_for(joined, sizeof(*clock));
		*clock = (struct rt_clock){ joined->clock_count++, process->wall_offset,
					    .last = &clock->pools };
		rt_remember(&joined->clock_of, BY_KERNEL, rt_kernel_key(process), clock);
	}
	rt_remember(&joined->clock_of, BY_PROCESS, (uintptr_t)process, clock);
	return clock;
}

void rt_pool_bounds(struct rt_joined *joined, const struct rt_side *a, const struct rt_side *b)
{
	struct rt_clock *ours = clock_of(joined, &a->engine->process);
	struct rt_clock *theirs = clock_of(joined, &b->engine->process);
	struct pool *pool = rt_map_get(&joined->pool_of, ours->number, theirs->number);

	if (ours == theirs)
		return;
	if (!pool) {
		pool = *ours->last = rt_allocate_for(joined, sizeof(*pool));
		pool->other = theirs;
		rt_remember(&joined->pool_of, ours->number, theirs->number, pool);
		ours->last = &pool->next;
	}
	tighten(&pool->bounds.ours_first, order_between(a, b));
	tighten(&pool->bounds.theirs_first, order_between(b, a));
}

/*
 * Moves a host's wall clock into the range that its handshakes with the hosts already corrected
 * allow. A clock that is within that range is left alone.
 */
static void correct(struct rt_clock *clock)
{
	int64_t low = INT64_MIN, high = INT64_MAX;

	for (const struct pool *pool = clock->pools; pool; pool = pool->next) {
		const struct rt_clock *other = pool->other;
		struct rt_bounds seen = pool->bounds;

		if (!other->corrected)
			continue;
		if (seen.ours_first.known && other->wall_offset + gap(&seen.ours_first) < high)
			high = other->wall_offset + gap(&seen.ours_first);
		if (seen.theirs_first.known && other->wall_offset - gap(&seen.theirs_first) > low)
			low = other->wall_offset - gap(&seen.theirs_first);
	}
	clock->corrected = true;
	if (clock->wall_offset >= low && clock->wall_offset <= high)
		return;
	if (low == INT64_MIN || high == INT64_MAX)
		clock->wall_offset = low == INT64_MIN ? high : low;
	else
		clock->wall_offset = low + (high - low) / 2;
}

static void correct_neighbours(struct rt_clock *start)
{
	RT_SCOPED RT_LIST(struct rt_clock *) queue = { 0 };

	start->corrected = true;
	RT_KEEP(queue, start);
	for (size_t i = 0; i < queue.count; i++) {
		for (struct pool *pool = queue.item[i]->pools; pool; pool = pool->next) {
			if (!pool->other->corrected) {
				correct(pool->other);
				RT_KEEP(queue, pool->other);
			}
		}
	}
}

void rt_correct_clocks(struct rt_job *job)
{
	RT_EACH_PROCESS(engine, job)
		clock_of(job->joined, &engine->process)->corrected = false;
	RT_EACH_PROCESS(engine, job) {
		struct rt_clock *clock = clock_of(job->joined, &engine->process);

		if (!clock->corrected)
			correct_neighbours(clock);
		engine->process.wall_offset = clock->wall_offset;
	}
}

struct rt_peer rt_as_peer(const struct rt_job *job, const struct rt_process *ours,
			  const struct rt_side *theirs)
{
	const struct rt_process *other = &theirs->engine->process;
	const struct rt_clock *a = clock_of(job->joined, ours), *b = clock_of(job->joined, other);
	const struct pool *pool = rt_map_get(&job->joined->pool_of, a->number, b->number);
	struct rt_peer peer = { theirs->engine, other, theirs->qp, theirs->id,
				.one_clock = a == b };

	if (!peer.one_clock)
		peer.shift = peer.wall_shift = other->wall_offset - ours->wall_offset;
	if (pool)
		peer.pooled = pool->bounds;
	return peer;
}

static int64_t within(const struct rt_bounds *bounds, int64_t shift)
{
	if (bounds->ours_first.known && shift < -gap(&bounds->ours_first))
		shift = -gap(&bounds->ours_first);
	if (bounds->theirs_first.known && shift > gap(&bounds->theirs_first))
		shift = gap(&bounds->theirs_first);
	return shift;
}

void rt_align(struct rt_peer *peer, int64_t peer_time, int64_t our_time)
{
	if (!peer->one_clock && peer_time && our_time)
		peer->shift = within(&peer->own, within(&peer->pooled, our_time - peer_time));
}

bool rt_clocks_are_tied(const struct rt_peer *peer)
{
	return peer->one_clock ||
	       (peer->pooled.ours_first.known && peer->pooled.theirs_first.known);
}

/* True if `first`, on the clock that read order->earlier, was before `second` on the other. */
static bool implies(const struct rt_order *order, int64_t first, int64_t second)
{
	int64_t drift = llabs(second - order->later) / DRIFT_DIVISOR;

	return order->known && first - order->earlier + drift < second - order->later;
}

bool rt_peer_before(const struct rt_peer *peer, int64_t peer_time, int64_t our_time)
{
	if (peer->one_clock)
		return peer_time < our_time;
	return implies(&peer->own.theirs_first, peer_time, our_time) ||
	       implies(&peer->pooled.theirs_first, peer_time, our_time);
}

bool rt_peer_after(const struct rt_peer *peer, int64_t peer_time, int64_t our_time)
{
	if (peer->one_clock)
		return peer_time > our_time;
	return implies(&peer->own.ours_first, our_time, peer_time) ||
	       implies(&peer->pooled.ours_first, our_time, peer_time);
}

bool rt_peer_probably_before(const struct rt_peer *peer, int64_t peer_time, int64_t our_time)
{
	return rt_peer_before(peer, peer_time, our_time) ||
	       (!rt_peer_after(peer, peer_time, our_time) && peer_time + peer->shift < our_time);
}
