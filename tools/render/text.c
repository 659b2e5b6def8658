/* The report for people. */
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/render/report.h"

void rt_print_finding(const struct rt_finding *finding)
{
	char *text = rt_render(finding, "", rt_use_colour());

	printf("\n%s", text ?: "(out of memory)\n");
	free(text);
}

struct rt_text rt_describe_job(const struct rt_job *job)
{
	g_autoptr(GHashTable) hosts = g_hash_table_new(g_str_hash, g_str_equal);
	int64_t longest = 0;

	/* The job's length is that of its longest process, as hosts' clocks can disagree. */
	RT_EACH_PROCESS(engine, job) {
		g_hash_table_add(hosts, engine->process.start.host.text);
		longest = MAX(longest, engine->process.last_time - engine->process.first_time);
	}
	if (!job->engines.count)
		return rt_format("no traced process");
	return rt_format("%s on %s, %s", rt_counted(job->engines.count, "process").text,
			 rt_counted(g_hash_table_size(hosts), "host").text,
			 rt_seconds(longest).text);
}

struct rt_text rt_end_text(const struct rt_process *process)
{
	struct rt_text end = rt_format("%s", rt_end_of_process(process));

	if (process->signal)
		rt_extend(&end, " (%s)", strsignal(process->signal));
	else if (process->exited)
		rt_extend(&end, " with %d", process->exit_status);
	return end;
}

void rt_print_text(const struct rt_reader *reader, bool with_info)
{
	const struct rt_job *job = reader->job;

	puts(rt_safe(rt_headline(job, with_info).text).text);
	for (size_t i = 0; i < job->findings.count; i++) {
		const struct rt_failure *failure = job->findings.item[i];

		if (failure->finding.severity == RT_INFO && !with_info)
			continue;
		rt_print_finding(&failure->finding);
		if (failure->count > 1)
			printf("  count: %u\n", failure->count);
	}
	if (job->gaps.count)
		puts("\ngaps:");
	for (size_t i = 0; i < job->gaps.count; i++)
		printf("  %s\n", rt_make_printable(job->gaps.item[i]));
}
