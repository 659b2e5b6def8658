/* A record is its length, then each field: numbers in 7-bit groups, and texts up to their NUL. */
#include "tools/view/spool.h"

#include <string.h>
#include <unistd.h>

#include "tracepoints/event_table.h"

#define READ_SIZE 8192

bool rt_spool_open(struct rt_spool *spool)
{
	g_autofree char *path = g_build_filename(g_get_tmp_dir(), "rdmatrace-XXXXXX", NULL);
	int fd = g_mkstemp(path);

	if (fd < 0)
		return false;
	unlink(path);
	*spool = (struct rt_spool){ .file = fdopen(fd, "w"), .record = g_byte_array_new() };
	return spool->file;
}

void rt_spool_close(struct rt_spool *spool)
{
	g_clear_pointer(&spool->file, fclose);
	g_clear_pointer(&spool->record, g_byte_array_unref);
}

static void put_number(GByteArray *record, uint64_t number)
{
	guint8 bytes[10];
	guint count = 0;

	for (; number > 0x7f; number >>= 7)
		bytes[count++] = number | 0x80;
	bytes[count++] = number;
	g_byte_array_append(record, bytes, count);
}

static uint64_t take_number(const guint8 **at)
{
	uint64_t number = 0;
	int shift = 0;

	for (; **at & 0x80; shift += 7)
		number |= (uint64_t)(*(*at)++ & 0x7f) << shift;
	return number | (uint64_t) * (*at)++ << shift;
}

static bool is_wide(const struct rt_field *field)
{
	return field->kind == RT_FIELD_U64 || field->kind == RT_FIELD_S64 ||
	       field->kind == RT_FIELD_HEX64;
}

static void put_fields(GByteArray *record, const struct rt_event *event,
		       const struct rt_field *field)
{
	for (; field->name; field++) {
		const void *place = (const char *)event + field->offset;
		const char *text = place;

		if (field->kind == RT_FIELD_STRING)
			text = *(const char *const *)place ?: "";
		if (field->kind == RT_FIELD_STRING || field->kind == RT_FIELD_NAME)
			g_byte_array_append(record, (const guint8 *)text, strlen(text) + 1);
		else
			put_number(record, is_wide(field) ? *(const uint64_t *)place
							  : *(const uint32_t *)place);
	}
}

static void take_fields(const guint8 **at, struct rt_event *event, const struct rt_field *field)
{
	for (; field->name; field++) {
		void *place = (char *)event + field->offset;
		const char *text = (const char *)*at;

		if (field->kind == RT_FIELD_STRING)
			*(const char **)place = text;
		else if (field->kind == RT_FIELD_NAME)
			*(struct rt_name *)place = rt_name_of(text);
		else if (is_wide(field))
			*(uint64_t *)place = take_number(at);
		else
			*(uint32_t *)place = take_number(at);
		if (field->kind == RT_FIELD_STRING || field->kind == RT_FIELD_NAME)
			*at += strlen(text) + 1;
	}
}

bool rt_spool_add(struct rt_spool *spool, const struct rt_event *event)
{
	GByteArray *record = g_byte_array_set_size(spool->record, sizeof(guint));

	put_number(record, event->type);
	put_number(record, event->time);
	put_number(record, event->site.parent_count);
	for (int i = 0; i < event->site.parent_count; i++)
		put_number(record, event->site.parents[i]);
	put_fields(record, event, rt_header_fields);
	put_fields(record, event, rt_payload_fields(event->type));
	memcpy(record->data, &record->len, sizeof(guint));
	spool->size += record->len;
	return fwrite(record->data, record->len, 1, spool->file) == 1;
}

/* Makes sure that the run's buffer holds this many bytes that are not yet used. */
static bool fill(struct rt_spool *spool, struct rt_spool_run *run, guint wanted)
{
	guint kept = run->buffer->len - run->used;
	ssize_t more = MIN(run->end - run->next, MAX(READ_SIZE, wanted));

	if (kept >= wanted)
		return true;
	g_byte_array_remove_range(run->buffer, 0, run->used);
	g_byte_array_set_size(run->buffer, kept + more);
	run->used = 0;
	errno = EIO; /* for a short read */
	if (fflush(spool->file) ||
	    pread(fileno(spool->file), run->buffer->data + kept, more, run->next) != more)
		return false;
	run->next += more;
	return run->buffer->len >= wanted;
}

int rt_spool_read(struct rt_spool *spool, struct rt_spool_run *run, struct rt_event *event)
{
	const guint8 *at;
	guint length;

	if (!run->buffer)
		run->buffer = g_byte_array_new();
	if (run->next == run->end && run->used == run->buffer->len)
		return 0;
	if (!fill(spool, run, sizeof(length)))
		return -1;
	memcpy(&length, run->buffer->data + run->used, sizeof(length));
	if (!fill(spool, run, length))
		return -1;
	at = run->buffer->data + run->used + sizeof(length);
	run->used += length;

	*event = (struct rt_event){ .type = take_number(&at) };
	event->time = (int64_t)take_number(&at);
	event->site.parent_count = take_number(&at);
	for (int i = 0; i < event->site.parent_count; i++)
		event->site.parents[i] = take_number(&at);
	take_fields(&at, event, rt_header_fields);
	take_fields(&at, event, rt_payload_fields(event->type));
	return 1;
}
