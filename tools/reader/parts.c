#include "tools/reader/parts.h"

#define EVENTS_PER_PROGRESS_UPDATE 4096

struct part {
	struct rt_part_facts facts;
	struct rt_spool_writer writer;
	uint64_t events;
	bool is_whole;
};

struct reading {
	struct rt_trace_facts facts;
	struct rt_spool *spool;
	GHashTable *live, *dumps; /* by process; of its dumps, the one that is being read */
	GHashTable *keys;
	GPtrArray *parts;
};

static struct part *new_part(struct reading *reading, GHashTable *table, uint64_t process)
{
	struct part *part = g_new0(struct part, 1);

	part->facts.process = process;
	part->facts.is_dump = table == reading->dumps;
	part->is_whole = !part->facts.is_dump;
	g_hash_table_replace(table, &part->facts.process, part);
	g_ptr_array_add(reading->parts, part);
	return part;
}

static bool is_note(enum rt_event_type type)
{
	return type == RT_EV_command_exit || type == RT_EV_left_running || type == RT_EV_detached ||
	       type == RT_EV_not_attached;
}

static void add(struct reading *reading, struct part *part, const struct rt_event *event)
{
	struct rt_part_facts *facts = &part->facts;

	if (event->restated && event->type == RT_EV_state_dump) {
		part->is_whole = event->state_dump.events == part->events;
		facts->forgot_objects = event->state_dump.forgot_objects;
	}
	if (!part->events++)
		facts->first_seq = facts->unbroken_from = event->seq;
	else if (event->seq > facts->last_seq + 1)
		facts->unbroken_from = event->seq;
	facts->last_seq = MAX(facts->last_seq, event->seq);
	facts->is_relayed |= event->happened_at != 0;
	rt_spool_add(reading->spool, &part->writer, event);
}

static void take_event(struct reading *reading, const struct rt_event *event)
{
	uint64_t id = is_note(event->type) ? RT_NOTES_ID : event->process;
	GHashTable *table = event->restated ? reading->dumps : reading->live;
	struct part *part = g_hash_table_lookup(table, &id);

	/* Garbage in a damaged packet can pass for an unknown event of no process. */
	if (id == RT_NOTES_ID && !is_note(event->type))
		return;
	if (!part || (event->restated && event->seq <= part->facts.last_seq))
		part = new_part(reading, table, id);
	if (event->type == RT_EV_process_start)
		reading->facts.newest_format =
			MAX(reading->facts.newest_format, event->process_start.format);
	if (event->type == RT_EV_request && event->request.rkey)
		g_hash_table_add(reading->keys, GUINT_TO_POINTER(event->request.rkey));
	reading->facts.qp_count +=
		event->type && rt_event_layout(event->type) == RT_LAYOUT_create_qp;
	add(reading, part, event);
}

static void take_signs_of_life(struct reading *reading, const GArray *signs)
{
	for (guint i = 0; signs && i < signs->len; i++) {
		const struct rt_last_seen *sign = &g_array_index(signs, struct rt_last_seen, i);
		struct part *part = g_hash_table_lookup(reading->live, &sign->process);

		if (part && part->facts.last_seq == sign->seq)
			part->facts.seen_at = sign->time;
	}
}

static void read_events(struct reading *reading, const char *folder, rt_lines *gaps, float *done)
{
	struct rt_trace *trace = rt_trace_open(folder, false, gaps);
	const struct rt_event *event;

	if (!trace)
		return;
	for (size_t count = 1; (event = rt_trace_next(trace)); count++) {
		take_event(reading, event);
		if (count % EVENTS_PER_PROGRESS_UPDATE == 0)
			*done = (float)rt_trace_progress(trace);
	}
	reading->facts.info = rt_trace_info(trace);
	take_signs_of_life(reading, rt_trace_signs_of_life(trace));
	rt_trace_close(trace, gaps);
}

static GVariant *as_bytes(const void *data, size_t size)
{
	return g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, data, size, 1);
}

static void add_key(void *key, G_GNUC_UNUSED void *value, void *builder)
{
	g_variant_builder_add(builder, "u", GPOINTER_TO_UINT(key));
}

GBytes *rt_read_parts(const char *folder, struct rt_spool *spool, float *done)
{
	g_autoptr(GPtrArray) parts = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GHashTable) live = g_hash_table_new(g_int64_hash, g_int64_equal);
	g_autoptr(GHashTable) dumps = g_hash_table_new(g_int64_hash, g_int64_equal);
	g_autoptr(GHashTable) keys = g_hash_table_new(NULL, NULL);
	struct reading reading = {
		.spool = spool, .live = live, .dumps = dumps, .keys = keys, .parts = parts
	};
	g_autoptr(GVariant) result = NULL;
	GVariantBuilder key_list, part_list;
	rt_lines gaps = { 0 };

	read_events(&reading, folder, &gaps, done);
	g_variant_builder_init(&key_list, G_VARIANT_TYPE("au"));
	g_hash_table_foreach(keys, add_key, &key_list);
	g_variant_builder_init(&part_list, G_VARIANT_TYPE("a(ay" RT_RUN_TYPE ")"));
	for (guint i = 0; i < parts->len; i++) {
		struct part *part = parts->pdata[i];
		g_autoptr(GVariant) run = g_variant_ref_sink(rt_spool_finish(&part->writer));

		if (part->is_whole)
			g_variant_builder_add(&part_list, "(@ay@" RT_RUN_TYPE ")",
					      as_bytes(&part->facts, sizeof(part->facts)), run);
	}
	result = g_variant_ref_sink(g_variant_new(
		"(@ay@aayaua(ay" RT_RUN_TYPE "))", as_bytes(&reading.facts, sizeof(reading.facts)),
		g_variant_new_bytestring_array((const char *const *)gaps.item, (gssize)gaps.count),
		&key_list, &part_list));
	rt_free_lines(&gaps);
	return g_variant_get_data_as_bytes(result);
}
