/* The first line of a report: what happened, and what could not be seen. */
#include "diagnosis/job/facts.h"
#include "tools/render/report.h"

static bool ended_badly(const struct rt_process *process)
{
	return process->signal ||
	       (process->exited ? process->exit_status : process->command_failed);
}

static struct rt_text bad_ends(const struct rt_job *job)
{
	const struct rt_process *sample = NULL;
	bool alike = true;
	size_t count = 0;

	RT_EACH_PROCESS(engine, job) {
		const struct rt_process *process = &engine->process;

		if (!ended_badly(process))
			continue;
		sample = sample ?: process;
		alike &= process->signal == sample->signal &&
			 process->exit_status == sample->exit_status;
		count++;
	}
	if (!sample)
		return (struct rt_text){ "" };
	if (count == 1)
		return rt_format("%s %s", rt_who(sample).text, rt_ending_text(sample).text);
	return alike ? rt_format("each of %zu processes %s", count, rt_ending_text(sample).text)
		     : rt_format("%zu processes failed or were killed", count);
}

static const char *blindness(const struct rt_job *job)
{
	const char *worst = job->gaps.count ? "the traces have gaps" : "";

	RT_EACH_PROCESS(engine, job) {
		const struct rt_process *process = &engine->process;

		if (process->blind_spots & 1U << RT_BLIND_STARVED)
			return "the tracer was starved of CPU, and could have missed a hang";
		if (process->blind_spots & (1U << RT_BLIND_DIRECT_QUEUES | 1U << RT_BLIND_DEVX) ||
		    (process->started && process->start.level == RT_LEVEL_CONTROL))
			return "some requests and completions could not be seen";
		if (process->still_recording && !rt_has_ended(process))
			worst = "the job is still running";
	}
	return job->engines.count ? worst : "no RDMA call could be seen";
}

struct rt_text rt_no_errors_text(const struct rt_job *job)
{
	struct rt_text ends = bad_ends(job);
	const char *blind = blindness(job);

	if (!ends.text[0] && !*blind)
		return rt_format("no errors");
	return rt_format("no RDMA error was seen, but %s%s%s", ends.text,
			 ends.text[0] && *blind ? ", and " : "", blind);
}

struct rt_text rt_headline(const struct rt_job *job, bool with_info)
{
	struct rt_text line = rt_describe_job(job);
	size_t count[RT_ERROR + 1] = { 0 };

	for (size_t i = 0; i < job->findings.count; i++)
		count[job->findings.item[i]->finding.severity]++;
	rt_extend(&line, ": %s",
		  count[RT_ERROR] ? rt_counted(count[RT_ERROR], "root cause").text
				  : rt_no_errors_text(job).text);
	if (job->consequences)
		rt_extend(&line, ", %s", rt_counted(job->consequences, "consequence").text);
	if (count[RT_WARNING])
		rt_extend(&line, ", %s", rt_counted(count[RT_WARNING], "warning").text);
	if (count[RT_INFO] && !with_info)
		rt_extend(&line, " (%s hidden; see --all)",
			  rt_counted(count[RT_INFO], "routine finding").text);
	return line;
}
