/* The forms of a report. */
#ifndef RT_REPORT_H
#define RT_REPORT_H

#include <json.h>

#include "diagnosis/job/job.h"

void rt_print_text(const struct rt_job *job, bool with_info);
void rt_print_json(const struct rt_job *job, bool with_info);

void rt_print_finding(const struct rt_finding *finding);
json_object *rt_json_text(const char *text);
json_object *rt_json_finding(const struct rt_failure *failure);
/* Prints the object, and frees it. */
void rt_json_print(json_object *object);

#endif
