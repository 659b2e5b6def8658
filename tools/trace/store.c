#include "tools/trace/store.h"

#include "tools/trace/pack.h"
#include "tools/trace/trace.h"

/* What a worker returns for a trace: its facts, its gaps, and each process's id and events. */
#define RESULT_TYPE "(ayaaya(tay))"
#define EXITS_ID 0 /* the events of `record` itself go under this, which no process has */
#define EVENTS_BETWEEN_LOOKS 4096
#define TRIM_EVERY 64

struct trace_facts {
	int64_t wall_offset;
	uint64_t qp_count;
	uint32_t newest_format;
	bool still_recording;
	struct rt_name host;
};

struct packing {
	uint64_t id;
	struct rt_packer packer;
	GString *packed;
};

struct reading {
	struct trace_facts facts;
	GHashTable *by_id;
	GPtrArray *packings;
};

static void take_event(struct reading *reading, const struct rt_event *event)
{
	bool from_record = event->type == RT_EV_command_exit || event->type == RT_EV_left_running;
	uint64_t id = from_record ? EXITS_ID : event->process;
	struct packing *packing = g_hash_table_lookup(reading->by_id, &id);

	/* Garbage in a damaged packet can pass for an unknown event of no process. */
	if (id == EXITS_ID && !from_record)
		return;
	if (!packing) {
		packing = g_new0(struct packing, 1);
		packing->id = id;
		packing->packed = g_string_new(NULL);
		g_hash_table_insert(reading->by_id, &packing->id, packing);
		g_ptr_array_add(reading->packings, packing);
	}
	if (event->type == RT_EV_process_start)
		reading->facts.newest_format =
			MAX(reading->facts.newest_format, event->process_start.format);
	reading->facts.qp_count +=
		event->type && rt_event_layout(event->type) == RT_LAYOUT_create_qp;
	rt_pack(&packing->packer, event, packing->packed);
}

static void read_events(struct reading *reading, const char *path, rt_lines *gaps, float *done)
{
	struct rt_reader reader = { 0 };
	g_autofree char *error = NULL;
	struct rt_cursor *cursor = rt_cursor_open(path, &reader, &error);
	const struct rt_event *event;

	if (!cursor) {
		rt_add_line(gaps, "skipped the trace in %s, because %s.", path, error);
	} else {
		for (size_t count = 1; (event = rt_cursor_next(cursor)); count++) {
			take_event(reading, event);
			if (count % EVENTS_BETWEEN_LOOKS == 0)
				*done = (float)rt_cursor_progress(cursor);
		}
		reading->facts.wall_offset = rt_cursor_wall_offset(cursor);
		reading->facts.host = rt_name_of(rt_cursor_host(cursor));
		reading->facts.still_recording = reader.still_recording;
		rt_cursor_close(cursor);
	}
	rt_take_gaps(gaps, &reader.gaps);
}

static GVariant *as_bytes(const void *data, size_t size)
{
	return g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, data, size, 1);
}

static GBytes *read_trace(const void *traces, size_t task, float *done)
{
	g_autoptr(GHashTable) by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
	g_autoptr(GPtrArray) packings = g_ptr_array_new_with_free_func(g_free);
	struct reading reading = { .by_id = by_id, .packings = packings };
	g_autoptr(GVariant) result = NULL;
	GVariantBuilder processes;
	rt_lines gaps = { 0 };

	read_events(&reading, ((const GPtrArray *)traces)->pdata[task], &gaps, done);
	g_variant_builder_init(&processes, G_VARIANT_TYPE("a(tay)"));
	for (guint i = 0; i < packings->len; i++) {
		struct packing *packing = packings->pdata[i];

		g_variant_builder_add(&processes, "(t@ay)", packing->id,
				      as_bytes(packing->packed->str, packing->packed->len));
		g_string_free(packing->packed, TRUE);
		rt_packer_release(&packing->packer);
	}
	result = g_variant_ref_sink(g_variant_new(
		"(@ay@aaya(tay))", as_bytes(&reading.facts, sizeof(reading.facts)),
		g_variant_new_bytestring_array((const char *const *)gaps.item, (gssize)gaps.count),
		&processes));
	rt_free_lines(&gaps);
	return g_variant_get_data_as_bytes(result);
}

static void free_process(void *data)
{
	struct rt_stored_process *process = data;

	g_ptr_array_unref(process->parts);
	g_free(process);
}

static void add_exits(struct rt_store *store, GVariant *part)
{
	const char *at = g_variant_get_data(part), *end = at + g_variant_get_size(part);
	struct rt_packer packer = { 0 };

	while (at < end) {
		const struct rt_event *event = rt_unpack(&packer, &at);

		g_array_append_vals(event->type == RT_EV_command_exit ? store->exits
								      : store->survivors,
				    event, 1);
	}
	rt_packer_release(&packer);
}

static void add_part(struct rt_store *store, GHashTable *by_id, uint64_t id, GVariant *part,
		     const struct trace_facts *facts, const char *trace)
{
	struct rt_stored_process *process = g_hash_table_lookup(by_id, &id);

	if (!process) {
		process = g_new(struct rt_stored_process, 1);
		*process = (struct rt_stored_process){
			id,	     facts->wall_offset,
			facts->host, facts->still_recording,
			NULL,	     g_ptr_array_new_with_free_func((GDestroyNotify)g_variant_unref)
		};
		g_hash_table_insert(by_id, &process->id, process);
		g_ptr_array_add(store->processes, process);
	}
	process->trace = process->parts->len ? NULL : g_intern_string(trace);
	g_ptr_array_add(process->parts, g_variant_ref(part));
}

static void add_trace(struct rt_store *store, GHashTable *by_id, const char *trace, GBytes *bytes,
		      rt_lines *gaps)
{
	g_autoptr(GVariant) result = g_variant_ref_sink(
		g_variant_new_from_bytes(G_VARIANT_TYPE(RESULT_TYPE), bytes, TRUE));
	g_autoptr(GVariantIter) processes = NULL;
	g_autoptr(GVariant) raw_facts = NULL;
	g_autofree const char **lines = NULL;
	const struct trace_facts *facts;
	rt_lines more = { 0 };
	GVariant *part;
	uint64_t id;

	g_variant_get(result, "(@ay^a&aya(tay))", &raw_facts, &lines, &processes);
	facts = g_variant_get_data(raw_facts);
	store->qp_count += facts->qp_count;
	store->newest_format = MAX(store->newest_format, facts->newest_format);
	for (const char **line = lines; *line; line++)
		rt_add_line(&more, "%s", *line);
	rt_take_gaps(gaps, &more);
	while (g_variant_iter_loop(processes, "(t@ay)", &id, &part)) {
		if (id == EXITS_ID)
			add_exits(store, part);
		else
			add_part(store, by_id, id, part, facts, trace);
	}
}

void rt_store_read(struct rt_store *store, const GPtrArray *traces, struct rt_progress *progress,
		   rt_lines *gaps)
{
	g_autoptr(GHashTable) by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
	struct rt_tasks tasks = { traces->len, read_trace, traces, "reading traces", progress };

	*store = (struct rt_store){ .processes = g_ptr_array_new_with_free_func(free_process),
				    .exits = g_array_new(FALSE, FALSE, sizeof(struct rt_event)),
				    .survivors = g_array_new(FALSE, FALSE, sizeof(struct rt_event)),
				    .results = rt_run_tasks(&tasks) };
	for (guint i = 0; i < traces->len; i++) {
		if (rt_result(store->results, i))
			add_trace(store, by_id, traces->pdata[i], rt_result(store->results, i),
				  gaps);
		else
			rt_add_line(gaps,
				    "skipped the trace in %s, because the process that was reading "
				    "it crashed or was killed.",
				    (const char *)traces->pdata[i]);
		if (i % TRIM_EVERY == 0)
			rt_results_trim(store->results);
	}
}

static void replay_part(GVariant *part, struct rt_engine *engine)
{
	const char *at = g_variant_get_data(part), *end = at + g_variant_get_size(part);
	struct rt_packer packer = { 0 };

	while (at < end) {
		const struct rt_event *event = rt_unpack(&packer, &at);

		/* Two sessions can record the same process. */
		if (event->seq > engine->process.last_seq)
			rt_engine_feed(engine, event);
	}
	rt_packer_release(&packer);
}

void rt_store_replay(const struct rt_store *store, size_t index, struct rt_engine *engine)
{
	const struct rt_stored_process *process = store->processes->pdata[index];

	engine->process.id = process->id;
	engine->process.wall_offset = process->wall_offset;
	engine->process.trace = process->trace;
	engine->process.start.host = process->host; /* in case its start was not recorded */
	for (guint i = 0; i < process->parts->len; i++)
		replay_part(process->parts->pdata[i], engine);
	engine->process.still_recording = process->still_recording;
	if (index % TRIM_EVERY == 0)
		rt_results_trim(store->results);
}

void rt_store_release(struct rt_store *store)
{
	g_ptr_array_unref(store->processes);
	g_array_unref(store->exits);
	g_array_unref(store->survivors);
	rt_results_free(store->results);
}
