/* Short texts that are passed by value, and longer ones on the heap. */
#pragma once

#include <inttypes.h>
#include <stdarg.h>

#include "base/list.h"

#define RT_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Functions return it by value, to be used as in printf("%s", rt_seconds(ns).text). */
struct rt_text {
	char text[320];
};

/* These cut off what does not fit. */
RT_PRINTF(1) struct rt_text rt_format(const char *format, ...);
RT_PRINTF(2) void rt_extend(struct rt_text *text, const char *format, ...);
/* "1 byte", "2 bytes" */
struct rt_text rt_counted(uint64_t count, const char *noun);
/* "12 ms", "1.5 s" */
struct rt_text rt_seconds(int64_t ns);
/* "2026-01-31T12:00:00.250Z", from ns since 1970 */
struct rt_text rt_utc_text(int64_t ns);

typedef RT_LIST(char *) rt_lines;

/* These replace a text on the heap. It becomes NULL if memory runs out. */
RT_PRINTF(2) void rt_set_text(char **text, const char *format, ...);
__attribute__((format(printf, 2, 0))) void rt_vset_text(char **text, const char *format,
							va_list args);
RT_PRINTF(2) void rt_add_line(rt_lines *lines, const char *format, ...);
void rt_free_lines(rt_lines *lines);
/* The caller frees the result. */
char *rt_join_lines(const rt_lines *lines, const char *separator);

/* Replaces control characters, which names from a trace must not send to a terminal. */
char *rt_make_printable(char *text);
