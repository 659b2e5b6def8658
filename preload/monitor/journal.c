#include "preload/monitor/journal.h"

#include <stdlib.h>
#include <string.h>

#include "preload/monitor/monitor.h"
#include "preload/monitor/retention.h"
#include "tracepoints/pack.h"

#define SWEPT_PER_EVENT 4
#define FROZEN_AHEAD 256 /* events, so that a failure's flushes and excuses are kept with it */
/* Only a program that changes one object for ever, or has a hundred thousand QPs, gets here. */
#define MOST_BYTES ((size_t)256 << 20)

struct rt_journal_entry {
	struct rt_journal_entry *next;
	struct rt_retention retention;
	uint32_t size;
	uint8_t restated;
	char packed[];
};

static struct {
	struct rt_journal_entry *first, *newest;
	struct rt_journal_entry *last_frozen;
	struct rt_journal_entry *swept; /* the sweep goes on after this one */
	struct rt_journal_entry *to_read, *last_to_read, *needed_until;
	struct rt_map failures; /* their entries, by seq */
	uint64_t freeze_until, failures_dropped;
	size_t bytes, history_limit;
	bool must_freeze, reading, given_up;
} journal;

void rt_journal_restart(void)
{
	journal = (__typeof__(journal)){ 0 };
	rt_restart_retention();
}

static void unpack(const struct rt_journal_entry *entry, struct rt_event *event)
{
	*event = (struct rt_event){ 0 };
	rt_unpack(entry->packed, entry->packed + entry->size, event);
}

static void drop_after(struct rt_journal_entry *before)
{
	struct rt_journal_entry *entry = before->next;
	struct rt_event event;

	if (entry->retention.is_failure) {
		unpack(entry, &event);
		rt_map_remove(&journal.failures, 0, event.seq);
		journal.failures_dropped += !(entry->restated & RT_RESTATED_ROUTINE) &&
					    entry->retention.tie == RT_KEEP_WHILE_RECENT;
	}
	rt_release_retention(&entry->retention);
	before->next = entry->next;
	journal.bytes -= entry->size;
	free(entry);
}

/* An event's preambles share its fate. Returns the entry that decides, or NULL if it is to come. */
static struct rt_journal_entry *decider(struct rt_journal_entry *entry)
{
	while (entry && (entry->retention.tie == RT_KEEP_WITH_NEXT ||
			 entry->retention.tie == RT_KEEP_BESIDE_PREAMBLES))
		entry = entry->next;
	return entry;
}

/* Judges one event and its preambles. Returns false at the end of the journal. */
static bool sweep_one(void)
{
	struct rt_journal_entry *last = decider(journal.swept->next);

	if (!last || last == journal.newest) {
		journal.swept = journal.last_frozen;
		return false;
	}
	if (rt_is_retained(&last->retention)) {
		journal.swept = last;
		return true;
	}
	for (bool done = false; !done;) {
		done = journal.swept->next == last;
		if (journal.swept->next->retention.tie == RT_KEEP_BESIDE_PREAMBLES)
			journal.swept = journal.swept->next;
		else
			drop_after(journal.swept);
	}
	return true;
}

/* A sweep can pass an object's creation just before the object is forgotten. This finishes it. */
static void sweep_all(void)
{
	journal.swept = journal.last_frozen;
	while (sweep_one())
		;
}

void rt_journal_add(const struct rt_event *event)
{
	static char *draft;
	static size_t room;
	struct rt_event bare = *event;
	struct rt_journal_entry *entry;
	size_t size = rt_room_to_pack(event);

	if (size > room) {
		free(draft);
		draft = malloc(size);
		room = draft ? size : 0;
	}
	if (!draft || journal.bytes > MOST_BYTES)
		journal.given_up = true;
	if (journal.given_up)
		return;
	bare.process = bare.run = bare.pid = 0;
	size = rt_pack_alone(&bare, draft) - draft;
	entry = malloc(offsetof(struct rt_journal_entry, packed) + size);
	if (!entry ||
	    (rt_is_failure(event) && !rt_map_put(&journal.failures, 0, event->seq, entry))) {
		free(entry);
		journal.given_up = true;
		return;
	}
	entry->next = NULL;
	entry->retention = rt_retention_before(event);
	entry->size = size;
	entry->restated = RT_RESTATED;
	memcpy(entry->packed, draft, size);
	journal.bytes += size;
	*(journal.first ? &journal.newest->next : &journal.first) = entry;
	journal.newest = entry;
	if (!journal.last_frozen)
		journal.swept = journal.last_frozen = entry;
}

void rt_journal_settle(const struct rt_event *event)
{
	if (journal.given_up)
		return;
	rt_settle_retention(&journal.newest->retention, event);
	if (journal.reading)
		return;
	if (journal.must_freeze) {
		sweep_all();
		journal.freeze_until = event->seq + FROZEN_AHEAD;
		journal.must_freeze = false;
	}
	if (event->seq <= journal.freeze_until) {
		journal.swept = journal.last_frozen = journal.newest;
		rt_retain_present_objects();
	}
	for (int i = 0; i < SWEPT_PER_EVENT && sweep_one(); i++)
		;
}

void rt_journal_freeze(void)
{
	journal.must_freeze = true;
}

void rt_journal_note_excuse(const struct rt_failure *failure)
{
	struct rt_journal_entry *entry = rt_map_get(&journal.failures, 0, failure->event.seq);

	if (entry)
		entry->restated |= failure->held ? RT_RESTATED_ROUTINE : RT_RESTATED_SURVIVED;
}

bool rt_journal_begin_reading(void)
{
	if (journal.given_up)
		return false;
	journal.reading = true;
	journal.to_read = journal.first;
	journal.last_to_read = journal.newest;
	journal.needed_until = journal.last_frozen;
	/* An object that was forgotten now would have its creation read, and not its end. */
	journal.history_limit = rt_live.process.history_limit;
	rt_live.process.history_limit = SIZE_MAX;
	rt_stop_ageing(true);
	return true;
}

void rt_journal_end_reading(void)
{
	rt_live.process.history_limit = journal.history_limit;
	rt_stop_ageing(false);
	journal.reading = false;
}

bool rt_journal_read(struct rt_event *event)
{
	for (struct rt_journal_entry *entry; (entry = journal.to_read);) {
		struct rt_journal_entry *last = journal.needed_until ? NULL : decider(entry);
		bool needed;

		if (last && rt_is_retained(&last->retention))
			journal.needed_until = last;
		needed = journal.needed_until || entry->retention.tie == RT_KEEP_BESIDE_PREAMBLES;
		if (entry == journal.needed_until)
			journal.needed_until = NULL;
		journal.to_read = entry == journal.last_to_read ? NULL : entry->next;
		if (needed) {
			unpack(entry, event);
			event->restated = entry->restated;
			return true;
		}
	}
	return false;
}

uint64_t rt_journal_failures_dropped(void)
{
	return journal.failures_dropped;
}
