/*
 * Where live messages go. They are queued under the tracer's lock and written once it is free. No
 * write waits for a reader: what stderr has no room for is kept, and tried again later.
 * All of these but the last two are for a thread that has entered the tracer.
 */
#pragma once

#include "base/text.h"

/* These only queue. The first takes the text, which may be NULL. */
void rt_queue_output(char *text);
/* A note. A log in JSON has only findings. */
RT_PRINTF(1) void rt_say(const char *format, ...);
void rt_complain_of_memory(void);
bool rt_has_queued_output(void);
bool rt_output_has_colour(void);
struct rt_text rt_output_prefix(void);

/* Without the lock. A complaint is about a setting, and goes to stderr whatever the log is. */
RT_PRINTF(1) void rt_complain(const char *format, ...);
void rt_flush_output(void);
/* Waits for room until the deadline, which can be in the past. */
void rt_retry_output(int64_t deadline);

/* Descriptor 2 is about to be closed; a file that takes its number next is not ours to write. */
void rt_stderr_closing(void);
/* What the parent could not print yet is not the child's to print. */
void rt_output_after_fork(void);
