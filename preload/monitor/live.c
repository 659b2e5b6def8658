/* Decides which findings to print while the program runs, and when. */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "diagnosis/engine/words.h"
#include "preload/monitor/monitor.h"
#include "preload/runtime/config.h"
#include "preload/runtime/output.h"
#include "preload/runtime/record.h"
#include "preload/monitor/journal.h"

#define REPEATS_PRINTED 3 /* for an id and a place, in each period */
#define PERIOD_NS (3600 * RT_NS_PER_SECOND)
#define PLACES_PER_ID 16 /* any more count as one */
#define LONGEST_RETRYING (10 * RT_NS_PER_SECOND)
#define DESTROYED_OBJECTS_KEPT 1024

struct rt_engine rt_live;

static bool muted[RT_CAUSE_COUNT];

/* The findings with one id at one call site. */
struct place {
	enum rt_cause id;
	uint64_t caller;
	bool seen, told;
	unsigned int printed, unprinted; /* since the period began */
	int64_t period_began;
};

static RT_LIST(struct place) places;

static struct {
	int64_t noted_at;
	int64_t last_held_at;
} per_id[RT_CAUSE_COUNT];

/* Returns false if it matches no finding id. */
static bool mute(const char *pattern)
{
	bool matched = false;

	for (int id = 0; id < RT_CAUSE_COUNT; id++) {
		if (fnmatch(pattern, rt_causes[id].id, FNM_CASEFOLD))
			continue;
		RT_WRITE(muted[id], true);
		matched = true;
	}
	return matched;
}

void rt_apply_mute_list(void)
{
	static bool complained; /* several threads, and forked children, come here */
	bool complain = !__atomic_exchange_n(&complained, true, __ATOMIC_RELAXED);

	for (const char *list = rt_config.mute; *(list += strspn(list, ", "));
	     list += strcspn(list, ", ")) {
		struct rt_text pattern = rt_format("%.*s", (int)strcspn(list, ", "), list);

		if (!mute(pattern.text) && complain)
			rt_complain(
				"RDMATRACE_MUTE: \"%s\" matches no finding id, so it mutes nothing",
				pattern.text);
	}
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

static struct place *place_of(const struct rt_failure *failure)
{
	static struct place spare;
	uint64_t caller = failure->requests.count ? failure->requests.item->site.caller
						  : failure->event.site.caller;
	struct place *last = NULL;
	size_t count = 0;

	RT_EACH_ITEM(place, places) {
		if (place->id != failure->finding.id)
			continue;
		if (place->caller == caller)
			return place;
		last = place;
		count++;
	}
	if (count < PLACES_PER_ID &&
	    RT_APPEND(places, (struct place){ .id = failure->finding.id, .caller = caller }))
		return &places.item[places.count - 1];
	return last ?: &spare;
}

static void tell_of_unprinted(struct place *place)
{
	if (place->unprinted && !RT_READ(muted[place->id]))
		rt_say("note: %u more like this were not shown [%s]", place->unprinted,
		       rt_causes[place->id].id);
	place->unprinted = 0;
}

static void print(const struct rt_finding *finding, struct place *place)
{
	unsigned int count = 1;

	if (!place->printed || rt_now() - place->period_began >= PERIOD_NS) {
		count += place->unprinted;
		tell_of_unprinted(place);
		place->period_began = rt_now();
		place->printed = 0;
	}
	if (place->printed < REPEATS_PRINTED) {
		place->printed++;
		rt_queue_output(rt_config.json ? rt_finding_as_json(finding, count)
					       : rt_render(finding, rt_output_prefix().text,
							   rt_output_has_colour()));
	} else if (!place->unprinted++) {
		rt_say("note: further findings like this are only counted, for up to an hour [%s]",
		       rt_causes[finding->id].id);
	}
}

static void tell(struct rt_failure *failure, enum rt_severity severity)
{
	struct rt_finding shown = failure->finding;
	struct place *place = place_of(failure);

	failure->told = true;
	shown.severity = severity;
	trace_finding(&shown);
	if (!place->told) {
		rt_journal_freeze();
		rt_dump_for_finding();
	}
	place->told = true;
	if (!RT_READ(muted[shown.id]))
		print(&shown, place);
}

/* The program may crash before the wait for an excuse is over, so the cause goes out now. */
static void note(struct rt_failure *failure)
{
	const struct rt_finding *finding = &failure->finding;
	int64_t *noted_at = &per_id[finding->id].noted_at;

	if ((*noted_at && rt_now() - *noted_at < PERIOD_NS) || RT_READ(muted[finding->id]))
		return;
	rt_say("note: %s: %s [%s]", finding->summary ?: "", finding->cause ?: "",
	       rt_causes[finding->id].id);
	*noted_at = rt_now();
}

static bool is_due(const struct rt_failure *failure)
{
	return !failure->told && !failure->root && failure->finding.severity != RT_INFO;
}

static bool is_stall(const struct rt_failure *failure)
{
	return failure->excuse == RT_EXCUSE_PROGRESS;
}

static void on_failure(struct rt_failure *failure)
{
	const char *id = rt_causes[failure->finding.id].id;

	if (failure->told && failure->narrowed && !RT_READ(muted[failure->finding.id]) &&
	    !place_of(failure)->unprinted)
		rt_say("note: the flushes show which request failed: %s [%s]",
		       rt_request_text(failure->engine, failure->requests.item).text, id);
	if (!is_due(failure))
		return;
	if (!place_of(failure)->seen)
		rt_journal_freeze();
	place_of(failure)->seen = true;
	if (failure->held)
		per_id[failure->finding.id].last_held_at = failure->event.time;
	if (!failure->held)
		tell(failure, failure->finding.severity);
	else if (!is_stall(failure) && !failure->quiet)
		note(failure);
	else if (is_stall(failure) && (int64_t)failure->waited_ms >= rt_config.stall_ms)
		tell(failure, RT_WARNING);
}

void rt_restart_live_diagnosis(void)
{
	rt_live = (struct rt_engine){ .process.history_limit = DESTROYED_OBJECTS_KEPT,
				      .on_failure = on_failure,
				      .on_excuse = rt_journal_note_excuse };
	places = (__typeof__(places)){ 0 };
	memset(per_id, 0, sizeof(per_id));
}

/* A client that is still trying to connect may yet succeed, which excuses all its attempts. */
static bool is_out_of_patience(const struct rt_failure *failure, int64_t now)
{
	int64_t since = failure->event.time;

	if (failure->excuse == RT_EXCUSE_CONNECTED && now - since < LONGEST_RETRYING)
		since = MAX(since, per_id[failure->finding.id].last_held_at);
	return !is_stall(failure) && now - since >= failure->patience;
}

void rt_settle_findings(bool exiting)
{
	int64_t now = rt_now();

	RT_EACH_FAILURE(failure, &rt_live)
		if (is_due(failure) && (exiting || is_out_of_patience(failure, now)))
			tell(failure, failure->finding.severity);
	for (size_t i = 0; exiting && i < places.count; i++)
		tell_of_unprinted(&places.item[i]);
}
