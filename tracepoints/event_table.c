#include "tracepoints/event_table.h"

#include <string.h>

// clang-format off
#define HEADER(name, kind) { #name, kind, offsetof(struct rt_event, name), NULL }
// clang-format on

const struct rt_field rt_header_fields[] = {
	HEADER(process, RT_FIELD_HEX64),
	HEADER(run, RT_FIELD_HEX64),
	HEADER(pid, RT_FIELD_U32),
	HEADER(tid, RT_FIELD_U32),
	HEADER(seq, RT_FIELD_U64),
	HEADER(ret, RT_FIELD_S64),
	HEADER(error, RT_FIELD_S32),
	HEADER(depth, RT_FIELD_U32),
	HEADER(begin_seq, RT_FIELD_U64),
	HEADER(duration, RT_FIELD_U64),
	{ "caller", RT_FIELD_HEX64, offsetof(struct rt_event, site.caller), NULL },
	{ 0 },
};

#define FIELD(text, kind, member, names) \
	{ text, kind, offsetof(struct rt_event, subject) + offsetof(payload, member), names },
#define RT_U32(name) FIELD(#name, RT_FIELD_U32, name, NULL)
#define RT_S32(name) FIELD(#name, RT_FIELD_S32, name, NULL)
#define RT_U64(name) FIELD(#name, RT_FIELD_U64, name, NULL)
#define RT_HEX32(name) FIELD(#name, RT_FIELD_HEX32, name, NULL)
#define RT_HEX64(name) FIELD(#name, RT_FIELD_HEX64, name, NULL)
#define RT_ENUM(table, name) FIELD(#name, RT_FIELD_ENUM, name, rt_##table##_names)
#define RT_NAME(name) FIELD(#name, RT_FIELD_NAME, name, NULL)
#define RT_STRING(name) FIELD(#name, RT_FIELD_STRING, name, NULL)
#define RT_ADDRESS(name)                                     \
	FIELD(#name "_addr", RT_FIELD_NAME, name.addr, NULL) \
	FIELD(#name "_port", RT_FIELD_U32, name.port, NULL)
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

#define RT_U32(name)
#define RT_S32(name)
#define RT_U64(name)
#define RT_HEX32(name)
#define RT_HEX64(name)
#define RT_ENUM(table, name)
#define RT_NAME(name)
#define RT_STRING(name)
#define RT_ADDRESS(name)
#define RT_SITE()
#define RT_SEQ()
#define RT_RESULT() || true
#define RT_LAYOUT(name, ...) [RT_LAYOUT_##name] = false __VA_ARGS__,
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
