#include "tracepoints/event_table.h"

#include <string.h>

// clang-format off
#define HEADER(name, kind) { #name, kind, .offset = offsetof(struct rt_event, name) }
// clang-format on

const struct rt_field rt_header_fields[] = {
	HEADER(process, RT_FIELD_HEX64),
	HEADER(run, RT_FIELD_HEX64),
	HEADER(pid, RT_FIELD_U32),
	HEADER(tid, RT_FIELD_U32),
	HEADER(seq, RT_FIELD_U64),
	HEADER(restated, RT_FIELD_U32),
	HEADER(happened_at, RT_FIELD_S64),
	HEADER(ret, RT_FIELD_S64),
	HEADER(error, RT_FIELD_S32),
	HEADER(depth, RT_FIELD_U32),
	HEADER(begin_seq, RT_FIELD_U64),
	HEADER(duration, RT_FIELD_U64),
	{ "caller", RT_FIELD_HEX64, .offset = offsetof(struct rt_event, site.caller) },
	{ "stack", RT_FIELD_U32, .offset = offsetof(struct rt_event, site.stack) },
	{ 0 },
};

#define FIELD(text, type, member, ...) \
	{ text, .kind = type,          \
	  .offset = offsetof(struct rt_event, subject) + offsetof(payload, member), __VA_ARGS__ },
#define RT_U32(name) FIELD(#name, RT_FIELD_U32, name)
#define RT_S32(name) FIELD(#name, RT_FIELD_S32, name)
#define RT_U64(name) FIELD(#name, RT_FIELD_U64, name)
#define RT_HEX32(name) FIELD(#name, RT_FIELD_HEX32, name)
#define RT_HEX64(name) FIELD(#name, RT_FIELD_HEX64, name)
#define RT_OBJECT(kind, name) FIELD(#name, RT_FIELD_HEX64, name, .object = #kind)
#define RT_FLAGS32(table, name) FIELD(#name, RT_FIELD_HEX32, name, .flags = rt_##table##_names)
#define RT_FLAGS64(table, name) FIELD(#name, RT_FIELD_HEX64, name, .flags = rt_##table##_names)
#define RT_ENUM(table, name) FIELD(#name, RT_FIELD_ENUM, name, .names = rt_##table##_names)
#define RT_NAME(name) FIELD(#name, RT_FIELD_NAME, name)
#define RT_STRING(name) FIELD(#name, RT_FIELD_STRING, name)
#define RT_ADDRESS(name) \
	FIELD(#name "_addr", RT_FIELD_NAME, name.addr) FIELD(#name "_port", RT_FIELD_U32, name.port)
#define RT_RESULT()
#define RT_SITE()
#define RT_SEQ()
/* A function gives each layout a scope in which `payload` names its struct. */
#define RT_LAYOUT(name, ...)                                                  \
	static const struct rt_field *fields_of_##name(void)                  \
	{                                                                     \
		typedef struct rt_ev_##name payload;                          \
		static const struct rt_field fields[] = { __VA_ARGS__{ 0 } }; \
		return fields;                                                \
	}
#define RT_EVENT(name, layout)
#include "tracepoints/events/all.def"
#include "tracepoints/fields_undef.h"

static const struct {
	const char *name;
	size_t name_length;
	enum rt_layout layout;
	const struct rt_field *(*fields)(void);
} events[RT_EV_COUNT] = {
	[RT_EV_NONE] = { "none", 4, RT_LAYOUT_COUNT, fields_of_on_object },
#define RT_LAYOUT(name, ...)
#define RT_EVENT(name, layout) \
	[RT_EV_##name] = { #name, sizeof(#name) - 1, RT_LAYOUT_##layout, fields_of_##layout },
#include "tracepoints/events/all.def"
#include "tracepoints/fields_undef.h"
};

#define RT_CALL_LAYOUT(name, ...) [RT_LAYOUT_##name] = true,
#define RT_LAYOUT(name, ...)
#define RT_EVENT(name, layout)
static const bool has_result[RT_LAYOUT_COUNT + 1] = {
#include "tracepoints/events/all.def"
};
#include "tracepoints/fields_undef.h"

const struct rt_field *rt_payload_fields(enum rt_event_type type)
{
	return events[type].fields();
}

const char *rt_event_name(enum rt_event_type type)
{
	return events[type].name;
}

enum rt_layout rt_event_layout(enum rt_event_type type)
{
	return events[type].layout;
}

enum rt_event_type rt_event_named(const char *name)
{
	for (int type = RT_EV_NONE + 1; type < RT_EV_COUNT; type++)
		if (!strcmp(events[type].name, name))
			return type;
	return RT_EV_NONE;
}

enum rt_event_type rt_verb_of(enum rt_event_type type)
{
	static const enum rt_event_type verbs[RT_EV_COUNT] = {
		[RT_EV_devx_modify_qp_entry] = RT_EV_ibv_modify_qp_entry,
		[RT_EV_devx_modify_qp] = RT_EV_ibv_modify_qp,
		[RT_EV_devx_destroy_qp_entry] = RT_EV_ibv_destroy_qp_entry,
		[RT_EV_devx_destroy_qp] = RT_EV_ibv_destroy_qp,
		[RT_EV_devx_destroy_cq] = RT_EV_ibv_destroy_cq,
		[RT_EV_devx_destroy_srq] = RT_EV_ibv_destroy_srq,
		[RT_EV_devx_destroy_key] = RT_EV_ibv_dereg_mr,
	};

	return verbs[type] ?: type;
}

bool rt_event_is_entry(enum rt_event_type type)
{
	static const char suffix[] = "_entry";
	size_t length = events[type].name_length;

	return length >= sizeof(suffix) &&
	       !strcmp(events[type].name + length - (sizeof(suffix) - 1), suffix);
}

bool rt_event_is_return(enum rt_event_type type)
{
	return has_result[events[type].layout] && !rt_event_is_entry(type) &&
	       type != RT_EV_qp_adopted && type != RT_EV_cq_adopted;
}

struct rt_name rt_name_of(const char *text)
{
	struct rt_name name = { 0 };

	if (text)
		memcpy(name.text, text, strnlen(text, sizeof(name.text) - 1));
	return name;
}

bool rt_event_is_wait(enum rt_event_type type)
{
	return type == RT_EV_rdma_get_cm_event || type == RT_EV_ibv_get_cq_event ||
	       type == RT_EV_ibv_get_async_event || type == RT_EV_rdma_get_request;
}

uint64_t rt_object_used(const struct rt_event *failed)
{
	if (failed->type == RT_EV_rdma_create_id)
		return failed->create_id.channel;
	return failed->type == RT_EV_rdma_get_cm_event ? failed->cm_event.channel : failed->subject;
}

bool rt_field_is_text(const struct rt_field *field)
{
	return field->kind == RT_FIELD_NAME || field->kind == RT_FIELD_STRING;
}

const char *rt_field_string(const struct rt_event *event, const struct rt_field *field)
{
	const void *place = (const char *)event + field->offset;

	return field->kind == RT_FIELD_NAME ? place : *(const char *const *)place ?: "";
}

uint64_t rt_field_number(const struct rt_event *event, const struct rt_field *field)
{
	const void *place = (const char *)event + field->offset;

	switch (field->kind) {
	case RT_FIELD_U32:
	case RT_FIELD_HEX32:
		return *(const uint32_t *)place;
	case RT_FIELD_S32:
	case RT_FIELD_ENUM:
		return *(const int32_t *)place;
	default:
		return *(const uint64_t *)place;
	}
}
