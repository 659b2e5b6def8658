#include "tracepoints/event_text.h"

#include <string.h>

struct rt_text rt_named(const struct rt_constant *table, int value)
{
	const char *name = rt_constant_name(table, value);

	return name ? rt_format("%s", name) : rt_format("%d", value);
}

struct rt_text rt_flags(const struct rt_constant *table, uint32_t flags)
{
	struct rt_text out = { "" };

	for (; table->name; table++) {
		if (flags & table->value)
			rt_extend(&out, "%s%s", out.text[0] ? " | " : "", table->name);
		flags &= ~table->value;
	}
	if (flags || !out.text[0])
		rt_extend(&out, "%s%#x", out.text[0] ? " | " : "", flags);
	return out;
}

struct rt_text rt_endpoint(const struct rt_address *address)
{
	return rt_format("%s port %u", address->addr.text, address->port);
}

struct rt_text rt_call_name(enum rt_event_type type)
{
	struct rt_text name = rt_format("%s", rt_event_name(type));

	if (rt_event_is_entry(type))
		name.text[strlen(name.text) - strlen("_entry")] = '\0';
	return name;
}

struct rt_text rt_field_text(const struct rt_event *event, const struct rt_field *field)
{
	if (rt_field_is_text(field))
		return rt_format("%s", rt_field_string(event, field));
	if (field->kind == RT_FIELD_ENUM)
		return rt_named(field->names, (int)rt_field_number(event, field));
	if (field->kind == RT_FIELD_S32 || field->kind == RT_FIELD_S64)
		return rt_format("%" PRId64, (int64_t)rt_field_number(event, field));
	if (field->kind == RT_FIELD_HEX32 || field->kind == RT_FIELD_HEX64)
		return rt_format("%#" PRIx64, rt_field_number(event, field));
	return rt_format("%" PRIu64, rt_field_number(event, field));
}
