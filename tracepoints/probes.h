/*
 * The event table as LTTng tracepoints. LTTng includes this file once per pass over the events.
 * probes_control.c and probes_traffic.c each choose a provider and a half of the table.
 */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER PROVIDER
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "tracepoints/probes.h"

#if !defined(RT_PROBES_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define RT_PROBES_H

#include <lttng/tracepoint.h>

/* The *_OF macros add a level, which expands PROVIDER before LTTng pastes it. */
#define ARGS(layout) LTTNG_UST_TP_ARGS(const struct rt_event *, e, const struct rt_ev_##layout *, p)

#define RT_VALUE(symbol) lttng_ust_field_enum_value(#symbol, symbol)
#define RT_NAMED(text, value) lttng_ust_field_enum_value(text, value)
#define ENUM_OF(provider, table, ...) \
	LTTNG_UST_TRACEPOINT_ENUM(provider, table, LTTNG_UST_TP_ENUM_VALUES(__VA_ARGS__))
#define RT_CONSTANTS(table, ...) ENUM_OF(PROVIDER, table, __VA_ARGS__)
#include "tracepoints/constants.def"

#define ENUM_FIELD(provider, table, name, value) \
	lttng_ust_field_enum(provider, table, int32_t, name, value)
#define RT_U32(name) lttng_ust_field_integer(uint32_t, name, p->name)
#define RT_S32(name) lttng_ust_field_integer(int32_t, name, p->name)
#define RT_U64(name) lttng_ust_field_integer(uint64_t, name, p->name)
#define RT_HEX32(name) lttng_ust_field_integer_hex(uint32_t, name, p->name)
#define RT_HEX64(name) lttng_ust_field_integer_hex(uint64_t, name, p->name)
#define RT_ENUM(table, name) ENUM_FIELD(PROVIDER, table, name, p->name)
#define RT_NAME(name) lttng_ust_field_string(name, p->name.text)
#define RT_STRING(name) lttng_ust_field_string(name, p->name ? p->name : "")
#define RT_ADDRESS(name)                                       \
	lttng_ust_field_string(name##_addr, p->name.addr.text) \
		lttng_ust_field_integer(uint32_t, name##_port, p->name.port)
/* errno is not an enumeration: the metadata would repeat it for every call, and triple in size. */
// clang-format off
#define RT_RESULT()							\
	lttng_ust_field_integer(int64_t, ret, e->ret)			\
	lttng_ust_field_integer(int32_t, error, e->error)		\
	lttng_ust_field_string(error_name, rt_constant_name(rt_error_names, e->error) ?: "") \
	lttng_ust_field_integer(uint64_t, duration, e->duration)	\
	lttng_ust_field_integer(uint32_t, depth, e->depth)		\
	lttng_ust_field_integer(uint64_t, begin_seq, e->begin_seq)
#define RT_SITE()							\
	lttng_ust_field_integer_hex(uint64_t, caller, e->site.caller)	\
	lttng_ust_field_integer(uint32_t, stack, e->site.stack)		\
	lttng_ust_field_sequence_hex(uint64_t, parents, e->site.parents, uint8_t, e->site.parent_count)
#define RT_SEQ()							\
	lttng_ust_field_integer(uint64_t, seq, e->seq)			\
	lttng_ust_field_integer(uint32_t, pid, e->pid)			\
	lttng_ust_field_integer(int64_t, happened_at, e->happened_at)
#ifdef RT_CONTROL_ONLY
#define RESTATED lttng_ust_field_integer(uint8_t, restated, e->restated)
#else
#define RESTATED
#endif
/* Code that searches raw packets relies on these last two. */
#define IDENTITY							\
	lttng_ust_field_integer(uint32_t, tid, e->tid)			\
	lttng_ust_field_integer_hex(uint64_t, process, e->process)	\
	RESTATED							\
	lttng_ust_field_integer_hex(uint64_t, run, e->run)
// clang-format on

#define CLASS_OF(provider, name, layout, ...)                          \
	LTTNG_UST_TRACEPOINT_EVENT_CLASS(provider, name, ARGS(layout), \
					 LTTNG_UST_TP_FIELDS(__VA_ARGS__ IDENTITY))
#define INSTANCE_OF(provider, class, name, layout) \
	LTTNG_UST_TRACEPOINT_EVENT_INSTANCE(provider, class, provider, name, ARGS(layout))
#define RT_LAYOUT(name, ...) CLASS_OF(PROVIDER, class_##name, name, __VA_ARGS__)
#define RT_EVENT(name, layout) INSTANCE_OF(PROVIDER, class_##layout, name, layout)

#define ITEM_TYPE(name) __typeof__(((struct rt_columns *)0)->name[0])
#define RT_EACH(name) \
	lttng_ust_field_sequence(ITEM_TYPE(name), name, batch->name, uint8_t, batch->count)
#define RT_EACH_HEX(name) \
	lttng_ust_field_sequence_hex(ITEM_TYPE(name), name, batch->name, uint8_t, batch->count)
#define BATCH_OF(provider, name, layout, ...)                                           \
	LTTNG_UST_TRACEPOINT_EVENT(provider, name,                                      \
				   LTTNG_UST_TP_ARGS(const struct rt_event *, e,        \
						     const struct rt_ev_##layout *, p,  \
						     const struct rt_columns *, batch), \
				   LTTNG_UST_TP_FIELDS(__VA_ARGS__ IDENTITY))
#define RT_BATCH(name, ...) BATCH_OF(PROVIDER, name##_batch, name, __VA_ARGS__)
#include "tracepoints/events/all.def"
#undef RT_BATCH
#include "tracepoints/fields_undef.h"

#endif

#include <lttng/tracepoint-event.h>
