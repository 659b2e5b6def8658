/* The report for programs. Its keys are public: add to them, never rename or remove. */
#include <glib.h>
#include <stdio.h>

#include "tools/report/report.h"

#define JSON_FORMAT 1

json_object *rt_json_text(const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text ?: "", -1);

	return json_object_new_string(valid);
}

static json_object *json_lines(const rt_lines *lines)
{
	json_object *array = json_object_new_array();

	for (size_t i = 0; i < lines->count; i++)
		json_object_array_add(array, rt_json_text(lines->item[i]));
	return array;
}

static void add_identity(json_object *object, const struct rt_process *process)
{
	json_object_object_add(object, "host", rt_json_text(process->start.host.text));
	json_object_object_add(object, "pid", json_object_new_int64(process->pid));
	json_object_object_add(object, "rank",
			       process->start.rank < 0 ? NULL
						       : json_object_new_int(process->start.rank));
}

static const char *end_of(const struct rt_process *process)
{
	if (process->signal)
		return "signaled";
	if (process->exited)
		return "exited";
	return process->recorded_to_end ? "vanished" : "unknown";
}

static json_object *json_process(const struct rt_process *process)
{
	json_object *object = json_object_new_object();

	add_identity(object, process);
	json_object_object_add(object, "command", rt_json_text(process->start.command));
	json_object_object_add(object, "end", rt_json_text(end_of(process)));
	if (process->signal)
		json_object_object_add(object, "signal", json_object_new_int(process->signal));
	else if (process->exited)
		json_object_object_add(object, "status", json_object_new_int(process->exit_status));
	return object;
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
	add_identity(object, &failure->engine->process);
	json_object_object_add(object, "site", rt_json_text(finding->site));
	json_object_object_add(object, "count", json_object_new_int64(failure->count));
	json_object_object_add(object, "summary", rt_json_text(finding->summary));
	json_object_object_add(object, "cause", rt_json_text(finding->cause));
	json_object_object_add(object, "evidence", json_lines(&finding->evidence));
	json_object_object_add(object, "fix", rt_json_text(finding->fix));
	json_object_object_add(object, "alternatives", json_lines(&finding->alternatives));
	json_object_object_add(object, "consequences", json_lines(&finding->consequences));
	return object;
}

void rt_json_print(json_object *object)
{
	puts(json_object_to_json_string_ext(object, JSON_C_TO_STRING_PRETTY |
							    JSON_C_TO_STRING_SPACED |
							    JSON_C_TO_STRING_NOSLASHESCAPE));
	json_object_put(object);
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
	json_object_object_add(report, "gaps", json_lines(&job->gaps));
	rt_json_print(report);
}
