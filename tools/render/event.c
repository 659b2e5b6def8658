#include "tools/render/event.h"

#include <string.h>

/* The table splits a struct rt_address into NAME_addr and NAME_port. */
static bool starts_address(const struct rt_field *field)
{
	return field->kind == RT_FIELD_NAME && g_str_has_suffix(field->name, "_addr") &&
	       field[1].name && g_str_has_suffix(field[1].name, "_port");
}

static const struct rt_field *after(const struct rt_field *field)
{
	return field + 1 + starts_address(field);
}

static struct rt_text key_of(const struct rt_field *field)
{
	size_t cut = starts_address(field) ? strlen("_addr") : 0;

	return rt_format("%.*s", (int)(strlen(field->name) - cut), field->name);
}

struct rt_text rt_address_text(const struct rt_address *address)
{
	const char *plain = rt_without_prefix(address->addr.text, "ib:");

	return rt_format(strchr(plain, ':') ? "%s[%s]:%u" : "%s%s:%u",
			 plain == address->addr.text ? "" : "ib:", rt_safe(plain).text,
			 address->port);
}

/* The InfiniBand encoding: in units of 10 us it runs 1, 2, 3, 4, 6, 8, 12, ..., and 0 is last. */
static int64_t rnr_delay(uint64_t code)
{
	code = code ?: 32;
	return 10000 * (code == 1 ? 1 : (code & 1 ? 3LL : 2LL) << (code / 2 - 1));
}

/* What an encoded number means, such as the time that a timeout code stands for. */
static struct rt_text note_on(const struct rt_event *event, const struct rt_field *field)
{
	uint64_t value = rt_field_number(event, field);
	enum rt_layout layout = rt_event_layout(event->type);
	int32_t status = (int32_t)value;

	if (layout == RT_LAYOUT_modify_qp && !strcmp(field->name, "timeout") && value < 32)
		return value ? rt_duration_text((int64_t)RT_TIMEOUT_UNIT_NS << value)
			     : rt_format("never");
	if (layout == RT_LAYOUT_modify_qp && !strcmp(field->name, "min_rnr_timer") && value < 32)
		return rt_duration_text(rnr_delay(value));
	if (g_str_has_prefix(field->name, "rnr_retry") && value == RT_ENDLESS_RETRIES)
		return rt_format("forever");
	if (layout == RT_LAYOUT_cm_event && !strcmp(field->name, "status") && status < -1 &&
	    status > -4096)
		return rt_format("%s", rt_constant_name(rt_error_names, -status) ?: "");
	return (struct rt_text){ "" };
}

/* Calls `take` with each flag's name, and then with the bits that have none. */
static void each_flag(const struct rt_constant *table, uint64_t flags,
		      void (*take)(void *data, const char *name), void *data)
{
	for (; table->name; table++) {
		if (flags & table->value)
			take(data, table->name);
		flags &= ~(uint64_t)table->value;
	}
	if (flags)
		take(data, rt_format("%#" PRIx64, flags).text);
}

static void append_flag(void *out, const char *name)
{
	GString *text = out;

	g_string_append_printf(text, "%s%s", text->str[text->len - 1] == '=' ? "" : "|", name);
}

static void append_text(GString *out, const char *text)
{
	g_autofree char *safe = rt_safe_copy(text);

	g_string_append_printf(out, strpbrk(safe, " ,()") ? "\"%s\"" : "%s", safe);
}

static void append_value(GString *out, const struct rt_traced_process *process,
			 const struct rt_event *event, const struct rt_field *field)
{
	const struct rt_label *label = rt_label_in(&process->labels, event, field);
	struct rt_text note;

	if (starts_address(field)) {
		g_string_append(out,
				rt_address_text((const void *)rt_field_string(event, field)).text);
	} else if (rt_field_is_text(field)) {
		append_text(out, rt_field_string(event, field));
	} else if (label) {
		g_string_append(out, rt_label_text(label).text);
	} else if (field->flags && rt_field_number(event, field)) {
		each_flag(field->flags, rt_field_number(event, field), append_flag, out);
	} else {
		g_string_append(out, rt_field_text(event, field).text);
		note = note_on(event, field);
		if (note.text[0])
			g_string_append_printf(out, " (%s)", note.text);
	}
}

static bool is_absent(const struct rt_event *event, const struct rt_field *field)
{
	return rt_field_is_text(field)
		       ? !*rt_field_string(event, field)
		       : rt_kind_of(event->type, field) && !rt_field_number(event, field);
}

/* What only repeats another field, or is a default that nobody set. */
static bool is_redundant(const struct rt_event *event, const struct rt_field *field)
{
	static const char *const when_zero[] = { "wc_flags",   "send_ops_flags", "comp_vector",
						 "timeout_ms", "unlisted",	 "parent",
						 NULL };

	if (rt_event_layout(event->type) == RT_LAYOUT_reg_mr && !strcmp(field->name, "iova"))
		return event->reg_mr.iova == event->reg_mr.addr;
	if (rt_event_layout(event->type) == RT_LAYOUT_reg_mr && !strcmp(field->name, "kind"))
		return event->reg_mr.kind == RT_MR_MEMORY;
	if (rt_event_layout(event->type) == RT_LAYOUT_address && !strcmp(field->name, "port_num"))
		return !event->address.port_num;
	if (field->kind == RT_FIELD_ENUM)
		return !g_strcmp0(
			rt_constant_name(field->names, (int)rt_field_number(event, field)), "none");
	return !strcmp(field->name, "posted_at") ||
	       (!rt_field_is_text(field) && !rt_field_number(event, field) &&
		g_strv_contains(when_zero, field->name));
}

void rt_append_arguments(GString *out, const struct rt_traced_process *process,
			 const struct rt_event *event, const char *const *only)
{
	const struct rt_field *fields = rt_payload_fields(event->type);
	const struct rt_label *qp =
		rt_is_traffic(event->type) ? rt_qp_in(&process->labels, event) : NULL;
	size_t start = out->len;

	if (qp)
		g_string_append(out, rt_label_text(qp).text);
	for (const struct rt_field *field = fields; field->name; field = after(field)) {
		const struct rt_label *label = rt_label_in(&process->labels, event, field);

		if ((only && !g_strv_contains(only, field->name)) ||
		    field == rt_made_field(event->type) || is_absent(event, field) ||
		    !rt_field_applies(event, field) || is_redundant(event, field) ||
		    (qp && label == qp) ||
		    (rt_is_traffic(event->type) && field == fields &&
		     (qp || !rt_field_number(event, field))))
			continue;
		if (out->len > start)
			g_string_append(out, ", ");
		/* "qp#1" needs no key, but "send_cq=cq#1" does. */
		if (!label || strchr(field->name, '_'))
			g_string_append_printf(out, "%s=", key_of(field).text);
		append_value(out, process, event, field);
	}
}

struct rt_text rt_result_text(const struct rt_traced_process *process, const struct rt_event *event)
{
	const struct rt_field *made = rt_made_field(event->type);
	const struct rt_label *label = made ? rt_label_in(&process->labels, event, made) : NULL;
	struct rt_text result = rt_format("%" PRId64, event->ret);

	if (!event->error)
		return label ? rt_label_text(label) : result;
	if (!event->ret)
		result = rt_format("NULL");
	if (event->error == RT_ERROR_UNKNOWN)
		rt_extend(&result, " (failed, with no errno)");
	else
		rt_extend(&result, " %s (%s)", RT_NAME_OF(error, event->error),
			  strerror(event->error));
	return result;
}

static void add_flag(void *array, const char *name)
{
	json_object_array_add(array, json_object_new_string(name));
}

static json_object *json_value(const struct rt_traced_process *process,
			       const struct rt_event *event, const struct rt_field *field)
{
	const struct rt_label *label = rt_label_in(&process->labels, event, field);
	json_object *array;

	if (rt_field_is_text(field))
		return rt_json_text(rt_field_string(event, field));
	if (label)
		return json_object_new_string(rt_label_text(label).text);
	if (field->flags) {
		array = json_object_new_array();
		each_flag(field->flags, rt_field_number(event, field), add_flag, array);
		return array;
	}
	switch (field->kind) {
	case RT_FIELD_HEX64: /* as text, because most readers round numbers to 53 bits */
		return json_object_new_string(
			rt_format("0x%" PRIx64, rt_field_number(event, field)).text);
	case RT_FIELD_ENUM:
		return json_object_new_string(rt_field_text(event, field).text);
	case RT_FIELD_U64:
		return json_object_new_uint64(rt_field_number(event, field));
	default:
		return json_object_new_int64((int64_t)rt_field_number(event, field));
	}
}

json_object *rt_json_arguments(const struct rt_traced_process *process,
			       const struct rt_event *event)
{
	const struct rt_label *qp =
		event->type == RT_EV_wc ? rt_qp_in(&process->labels, event) : NULL;
	json_object *arguments = json_object_new_object();

	if (qp)
		RT_SET_TEXT(arguments, "qp", rt_label_text(qp).text);
	for (const struct rt_field *field = rt_payload_fields(event->type); field->name;
	     field = after(field)) {
		if (is_absent(event, field) || !rt_field_applies(event, field))
			continue;
		for (const struct rt_field *part = field; part < after(field); part++)
			RT_SET(arguments, part->name, json_value(process, event, part));
	}
	return arguments;
}

const char *rt_event_site(struct rt_traced_process *process, const struct rt_event *event)
{
	struct rt_site site = event->site;

	if (event->type == RT_EV_send_wr)
		site = (struct rt_site){ .caller = event->send_wr.posted_at };
	if (event->type == RT_EV_recv_wr)
		site = (struct rt_site){ .caller = event->recv_wr.posted_at };
	return site.caller ? rt_cached_site(process, &site) : NULL;
}

uint32_t rt_thread_of(const struct rt_event *event)
{
	return event->type == RT_EV_blocked ? event->blocked.thread : event->tid;
}

bool rt_shows_failure(const struct rt_event *event)
{
	return event->error || rt_is_failure(event) ||
	       (event->type == RT_EV_command_exit && event->command_exit.signal) ||
	       (event->type == RT_EV_wc && event->wc.status != IBV_WC_SUCCESS);
}

struct rt_text rt_event_title(const struct rt_event *event)
{
	switch (rt_verb_of(event->type)) {
	case RT_EV_rdma_get_cm_event:
		return event->error ? rt_call_name(event->type)
				    : rt_named(rt_cm_event_names, event->cm_event.event);
	case RT_EV_ibv_get_async_event:
		return rt_named(rt_async_event_names, event->async_event.event_type);
	case RT_EV_completion_error:
		return rt_named(rt_wc_status_names, event->completion_error.status);
	case RT_EV_request:
		return event->request.queue == RT_QUEUE_SEND
			       ? rt_format("post %s", rt_operation(event->request.opcode))
			       : rt_format("a receive, posted earlier");
	case RT_EV_ibv_modify_qp:
		if (!(event->modify_qp.attr_mask & IBV_QP_STATE))
			return rt_call_name(event->type);
		return rt_format("%s to %s", rt_event_name(event->type),
				 rt_without_prefix(RT_NAME_OF(qp_state, event->modify_qp.qp_state),
						   "IBV_QPS_"));
	default:
		return rt_call_name(event->type);
	}
}

#define FIELDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

void rt_append_key_arguments(GString *out, const struct rt_traced_process *process,
			     const struct rt_event *event)
{
	enum rt_layout layout = rt_event_layout(event->type);
	bool asks = layout == RT_LAYOUT_connect ||
		    (layout == RT_LAYOUT_cm_event &&
		     event->cm_event.event == RDMA_CM_EVENT_CONNECT_REQUEST);

	if (asks)
		rt_append_arguments(out, process, event,
				    FIELDS("initiator_depth", "responder_resources"));
	else if (event->type == RT_EV_rdma_resolve_addr_entry)
		rt_append_arguments(out, process, event, FIELDS("src_addr", "dst_addr"));
	else if (layout == RT_LAYOUT_reg_mr)
		rt_append_arguments(out, process, event, FIELDS("addr", "length", "iova", "rkey"));
	else
		rt_append_arguments(out, process, event,
				    FIELDS("reject_reason", "qp_type", "dest_qp_num", "dgid",
					   "path_mtu", "max_rd_atomic", "max_dest_rd_atomic",
					   "length", "remote_addr", "rkey"));
}
