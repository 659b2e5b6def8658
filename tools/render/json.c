/* The report for programs. Its keys are public: add to them, never rename or remove. */
#include <stdio.h>

#include "tools/render/report.h"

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
	RT_SET_TEXT(object, "command", process->start.command);
	RT_SET_TEXT(object, "end", rt_end_of_process(process));
	if (process->signal)
		RT_SET(object, "signal", json_object_new_int(process->signal));
	else if (process->exited)
		RT_SET(object, "status", json_object_new_int(process->exit_status));
	return object;
}

static json_object *json_ranks(const struct rt_finding *finding)
{
	json_object *array = json_object_new_array();

	RT_EACH_ITEM(rank, finding->ranks)
		json_object_array_add(array, json_object_new_int(*rank));
	return array;
}

static json_object *json_value(const struct rt_value *value)
{
	if (value->text)
		return rt_json_text(value->text);
	return value->is_signed ? json_object_new_int64((int64_t)value->number)
				: json_object_new_uint64(value->number);
}

static json_object *json_values(const struct rt_finding *finding)
{
	json_object *object = json_object_new_object();

	RT_EACH_ITEM(value, finding->values)
		RT_SET(object, value->name, json_value(value));
	return object;
}

static json_object *number_or_null(uint32_t number)
{
	return number ? json_object_new_uint64(number) : NULL;
}

static json_object *name_or_null(const struct rt_name *name)
{
	return name->text[0] ? rt_json_text(name->text) : NULL;
}

static json_object *json_peer(const struct rt_finding_peer *peer)
{
	json_object *object;

	if (!peer->pid && !peer->address.text[0] && !peer->lid && !peer->qp)
		return NULL;
	object = json_object_new_object();
	RT_SET(object, "host", name_or_null(&peer->host));
	RT_SET(object, "pid", number_or_null(peer->pid));
	RT_SET(object, "rank",
	       peer->pid && peer->rank >= 0 ? json_object_new_int(peer->rank) : NULL);
	RT_SET(object, "address", name_or_null(&peer->address));
	RT_SET(object, "port", number_or_null(peer->port));
	RT_SET(object, "lid", number_or_null(peer->lid));
	RT_SET(object, "qp", number_or_null(peer->qp));
	return object;
}

static json_object *text_or_null(const char *text)
{
	return text ? rt_json_text(text) : NULL;
}

json_object *rt_json_stack(const struct rt_engine *engine, const struct rt_site *site)
{
	rt_call_frames frames = engine ? rt_frames_of(engine, site) : (rt_call_frames){ 0 };
	json_object *array = json_object_new_array();

	RT_EACH_ITEM(frame, frames) {
		json_object *object = json_object_new_object();

		RT_SET_TEXT(object, "function", rt_frame_function(frame).text);
		RT_SET(object, "file", text_or_null(frame->file));
		RT_SET(object, "line", number_or_null(frame->line));
		RT_SET_FLAG(object, "inlined", frame->inlined);
		RT_SET(object, "binary", text_or_null(frame->binary));
		RT_SET_NUMBER(object, "offset", frame->offset);
		json_object_array_add(array, object);
	}
	free(frames.item);
	return array;
}

static json_object *json_cited(const struct rt_finding *finding)
{
	json_object *array = json_object_new_array();

	RT_EACH_ITEM(call, finding->cited) {
		json_object *object = json_object_new_object();

		RT_SET_TEXT(object, "what", call->what);
		RT_SET(object, "stack", rt_json_stack(call->engine, &call->site));
		json_object_array_add(array, object);
	}
	return array;
}

json_object *rt_json_finding(const struct rt_finding *finding, const struct rt_failure *failure,
			     int64_t origin)
{
	json_object *object = json_object_new_object();

	RT_SET_TEXT(object, "id", rt_causes[finding->id].id);
	RT_SET_TEXT(object, "severity", rt_constant_name(rt_severity_names, finding->severity));
	RT_SET_TEXT(object, "confidence",
		    rt_constant_name(rt_confidence_names, finding->confidence));
	if (failure) {
		rt_json_identify(object, &failure->engine->process);
		RT_SET(object, "ranks", json_ranks(finding));
		RT_SET_TEXT(object, "site", finding->site);
		RT_SET_NUMBER(object, "count", failure->count);
	}
	RT_SET(object, "time",
	       failure && finding->time
		       ? rt_json_decimal(
				 finding->time + failure->engine->process.wall_offset - origin, 9)
		       : NULL);
	RT_SET(object, "device", name_or_null(&finding->device));
	RT_SET(object, "port", number_or_null(finding->port));
	RT_SET(object, "qp", number_or_null(finding->qp));
	RT_SET(object, "peer", json_peer(&finding->peer));
	RT_SET_TEXT(object, "summary", finding->summary);
	RT_SET_TEXT(object, "cause", finding->cause);
	RT_SET(object, "evidence", rt_json_lines(&finding->evidence));
	RT_SET(object, "values", json_values(finding));
	RT_SET_TEXT(object, "fix", finding->fix);
	RT_SET(object, "alternatives", rt_json_lines(&finding->alternatives));
	RT_SET(object, "consequences", rt_json_lines(&finding->consequences));
	RT_SET(object, "stack", rt_json_stack(finding->call.engine, &finding->call.site));
	RT_SET_FLAG(object, "stack_is_first", finding->call.site.stack_is_first);
	RT_SET(object, "other_stacks", json_cited(finding));
	return object;
}

void rt_json_print(json_object *object)
{
	rt_json_write(stdout, object, true);
	putchar('\n');
}

void rt_print_json(const struct rt_reader *reader, bool with_info)
{
	const struct rt_job *job = reader->job;
	json_object *report = json_object_new_object();
	json_object *processes = json_object_new_array(), *findings = json_object_new_array();

	RT_EACH_PROCESS(engine, job)
		json_object_array_add(processes, json_process(&engine->process));
	RT_EACH_ITEM(failure, job->findings)
		if (with_info || (*failure)->finding.severity != RT_INFO)
			json_object_array_add(findings, rt_json_finding(&(*failure)->finding,
									*failure, reader->origin));
	RT_SET(report, "format", json_object_new_int(JSON_FORMAT));
	RT_SET_TEXT(report, "headline", rt_headline(job, with_info).text);
	RT_SET(report, "processes", processes);
	RT_SET(report, "findings", findings);
	RT_SET(report, "gaps", rt_json_lines(&job->gaps));
	rt_json_print(report);
}
