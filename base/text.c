#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

struct rt_text rt_format(const char *format, ...)
{
	struct rt_text out;
	va_list args;

	va_start(args, format);
	vsnprintf(out.text, sizeof(out.text), format, args);
	va_end(args);
	return out;
}

void rt_extend(struct rt_text *text, const char *format, ...)
{
	size_t used = strlen(text->text);
	va_list args;

	va_start(args, format);
	vsnprintf(text->text + used, sizeof(text->text) - used, format, args);
	va_end(args);
}

struct rt_text rt_counted(uint64_t count, const char *noun)
{
	const char *plural = noun[strlen(noun) - 1] == 's' ? "es" : "s";

	return rt_format("%" PRIu64 " %s%s", count, noun, count == 1 ? "" : plural);
}

/* In integers, because %f follows the application's locale. */
struct rt_text rt_seconds(int64_t ns)
{
	int64_t ms = ns / RT_NS_PER_MS;

	if (ms < 1000)
		return rt_format("%" PRId64 " ms", ms);
	return rt_format("%" PRId64 ".%" PRId64 " s", ms / 1000, ms % 1000 / 100);
}

/* The old text is freed last, so it can be one of the arguments. */
void rt_vset_text(char **text, const char *format, va_list args)
{
	char *old = *text;
	va_list again;
	int length;

	/* Not vasprintf: in the preload, that would use the application's allocator. */
	va_copy(again, args);
	length = vsnprintf(NULL, 0, format, args);
	*text = length < 0 ? NULL : malloc(length + 1UL);
	if (*text)
		vsnprintf(*text, length + 1UL, format, again);
	va_end(again);
	free(old);
}

void rt_set_text(char **text, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	rt_vset_text(text, format, args);
	va_end(args);
}

void rt_add_line(rt_lines *lines, const char *format, ...)
{
	char *line = NULL;
	va_list args;

	va_start(args, format);
	rt_vset_text(&line, format, args);
	va_end(args);
	if (line && !RT_APPEND(*lines, line))
		free(line);
}

void rt_free_lines(rt_lines *lines)
{
	for (size_t i = 0; i < lines->count; i++)
		free(lines->item[i]);
	free(lines->item);
	*lines = (rt_lines){ 0 };
}

char *rt_join_lines(const rt_lines *lines, const char *separator)
{
	size_t size = 1;
	char *joined, *end;

	for (size_t i = 0; i < lines->count; i++)
		size += strlen(lines->item[i]) + strlen(separator);
	joined = end = calloc(1, size);
	for (size_t i = 0; joined && i < lines->count; i++)
		end = stpcpy(stpcpy(end, i ? separator : ""), lines->item[i]);
	return joined;
}

/* The bytes of the UTF-8 character here, or 0 if there is none or it is a control character. */
static size_t printable_length(const unsigned char *c)
{
	size_t length = *c < 0x80 ? 1 : *c < 0xe0 ? 2 : *c < 0xf0 ? 3 : 4;
	/* The second byte's range leaves out the C1 controls, overlong forms and surrogates. */
	int lowest = *c == 0xc2 || *c == 0xe0 ? 0xa0 : *c == 0xf0 ? 0x90 : 0x80;
	int highest = *c == 0xed ? 0x9f : *c == 0xf4 ? 0x8f : 0xbf;

	if (*c < ' ' || (*c >= 0x7f && *c < 0xc2) || *c > 0xf4)
		return 0;
	for (size_t i = 1; i < length; i++, lowest = 0x80, highest = 0xbf)
		if (c[i] < lowest || c[i] > highest)
			return 0;
	return length;
}

char *rt_make_printable(char *text)
{
	for (unsigned char *c = (unsigned char *)text; c && *c; c += printable_length(c))
		if (!printable_length(c))
			*c = '?';
	return text;
}

/* Not gmtime_r, which takes a lock of libc's and can read the time zone's file. */
struct rt_text rt_utc_text(int64_t ns)
{
	static const int lengths[] = { 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 };
	int64_t ms = ns / 1000000, day = ms / 86400000;
	int year = 1970, month = 0;

	for (;;) {
		bool leap = year % 4 == 0 && (year % 100 || year % 400 == 0);
		int length = lengths[month] + (month == 1 && leap);

		if (day < length)
			break;
		day -= length;
		year += month == 11;
		month = (month + 1) % 12;
	}
	return rt_format("%d-%02d-%02dT%02d:%02d:%02d.%03dZ", year, month + 1, (int)day + 1,
			 (int)(ms / 3600000 % 24), (int)(ms / 60000 % 60), (int)(ms / 1000 % 60),
			 (int)(ms % 1000));
}
