/* One object a line, in order of time. The keys are public: add to them, never rename or remove. */
#include "tools/commands/show/show.h"
#include "tools/render/report.h"

static json_object *begin_line(const struct rt_show *show, const struct rt_engine *engine,
			       const char *type, uint32_t tid, int64_t time)
{
	json_object *line = json_object_new_object();

	RT_SET_TEXT(line, "type", type);
	RT_SET(line, "time", rt_json_decimal(time + (show->wall ? show->reader.origin : 0), 9));
	rt_json_identify(line, &engine->process);
	RT_SET(line, "tid", tid ? json_object_new_uint64(tid) : NULL);
	return line;
}

static void end_line(json_object *line)
{
	rt_json_write(stdout, line, false);
	putchar('\n');
}

static void print_event(struct rt_show *show, struct rt_traced_process *process,
			const struct rt_event *event, int64_t time, bool unfinished)
{
	bool returned = rt_event_is_return(event->type);
	json_object *line = begin_line(show, process->engine,
				       returned	    ? "call"
				       : unfinished ? "unfinished"
						    : "event",
				       event->tid, time);
	const char *site = rt_event_site(process, event);

	RT_SET_TEXT(line, "name",
		    unfinished ? rt_call_name(event->type).text : rt_event_name(event->type));
	RT_SET(line, "args", rt_json_arguments(process, event));
	if (returned) {
		RT_SET(line, "ret", json_object_new_int64(event->ret));
		RT_SET(line, "error",
		       event->error ? rt_json_text(RT_NAME_OF(error, event->error)) : NULL);
	}
	if (returned || unfinished) {
		RT_SET_NUMBER(line, "duration_ns", event->duration);
		RT_SET_NUMBER(line, "depth", event->depth);
	}
	RT_SET_FLAG(line, "failed", rt_shows_failure(event));
	RT_SET(line, "site", site ? rt_json_text(site) : NULL);
	if (show->stacks)
		RT_SET(line, "stack", rt_json_stack(process->engine, &event->site));
	end_line(line);
}

static void print_finding(struct rt_show *show, const struct rt_failure *failure, int64_t time)
{
	json_object *line = begin_line(show, failure->engine, "finding", failure->event.tid, time);

	RT_SET(line, "finding",
	       rt_json_finding(&failure->finding, failure, show->wall ? 0 : show->reader.origin));
	RT_SET(line, "consequence_of",
	       failure->root ? rt_json_text(rt_causes[rt_root_of(failure)->finding.id].id) : NULL);
	end_line(line);
}

const struct rt_printer rt_json_printer = { .event = print_event, .finding = print_finding };
