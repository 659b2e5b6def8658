#include "tools/reader/store.h"

#include <string.h>

#include "tools/common/merge.h"
#include "tools/reader/parts.h"
#include "tools/common/command.h"

#define TRIM_EVERY 64

struct rt_part {
	struct rt_part_facts facts;
	struct rt_trace_info info;
	GVariant *run;
};

struct rt_stored_process {
	uint64_t id;
	const char *trace; /* interned; NULL if more than one trace has the process */
	GArray *parts;	   /* in order of their first events */
};

#define PART(process, i) (&g_array_index((process)->parts, struct rt_part, i))

struct task_data {
	const GPtrArray *traces;
	struct rt_spool *spool;
};

static GBytes *read_trace(const void *data, size_t task, float *done)
{
	const struct task_data *all = data;

	return rt_read_parts(all->traces->pdata[task], all->spool, done);
}

static void free_process(void *data)
{
	struct rt_stored_process *process = data;

	for (guint i = 0; i < process->parts->len; i++)
		g_variant_unref(PART(process, i)->run);
	g_array_unref(process->parts);
	g_free(process);
}

static void add_notes(struct rt_store *store, GVariant *run)
{
	struct rt_spool_reader reader = { 0 };
	const struct rt_event *event;

	while ((event = rt_spool_next(store->spool, run, &reader))) {
		struct rt_event note = *event;

		for (const struct rt_field *field = rt_payload_fields(note.type); field->name;
		     field++)
			if (field->kind == RT_FIELD_STRING)
				G_STRUCT_MEMBER(const char *, &note, field->offset) =
					g_intern_string(rt_field_string(event, field));
		g_array_append_val(store->notes, note);
	}
	rt_spool_reader_release(&reader);
}

static int by_first_event(const void *first, const void *second)
{
	return RT_COMPARE(((const struct rt_part *)first)->facts.first_seq,
			  ((const struct rt_part *)second)->facts.first_seq);
}

static void add_part(struct rt_store *store, const struct rt_part *part, const char *trace)
{
	struct rt_stored_process *process = g_hash_table_lookup(store->by_id, &part->facts.process);

	trace = g_intern_string(trace);
	if (!process) {
		process = g_new0(struct rt_stored_process, 1);
		process->id = part->facts.process;
		process->trace = trace;
		process->parts = g_array_new(FALSE, FALSE, sizeof(*part));
		g_hash_table_insert(store->by_id, &process->id, process);
		g_ptr_array_add(store->processes, process);
	}
	if (process->trace != trace)
		process->trace = NULL;
	g_variant_ref(part->run);
	g_array_append_vals(process->parts, part, 1);
	g_array_sort(process->parts, by_first_event);
}

static void add_trace(struct rt_store *store, const char *trace, GBytes *bytes, rt_lines *gaps)
{
	g_autoptr(GVariant) result = g_variant_ref_sink(
		g_variant_new_from_bytes(G_VARIANT_TYPE(RT_PARTS_TYPE), bytes, TRUE));
	g_autoptr(GVariantIter) keys = NULL, parts = NULL;
	g_autoptr(GVariant) raw_facts = NULL;
	g_autofree const char **lines = NULL;
	const struct rt_trace_facts *facts;
	rt_lines more = { 0 };
	struct rt_part part;
	GVariant *part_facts;
	uint32_t key;

	g_variant_get(result, "(@ay^a&ayaua(ay" RT_RUN_TYPE "))", &raw_facts, &lines, &keys,
		      &parts);
	facts = g_variant_get_data(raw_facts);
	store->qp_count += facts->qp_count;
	store->newest_format = MAX(store->newest_format, facts->newest_format);
	for (const char **line = lines; *line; line++)
		rt_add_line(&more, "%s", *line);
	rt_take_gaps(gaps, &more);
	while (g_variant_iter_next(keys, "u", &key))
		rt_remember(&store->named_keys, 0, key, store);
	part.info = facts->info;
	while (g_variant_iter_loop(parts, "(@ay@" RT_RUN_TYPE ")", &part_facts, &part.run)) {
		memcpy(&part.facts, g_variant_get_data(part_facts), sizeof(part.facts));
		if (part.facts.process == RT_NOTES_ID)
			add_notes(store, part.run);
		else
			add_part(store, &part, trace);
	}
}

void rt_store_read(struct rt_store *store, const GPtrArray *traces, struct rt_progress *progress,
		   rt_lines *gaps)
{
	struct task_data data = { traces, rt_spool_new() };
	struct rt_tasks tasks = { traces->len, read_trace, &data, "reading traces", progress };

	*store = (struct rt_store){ .processes = g_ptr_array_new_with_free_func(free_process),
				    .by_id = g_hash_table_new(g_int64_hash, g_int64_equal),
				    .notes = g_array_new(FALSE, FALSE, sizeof(struct rt_event)),
				    .spool = data.spool,
				    .results = rt_run_tasks(&tasks) };
	for (guint i = 0; i < traces->len; i++) {
		if (rt_result(store->results, i))
			add_trace(store, traces->pdata[i], rt_result(store->results, i), gaps);
		else
			rt_add_line(gaps,
				    "skipped the trace in %s, because the process that was reading "
				    "it crashed or was killed.",
				    (const char *)traces->pdata[i]);
		if (i % TRIM_EVERY == 0)
			rt_results_trim(store->results);
	}
}

/* The part that goes furthest. Of two that end together, one that is no dump. */
static const struct rt_part *last_part(const struct rt_stored_process *process)
{
	const struct rt_part *last = PART(process, 0);

	for (guint i = 1; i < process->parts->len; i++)
		if (PART(process, i)->facts.last_seq + last->facts.is_dump > last->facts.last_seq)
			last = PART(process, i);
	return last;
}

/*
 * Events from before a hole cannot be mixed with a later dump: an object would seem to live whose
 * end fell in the hole. So this is the first dump after the last hole, or else the latest.
 */
static const struct rt_part *dump_to_use(const struct rt_stored_process *process)
{
	const struct rt_part *last = last_part(process), *chosen = NULL;
	uint64_t from = last->facts.is_dump ? last->facts.last_seq : last->facts.unbroken_from;

	for (guint i = 0; from > 1 && i < process->parts->len; i++) {
		const struct rt_part *part = PART(process, i);
		uint64_t seq = part->facts.last_seq, best = chosen ? chosen->facts.last_seq : 0;

		if (part->facts.is_dump &&
		    (best + 1 >= from ? seq + 1 >= from && seq < best : seq > best))
			chosen = part;
	}
	return chosen;
}

bool rt_store_is_needed_for(const struct rt_store *store, uint64_t id)
{
	const struct rt_stored_process *process = g_hash_table_lookup(store->by_id, &id);

	for (guint i = 0; i < process->parts->len; i++)
		if (PART(process, i)->facts.is_relayed)
			return true;
	return false;
}

struct rt_history rt_history_of(const struct rt_store *store, uint64_t id)
{
	const struct rt_stored_process *process = g_hash_table_lookup(store->by_id, &id);

	return (struct rt_history){ store, process, .dump = dump_to_use(process) };
}

const struct rt_event *rt_history_next(struct rt_history *history)
{
	while (history->dump || history->next_part < history->process->parts->len) {
		const struct rt_part *part =
			history->dump ?: PART(history->process, history->next_part);
		const struct rt_event *event =
			part->facts.is_dump && !history->dump
				? NULL
				: rt_spool_next(history->store->spool, part->run, &history->reader);

		/* Two sessions can record the same process. */
		if (event && event->seq > history->last_seq) {
			history->last_seq = event->seq;
			return event;
		}
		if (event)
			continue;
		rt_spool_reader_release(&history->reader);
		history->next_part += !history->dump;
		history->dump = NULL;
	}
	return NULL;
}

void rt_history_release(struct rt_history *history)
{
	rt_spool_reader_release(&history->reader);
}

void rt_store_replay(const struct rt_store *store, size_t index, struct rt_engine *engine)
{
	const struct rt_stored_process *process = store->processes->pdata[index];
	struct rt_history history = rt_history_of(store, process->id);
	const struct rt_part *last = last_part(process);
	bool tracer_was_short = false;
	const struct rt_event *event;

	engine->process.id = process->id;
	engine->process.wall_offset = last->info.wall_offset;
	engine->process.trace = process->trace;
	engine->process.start.host = last->info.host; /* in case its start was not recorded */
	engine->process.named_keys = &store->named_keys;
	engine->process.forgot_objects = history.dump && history.dump->facts.forgot_objects;
	while ((event = rt_history_next(&history))) {
		tracer_was_short |= event->type == RT_EV_coverage &&
				    event->coverage.blind_spot == RT_BLIND_OUT_OF_MEMORY;
		rt_engine_feed(engine, event);
	}
	if (engine->process.blind_spots & 1U << RT_BLIND_OUT_OF_MEMORY && !tracer_was_short)
		rt_out_of_memory();
	rt_find_slowness(engine, NULL); /* before a very large job loses its healthy connections */
	rt_apply_sign_of_life(&engine->process, last->facts.seen_at);
	engine->process.still_recording = last->info.still_recording;
	if (index % TRIM_EVERY == 0)
		rt_results_trim(store->results);
}

void rt_store_release(struct rt_store *store)
{
	g_hash_table_unref(store->by_id);
	g_ptr_array_unref(store->processes);
	g_array_unref(store->notes);
	rt_map_free(&store->named_keys);
	rt_results_free(store->results);
	rt_spool_free(store->spool);
}
