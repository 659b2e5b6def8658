/* The report for programs. Its keys are public: add to them, never rename or remove. */
#include <glib.h>
#include <stdio.h>

#include "tools/report/report.h"

#define JSON_FORMAT 1

const char *rt_end_of_process(const struct rt_process *process)
{
	if (process->signal)
		return "signaled";
	if (process->exited)
		return "exited";
	if (process->recorded_to_end)
		return "vanished";
	return process->still_recording ? "running" : "unknown";
}

static json_object *json_process(const struct rt_process *process)
{
	json_object *object = json_object_new_object();

	rt_json_identify(object, process);
	json_object_object_add(object, "command", rt_json_text(process->start.command));
	json_object_object_add(object, "end", rt_json_text(rt_end_of_process(process)));
	if (process->signal)
		json_object_object_add(object, "signal", json_object_new_int(process->signal));
	else if (process->exited)
		json_object_object_add(object, "status", json_object_new_int(process->exit_status));
	return object;
}

static json_object *json_ranks(const struct rt_finding *finding)
{
	json_object *array = json_object_new_array();

	RT_EACH_ITEM(rank, finding->ranks)
		json_object_array_add(array, json_object_new_int(*rank));
	return array;
}

json_object *rt_json_finding(const struct rt_failure *failure)
{
	const struct rt_finding *finding = &failure->finding;
	json_object *object = json_object_new_object();

	json_object_object_add(object, "id", rt_json_text(rt_causes[finding->id].id));
	json_object_object_add(
		object, "severity",
		rt_json_text(rt_constant_name(rt_severity_names, finding->severity)));
	json_object_object_add(
		object, "confidence",
		rt_json_text(rt_constant_name(rt_confidence_names, finding->confidence)));
	rt_json_identify(object, &failure->engine->process);
	json_object_object_add(object, "ranks", json_ranks(finding));
	json_object_object_add(object, "site", rt_json_text(finding->site));
	json_object_object_add(object, "count", json_object_new_int64(failure->count));
	json_object_object_add(object, "summary", rt_json_text(finding->summary));
	json_object_object_add(object, "cause", rt_json_text(finding->cause));
	json_object_object_add(object, "evidence", rt_json_lines(&finding->evidence));
	json_object_object_add(object, "fix", rt_json_text(finding->fix));
	json_object_object_add(object, "alternatives", rt_json_lines(&finding->alternatives));
	json_object_object_add(object, "consequences", rt_json_lines(&finding->consequences));
	return object;
}

void rt_json_print(json_object *object)
{
	rt_json_write(stdout, object, true);
	putchar('\n');
}

void rt_print_json(const struct rt_job *job, bool with_info)
{
	json_object *report = json_object_new_object();
	json_object *processes = json_object_new_array(), *findings = json_object_new_array();

	RT_EACH_PROCESS(engine, job)
		json_object_array_add(processes, json_process(&engine->process));
	for (size_t i = 0; i < job->findings.count; i++)
		if (with_info || job->findings.item[i]->finding.severity != RT_INFO)
			json_object_array_add(findings, rt_json_finding(job->findings.item[i]));
	json_object_object_add(report, "format", json_object_new_int(JSON_FORMAT));
	json_object_object_add(report, "processes", processes);
	json_object_object_add(report, "findings", findings);
	json_object_object_add(report, "gaps", rt_json_lines(&job->gaps));
	rt_json_print(report);
}
