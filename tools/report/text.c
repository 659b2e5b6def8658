/* The report for people. */
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "diagnosis/render.h"
#include "tools/report/report.h"

static bool use_colour(void)
{
	const char *no_colour = getenv("NO_COLOR");

	return isatty(STDOUT_FILENO) && !(no_colour && *no_colour) &&
	       g_strcmp0(getenv("TERM"), "dumb") != 0;
}

void rt_print_finding(const struct rt_finding *finding)
{
	char *text = rt_render(finding, "", use_colour());

	printf("\n%s", text ?: "(out of memory)\n");
	free(text);
}

struct rt_text rt_describe_job(const struct rt_job *job)
{
	g_autoptr(GHashTable) hosts = g_hash_table_new(g_str_hash, g_str_equal);
	int64_t longest = 0;

	/* The longest life, since the hosts' clocks cannot be compared. */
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

struct rt_text rt_headline(const struct rt_job *job, bool with_info)
{
	struct rt_text line = rt_describe_job(job);
	size_t count[RT_ERROR + 1] = { 0 };

	for (size_t i = 0; i < job->findings.count; i++)
		count[job->findings.item[i]->finding.severity]++;
	rt_extend(&line, ": %s",
		  count[RT_ERROR] ? rt_counted(count[RT_ERROR], "root cause").text : "no errors");
	if (job->consequences)
		rt_extend(&line, ", %s", rt_counted(job->consequences, "consequence").text);
	if (count[RT_WARNING])
		rt_extend(&line, ", %s", rt_counted(count[RT_WARNING], "warning").text);
	if (count[RT_INFO] && !with_info)
		rt_extend(&line, " (%s hidden; see --all)",
			  rt_counted(count[RT_INFO], "routine finding").text);
	return line;
}

void rt_print_text(const struct rt_job *job, bool with_info)
{
	puts(rt_headline(job, with_info).text);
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
