/* Events are decoded by name, so that unknown events and fields are just skipped. */
#include <string.h>

#include "tools/lttng/graph.h"

#define PREFIX RT_PROVIDER ":"
#define TRAFFIC_PREFIX RT_TRAFFIC_PROVIDER ":"
#define BATCH_SUFFIX "_batch"

enum shape {
	SCALAR,
	COLUMN,
	PARENTS
};

/* A member of an event class, and the field that it fills. */
struct step {
	enum shape shape;
	bool is_signed;
	uint64_t member;
	const struct rt_field *field;
};

struct decoder {
	enum rt_event_type type;
	bool batch;
	size_t step_count;
	struct step steps[];
};

static const struct rt_field *field_named(const struct rt_field *fields, const char *name)
{
	while (fields->name && strcmp(fields->name, name) != 0)
		fields++;
	return fields->name ? fields : NULL;
}

static bool fits(const struct rt_field *field, bt_field_class_type type)
{
	return bt_field_class_type_is(type, rt_field_is_text(field) ? BT_FIELD_CLASS_TYPE_STRING
								    : BT_FIELD_CLASS_TYPE_INTEGER);
}

static void identify(struct decoder *decoder, const char *name)
{
	if (g_str_has_prefix(name, PREFIX)) {
		decoder->type = rt_event_named(name + strlen(PREFIX)) ?: RT_EV_COUNT;
	} else if (g_str_has_prefix(name, TRAFFIC_PREFIX)) {
		g_autofree char *item = g_strdup(name + strlen(TRAFFIC_PREFIX));

		decoder->batch = g_str_has_suffix(item, BATCH_SUFFIX);
		if (decoder->batch)
			item[strlen(item) - strlen(BATCH_SUFFIX)] = '\0';
		decoder->type = rt_event_named(item);
	}
}

static void add_step(struct decoder *decoder, const bt_field_class *payload, uint64_t index)
{
	const bt_field_class_structure_member *member =
		bt_field_class_structure_borrow_member_by_index_const(payload, index);
	const bt_field_class *class =
		bt_field_class_structure_member_borrow_field_class_const(member);
	const char *name = bt_field_class_structure_member_get_name(member);
	struct step step = { .member = index, .field = field_named(rt_header_fields, name) };
	bt_field_class_type type = bt_field_class_get_type(class);

	if (!step.field && decoder->type != RT_EV_COUNT)
		step.field = field_named(rt_payload_fields(decoder->type), name);
	if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_ARRAY)) {
		step.shape = strcmp(name, "parents") ? COLUMN : PARENTS;
		type = bt_field_class_get_type(
			bt_field_class_array_borrow_element_field_class_const(class));
	}
	step.is_signed = bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER);
	if (step.shape == PARENTS ? bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_INTEGER)
				  : step.field && fits(step.field, type) &&
					    (step.shape == SCALAR || decoder->batch))
		decoder->steps[decoder->step_count++] = step;
}

static struct decoder *make_decoder(const bt_event_class *class)
{
	const bt_field_class *payload = bt_event_class_borrow_payload_field_class_const(class);
	uint64_t count = payload ? bt_field_class_structure_get_member_count(payload) : 0;
	struct decoder *decoder = g_malloc0(sizeof(*decoder) + count * sizeof(struct step));

	identify(decoder, bt_event_class_get_name(class) ?: "");
	for (uint64_t i = 0; decoder->type && i < count; i++)
		add_step(decoder, payload, i);
	return decoder;
}

static uint64_t integer_of(const struct step *step, const bt_field *value)
{
	return step->is_signed ? (uint64_t)bt_field_integer_signed_get_value(value)
			       : bt_field_integer_unsigned_get_value(value);
}

/* For an empty string, Babeltrace 2.0.4 gives the text that the field had in an earlier event. */
static const char *text_of(const bt_field *value)
{
	return bt_field_string_get_length(value) ? bt_field_string_get_value(value) : "";
}

static void store(struct rt_event *event, const struct step *step, const bt_field *value)
{
	void *place = (char *)event + step->field->offset;

	switch (step->field->kind) {
	case RT_FIELD_NAME:
		*(struct rt_name *)place = rt_name_of(text_of(value));
		break;
	case RT_FIELD_STRING:
		*(const char **)place = text_of(value);
		break;
	case RT_FIELD_U64:
	case RT_FIELD_S64:
	case RT_FIELD_HEX64:
		*(uint64_t *)place = integer_of(step, value);
		break;
	default:
		*(uint32_t *)place = (uint32_t)integer_of(step, value);
	}
}

static void store_parents(struct rt_site *site, const struct step *step, const bt_field *array)
{
	site->parent_count = MIN(bt_field_array_get_length(array), RT_SITE_PARENTS);
	for (unsigned int i = 0; i < site->parent_count; i++)
		site->parents[i] = integer_of(
			step, bt_field_array_borrow_element_field_by_index_const(array, i));
}

uint64_t rt_decode(GHashTable *cache, const bt_event *recorded, uint64_t item,
		   struct rt_event *event)
{
	const bt_event_class *class = bt_event_borrow_class_const(recorded);
	const bt_field *payload = bt_event_borrow_payload_field_const(recorded);
	struct decoder *decoder = g_hash_table_lookup(cache, class);
	uint64_t items;

	if (!decoder) {
		decoder = make_decoder(class);
		g_hash_table_insert(cache, (void *)class, decoder);
	}
	if (decoder->type == RT_EV_NONE)
		return 0;
	items = decoder->batch ? UINT64_MAX : 1;

	/* An event that only a later version knows keeps its header, or it would count as lost. */
	memset(event, 0, sizeof(*event));
	event->type = decoder->type == RT_EV_COUNT ? RT_EV_NONE : decoder->type;
	for (const struct step *step = decoder->steps; step < decoder->steps + decoder->step_count;
	     step++) {
		const bt_field *value = bt_field_structure_borrow_member_field_by_index_const(
			payload, step->member);

		if (step->shape == SCALAR) {
			store(event, step, value);
		} else if (step->shape == PARENTS) {
			store_parents(&event->site, step, value);
		} else {
			items = MIN(items, bt_field_array_get_length(value));
			if (item < items)
				store(event, step,
				      bt_field_array_borrow_element_field_by_index_const(value,
											 item));
		}
	}
	return item < items && items != UINT64_MAX ? items : 0;
}
