/* An event is its type, then (distance, difference) for each changed word, a 0, and its strings. */
#include "tools/trace/pack.h"

#include <string.h>

#define LONGEST_NUMBER 5 /* bytes */
#define MOST_STRINGS 8

typedef uint32_t __attribute__((may_alias)) word;

struct shape {
	size_t words, string_count;
	size_t strings[MOST_STRINGS]; /* their offsets */
};

static size_t size_of(enum rt_field_kind kind)
{
	return kind == RT_FIELD_NAME ? sizeof(struct rt_name) : sizeof(uint64_t);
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
		if (field->kind != RT_FIELD_STRING)
			continue;
		g_assert(shape->string_count < MOST_STRINGS);
		shape->strings[shape->string_count++] = field->offset;
	}
	shape->words = MIN(end, sizeof(struct rt_event)) / sizeof(word);
	return shape;
}

static struct rt_event *last_of(struct rt_packer *packer, enum rt_event_type type)
{
	if (!packer->last[type])
		packer->last[type] = g_new0(struct rt_event, 1);
	return packer->last[type];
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

static inline uint32_t take_number(const char **at)
{
	uint32_t number = 0;

	for (int shift = 0;; shift += 7) {
		uint8_t byte = *(*at)++;

		number |= (uint32_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return number;
	}
}

void rt_pack(struct rt_packer *packer, const struct rt_event *event, GString *packed)
{
	char bytes[(sizeof(*event) / sizeof(word) + 1) * 2 * LONGEST_NUMBER];
	const struct shape *shape = shape_of(event->type);
	struct rt_event *last = last_of(packer, event->type);
	const word *now = (const word *)event;
	char *at = put_number(bytes, event->type);
	word *before = (word *)last;

	/* The pointers mean nothing to the reader, so they count as unchanged. */
	for (size_t i = 0; i < shape->string_count; i++)
		*string_at(last, shape->strings[i]) = *string_at(event, shape->strings[i]);
	for (size_t i = 0, next = 0; i < shape->words; i++) {
		uint32_t difference = now[i] - before[i];

		if (!difference)
			continue;
		at = put_number(at, i + 1 - next);
		at = put_number(at, difference << 1 ^ -(difference >> 31));
		before[i] = now[i];
		next = i + 1;
	}
	at = put_number(at, 0);
	g_string_append_len(packed, bytes, at - bytes);
	for (size_t i = 0; i < shape->string_count; i++) {
		const char *text = *string_at(event, shape->strings[i]) ?: "";

		g_string_append_len(packed, text, (gssize)strlen(text) + 1);
	}
}

const struct rt_event *rt_unpack(struct rt_packer *packer, const char **from)
{
	const char *at = *from;
	enum rt_event_type type = take_number(&at);
	const struct shape *shape = shape_of(type);
	struct rt_event *event = last_of(packer, type);
	word *words = (word *)event;

	for (uint32_t distance; (distance = take_number(&at));) {
		uint32_t folded = take_number(&at);

		words += distance;
		words[-1] += folded >> 1 ^ -(folded & 1);
	}
	for (size_t i = 0; i < shape->string_count; i++) {
		*string_at(event, shape->strings[i]) = at;
		at += strlen(at) + 1;
	}
	*from = at;
	return event;
}

void rt_packer_release(struct rt_packer *packer)
{
	for (size_t type = 0; type < RT_EV_COUNT; type++)
		g_clear_pointer(&packer->last[type], g_free);
}
