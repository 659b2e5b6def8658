/* Getting text from a trace out safely, and numbers out readably. */
#pragma once

#include <json.h>
#include <stdio.h>

#include "diagnosis/model/process.h"
#include "tracepoints/event_text.h"

/* Valid UTF-8, with ? for every character that could steer a terminal. */
char *rt_safe_copy(const char *text);
struct rt_text rt_safe(const char *text);

/* "870 ns", "12.4 us", "3.10 s" */
struct rt_text rt_duration_text(int64_t ns);
/* "512 B", "1.50 MiB" */
struct rt_text rt_size_text(uint64_t bytes);
/* "1.000234": seconds, cut to microseconds. */
struct rt_text rt_time_text(int64_t ns);

/* "a:412", or with a rank "r3 a:412". Safe to print. */
struct rt_text rt_process_text(const char *host, uint32_t pid, int32_t rank);
const char *rt_without_prefix(const char *text, const char *prefix);

#define RT_SET(object, key, value) json_object_object_add(object, key, value)
#define RT_SET_NUMBER(object, key, value) RT_SET(object, key, json_object_new_uint64(value))
#define RT_SET_TEXT(object, key, value) RT_SET(object, key, rt_json_text(value))
#define RT_SET_FLAG(object, key, value) RT_SET(object, key, json_object_new_boolean(value))

json_object *rt_json_text(const char *text);
json_object *rt_json_lines(const rt_lines *lines);
/* A number with exactly these digits: `value` divided by 10 to the power of `decimals`. */
json_object *rt_json_decimal(int64_t value, int decimals);
/* Adds host, pid and rank. */
void rt_json_identify(json_object *object, const struct rt_process *process);
/* Writes the object, with no newline after it, and frees it. */
void rt_json_write(FILE *out, json_object *object, bool pretty);

/* True if standard output is a terminal whose user wants colour. */
bool rt_use_colour(void);
/* "-" is standard output. These return NULL or false after saying what is wrong. */
FILE *rt_create_output(const char *path);
bool rt_close_output(FILE *out, const char *path);
