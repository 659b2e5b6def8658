/* An event is its type, then (distance, difference) for each changed word, a 0, and its strings. */
#include "tracepoints/pack.h"

#include <string.h>
#include <sys/param.h>

#define LONGEST_NUMBER 5 /* bytes */
#define MOST_STRINGS 8

typedef uint32_t __attribute__((may_alias)) word;

struct shape {
	size_t words, string_count;
	size_t strings[MOST_STRINGS]; /* their offsets */
};

static size_t size_of(enum rt_field_kind kind)
{
	if (kind == RT_FIELD_NAME)
		return sizeof(struct rt_name);
	if (kind == RT_FIELD_STRING)
		return sizeof(char *);
	return kind == RT_FIELD_U64 || kind == RT_FIELD_S64 || kind == RT_FIELD_HEX64
		       ? sizeof(uint64_t)
		       : sizeof(uint32_t);
}

static const struct shape *shape_of(enum rt_event_type type)
{
	static struct shape shapes[RT_EV_COUNT];
	struct shape *shape = &shapes[type];
	size_t end = offsetof(struct rt_event, subject);

	if (shape->words)
		return shape;
	for (const struct rt_field *field = type ? rt_payload_fields(type) : NULL;
	     field && field->name; field++) {
		end = MAX(end, field->offset + size_of(field->kind));
		if (field->kind == RT_FIELD_STRING && shape->string_count < MOST_STRINGS)
			shape->strings[shape->string_count++] = field->offset;
	}
	shape->words = MIN(end, sizeof(struct rt_event)) / sizeof(word);
	return shape;
}

static const char **string_at(const struct rt_event *event, size_t offset)
{
	return (const char **)((const char *)event + offset);
}

static char *put_number(char *at, uint32_t number)
{
	for (; number >= 0x80; number >>= 7)
		*at++ = (char)(number | 0x80);
	*at++ = (char)number;
	return at;
}

/* At the end of the input it gives 0, which ends an event's words. */
static inline uint32_t take_number(const char **at, const char *end)
{
	uint32_t number = 0;

	for (int shift = 0; *at < end && shift < 32; shift += 7) {
		uint8_t byte = *(*at)++;

		number |= (uint32_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			break;
	}
	return number;
}

size_t rt_room_to_pack(const struct rt_event *event)
{
	const struct shape *shape = shape_of(event->type);
	size_t room = (shape->words + 1) * 2 * LONGEST_NUMBER;

	for (size_t i = 0; i < shape->string_count; i++)
		room += strlen(*string_at(event, shape->strings[i]) ?: "") + 1;
	return room;
}

char *rt_pack(const struct rt_event *event, struct rt_event *base, char *at)
{
	const struct shape *shape = shape_of(event->type);
	const word *now = (const word *)event;
	word *before = (word *)base;

	at = put_number(at, event->type);
	/* The type and the strings are stored apart, so make them look unchanged. */
	base->type = event->type;
	for (size_t i = 0; i < shape->string_count; i++)
		*string_at(base, shape->strings[i]) = *string_at(event, shape->strings[i]);
	for (size_t i = 0, next = 0; i < shape->words; i++) {
		/* The analyzer cannot follow a struct that is read as words. */
		// NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult)
		uint32_t difference = now[i] - before[i];

		if (!difference)
			continue;
		at = put_number(at, i + 1 - next);
		at = put_number(at, difference << 1 ^ -(difference >> 31));
		before[i] = now[i];
		next = i + 1;
	}
	at = put_number(at, 0);
	for (size_t i = 0; i < shape->string_count; i++)
		at = stpcpy(at, *string_at(event, shape->strings[i]) ?: "") + 1;
	return at;
}

static void copy_fields(struct rt_event *to, const struct rt_event *from,
			const struct rt_field *field)
{
	for (; field->name; field++) {
		const char *value = (const char *)from + field->offset;
		size_t size = field->kind == RT_FIELD_NAME ? strnlen(value, sizeof(struct rt_name))
							   : size_of(field->kind);

		memcpy((char *)to + field->offset, value, size);
	}
}

char *rt_pack_alone(const struct rt_event *event, char *at)
{
	/* Padding and the tails of names hold whatever was on the stack. */
	struct rt_event tidy = { .type = event->type, .time = event->time }, zeros = { 0 };

	copy_fields(&tidy, event, rt_header_fields);
	copy_fields(&tidy, event, rt_payload_fields(event->type));
	tidy.site.parent_count = event->site.parent_count;
	memcpy(tidy.site.parents, event->site.parents, event->site.parent_count * sizeof(uint64_t));
	return rt_pack(&tidy, &zeros, at);
}

enum rt_event_type rt_packed_type(const char *at, const char *end)
{
	uint32_t type = take_number(&at, end);

	return type < RT_EV_COUNT ? type : RT_EV_NONE;
}

const char *rt_unpack(const char *at, const char *end, struct rt_event *event)
{
	enum rt_event_type type = rt_packed_type(at, end);
	const struct shape *shape = shape_of(type);
	size_t next = 0;

	take_number(&at, end);
	for (uint32_t distance; (distance = take_number(&at, end));) {
		uint32_t zigzag = take_number(&at, end);

		next += distance;
		if (next > shape->words)
			return NULL;
		((word *)event)[next - 1] += zigzag >> 1 ^ -(zigzag & 1);
	}
	event->type = type;
	for (size_t i = 0; i < shape->string_count; i++) {
		*string_at(event, shape->strings[i]) = at;
		at = memchr(at, '\0', end - at);
		if (!at)
			return NULL;
		at++;
	}
	return at;
}

uint64_t rt_packing_version(void)
{
	uint64_t hash = sizeof(struct rt_event);

	for (int type = RT_EV_NONE + 1; type < RT_EV_COUNT; type++) {
		for (const char *c = rt_event_name(type); *c; c++)
			hash = hash * 131 + (unsigned char)*c;
		for (const struct rt_field *field = rt_payload_fields(type); field->name; field++)
			hash = hash * 131 + field->offset + field->kind;
	}
	return hash;
}
