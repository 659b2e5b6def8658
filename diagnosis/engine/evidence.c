/* Evidence that many rules give. */
#include <string.h>
#include <stdlib.h>

#include "diagnosis/engine/failure.h"
#include "diagnosis/engine/words.h"

#define REQUESTS_SHOWN 8

/* Handles are left out: they differ from run to run, and prove nothing. */
static void set_field_value(struct rt_failure *failure, const struct rt_field *field)
{
	const struct rt_event *event = &failure->event;

	if (field->kind == RT_FIELD_HEX64 && strcmp(field->name, "addr") != 0)
		return;
	if (rt_field_is_text(field) || field->kind == RT_FIELD_ENUM)
		rt_text_value(&failure->finding, field->name, rt_field_text(event, field).text);
	else
		rt_values(&failure->finding,
			  (struct rt_value){ field->name, rt_field_number(event, field),
					     .is_signed = field->kind == RT_FIELD_S32 });
}

void rt_state_fields(struct rt_failure *failure)
{
	struct rt_text line = { "" };

	for (const struct rt_field *field = rt_payload_fields(failure->event.type); field->name;
	     field++) {
		struct rt_text value = rt_field_text(&failure->event, field);

		if (!value.text[0] || !strcmp(value.text, "0") || !strcmp(value.text, "none"))
			continue;
		if (failure->event.error)
			set_field_value(failure, field);
		if (strlen(line.text) > 100) {
			rt_evidence(&failure->finding, "%s,", line.text);
			line.text[0] = '\0';
		}
		rt_extend(&line, "%s%s %s", line.text[0] ? ", " : "", field->name, value.text);
	}
	if (line.text[0])
		rt_evidence(&failure->finding, "%s.", line.text);
}

void rt_state_requests(struct rt_failure *failure)
{
	struct rt_finding *finding = &failure->finding;
	const rt_requests *requests = &failure->requests;
	const struct rt_qp *qp = rt_failed_qp(failure);
	bool completion = failure->event.type == RT_EV_completion_error;
	uint64_t unlisted = completion ? failure->event.completion_error.unlisted : 0;

	if (completion && !requests->count && qp && qp->direct)
		rt_evidence(finding, "the program drives this QP itself, and the request could not "
				     "be read from its queue.");
	else if (completion && !requests->count)
		rt_evidence(finding,
			    "the request with wr_id %" PRIu64
			    " is not among those that the tracer remembers.",
			    failure->event.completion_error.wr_id);
	if (requests->count > 1)
		rt_evidence(finding,
			    "the completion fits %zu requests that share its wr_id; it is one of "
			    "these:",
			    requests->count);
	for (size_t i = 0; i < requests->count && i < REQUESTS_SHOWN; i++)
		rt_evidence(finding, "%s.",
			    rt_request_text(failure->engine, &requests->item[i]).text);
	if (requests->count > REQUESTS_SHOWN)
		rt_evidence(finding, "and %zu more.", requests->count - REQUESTS_SHOWN);
	for (size_t i = 0;
	     qp && requests->count > 1 && qp->snapshot.send_failed > 1 && i < requests->count; i++)
		if (requests->item[i].wr.index ==
		    qp->snapshot.send_posted - qp->snapshot.send_failed)
			rt_evidence(finding,
				    "unless more flushes follow the %" PRIu64
				    " so far, it is the %s.",
				    qp->snapshot.send_failed - 1,
				    rt_request_text(failure->engine, &requests->item[i]).text);
	if (requests->count && unlisted)
		rt_evidence(finding, "it could also be one of %s that the tracer does not list.",
			    rt_counted(unlisted, "unsignaled request").text);
}

void rt_state_counters(struct rt_finding *finding, const struct rt_process *process,
		       const struct rt_qp *qp, const char *whose)
{
	const struct rt_counters *read = qp ? rt_counters(RT_PORT_OF(process, qp)) : NULL;
	const char *at;
	rt_lines risen = { 0 };
	struct rt_name name;
	uint64_t now;
	char *text;

	if (!read)
		return;
	at = read->last ?: read->first;
	while (rt_next_counter(&at, &name, &now)) {
		uint64_t before = read->last ? rt_counter_in(read->first, name.text) : 0;

		if (now > before && rt_counter_meaning(name.text)->kind != RT_COUNTER_TRAFFIC)
			rt_add_line(&risen, "%s%s%" PRIu64, name.text, read->last ? " +" : "=",
				    now - before);
	}
	if (risen.count && (text = rt_join_lines(&risen, ", "))) {
		rt_evidence(finding, "%s port's counters%s: %s.", whose,
			    read->last ? " have risen while this process used it (all its users "
					 "share them)"
				       : ", since boot",
			    text);
		free(text);
	}
	rt_free_lines(&risen);
}

void rt_state_route(struct rt_finding *finding, const struct rt_host *host,
		    const struct rt_name *peer)
{
	const struct rt_ev_route *route = rt_route_taken(host, peer);

	if (route && route->route_error) {
		rt_evidence(finding, "the kernel has no route to %s (%s).", route->destination.text,
			    RT_NAME_OF(error, route->route_error));
		rt_values(finding, RT_CONSTANT("route_error", error, route->route_error));
	} else if (route) {
		rt_values(finding, RT_TEXT("route_netdev", route->netdev.text));
		rt_evidence(finding, "the route to %s leaves by %s, from %s%s%s.",
			    route->destination.text, route->netdev.text,
			    route->from.text[0] ? route->from.text : route->source.text,
			    route->gateway.text[0] ? ", through " : "", route->gateway.text);
	}
}

void rt_cite_region(struct rt_finding *finding, const struct rt_engine *engine,
		    const struct rt_mr *mr)
{
	rt_cite(finding, "where the region was registered", engine, &mr->object.created.site);
	if (finding->id == RT_CAUSE_LOCAL_DEREGISTERED ||
	    finding->id == RT_CAUSE_REMOTE_DEREGISTERED)
		rt_cite(finding, "where it was deregistered", engine, &mr->object.destroyed.site);
}
