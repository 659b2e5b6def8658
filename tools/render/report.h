/* The forms of a report. */
#pragma once

#include "tools/reader/reader.h"
#include "diagnosis/engine/stack.h"

void rt_print_text(const struct rt_reader *reader, bool with_info);
void rt_print_json(const struct rt_reader *reader, bool with_info);

/* "16 processes on 2 hosts, 41 s" */
struct rt_text rt_describe_job(const struct rt_job *job);
/* The same, and ": 1 root cause, 212 consequences" */
struct rt_text rt_headline(const struct rt_job *job, bool with_info);
/* "no errors", or else what stands in the way of saying so. */
struct rt_text rt_no_errors_text(const struct rt_job *job);
/* "exited", "signaled", "vanished", "running" or "unknown" */
const char *rt_end_of_process(const struct rt_process *process);
/* "signaled (Killed)" or "exited with 1" */
struct rt_text rt_end_text(const struct rt_process *process);
void rt_print_finding(const struct rt_finding *finding);
/* `failure` is NULL for a finding of doctor's. Its time is given in seconds since `origin`. */
json_object *rt_json_finding(const struct rt_finding *finding, const struct rt_failure *failure,
			     int64_t origin);
/* Prints the object, and frees it. */
void rt_json_print(json_object *object);
/* The engine can be NULL. */
json_object *rt_json_stack(const struct rt_engine *engine, const struct rt_site *site);
