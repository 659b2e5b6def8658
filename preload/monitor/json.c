/* A live finding in JSON, with the keys of `report --json`. This code can use only libc. */
#include <stdlib.h>
#include <string.h>

#include "preload/monitor/monitor.h"
#include "diagnosis/engine/stack.h"

/* The caller frees the result, which is NULL when out of memory. */
static char *quoted(const char *text)
{
	char *clean = rt_make_printable(strdup(text));
	char *result = clean ? malloc(2 * strlen(clean) + sizeof("\"\"")) : NULL, *at = result;

	if (result) {
		*at++ = '"';
		for (const char *c = clean; *c; c++) {
			if (*c == '"' || *c == '\\')
				*at++ = '\\';
			*at++ = *c;
		}
		memcpy(at, "\"", sizeof("\""));
	}
	free(clean);
	return result;
}

/* This takes the value, which is JSON already. NULL stands for null. */
static void add(rt_lines *members, const char *key, char *value)
{
	rt_add_line(members, "\"%s\":%s", key, value ?: "null");
	free(value);
}

static void add_text(rt_lines *members, const char *key, const char *text)
{
	add(members, key, text && *text ? quoted(text) : NULL);
}

static void add_number(rt_lines *members, const char *key, int64_t number, bool is_known)
{
	add(members, key, is_known ? strdup(rt_format("%" PRId64, number).text) : NULL);
}

/* Frees the members. */
static char *enclosed(rt_lines *members, const char *brackets)
{
	char *text = rt_join_lines(members, ",");

	rt_free_lines(members);
	if (text)
		rt_set_text(&text, "%c%s%c", brackets[0], text, brackets[1]);
	return text;
}

static char *array_of(const rt_lines *lines)
{
	rt_lines items = { 0 };

	RT_EACH_ITEM(line, *lines) {
		char *item = quoted(*line);

		rt_add_line(&items, "%s", item ?: "null");
		free(item);
	}
	return enclosed(&items, "[]");
}

static char *values_of(const struct rt_finding *finding)
{
	rt_lines members = { 0 };

	RT_EACH_ITEM(value, finding->values) {
		if (value->text)
			add(&members, value->name, quoted(value->text));
		else if (value->is_signed)
			add_number(&members, value->name, (int64_t)value->number, true);
		else
			rt_add_line(&members, "\"%s\":%" PRIu64, value->name, value->number);
	}
	return enclosed(&members, "{}");
}

static char *peer_of(const struct rt_finding_peer *peer)
{
	rt_lines members = { 0 };

	if (!peer->address.text[0] && !peer->lid && !peer->qp)
		return NULL;
	rt_add_line(&members, "\"host\":null,\"pid\":null,\"rank\":null");
	add_text(&members, "address", peer->address.text);
	add_number(&members, "port", peer->port, peer->port);
	add_number(&members, "lid", peer->lid, peer->lid);
	add_number(&members, "qp", peer->qp, peer->qp);
	return enclosed(&members, "{}");
}

static char *stack_of(const struct rt_cited_call *call)
{
	rt_call_frames frames =
		call->engine ? rt_frames_of(call->engine, &call->site) : (rt_call_frames){ 0 };
	rt_lines items = { 0 };

	RT_EACH_ITEM(frame, frames) {
		char *binary = frame->binary ? quoted(frame->binary) : NULL;

		rt_add_line(&items,
			    "{\"function\":\"%s\",\"file\":null,\"line\":null,\"inlined\":false,"
			    "\"binary\":%s,\"offset\":%" PRIu64 "}",
			    rt_frame_function(frame).text, binary ?: "null", frame->offset);
		free(binary);
	}
	free(frames.item);
	return enclosed(&items, "[]");
}

static char *cited_in(const struct rt_finding *finding)
{
	rt_lines items = { 0 };

	RT_EACH_ITEM(call, finding->cited) {
		char *stack = stack_of(call);

		rt_add_line(&items, "{\"what\":\"%s\",\"stack\":%s}", call->what, stack ?: "[]");
		free(stack);
	}
	return enclosed(&items, "[]");
}

char *rt_finding_as_json(const struct rt_finding *finding, unsigned int count)
{
	const struct rt_process *process = &rt_live.process;
	int64_t wall =
		rt_read_clock(CLOCK_REALTIME) - (finding->time ? rt_now() - finding->time : 0);
	int rank = process->start.rank;
	rt_lines members = { 0 };
	char *line;

	add_text(&members, "id", rt_causes[finding->id].id);
	add_text(&members, "severity", rt_constant_name(rt_severity_names, finding->severity));
	add_text(&members, "confidence",
		 rt_constant_name(rt_confidence_names, finding->confidence));
	add_text(&members, "host", process->start.host.text);
	add_number(&members, "pid", process->pid, true);
	add_number(&members, "rank", rank, rank >= 0);
	rt_add_line(&members, "\"ranks\":[%s]", rank < 0 ? "" : rt_format("%d", rank).text);
	add_text(&members, "site", finding->site);
	add_number(&members, "count", count, true);
	rt_add_line(&members, "\"time\":%lld.%09lld", wall / RT_NS_PER_SECOND,
		    wall % RT_NS_PER_SECOND);
	add_text(&members, "device", finding->device.text);
	add_number(&members, "port", finding->port, finding->port);
	add_number(&members, "qp", finding->qp, finding->qp);
	add(&members, "peer", peer_of(&finding->peer));
	add_text(&members, "summary", finding->summary);
	add_text(&members, "cause", finding->cause);
	add(&members, "evidence", array_of(&finding->evidence));
	add(&members, "values", values_of(finding));
	add_text(&members, "fix", finding->fix);
	add(&members, "alternatives", array_of(&finding->alternatives));
	add(&members, "consequences", array_of(&finding->consequences));
	add(&members, "stack", stack_of(&finding->call));
	rt_add_line(&members, "\"stack_is_first\":%s",
		    finding->call.site.stack_is_first ? "true" : "false");
	add(&members, "other_stacks", cited_in(finding));
	line = enclosed(&members, "{}");
	if (line)
		rt_set_text(&line, "%s\n", line);
	return line;
}
