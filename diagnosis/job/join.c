/*
 * Pairs the two ends of every connection. Both ends have the same key, made of their addresses and
 * their QP numbers or ports, so sorting brings them together. Numbers and ports are reused, so a
 * key can have several ends on each side; the passes go from the surest way to pair them to the
 * least sure.
 */
#include "diagnosis/job/facts.h"

struct rt_link {
	struct rt_side ends[2];
	bool ambiguous;
};

struct candidate {
	struct rt_side end;
	uint64_t key, group;
	int64_t wall;
	bool side, paired;
	bool contested; /* an end on another device had the same key at the same time */
};

typedef RT_LIST(struct candidate) candidates;

/* The candidates with one key: those of each side, oldest first. */
struct group {
	struct candidate *side[2];
	size_t count[2];
};

uint64_t rt_job_key(const struct rt_process *process)
{
	return process->start.job_id.text[0] ? rt_mix_text(0, process->start.job_id.text)
					     : process->run;
}

bool rt_same_job(const struct rt_process *a, const struct rt_process *b)
{
	return a == b || (rt_job_key(a) && rt_job_key(a) == rt_job_key(b));
}

bool rt_other_jobs(const struct rt_process *a, const struct rt_process *b)
{
	return a->start.job_id.text[0] && b->start.job_id.text[0] && !rt_same_job(a, b);
}

void *rt_allocate_for(struct rt_joined *joined, size_t size)
{
	RT_KEEP(joined->owned, rt_allocate(size));
	return joined->owned.item[joined->owned.count - 1];
}

static struct rt_link *link_of(const struct rt_job *job, const void *object)
{
	return object && job->joined ? rt_map_get(&job->joined->link_of, 0, (uintptr_t)object)
				     : NULL;
}

bool rt_psns_differ(const struct rt_qp *from, const struct rt_qp *to)
{
	return from->attr.attr_mask & IBV_QP_SQ_PSN &&
	       (from->attr.sq_psn ^ to->attr.rq_psn) & RT_PSN_MASK;
}

/*
 * When each of two runs had only one side recorded, their ends can have matching numbers. Only the
 * PSNs, which then differ in both directions, hint that they never met.
 */
static bool may_be_of_different_runs(const struct rt_side *a, const struct rt_side *b)
{
	return !a->id && !rt_same_kernel(&a->engine->process, &b->engine->process) &&
	       !rt_same_job(&a->engine->process, &b->engine->process) &&
	       rt_psns_differ(a->qp, b->qp) && rt_psns_differ(b->qp, a->qp);
}

static bool can_pair(const struct rt_job *job, const struct rt_side *a, const struct rt_side *b)
{
	const struct rt_process *ours = &a->engine->process, *theirs = &b->engine->process;
	struct rt_bounds bounds = rt_handshake_bounds(a, b);
	struct rt_peer peer = rt_as_peer(job, ours, b);
	struct rt_path path = a->qp ? rt_path_of(&a->qp->attr) : (struct rt_path){ 0 };

	if (!a->id && rt_other_subnets(a, &path, b))
		return false;
	if (peer.one_clock || rt_other_jobs(ours, theirs)) {
		if (rt_fits_wall_clocks(a, b))
			return true;
		/* Two jobs can talk to each other, but matching QP numbers do not show it. */
		if (peer.one_clock || !a->id)
			return false;
	}
	return rt_bounds_agree(&bounds, &bounds) && rt_bounds_agree(&bounds, &peer.pooled);
}

static void add_link(struct rt_job *job, const struct rt_side *a, const struct rt_side *b,
		     bool ambiguous)
{
	struct rt_link *link = rt_allocate_for(job->joined, sizeof(*link));
	*link = (struct rt_link){ { *a, *b }, ambiguous || may_be_of_different_runs(a, b) };
	for (int i = 0; i < 2; i++) {
		if (a->qp && b->qp)
			rt_remember(&job->joined->link_of, 0, (uintptr_t)link->ends[i].qp, link);
		if (a->id && b->id)
			rt_remember(&job->joined->link_of, 0, (uintptr_t)link->ends[i].id, link);
		if (!ambiguous)
			rt_pool_bounds(job->joined, &link->ends[i], &link->ends[!i]);
	}
}

static void pair(struct rt_job *job, struct candidate *a, struct candidate *b, bool ambiguous)
{
	if (a->paired || b->paired || !can_pair(job, &a->end, &b->end))
		return;
	add_link(job, &a->end, &b->end, ambiguous);
	a->paired = b->paired = true;
}

/*
 * Pairs the only two ends with a key, if the wall clocks agree. This goes first, so that a doubtful
 * pairing cannot spoil the bounds between two hosts' clocks.
 */
static void pair_the_obvious(struct rt_job *job, const struct group *group)
{
	if (group->count[0] == 1 && group->count[1] == 1 &&
	    rt_fits_wall_clocks(&group->side[0]->end, &group->side[1]->end))
		pair(job, group->side[0], group->side[1], false);
}

/*
 * LIDs are unique only within a subnet, so with one subnet for each rail, several connections can
 * have the same key at once. Their order in time then says nothing.
 */
static bool mark_contested(const struct group *group)
{
	struct candidate *all = group->side[0];
	size_t count = group->count[0] + group->count[1];
	bool found = false;

	for (size_t i = 1; i < count && !found && !all->end.id; i++) {
		const struct rt_side *older = &all[i - 1].end, *newer = &all[i].end;
		const struct rt_process *process = &older->engine->process;

		found = all[i - 1].side == all[i].side &&
			rt_device_key(process, &older->qp->object) !=
				rt_device_key(&newer->engine->process, &newer->qp->object) &&
			rt_gone_by(process, older->qp) + process->wall_offset > all[i].wall;
	}
	for (size_t i = 0; found && i < count; i++)
		all[i].contested = true;
	return found;
}

/*
 * If both sides have equally many ends, they pair off in order, provided that one difference
 * between the clocks suits them all.
 */
static void pair_in_order(struct rt_job *job, const struct group *group)
{
	const struct candidate *ours = group->side[0], *theirs = group->side[1];

	if (mark_contested(group) || group->count[0] != group->count[1])
		return;
	for (size_t i = 0; i < group->count[0]; i++) {
		int64_t lag = theirs[i].wall - ours[i].wall - (theirs[0].wall - ours[0].wall);

		if (!can_pair(job, &ours[i].end, &theirs[i].end) ||
		    (i && llabs(lag) * 2 > ours[i].wall - ours[i - 1].wall))
			return;
	}
	for (size_t i = 0; i < group->count[0]; i++)
		pair(job, &group->side[0][i], &group->side[1][i], false);
}

static struct candidate *nearest(const struct group *group, int side, int64_t wall)
{
	struct candidate *all = group->side[side];
	size_t low = 0, high = group->count[side] - 1;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (all[middle].wall < wall)
			low = middle + 1;
		else
			high = middle;
	}
	return low && wall - all[low - 1].wall < llabs(all[low].wall - wall) ? &all[low - 1]
									     : &all[low];
}

static void pair_the_nearest(struct rt_job *job, const struct group *group)
{
	for (size_t i = 0; i < group->count[0]; i++) {
		struct candidate *ours = &group->side[0][i];
		struct candidate *theirs = nearest(group, 1, ours->wall);
		struct rt_peer peer = rt_as_peer(job, &ours->end.engine->process, &theirs->end);

		if (nearest(group, 0, theirs->wall) == ours)
			pair(job, ours, theirs, ours->contested || !rt_clocks_are_tied(&peer));
	}
}

static uint64_t its_job(const struct candidate *candidate)
{
	return rt_job_key(&candidate->end.engine->process);
}

static uint64_t its_psns(const struct candidate *candidate)
{
	const struct rt_qp *qp = candidate->end.qp;
	uint32_t sent = qp ? qp->attr.sq_psn & RT_PSN_MASK : 0;
	uint32_t expected = qp ? qp->attr.rq_psn & RT_PSN_MASK : 0;

	return candidate->side ? rt_mix(sent, expected) : rt_mix(expected, sent);
}

static uint64_t its_subnet_manager(const struct candidate *candidate)
{
	const struct rt_side *end = &candidate->end;

	return candidate->contested ? rt_subnet_manager(&end->engine->process, end->qp) : 0;
}

/* A rail usually joins the devices with the same name. */
static uint64_t its_rail(const struct candidate *candidate)
{
	const struct rt_side *end = &candidate->end;

	return candidate->contested ? rt_mix_text(0, rt_device_name(&end->engine->process, end->qp))
				    : 0;
}

static int by_group(const void *first, const void *second)
{
	const struct candidate *a = first, *b = second;

	return RT_COMPARE(a->group, b->group)	?:
	       RT_COMPARE(a->side, b->side) ?: RT_COMPARE(a->wall, b->wall);
}

static int64_t made_at(const struct rt_side *end)
{
	if (!end->id)
		return end->qp->ready_to_receive.time;
	return end->id->passive ? end->id->object.created.time : end->id->asked.time;
}

/* Groups the candidates by their key, and by `also_by` unless that is NULL. */
static void run_pass(struct rt_job *job, candidates *left,
		     uint64_t (*also_by)(const struct candidate *candidate),
		     void (*pair_group)(struct rt_job *job, const struct group *group))
{
	size_t kept = 0;

	RT_EACH_ITEM(candidate, *left) {
		candidate->group = rt_mix(candidate->key, also_by ? also_by(candidate) : 0);
		candidate->wall =
			made_at(&candidate->end) + candidate->end.engine->process.wall_offset;
	}
	RT_SORT(*left, by_group);
	for (size_t first = 0, next = 0; first < left->count; first = next) {
		struct group group = { .side[0] = &left->item[first] };

		for (; next < left->count && left->item[next].group == group.side[0]->group; next++)
			group.count[left->item[next].side]++;
		group.side[1] = group.side[0] + group.count[0];
		if (group.count[0] && group.count[1])
			pair_group(job, &group);
	}
	RT_EACH_ITEM(candidate, *left)
		if (!candidate->paired)
			left->item[kept++] = *candidate;
	left->count = kept;
}

/* Leaves in the list those that found no partner. */
static void pair_all(struct rt_job *job, candidates *left)
{
	run_pass(job, left, NULL, pair_the_obvious);
	run_pass(job, left, NULL, pair_in_order);
	run_pass(job, left, its_job, pair_in_order);
	run_pass(job, left, its_psns, pair_in_order);
	run_pass(job, left, its_subnet_manager, pair_in_order);
	rt_correct_clocks(job);
	run_pass(job, left, its_rail, pair_the_nearest);
	run_pass(job, left, NULL, pair_the_nearest);
}

static void add_candidate(candidates *all, const struct rt_side *end, uint64_t own, uint64_t other,
			  bool side)
{
	uint64_t key = side ? rt_mix(other, own) : rt_mix(own, other);

	RT_KEEP(*all, (struct candidate){ *end, key, .side = side });
}

static void pair_ids(struct rt_job *job)
{
	RT_SCOPED candidates ids = { 0 };

	RT_EACH_PROCESS(engine, job) {
		RT_EACH_OBJECT(const struct rt_id, id, &engine->process, RT_KIND_ID) {
			uint64_t own = rt_endpoint_key(&id->src), other = rt_endpoint_key(&id->dst);
			struct rt_side end = { engine, rt_by_serial(&engine->process, id->qp), id };

			if (id->passive || rt_happened(&id->asked))
				add_candidate(&ids, &end, own, other, id->passive);
		}
	}
	pair_all(job, &ids);
	RT_EACH_ITEM(left, ids)
		if (!left->side && !rt_happened(&left->end.id->established))
			rt_enter(&job->joined->untaken, rt_endpoint_key(&left->end.id->dst), 0,
				 left->end.engine, left->end.id);
	rt_sort_index(&job->joined->untaken);
}

static bool needs_pairing(const struct rt_job *job, const struct rt_qp *qp)
{
	return rt_has_destination(qp) && !link_of(job, qp);
}

static void pair_qps(struct rt_job *job)
{
	RT_SCOPED candidates qps = { 0 };

	RT_EACH_QP(engine, qp, job) {
		struct rt_path path = rt_path_of(&qp->attr);
		struct rt_side end = { engine, qp, NULL };
		uint64_t own, other;

		if (!needs_pairing(job, qp))
			continue;
		own = rt_mix(rt_source_key(&engine->process, qp), qp->made.qp_num);
		other = rt_mix(rt_destination_key(&engine->process, qp, &path),
			       qp->attr.dest_qp_num);
		if (own == other)
			add_link(job, &end, &end, false);
		else
			add_candidate(&qps, &end, own, other, own < other);
	}
	pair_all(job, &qps);
}

/*
 * A port has several addresses, and a QP may send to one of them while its peer sends from another.
 * Their keys then differ, so this pairs them by device instead.
 */
static void pair_by_device(struct rt_job *job, const struct rt_side *ours)
{
	struct rt_path path = rt_path_of(&ours->qp->attr);
	uint64_t source = rt_source_key(&ours->engine->process, ours->qp);
	uint64_t destination = rt_destination_key(&ours->engine->process, ours->qp, &path);
	RT_SCOPED rt_sides named = rt_qps_at(job, &path, ours->qp->attr.dest_qp_num);
	const struct rt_side *found = NULL;
	size_t count = 0;

	RT_EACH_ITEM(theirs, named) {
		const struct rt_process *other = &theirs->engine->process;
		struct rt_path back = rt_path_of(&theirs->qp->attr);

		if (!needs_pairing(job, theirs->qp) ||
		    theirs->qp->attr.dest_qp_num != ours->qp->made.qp_num ||
		    (rt_source_key(other, theirs->qp) == destination &&
		     rt_destination_key(other, theirs->qp, &back) == source) ||
		    !rt_reaches(job, theirs->qp, ours) || !can_pair(job, ours, theirs))
			continue;
		if (!count++ || rt_fits_wall_clocks(ours, theirs))
			found = theirs;
	}
	if (found)
		add_link(job, ours, found, count > 1);
}

static void index_unpaired(struct rt_job *job, struct rt_engine *engine, const struct rt_qp *qp)
{
	uint64_t own = rt_device_key(&engine->process, &qp->object);
	struct rt_path path = rt_path_of(&qp->attr);
	RT_SCOPED rt_keys devices = rt_devices_at(job, &path);

	RT_EACH_ITEM(device, devices)
		rt_enter(&job->joined->unpaired, *device, own, engine, qp);
	if (!devices.count)
		rt_enter(&job->joined->unpaired, rt_mix(qp->made.qp_num, qp->attr.dest_qp_num), own,
			 engine, qp);
}

void rt_join(struct rt_job *job)
{
	if (job->joined)
		return;
	job->joined = rt_allocate(sizeof(*job->joined));
	rt_index_places(job);
	pair_ids(job);
	pair_qps(job);
	RT_EACH_QP(engine, qp, job)
		if (needs_pairing(job, qp))
			pair_by_device(job, &(struct rt_side){ engine, qp, NULL });
	RT_EACH_QP(engine, qp, job)
		if (needs_pairing(job, qp) && !qp->id)
			index_unpaired(job, engine, qp);
	rt_sort_index(&job->joined->unpaired);
	rt_correct_clocks(job);
}

struct rt_peer rt_find_peer(const struct rt_job *job, const struct rt_engine *engine,
			    const struct rt_qp *qp, const struct rt_id *id)
{
	const struct rt_link *by_qp = link_of(job, qp), *link = by_qp ?: link_of(job, id);
	struct rt_peer peer;
	bool second;

	if (!link)
		return (struct rt_peer){ 0 };
	second = by_qp ? link->ends[1].qp == qp : link->ends[1].id == id;
	peer = rt_as_peer(job, &engine->process, &link->ends[!second]);
	peer.own = rt_handshake_bounds(&link->ends[second], &link->ends[!second]);
	peer.ambiguous = link->ambiguous;
	/*
	 * Two ends connect at about the same time, which is a better guide to the difference
	 * between their clocks than a wall clock that may be a second out.
	 */
	rt_align(&peer, made_at(&link->ends[!second]), made_at(&link->ends[second]));
	if (!peer.id && peer.qp)
		peer.id = rt_by_serial(peer.process, peer.qp->id);
	return peer;
}

void rt_unjoin(struct rt_joined *joined)
{
	RT_EACH_ITEM(memory, joined->owned)
		free(*memory);
	free(joined->owned.item);
	free(joined->addresses.item);
	free(joined->numbers.item);
	free(joined->unpaired.item);
	free(joined->untaken.item);
	rt_map_free(&joined->link_of);
	rt_map_free(&joined->clock_of);
	rt_map_free(&joined->pool_of);
	free(joined);
}
