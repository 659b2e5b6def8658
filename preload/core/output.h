/* Where live messages go. They are queued under the tracer's lock and written once it is free. */
#ifndef RT_OUTPUT_H
#define RT_OUTPUT_H

#include "diagnosis/finding.h"

/* Takes the text, which may be NULL. */
void rt_queue_output(char *text);
RT_PRINTF(1) void rt_say(const char *format, ...);
/* For a bad setting: this goes to stderr whatever RDMATRACE_LOG says. */
RT_PRINTF(1) void rt_complain(const char *format, ...);
void rt_flush_output(void);

bool rt_output_has_colour(void);
/* Falls back to stderr, and says so, if the log file cannot be used. */
void rt_check_log(void);
/* Descriptor 2 is about to be closed; a file that takes its number next is not ours to write. */
void rt_stderr_closing(void);

#endif
