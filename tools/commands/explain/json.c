/* What `explain` says, for programs. The keys are public: add to them, never rename or remove. */
#include <string.h>

#include "tools/commands/explain/explain.h"
#include "tools/common/output.h"
#include "tools/render/report.h"

#define JSON_FORMAT 1

static json_object *text_or_null(const char *text)
{
	return text && *text ? rt_json_text(text) : NULL;
}

static json_object *number_or_null(int64_t number)
{
	return number < 0 ? NULL : json_object_new_int64(number);
}

static json_object *json_reading(const struct rt_log_message *message)
{
	static const struct {
		const char *key;
		const struct rt_constant *names;
	} kinds[] = { [RT_READING_CAUSE] = { "cause", NULL },
		      [RT_READING_STATUS] = { "status", rt_wc_status_names },
		      [RT_READING_ERRNO] = { "errno", rt_error_names },
		      [RT_READING_REJECT] = { "reject", rt_reject_reason_names },
		      [RT_READING_CM_EVENT] = { "cm_event", rt_cm_event_names },
		      [RT_READING_ASYNC_EVENT] = { "async_event", rt_async_event_names },
		      [RT_READING_WORD] = { "word", NULL } };
	const struct rt_reading *reading = &message->reading;
	bool is_call = reading->kind == RT_READING_ERRNO;
	bool has_value =
		message->has_reading && kinds[reading->kind].names && (reading->value || !is_call);
	json_object *object = json_object_new_object(), *causes = json_object_new_array();
	g_autoptr(GArray) ids = rt_causes_of(message);

	RT_SET(object, "kind",
	       text_or_null(message->has_reading ? kinds[reading->kind].key : NULL));
	RT_SET(object, "value", number_or_null(has_value ? reading->value : -1));
	RT_SET(object, "name",
	       text_or_null(has_value ? rt_named(kinds[reading->kind].names, reading->value).text
				      : NULL));
	RT_SET(object, "call", text_or_null(is_call ? reading->name : NULL));
	RT_SET(object, "meaning", text_or_null(message->note ?: rt_meaning_of(reading)));
	for (guint i = 0; i < ids->len; i++)
		json_object_array_add(causes,
				      rt_json_text(rt_catalogue[g_array_index(ids, int, i)].id));
	RT_SET(object, "causes", causes);
	return object;
}

static json_object *begin(json_object *readings)
{
	json_object *object = json_object_new_object();

	RT_SET_NUMBER(object, "format", JSON_FORMAT);
	RT_SET(object, "readings", readings);
	return object;
}

void rt_print_readings_json(const GArray *readings)
{
	json_object *list = json_object_new_array();

	for (guint i = 0; i < readings->len; i++) {
		struct rt_log_message message = { .source = "",
						  .has_reading = true,
						  .reading = g_array_index(readings,
									   struct rt_reading, i) };

		if (message.reading.kind == RT_READING_CAUSE)
			message.causes = rt_catalogue[message.reading.value].id;
		json_object_array_add(list, json_reading(&message));
	}
	rt_json_print(begin(list));
}

static json_object *json_names(GHashTable *tally, bool are_numbers)
{
	g_autoptr(GList) names =
		g_list_sort(g_hash_table_get_keys(tally), (GCompareFunc)strverscmp);
	json_object *array = json_object_new_array();

	for (const GList *name = names; name; name = name->next)
		json_object_array_add(
			array, are_numbers ? json_object_new_int64(strtoll(name->data, NULL, 10))
					   : rt_json_text(name->data));
	return array;
}

static json_object *json_group(const struct rt_log_group *group)
{
	const struct rt_log_message *message = &group->first;
	json_object *object = json_reading(message);

	RT_SET_TEXT(object, "source", message->source);
	RT_SET_TEXT(object, "stage", rt_stage_texts[message->stage].key);
	RT_SET_NUMBER(object, "count", group->count);
	RT_SET_NUMBER(object, "line_number", group->line_number);
	RT_SET_TEXT(object, "line", group->line);
	RT_SET(object, "vendor_err", number_or_null(message->vendor));
	RT_SET(object, "vendor_meaning", text_or_null(rt_vendor_code_in(message)->meaning));
	RT_SET(object, "garbage", text_or_null(message->garbage));
	RT_SET(object, "port", number_or_null(message->port));
	RT_SET(object, "qp", number_or_null(message->qp));
	RT_SET(object, "operation", text_or_null(message->operation.text));
	RT_SET(object, "local_gid", text_or_null(message->local_gid.text));
	RT_SET(object, "remote_gid", text_or_null(message->remote_gid.text));
	RT_SET(object, "hosts", json_names(group->hosts, false));
	RT_SET(object, "ranks", json_names(group->ranks, true));
	RT_SET(object, "devices", json_names(group->devices, false));
	RT_SET(object, "peers", json_names(group->peers, false));
	return object;
}

void rt_print_log_json(const struct rt_log *log)
{
	json_object *list = json_object_new_array(), *object = begin(list),
		    *ranks = json_object_new_array();

	for (guint i = 0; i < log->groups->len; i++)
		json_object_array_add(list, json_group(log->groups->pdata[i]));
	for (guint i = 0; i < log->silent_ranks->len; i++)
		json_object_array_add(
			ranks, json_object_new_uint64(g_array_index(log->silent_ranks, guint, i)));
	RT_SET_NUMBER(object, "lines", log->lines);
	RT_SET(object, "common_host", text_or_null(log->common_host));
	RT_SET(object, "common_peer", text_or_null(log->common_peer));
	RT_SET(object, "common_device", text_or_null(log->common_device));
	RT_SET(object, "silent_ranks", ranks);
	RT_SET(object, "next_command",
	       text_or_null(log->groups->len ? rt_next_step_for(log).command.text : NULL));
	rt_json_print(object);
}
