/* Events are decoded by name, so that unknown events and fields are just skipped. */
#include <string.h>

#include "tools/trace/decode.h"

#define PREFIX RT_PROVIDER ":"
#define TRAFFIC_PREFIX RT_TRAFFIC_PROVIDER ":"

/* For each member of an event class, the field that it fills, or NULL. */
struct decoder {
	enum rt_event_type type;
	uint64_t member_count, parents_at;
	const struct rt_field *fields[];
};

GHashTable *rt_decoder_cache_new(void)
{
	return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

static const struct rt_field *field_named(const struct rt_field *fields, const char *name)
{
	while (fields->name && strcmp(fields->name, name) != 0)
		fields++;
	return fields->name ? fields : NULL;
}

static bool fits(const struct rt_field *field, bt_field_class_type type)
{
	bool text = field->kind == RT_FIELD_NAME || field->kind == RT_FIELD_STRING;

	return bt_field_class_type_is(type, text ? BT_FIELD_CLASS_TYPE_STRING
						 : BT_FIELD_CLASS_TYPE_INTEGER);
}

static struct decoder *make_decoder(const bt_event_class *class)
{
	const bt_field_class *payload = bt_event_class_borrow_payload_field_class_const(class);
	uint64_t count = payload ? bt_field_class_structure_get_member_count(payload) : 0;
	struct decoder *decoder = g_malloc0(sizeof(*decoder) + count * sizeof(struct rt_field *));
	const char *name = bt_event_class_get_name(class);

	if (name && g_str_has_prefix(name, TRAFFIC_PREFIX))
		decoder->type = rt_event_named(name + strlen(TRAFFIC_PREFIX));
	if (name && g_str_has_prefix(name, PREFIX))
		decoder->type = rt_event_named(name + strlen(PREFIX)) ?: RT_EV_COUNT;
	decoder->member_count = decoder->parents_at = count;
	for (uint64_t i = 0; decoder->type && i < count; i++) {
		const bt_field_class_structure_member *member =
			bt_field_class_structure_borrow_member_by_index_const(payload, i);
		bt_field_class_type type = bt_field_class_get_type(
			bt_field_class_structure_member_borrow_field_class_const(member));
		const struct rt_field *field;

		name = bt_field_class_structure_member_get_name(member);
		field = field_named(rt_header_fields, name);
		if (!field && decoder->type != RT_EV_COUNT)
			field = field_named(rt_payload_fields(decoder->type), name);
		if (field && fits(field, type))
			decoder->fields[i] = field;
		if (!strcmp(name, "parents") &&
		    bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_ARRAY))
			decoder->parents_at = i;
	}
	return decoder;
}

static uint64_t integer_of(const bt_field *value)
{
	bt_field_class_type type = bt_field_get_class_type(value);

	if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER))
		return bt_field_integer_signed_get_value(value);
	if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_UNSIGNED_INTEGER))
		return bt_field_integer_unsigned_get_value(value);
	return 0;
}

static void store(struct rt_event *event, const struct rt_field *field, const bt_field *value)
{
	void *place = (char *)event + field->offset;

	switch (field->kind) {
	case RT_FIELD_NAME:
		*(struct rt_name *)place = rt_name_of(bt_field_string_get_value(value));
		break;
	case RT_FIELD_STRING:
		*(const char **)place = bt_field_string_get_value(value);
		break;
	case RT_FIELD_U64:
	case RT_FIELD_S64:
	case RT_FIELD_HEX64:
		*(uint64_t *)place = integer_of(value);
		break;
	default:
		*(uint32_t *)place = (uint32_t)integer_of(value);
	}
}

static void store_parents(struct rt_site *site, const bt_field *array)
{
	site->parent_count = MIN(bt_field_array_get_length(array), RT_SITE_PARENTS);
	for (unsigned int i = 0; i < site->parent_count; i++)
		site->parents[i] =
			integer_of(bt_field_array_borrow_element_field_by_index_const(array, i));
}

uint64_t rt_decode(GHashTable *cache, const bt_event *recorded, uint64_t item,
		   struct rt_event *event)
{
	const bt_event_class *class = bt_event_borrow_class_const(recorded);
	const bt_field *payload = bt_event_borrow_payload_field_const(recorded);
	struct decoder *decoder = g_hash_table_lookup(cache, class);

	if (!decoder) {
		decoder = make_decoder(class);
		g_hash_table_insert(cache, (void *)class, decoder);
	}
	if (decoder->type == RT_EV_NONE || item)
		return 0;

	/* An event of a later version keeps its header, so that the sequence stays unbroken. */
	memset(event, 0, sizeof(*event));
	event->type = decoder->type == RT_EV_COUNT ? RT_EV_NONE : decoder->type;
	for (uint64_t i = 0; i < decoder->member_count; i++) {
		const bt_field *value =
			bt_field_structure_borrow_member_field_by_index_const(payload, i);

		if (decoder->fields[i])
			store(event, decoder->fields[i], value);
		else if (i == decoder->parents_at)
			store_parents(&event->site, value);
	}
	return 1;
}
