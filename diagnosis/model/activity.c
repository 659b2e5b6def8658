#include <stdlib.h>
#include <string.h>

#include "diagnosis/model/apply.h"

#define SPELLS_KEPT 8
/* Time to clean up or dump a core after giving up a wait. */
#define GIVING_UP_NS (10 * RT_NS_PER_SECOND)

static struct rt_spell *latest(const struct rt_activity_log *log)
{
	return log->spells.count ? &log->spells.item[log->spells.count - 1] : NULL;
}

bool rt_is_waiting(const struct rt_process *process, const struct rt_spell *spell)
{
	return spell->doing == RT_POLLING || spell->doing == RT_AWAITING_EVENT ||
	       (spell->doing == RT_RUNNING && process->activity.polls_unseen);
}

int64_t rt_spell_end(const struct rt_process *process, const struct rt_spell *spell)
{
	return spell->until ?: process->last_time;
}

static void end_spell(struct rt_activity_log *log, int64_t time)
{
	if (latest(log) && !latest(log)->until)
		latest(log)->until = time;
}

static void resume(struct rt_process *process, int64_t time)
{
	struct rt_activity_log *log = &process->activity;

	end_spell(log, time);
	RT_EACH_ITEM(spell, log->spells) {
		if (!spell->resumed && rt_is_waiting(process, spell) &&
		    spell->until - spell->from > log->longest_wait)
			log->longest_wait = spell->until - spell->from;
		spell->resumed = true;
	}
}

static void release_spell(struct rt_spell *spell)
{
	free(spell->threads);
	free(spell->last_request.item);
}

static void begin_spell(struct rt_process *process, const struct rt_event *event)
{
	const struct rt_ev_activity *seen = &event->activity;
	struct rt_activity_log *log = &process->activity;
	int64_t from = event->time - (int64_t)seen->for_ms * RT_NS_PER_MS;
	struct rt_spell spell = {
		.doing = seen->doing,
		.quiet_since = seen->doing == RT_STOPPED
				       ? from
				       : event->time - (int64_t)seen->quiet_ms * RT_NS_PER_MS,
		.from = from,
		.until = seen->doing == RT_STOPPED ? event->time : 0,
		.polled_at = seen->polled_ms_ago
				     ? event->time - (int64_t)seen->polled_ms_ago * RT_NS_PER_MS
				     : 0,
		.occupied_threads = seen->occupied_threads,
	};

	/* A wait goes on when it only turns to other queues. */
	if (latest(log) && !latest(log)->until && latest(log)->doing == spell.doing)
		return;
	end_spell(log, from);
	if (log->spells.item && log->spells.count == SPELLS_KEPT) {
		release_spell(log->spells.item);
		memmove(log->spells.item, log->spells.item + 1,
			--log->spells.count * sizeof(spell));
	}
	spell.threads = strdup(seen->threads ?: "");
	if (process->listed.count && RT_APPEND(spell.last_request, process->listed.item[0])) {
		spell.last_request.item->sges = NULL;
		spell.last_request.item->sge_count = 0;
	}
	if (!RT_APPEND(log->spells, spell))
		release_spell(&spell);
}

/* A wait can end, and the program with it, before the heartbeat has looked again. */
static bool shows_late_completion(const struct rt_process *process,
				  const struct rt_ev_qp_snapshot *now)
{
	const struct rt_qp *qp = rt_find(process, RT_KIND_QP, now->qp);
	const struct rt_spell *spell = latest(&process->activity);

	return qp && spell && process->counts_current_at > spell->quiet_since &&
	       now->reason != RT_SNAPSHOT_IDLE && now->reason != RT_SNAPSHOT_BUSY &&
	       now->send_completed + now->recv_completed >
		       qp->snapshot.send_completed + qp->snapshot.recv_completed;
}

void rt_apply_to_activity(struct rt_process *process, const struct rt_event *event)
{
	struct rt_activity_log *log = &process->activity;

	if (event->type == RT_EV_direct_queue)
		log->polls_unseen = true;
	else if (event->type == RT_EV_activity && event->activity.doing != RT_MOVING)
		begin_spell(process, event);
	else if (event->type == RT_EV_activity ||
		 (event->type == RT_EV_qp_snapshot &&
		  shows_late_completion(process, &event->qp_snapshot)))
		resume(process, event->time);
}

void rt_release_activity(struct rt_activity_log *log)
{
	RT_EACH_ITEM(spell, log->spells)
		release_spell(spell);
	free(log->spells.item);
}

const struct rt_spell *rt_spell_at(const struct rt_process *process, int64_t time)
{
	return RT_FIND(process->activity.spells, spell,
		       spell->from <= time && (!spell->until || time < spell->until));
}

const struct rt_spell *rt_last_wait(const struct rt_process *process)
{
	const struct rt_spell *last = NULL;

	RT_EACH_ITEM(spell, process->activity.spells)
		if (!spell->resumed && rt_is_waiting(process, spell) &&
		    process->last_time - rt_spell_end(process, spell) < GIVING_UP_NS)
			last = spell;
	return last;
}

int64_t rt_quiet_for(const struct rt_process *process)
{
	const struct rt_spell *spell = latest(&process->activity);

	return spell && !spell->until ? process->last_time - spell->quiet_since : 0;
}
