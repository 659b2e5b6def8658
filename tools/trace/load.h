/* Building a job from its traces. */
#ifndef RT_LOAD_H
#define RT_LOAD_H

#include "diagnosis/job/job.h"

/* Feeds every process to an engine of its own. Returns false after saying why it cannot. */
bool rt_load_job(char *const *folders, int count, struct rt_job *job);

/* source_lines.c */
void rt_look_for_binaries_in(const char *folder);
bool rt_source_line(const struct rt_process *process, const struct rt_site *site,
		    struct rt_text *line);

#endif
