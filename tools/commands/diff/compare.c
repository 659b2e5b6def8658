/* Finds the differences between two runs. Processes that differ alike share one. */
#include "tools/commands/diff/diff.h"

/* Two runs of one program on a busy machine can differ by less than these. */
#define SLOWER 3.0
#define SHORTEST_MS 1000
#define FEWEST_SAMPLES 8
#define MORE_LATENCY 10
#define MORE_COUNTED 10

struct comparison {
	GPtrArray *differences;
	GHashTable *alike;
};

static void free_difference(void *data)
{
	g_ptr_array_unref(((struct rt_difference *)data)->processes);
	g_free(data);
}

/* Figures are never equal in two processes, so the first process's stand for all. */
static void add(struct comparison *comparison, struct rt_difference found, const char *process)
{
	bool is_figure = found.kind == RT_DIFFERS_RATE || found.kind == RT_DIFFERS_COUNTER;
	g_autofree char *key = g_strdup_printf("%d\n%s\n%s\n%s", found.kind, found.name,
					       is_figure ? "" : found.good ?: "", is_figure ? "" : found.bad ?: "");
	struct rt_difference *difference = g_hash_table_lookup(comparison->alike, key);

	if (!difference) {
		difference = g_new(struct rt_difference, 1);
		*difference =
			(struct rt_difference){ found.kind, g_intern_string(found.name),
						g_intern_string(found.good),
						g_intern_string(found.bad), g_ptr_array_new() };
		g_hash_table_insert(comparison->alike, g_steal_pointer(&key), difference);
		g_ptr_array_add(comparison->differences, difference);
	}
	if (process)
		g_ptr_array_add(difference->processes, (char *)process);
}

#define ADD(kind, name, good, bad, process) \
	add(comparison, (struct rt_difference){ kind, name, good, bad, NULL }, process)

static const char *finding_in(const struct rt_run_profile *run, const char *id)
{
	for (guint i = 0; i < run->findings->len; i++)
		if (((const struct rt_finding_text *)run->findings->pdata[i])->id == id)
			return ((const struct rt_finding_text *)run->findings->pdata[i])->text;
	return NULL;
}

static void compare_findings(struct comparison *comparison, const struct rt_run_profile *good,
			     const struct rt_run_profile *bad, const struct rt_run_profile *listed)
{
	for (guint i = 0; i < listed->findings->len; i++) {
		const char *id = ((const struct rt_finding_text *)listed->findings->pdata[i])->id;

		if (!finding_in(good, id) != !finding_in(bad, id))
			ADD(RT_DIFFERS_FINDING, id, finding_in(good, id), finding_in(bad, id),
			    NULL);
	}
}

static const char *value_in(const struct rt_profile *profile, const char *name)
{
	for (guint i = 0; i < profile->traits->len; i++)
		if (g_array_index(profile->traits, struct rt_trait, i).name == name)
			return g_array_index(profile->traits, struct rt_trait, i).value;
	return NULL;
}

static void compare_traits(struct comparison *comparison, const struct rt_profile *good,
			   const struct rt_profile *bad, const struct rt_profile *listed)
{
	static const enum rt_difference_kind kinds[] = { [RT_TRAIT_HOST] = RT_DIFFERS_HOST,
							 [RT_TRAIT_VARIABLE] = RT_DIFFERS_VARIABLE,
							 [RT_TRAIT_QP] = RT_DIFFERS_QP };

	for (guint i = 0; i < listed->traits->len; i++) {
		const struct rt_trait *trait = &g_array_index(listed->traits, struct rt_trait, i);
		const char *before = value_in(good, trait->name),
			   *after = value_in(bad, trait->name);
		/* A run that failed early never made its QPs or loaded its libraries. */
		bool both = before && after;

		if (before != after && (listed == bad || !after) &&
		    (both || trait->kind == RT_TRAIT_VARIABLE ||
		     (good->totals.send_requests && bad->totals.send_requests)))
			ADD(kinds[trait->kind], trait->name, before, after, bad->key);
	}
}

static bool is_far(double a, double b)
{
	return a > b * SLOWER || b > a * SLOWER;
}

static double rate_of(const struct rt_profile *profile, uint64_t count)
{
	return (double)count * 1000 / (double)MAX(profile->totals.span_ms, 1);
}

static void compare_pace(struct comparison *comparison, const struct rt_profile *good,
			 const struct rt_profile *bad)
{
	const struct rt_ev_throughput *a = &good->totals, *b = &bad->totals;
	double bytes[] = { rate_of(good, a->send_bytes + a->recv_bytes),
			   rate_of(bad, b->send_bytes + b->recv_bytes) };
	double requests[] = { rate_of(good, a->send_requests + a->recv_requests),
			      rate_of(bad, b->send_requests + b->recv_requests) };

	if (MAX(a->span_ms, b->span_ms) >= SLOWER * SHORTEST_MS ||
	    MIN(a->span_ms, b->span_ms) >= SHORTEST_MS) {
		if (is_far(bytes[0], bytes[1]))
			ADD(RT_DIFFERS_RATE, "bytes a second",
			    rt_size_text((uint64_t)MIN(bytes[0], 1e18)).text,
			    rt_size_text((uint64_t)MIN(bytes[1], 1e18)).text, bad->key);
		if (is_far(requests[0], requests[1]))
			ADD(RT_DIFFERS_RATE, "requests a second",
			    rt_format("%.0f", requests[0]).text,
			    rt_format("%.0f", requests[1]).text, bad->key);
	}
	if (MIN(good->latency_count, bad->latency_count) >= FEWEST_SAMPLES) {
		int64_t means[] = { (int64_t)(good->latency_sum / good->latency_count),
				    (int64_t)(bad->latency_sum / bad->latency_count) };

		/* One slow sample moves a mean a long way. */
		if (MAX(means[0], means[1]) / MORE_LATENCY > MIN(means[0], means[1]))
			ADD(RT_DIFFERS_RATE, "mean latency", rt_duration_text(means[0]).text,
			    rt_duration_text(means[1]).text, bad->key);
	}
}

static void compare_process(struct comparison *comparison, const struct rt_profile *good,
			    const struct rt_profile *bad)
{
	compare_traits(comparison, good, bad, bad);
	compare_traits(comparison, good, bad, good);
	if (good->end && bad->end && good->end != bad->end)
		ADD(RT_DIFFERS_PROCESS, "its end", good->end, bad->end, bad->key);
	compare_pace(comparison, good, bad);
}

static const struct rt_call_text *first_lacking(const struct rt_profile *own,
						const struct rt_profile *other)
{
	for (guint i = 0; i < own->calls->len; i++) {
		const struct rt_call_text *call =
			&g_array_index(own->calls, struct rt_call_text, i);
		guint at = 0;

		while (at < other->calls->len &&
		       g_array_index(other->calls, struct rt_call_text, at).call != call->call)
			at++;
		if (at == other->calls->len)
			return call;
	}
	return NULL;
}

static struct rt_text call_text(const struct rt_call_text *call)
{
	return rt_format("%s, at %s", call->call, call->site);
}

static void add_clues(struct comparison *comparison, const struct rt_profile *good,
		      const struct rt_profile *bad)
{
	const struct rt_call_text *before = first_lacking(good, bad),
				  *after = first_lacking(bad, good);

	for (int kind = RT_COUNTER_LOSS; kind < RT_COUNTER_TRAFFIC; kind++) {
		uint64_t a = good->counted[kind], b = bad->counted[kind];

		if (MAX(a, b) / MORE_COUNTED > MIN(a, b))
			ADD(RT_DIFFERS_COUNTER, RT_NAME_OF(counter_kind, kind),
			    rt_format("+%" PRIu64, a).text, rt_format("+%" PRIu64, b).text,
			    bad->key);
	}
	if (before || after)
		ADD(RT_DIFFERS_CALL, "the first that the other run lacks",
		    before ? call_text(before).text : NULL, after ? call_text(after).text : NULL,
		    bad->key);
}

static void for_each_pair(struct comparison *comparison, const struct rt_run_profile *good,
			  const struct rt_run_profile *bad,
			  void (*compare)(struct comparison *, const struct rt_profile *,
					  const struct rt_profile *))
{
	for (guint i = 0; i < bad->processes->len; i++) {
		const struct rt_profile *after = bad->processes->pdata[i];
		const struct rt_profile *before = g_hash_table_lookup(good->by_key, after->key);

		if (before)
			compare(comparison, before, after);
	}
}

static void add_unmatched(struct comparison *comparison, const struct rt_run_profile *own,
			  const struct rt_run_profile *other, bool is_good)
{
	for (guint i = 0; i < own->processes->len; i++) {
		const char *key = ((const struct rt_profile *)own->processes->pdata[i])->key;

		if (!g_hash_table_contains(other->by_key, key))
			ADD(RT_DIFFERS_PROCESS, "its trace", is_good ? "there" : NULL,
			    is_good ? NULL : "there", key);
	}
}

static int by_kind(const void *first, const void *second)
{
	return RT_COMPARE((*(struct rt_difference *const *)first)->kind,
			  (*(struct rt_difference *const *)second)->kind);
}

GPtrArray *rt_compare_runs(const struct rt_run_profile *good, const struct rt_run_profile *bad)
{
	g_autoptr(GHashTable) alike = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct comparison comparison = { g_ptr_array_new_with_free_func(free_difference), alike };

	compare_findings(&comparison, good, bad, bad);
	compare_findings(&comparison, good, bad, good);
	for_each_pair(&comparison, good, bad, compare_process);
	add_unmatched(&comparison, good, bad, true);
	add_unmatched(&comparison, bad, good, false);
	/* Other jobs move the counters, and races change the calls, so these only explain the rest.
	 */
	if (comparison.differences->len)
		for_each_pair(&comparison, good, bad, add_clues);
	g_ptr_array_sort(comparison.differences, by_kind); /* which keeps the order within a kind */
	return comparison.differences;
}
