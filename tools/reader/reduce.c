#include "tools/reader/reduce.h"

#include "diagnosis/job/join.h"
#include "tools/reader/outline.h"

#define KEPT_OF_A_KIND 1024
#define QPS_KEPT_FOR_SUSPECTS 200000 /* about 300 MB */
#define QPS_KEPT_FOR_HOSTS (QPS_KEPT_FOR_SUSPECTS / 4)

enum involvement {
	UNINVOLVED,
	NAMED_BY_FAILURE,
	ON_FAILED_CONNECTION
};

struct member {
	const struct rt_outline *outline; /* the outlines last only while the plan is made */
	RT_LIST(struct qp) qps;
	uint64_t symptoms;
	size_t alike; /* processes with the same symptoms */
	enum involvement involvement;
	bool keeps_regions;
};

struct qp {
	const struct rt_qp_outline *outline;
	struct member *member;
	struct qp *peer; /* itself if it was never connected; NULL if it must be kept */
	bool kept;
};

struct rt_reduction {
	RT_LIST(struct member) members;
	RT_LIST(struct qp) qps;
};

static GBytes *outline_process(const void *store, size_t index, float *done)
{
	struct rt_engine engine = { 0 };
	GBytes *outline;

	rt_store_replay(store, index, &engine);
	outline = rt_outline(&engine);
	rt_engine_release(&engine);
	*done = 1;
	return outline;
}

static void gather(struct rt_reduction *reduction, const struct rt_results *outlines)
{
	struct qp *next;

	reduction->members.item = g_new0(struct member, reduction->members.count);
	RT_EACH_ITEM(member, reduction->members) {
		GBytes *bytes = rt_result(outlines, member - reduction->members.item);

		member->outline = g_bytes_get_data(bytes, NULL);
		member->qps.count = member->outline->qp_count;
		member->symptoms = member->outline->symptoms;
		reduction->qps.count += member->qps.count;
	}
	next = reduction->qps.item = g_new0(struct qp, reduction->qps.count);
	RT_EACH_ITEM(member, reduction->members) {
		member->qps.item = next;
		for (uint32_t i = 0; i < member->qps.count; i++)
			*next++ = (struct qp){ .outline = &member->outline->qps[i],
					       .member = member };
	}
}

struct keyed {
	uint64_t key;
	struct qp *qp;
};

static int by_key(const void *first, const void *second)
{
	return RT_COMPARE(((const struct keyed *)first)->key, ((const struct keyed *)second)->key);
}

static bool is_plain(const struct qp *qp)
{
	return !qp->outline->had_failure && !qp->outline->shared;
}

static void pair_group(const struct keyed *group, size_t count, GHashTable *named)
{
	bool had_failure = false;

	if (count == 2 && is_plain(group[0].qp) && is_plain(group[1].qp) &&
	    group[0].qp->outline->side != group[1].qp->outline->side) {
		group[0].qp->peer = group[1].qp;
		group[1].qp->peer = group[0].qp;
		return;
	}
	for (size_t i = 0; i < count; i++)
		had_failure |= group[i].qp->outline->had_failure;
	for (size_t i = 0; i < count; i++) {
		group[i].qp->member->keeps_regions = true;
		if (had_failure)
			group[i].qp->member->involvement = ON_FAILED_CONNECTION;
	}
	/* A QP without a partner may point at a host whose QPs are all connected elsewhere. */
	if (count == 1)
		g_hash_table_add(named, GUINT_TO_POINTER(group->qp->outline->destination));
}

static void pair_qps(struct rt_reduction *reduction)
{
	g_autofree struct keyed *sorted = g_new(struct keyed, reduction->qps.count + 1);
	g_autoptr(GHashTable) named = g_hash_table_new(NULL, NULL);
	size_t count = 0;

	RT_EACH_ITEM(qp, reduction->qps) {
		if (qp->outline->key)
			sorted[count++] = (struct keyed){ qp->outline->key, qp };
		else if (is_plain(qp))
			qp->peer = qp;
	}
	qsort(sorted, count, sizeof(*sorted), by_key);
	for (size_t first = 0, next = 0; first < count; first = next) {
		while (next < count && sorted[next].key == sorted[first].key)
			next++;
		pair_group(&sorted[first], next - first, named);
	}
	RT_EACH_ITEM(qp, reduction->qps) {
		qp->kept = !qp->peer;
		if (!qp->member->involvement && qp->outline->source &&
		    g_hash_table_contains(named, GUINT_TO_POINTER(qp->outline->source)))
			qp->member->involvement = NAMED_BY_FAILURE;
	}
}

/* Returns how many QPs this added. */
static size_t keep(struct qp *qp)
{
	if (qp->kept)
		return 0;
	qp->kept = qp->peer->kept = true;
	return qp == qp->peer ? 1 : 2;
}

/* Adds one to the key's count, and returns the new count. */
static size_t tally(struct rt_map *counts, uint64_t key)
{
	size_t count = (size_t)rt_map_get(counts, 0, key) + 1;

	rt_remember(counts, 0, key, (void *)count);
	return count;
}

static uint64_t kind_towards(const struct qp *from, const struct qp *to)
{
	return rt_mix(from->outline->kind,
		      from != to && from->outline->sq_psn == to->outline->rq_psn);
}

static void keep_each_kind(struct rt_reduction *reduction)
{
	struct rt_map seen = { 0 };

	RT_EACH_ITEM(qp, reduction->qps)
		if (qp->peer && qp <= qp->peer &&
		    tally(&seen, kind_towards(qp, qp->peer) + kind_towards(qp->peer, qp)) <=
			    KEPT_OF_A_KIND)
			keep(qp);
	rt_map_free(&seen);
}

/* A union-find over hosts: those that kept connections link have the same leader. */
static const uint64_t *leader_of(struct rt_map *leaders, const uint64_t *kernel)
{
	const uint64_t *leader = kernel, *next;

	while ((next = rt_map_get(leaders, 0, *leader)))
		leader = next;
	if (leader != kernel)
		rt_remember(leaders, 0, *kernel, (void *)leader);
	return leader;
}

static void keep_links_between_hosts(struct rt_reduction *reduction)
{
	struct rt_map leaders = { 0 };

	RT_EACH_ITEM(qp, reduction->qps) {
		const uint64_t *ours, *theirs;

		if (!qp->peer || qp >= qp->peer)
			continue;
		ours = leader_of(&leaders, &qp->member->outline->kernel);
		theirs = leader_of(&leaders, &qp->peer->member->outline->kernel);
		if (*ours != *theirs) {
			rt_remember(&leaders, 0, *theirs, (void *)ours);
			keep(qp);
		}
	}
	rt_map_free(&leaders);
}

static void count_alike(struct rt_reduction *reduction, const GArray *notes)
{
	struct rt_map by_command = { 0 }, counts = { 0 };

	for (guint i = 0; i < notes->len; i++) {
		struct rt_event *note = &g_array_index(notes, struct rt_event, i);
		struct rt_ev_command_exit *ended = &note->command_exit;

		if (note->type == RT_EV_command_exit)
			rt_remember(&by_command, ended->child, ended->launch, ended);
	}
	RT_EACH_ITEM(member, reduction->members) {
		const struct rt_ev_command_exit *ended =
			rt_map_get(&by_command, member->outline->pid, member->outline->launch);

		if (ended && ended->signal)
			member->symptoms =
				rt_mix(rt_mix(member->symptoms, ended->signal), ended->oom_killed);
		if (member->involvement)
			member->symptoms = rt_mix(member->symptoms, member->involvement);
		tally(&counts, member->symptoms);
	}
	RT_EACH_ITEM(member, reduction->members)
		member->alike = (size_t)rt_map_get(&counts, 0, member->symptoms);
	rt_map_free(&by_command);
	rt_map_free(&counts);
}

static int by_rarity(const void *first, const void *second)
{
	const struct member *a = *(void *const *)first, *b = *(void *const *)second;

	return RT_COMPARE(a->alike, b->alike)
		       ?: RT_COMPARE(a->outline->ended_at, b->outline->ended_at);
}

static bool keep_process(struct member *member, size_t *spent)
{
	if (*spent >= QPS_KEPT_FOR_SUSPECTS)
		return false;
	member->keeps_regions = true;
	RT_EACH_ITEM(qp, member->qps)
		*spent += keep(qp);
	return true;
}

static void keep_host(struct rt_reduction *reduction, uint64_t kernel, size_t *spent)
{
	RT_EACH_ITEM(member, reduction->members)
		if (member->outline->kernel == kernel)
			keep_process(member, spent);
}

/*
 * A suspect is a process that went wrong, or a healthy one in a job where most went wrong. Returns
 * how many suspects there was no room for.
 */
static size_t keep_suspects(struct rt_reduction *reduction)
{
	g_autoptr(GPtrArray) suspects = g_ptr_array_new();
	struct rt_map hosts = { 0 };
	size_t spent = 0, left_out = 0;

	RT_EACH_ITEM(member, reduction->members)
		if (member->symptoms || member->alike * 2 < reduction->members.count)
			g_ptr_array_add(suspects, member);
	g_ptr_array_sort(suspects, by_rarity);
	for (guint i = 0; i < suspects->len; i++) {
		struct member *member = suspects->pdata[i];

		if (keep_process(member, &spent) && spent < QPS_KEPT_FOR_HOSTS &&
		    tally(&hosts, member->outline->kernel) == 1)
			keep_host(reduction, member->outline->kernel, &spent);
	}
	for (guint i = 0; i < suspects->len; i++) {
		bool whole = true;

		RT_EACH_ITEM(qp, ((struct member *)suspects->pdata[i])->qps)
			whole &= qp->kept;
		left_out += !whole;
	}
	rt_map_free(&hosts);
	return left_out;
}

static bool all_outlined(const struct rt_results *outlines, size_t count)
{
	while (count && rt_result(outlines, count - 1))
		count--;
	return !count;
}

struct rt_reduction *rt_plan_reduction(const struct rt_store *store, struct rt_progress *progress,
				       rt_lines *gaps)
{
	struct rt_tasks tasks = { store->processes->len, outline_process, store,
				  "finding what matters", progress };
	struct rt_results *outlines = rt_run_tasks(&tasks);
	struct rt_reduction *reduction = NULL;
	size_t left_out;

	if (all_outlined(outlines, tasks.count)) {
		reduction = g_new0(struct rt_reduction, 1);
		reduction->members.count = tasks.count;
		gather(reduction, outlines);
		pair_qps(reduction);
		keep_each_kind(reduction);
		keep_links_between_hosts(reduction);
		count_alike(reduction, store->notes);
		left_out = keep_suspects(reduction);
		if (left_out)
			rt_add_line(gaps,
				    "to save memory, connections on which nothing failed were left "
				    "out for %s that failed, hung or did not exit with 0. "
				    "`rdmatrace report --whole` keeps them all.",
				    rt_counted(left_out, "process").text);
	}
	rt_results_free(outlines);
	return reduction;
}

static bool is_kept(const struct rt_object *object, const void *dropped)
{
	return !rt_map_get(dropped, 0, object->serial);
}

void rt_reduce(const struct rt_reduction *reduction, size_t index, struct rt_process *process)
{
	const struct member *member = &reduction->members.item[index];
	const struct qp *planned = member->qps.item;
	struct rt_map dropped = { 0 };

	RT_EACH_OBJECT(struct rt_qp, qp, process, RT_KIND_QP) {
		const uint64_t serials[] = { qp->object.serial, qp->id, qp->send_cq, qp->recv_cq };

		for (size_t i = 0; !planned->kept && i < RT_COUNT(serials); i++)
			rt_remember(&dropped, 0, serials[i], qp);
		planned++;
	}
	RT_EACH_OBJECT(const struct rt_qp, qp, process, RT_KIND_QP) {
		const uint64_t serials[] = { qp->id, qp->send_cq, qp->recv_cq };

		for (size_t i = 0; is_kept(&qp->object, &dropped) && i < RT_COUNT(serials); i++)
			rt_map_remove(&dropped, 0, serials[i]);
	}
	/* Only a request that failed is checked against the peer's regions. */
	if (!member->keeps_regions)
		RT_EACH_OBJECT(struct rt_mr, mr, process, RT_KIND_MR)
			rt_remember(&dropped, 0, mr->object.serial, mr);
	rt_keep_objects(process, is_kept, &dropped);
	rt_map_free(&dropped);
}

void rt_reduction_free(struct rt_reduction *reduction)
{
	if (!reduction)
		return;
	g_free(reduction->members.item);
	g_free(reduction->qps.item);
	g_free(reduction);
}
