/* Decides which findings to print while the program runs, and when. */
#include <stdlib.h>
#include <string.h>

#include "diagnosis/render.h"
#include "diagnosis/words.h"
#include "preload/core/output.h"
#include "preload/core/tracer.h"
#include "tracepoints/launcher.h"

#define REPEATS_PRINTED 3

static struct {
	unsigned int told;
	bool noted;
} per_id[RT_CAUSE_COUNT];

void rt_live_reset(void)
{
	memset(per_id, 0, sizeof(per_id));
}

static void trace_finding(const struct rt_finding *finding)
{
	char *evidence = rt_join_lines(&finding->evidence, "\n");
	char *alternatives = rt_join_lines(&finding->alternatives, "\n");

	rt_trace_only(&(struct rt_event){ .type = RT_EV_finding,
					  .finding = { .id = rt_name_of(rt_causes[finding->id].id),
						       .severity = finding->severity,
						       .confidence = finding->confidence,
						       .site = finding->site,
						       .summary = finding->summary,
						       .cause = finding->cause,
						       .evidence = evidence,
						       .fix = finding->fix,
						       .alternatives = alternatives } });
	free(evidence);
	free(alternatives);
}

static void tell(struct rt_failure *failure, enum rt_severity severity)
{
	struct rt_finding shown = failure->finding;
	unsigned int told = per_id[shown.id].told++;

	failure->told = true;
	shown.severity = severity;
	trace_finding(&shown);
	if (rt_is_muted(rt_causes[shown.id].id))
		return;
	if (told < REPEATS_PRINTED)
		rt_queue_output(rt_render(&shown, "rdmatrace: ", rt_output_has_colour()));
	else if (told == REPEATS_PRINTED)
		rt_say("note: further findings like this are only counted [%s]",
		       rt_causes[shown.id].id);
}

/* The program may crash before the wait for an excuse is over, so the cause goes out now. */
static void note(struct rt_failure *failure)
{
	const struct rt_finding *finding = &failure->finding;

	if (!per_id[finding->id].noted && !rt_is_muted(rt_causes[finding->id].id))
		rt_say("note: %s: %s [%s]", finding->summary ?: "", finding->cause ?: "",
		       rt_causes[finding->id].id);
	per_id[finding->id].noted = true;
}

static bool is_due(const struct rt_failure *failure)
{
	return !failure->told && !failure->root && failure->finding.severity != RT_INFO;
}

static bool is_stall(const struct rt_failure *failure)
{
	return failure->excuse == RT_EXCUSE_PROGRESS;
}

void rt_live_failure(struct rt_failure *failure)
{
	const char *id = rt_causes[failure->finding.id].id;

	if (failure->told && failure->narrowed && !rt_is_muted(id) &&
	    per_id[failure->finding.id].told <= REPEATS_PRINTED)
		rt_say("note: the flushes show which request failed: %s [%s]",
		       rt_request_text(failure->engine, failure->requests.item).text, id);
	if (!is_due(failure))
		return;
	if (!failure->held)
		tell(failure, failure->finding.severity);
	else if (!is_stall(failure))
		note(failure);
	else if ((int64_t)failure->waited_ms >= rt_config.stall_ms)
		tell(failure, RT_WARNING);
}

void rt_live_settle(bool exiting)
{
	int64_t now = rt_now();

	RT_EACH_FAILURE(failure, &rt_live)
		if (is_due(failure) &&
		    (exiting ||
		     (!is_stall(failure) && now - failure->event.time >= failure->patience)))
			tell(failure, failure->finding.severity);
	for (int id = 0; exiting && id < RT_CAUSE_COUNT; id++)
		if (per_id[id].told > REPEATS_PRINTED && !rt_is_muted(rt_causes[id].id))
			rt_say("note: %u more like this were not shown [%s]",
			       per_id[id].told - REPEATS_PRINTED, rt_causes[id].id);
}
