/* The forms of a report. */
#ifndef RT_REPORT_H
#define RT_REPORT_H

#include "diagnosis/job/job.h"
#include "tools/view/output.h"

void rt_print_text(const struct rt_job *job, bool with_info);
void rt_print_json(const struct rt_job *job, bool with_info);
/* Reads the folders again. Returns false after saying what is wrong. */
bool rt_write_html(struct rt_job *job, char *const *folders, int count, const char *path,
		   bool with_info);

/* "16 processes on 2 hosts, 41 s" */
struct rt_text rt_describe_job(const struct rt_job *job);
/* The same, and ": 1 root cause, 212 consequences" */
struct rt_text rt_headline(const struct rt_job *job, bool with_info);
/* "exited", "signaled", "vanished", "running" or "unknown" */
const char *rt_end_of_process(const struct rt_process *process);
/* "signaled (Killed)" or "exited with 1" */
struct rt_text rt_end_text(const struct rt_process *process);
void rt_print_finding(const struct rt_finding *finding);
json_object *rt_json_finding(const struct rt_failure *failure);
/* Prints the object, and frees it. */
void rt_json_print(json_object *object);

#endif
