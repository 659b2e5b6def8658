/* Boils a run down to what is compared, so that only one job is in memory at a time. */
#include "diagnosis/job/facts.h"
#include "tools/commands/diff/diff.h"

struct gathering {
	GPtrArray *names;   /* of struct rt_trait, in order of their first mention */
	GHashTable *values; /* for each name, the set of them */
};

static void take_trait(void *data, enum rt_trait_kind kind, const char *name, const char *value)
{
	struct gathering *gathering = data;
	GHashTable *values = g_hash_table_lookup(gathering->values, name);

	if (!values) {
		struct rt_trait trait = { kind, g_intern_string(name), NULL };

		values = g_hash_table_new(g_str_hash, g_str_equal);
		g_hash_table_insert(gathering->values, (char *)trait.name, values);
		g_ptr_array_add(gathering->names, g_memdup2(&trait, sizeof(trait)));
	}
	if (!g_hash_table_contains(values, value))
		g_hash_table_add(values, (char *)g_intern_string(value));
}

static int by_text(const void *first, const void *second)
{
	return strverscmp(*(char *const *)first, *(char *const *)second);
}

/* A process's ports and QPs can have several values of one trait, which are then listed. */
static GArray *traits_of(const struct rt_process *process)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GHashTable) values = g_hash_table_new_full(g_str_hash, g_str_equal, NULL,
							     (GDestroyNotify)g_hash_table_unref);
	GArray *traits = g_array_new(FALSE, FALSE, sizeof(struct rt_trait));

	rt_list_traits(process, take_trait, &(struct gathering){ names, values });
	for (guint i = 0; i < names->len; i++) {
		struct rt_trait *trait = names->pdata[i];
		guint count;
		g_autofree void **all = g_hash_table_get_keys_as_array(
			g_hash_table_lookup(values, trait->name), &count);
		g_autofree char *text = NULL;

		qsort(all, count, sizeof(*all), by_text);
		text = g_strjoinv(" and ", (char **)all);
		trait->value = g_intern_string(text);
		if (trait->kind != RT_TRAIT_COUNTER)
			g_array_append_vals(traits, trait, 1);
	}
	return traits;
}

static struct rt_text call_text(const struct rt_first_call *call)
{
	struct rt_text text = rt_call_name(call->type);

	if (call->type == RT_EV_completion_error)
		text = rt_format("a completion with %s", RT_NAME_OF(wc_status, call->detail));
	else if (call->type == RT_EV_rdma_get_cm_event && call->detail >= 0)
		rt_extend(&text, " gave %s", RT_NAME_OF(cm_event, call->detail));
	else if (call->detail >= 0)
		rt_extend(&text, " to %s", RT_NAME_OF(qp_state, call->detail));
	if (call->error)
		rt_extend(&text, " failed with %s", RT_NAME_OF(error, call->error));
	return text;
}

static void profile_process(void *by_engine, const struct rt_engine *engine)
{
	const struct rt_process *process = &engine->process;
	struct rt_profile *profile = g_new(struct rt_profile, 1);

	*profile = (struct rt_profile){
		.command = g_intern_string(basename(process->start.command ?: "")),
		.rank = process->start.rank,
		.traits = traits_of(process),
		.calls = g_array_new(FALSE, FALSE, sizeof(struct rt_call_text)),
		.totals = process->pace.totals
	};
	RT_EACH_ITEM(call, process->pace.first_calls)
		g_array_append_vals(
			profile->calls,
			&(struct rt_call_text){
				g_intern_string(call_text(call).text),
				g_intern_string(rt_site_text(engine, &call->site).text) },
			1);
	RT_EACH_OBJECT(const struct rt_qp, qp, process, RT_KIND_QP) {
		profile->latency_sum += qp->snapshot.latency_sum;
		profile->latency_count += qp->snapshot.latency_count;
	}
	RT_EACH_ITEM(counter, process->pace.counters)
		if ((uint32_t)counter->kind < RT_COUNTER_TRAFFIC)
			profile->counted[counter->kind] += counter->total;
	g_hash_table_insert(by_engine, (void *)engine, profile);
}

static void free_profile(void *data)
{
	struct rt_profile *profile = data;

	g_array_unref(profile->traits);
	g_array_unref(profile->calls);
	g_free(profile);
}

static bool mostly_sends(const struct rt_profile *profile)
{
	return profile->totals.send_bytes / 2 > profile->totals.recv_bytes;
}

/* A server and its client can be one program, and start in either order. */
static int by_rank_and_role(const void *first, const void *second)
{
	const struct rt_profile *a = *(void *const *)first, *b = *(void *const *)second;

	return RT_COMPARE(a->rank, b->rank)
		       ?: RT_COMPARE(mostly_sends(a), mostly_sends(b))
		       ?: RT_COMPARE(a->began, b->began);
}

static void give_keys(struct rt_run_profile *run)
{
	g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);

	g_ptr_array_sort(run->processes, by_rank_and_role);
	for (guint i = 0; i < run->processes->len; i++) {
		struct rt_profile *profile = run->processes->pdata[i];
		const char *name =
			profile->rank < 0
				? profile->command
				: g_intern_string(rt_format("rank %d", profile->rank).text);
		guint place = GPOINTER_TO_UINT(g_hash_table_lookup(counts, name)) + 1;

		g_hash_table_insert(counts, (char *)name, GUINT_TO_POINTER(place));
		profile->key =
			place == 1 ? name : g_intern_string(rt_format("%s #%u", name, place).text);
		g_hash_table_insert(run->by_key, (char *)profile->key, profile);
	}
}

static void take_verdict(struct rt_run_profile *run, struct rt_reader *reader,
			 GHashTable *by_engine)
{
	RT_EACH_ITEM(process, reader->processes) {
		struct rt_profile *profile = g_hash_table_lookup(by_engine, process->engine);

		g_hash_table_steal(by_engine, process->engine);
		profile->began = rt_job_time(reader, process->engine, process->model->first_time);
		if (process->model->exited || process->model->signal)
			profile->end = g_intern_string(rt_ending_text(process->model).text);
		g_ptr_array_add(run->processes, profile);
	}
	RT_EACH_ITEM(each, reader->job->findings) {
		const struct rt_finding *finding = &(*each)->finding;
		struct rt_finding_text text = { rt_causes[finding->id].id,
						g_intern_string(finding->cause ?: "") };

		if (finding->severity != RT_INFO)
			g_ptr_array_add(run->findings, g_memdup2(&text, sizeof(text)));
	}
	run->gaps = reader->job->gaps;
	reader->job->gaps = (rt_lines){ 0 };
	give_keys(run);
}

bool rt_profile_run(char *folder, struct rt_run_profile *run)
{
	g_autoptr(GHashTable) by_engine = g_hash_table_new_full(NULL, NULL, NULL, free_profile);
	struct rt_reader reader = RT_NEW_READER;
	bool read;

	*run = (struct rt_run_profile){ .processes = g_ptr_array_new_with_free_func(free_profile),
					.by_key = g_hash_table_new(NULL, NULL),
					.findings = g_ptr_array_new_with_free_func(g_free) };
	reader.on_whole_process = profile_process;
	reader.data = by_engine;
	read = rt_reader_open(&reader, &folder, 1);
	if (read)
		take_verdict(run, &reader, by_engine);
	rt_reader_close(&reader);
	return read;
}

void rt_release_run_profile(struct rt_run_profile *run)
{
	g_clear_pointer(&run->processes, g_ptr_array_unref);
	g_clear_pointer(&run->by_key, g_hash_table_unref);
	g_clear_pointer(&run->findings, g_ptr_array_unref);
	rt_free_lines(&run->gaps);
}
