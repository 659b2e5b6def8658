/* What is said of a hang: of its culprit, and of those that waited. */
#include "diagnosis/job/wait_graph.h"

#define STEPS_NAMED 4

static const struct rt_process *process_of(const struct rt_party *party)
{
	return &party->engine->process;
}

static struct rt_text name_of(const struct rt_party *party)
{
	int rank = process_of(party)->start.rank;

	return rank >= 0 ? rt_format("rank %d", rank) : rt_who(process_of(party));
}

static int64_t end_of(const struct rt_party *party)
{
	return party->spell ? rt_spell_end(process_of(party), party->spell)
			    : process_of(party)->last_time;
}

static int64_t waited_by(const struct rt_party *party)
{
	if (!party->spell)
		return 0;
	return end_of(party) -
	       (party->stance == RT_WAITS ? party->spell->from : party->spell->quiet_since);
}

static const struct rt_request *last_request_of(const struct rt_party *party)
{
	return party->spell && party->spell->last_request.count ? party->spell->last_request.item
								: NULL;
}

static struct rt_failure *new_wait(const struct rt_party *party)
{
	const struct rt_request *last = last_request_of(party);
	struct rt_event event = { .type = RT_EV_activity, .time = end_of(party) };
	struct rt_failure *failure =
		rt_checked(rt_failure_new(party->engine, &event, party->through));

	failure->excuse = RT_EXCUSE_PROGRESS;
	failure->waited_ms = waited_by(party) / RT_NS_PER_MS;
	failure->place = (struct rt_wait_place){ party->awaits ? party->awaits->engine : NULL,
						 party->hops, party->is_culprit };
	failure->finding.id = RT_CAUSE_HANG_NO_PROGRESS;
	rt_set_text(&failure->finding.summary, "%s made no progress for %s",
		    rt_who(process_of(party)).text, rt_seconds(waited_by(party)).text);
	if (last && last->site.caller)
		rt_locate(failure, "last posted", &last->site);
	else
		rt_locate(failure, "last seen", &process_of(party)->last_call.site);
	rt_failure_add(failure);
	failure->root = NULL;
	return failure;
}

/* What a party suffered once the job had stopped, its own end included, follows from the hang. */
static void fold_aftermath(const struct rt_wait_graph *graph, const struct rt_party *party,
			   struct rt_failure *root)
{
	RT_EACH_FAILURE(failure, party->engine) {
		bool late = rt_wall_time(failure) > graph->wall;

		if (rt_is_open_error(failure) && failure->event.type != RT_EV_activity &&
		    (failure->finding.id == RT_CAUSE_RNR_FOREVER ||
		     (late &&
		      (failure->finding.id == RT_CAUSE_PEER_EXITED ? !rt_faulted(process_of(party))
								   : rt_follows_an_end(failure)))))
			rt_fold_under(failure, root);
	}
}

/* A rank can also wait by reading memory, so one that stood still with the others is a victim too.
 */
static bool is_victim(const struct rt_party *party, bool all_expect)
{
	const struct rt_process *process = process_of(party);

	if (party->is_culprit || !party->spell || rt_faulted(process))
		return false;
	if (rt_timed_itself_out(process))
		return true;
	return process->start.rank >= 0 ? !party->spell->resumed || party->awaits
					: all_expect && party->awaits;
}

static void state_victims(struct rt_failure *root, rt_processes *waiters, rt_processes *idlers,
			  int64_t longest)
{
	if (waiters->count) {
		rt_add_line(&root->finding.consequences, "%s waited in vain, for up to %s.",
			    rt_processes_text(waiters).text, rt_seconds(longest).text);
		rt_number_value(&root->finding, "waiters", waiters->count);
	}
	if (idlers->count)
		rt_add_line(&root->finding.consequences, "%s stood still too, without polling.",
			    rt_processes_text(idlers).text);
}

void rt_blame_failure(struct rt_wait_graph *graph, struct rt_failure *root, bool all_expect)
{
	RT_SCOPED rt_processes waiters = { 0 }, idlers = { 0 };
	int64_t longest = 0;

	RT_EACH_ITEM(party, graph->parties) {
		if (!is_victim(party, all_expect) || party->engine == root->engine) {
			if (all_expect && party->is_culprit)
				fold_aftermath(graph, party, root);
			continue;
		}
		fold_aftermath(graph, party, root);
		rt_fold_under(new_wait(party), root);
		if (party->stance == RT_WAITS) {
			RT_KEEP(waiters, process_of(party));
			longest = waited_by(party) > longest ? waited_by(party) : longest;
		} else {
			RT_KEEP(idlers, process_of(party));
		}
	}
	state_victims(root, &waiters, &idlers, longest);
}

static void state_last_request(struct rt_finding *finding, const struct rt_party *party)
{
	const struct rt_request *last = last_request_of(party);
	const struct rt_qp *qp = NULL;

	RT_EACH_OBJECT(const struct rt_qp, each, process_of(party), RT_KIND_QP)
		if (last && each->object.handle == last->wr.qp &&
		    each->object.created.time < last->not_after)
			qp = each;
	if (qp)
		rt_evidence(finding, "%s last posted, on QP 0x%x, the %s.", name_of(party).text,
			    qp->made.qp_num, rt_request_text(party->engine, last).text);
}

static void state_absence(struct rt_finding *finding, const struct rt_wait_graph *graph,
			  const struct rt_party *absent)
{
	const struct rt_process *process = process_of(absent);
	const struct rt_spell *spell = absent->spell;
	int64_t moment = graph->wall - process->wall_offset;

	if (!spell || spell->doing == RT_STOPPED) {
		rt_evidence(finding,
			    "it had not run for %s: it was stopped, or its host was frozen.",
			    rt_seconds(moment - (spell ? spell->from : process->last_time)).text);
		rt_values(finding, RT_CONSTANT("doing", activity, RT_STOPPED));
		return;
	}
	rt_evidence(finding, "it %s. Nothing had been posted or completed there for %s, and %s.",
		    spell->doing == RT_RUNNING ? "kept running" : "was asleep",
		    rt_seconds(waited_by(absent)).text,
		    process->activity.polls_unseen ? "its polls cannot be seen"
		    : spell->polled_at
			    ? rt_format("it last polled in vain %s ago",
					rt_seconds(end_of(absent) - spell->polled_at).text)
				      .text
			    : "it had never polled in vain");
	rt_values(finding, RT_CONSTANT("doing", activity, spell->doing),
		  RT_NUMBER("quiet_ms", waited_by(absent) / RT_NS_PER_MS),
		  RT_TEXT("threads", spell->threads));
	state_last_request(finding, absent);
	if (spell->threads && *spell->threads)
		rt_evidence(finding, "its threads: %s.", spell->threads);
	if (spell->resumed)
		rt_evidence(finding, "it went on later, when it was too late.");
}

static struct rt_text chain_text(const struct rt_party *from)
{
	struct rt_text text = name_of(from);
	const struct rt_party *at = from->awaits;
	unsigned int steps = 0;

	for (; at->awaits && !at->is_culprit; at = at->awaits)
		if (steps++ < STEPS_NAMED)
			rt_extend(&text, " waits for %s, which", name_of(at).text);
	if (steps > STEPS_NAMED)
		rt_extend(&text, ", through %u more,", steps - STEPS_NAMED);
	rt_extend(&text, " waits for %s", name_of(at).text);
	return text;
}

static void state_waits(struct rt_finding *finding, const struct rt_wait_graph *graph,
			const struct rt_party *absent)
{
	const struct rt_party *farthest = NULL;
	const struct rt_party *nearest = RT_FIND(graph->parties, party, party->awaits == absent);

	RT_EACH_ITEM(party, graph->parties)
		if (party->awaits && (!farthest || party->hops > farthest->hops))
			farthest = party;
	if (farthest && farthest->hops > 1)
		rt_evidence(finding, "%s.", chain_text(farthest).text);
	if (nearest && nearest->through)
		rt_evidence(finding, "%s %s for %s, and is connected to it.",
			    rt_qp_text(nearest->engine, nearest->through).text,
			    nearest->spell->doing == RT_POLLING ? "was polled in vain"
			    : nearest->spell->doing == RT_RUNNING
				    ? "stood still, as its process ran on,"
				    : "was slept on",
			    rt_seconds(waited_by(nearest)).text);
}

void rt_blame_absent(struct rt_wait_graph *graph, enum rt_confidence confidence)
{
	int64_t waited = waited_by(graph->parties.item);
	struct rt_failure *root = NULL;

	RT_EACH_ITEM(party, graph->parties) {
		struct rt_failure *failure = party->is_culprit ? new_wait(party) : NULL;
		struct rt_finding *finding = failure ? &failure->finding : NULL;

		if (!failure)
			continue;
		rt_set_text(&finding->summary, "%s kept others waiting for %s",
			    rt_who(process_of(party)).text, rt_seconds(waited).text);
		rt_conclude(finding, RT_CAUSE_ABSENT_PEER, confidence,
			    "%s had stopped communicating, and waited for nobody, while others "
			    "waited for it.",
			    name_of(party).text);
		if (root) {
			rt_merge_into(root, failure);
			continue;
		}
		root = failure;
		rt_number_value(finding, "waited_ms", waited / RT_NS_PER_MS);
		state_waits(finding, graph, party);
		state_absence(finding, graph, party);
		if (confidence == RT_POSSIBLE)
			rt_candidate(finding, "it waits too, in a way that cannot be seen, as in a "
					      "deadlock; or the others "
					      "are only computing.");
		rt_fix(finding,
		       "find out what that process was doing: take its stack (gdb -p %u, or py-spy "
		       "dump), and check that it makes the same calls as the others. If it is only "
		       "slow, raise the time-out.",
		       process_of(party)->pid);
	}
	rt_blame_failure(graph, rt_checked(root), true);
}

void rt_blame_cycle(struct rt_wait_graph *graph, struct rt_party *first)
{
	struct rt_failure *root = new_wait(first);
	struct rt_finding *finding = &root->finding;
	RT_SCOPED rt_processes members = { 0 };
	const struct rt_party *at = first;

	rt_conclude(finding, RT_CAUSE_DEADLOCK, RT_LIKELY,
		    "the processes wait for each other in a cycle, and no request is on its way.");
	do {
		if (members.count < STEPS_NAMED) {
			rt_evidence(finding, "%s waits for %s, on QP 0x%x.", name_of(at).text,
				    name_of(at->awaits).text, at->through->made.qp_num);
			state_last_request(finding, at);
		}
		if (at != first)
			rt_merge_into(root, new_wait(at));
		RT_KEEP(members, process_of(at));
	} while ((at = at->awaits) != first);
	rt_set_text(&finding->summary, "%s waited for each other for %s",
		    rt_processes_text(&members).text, rt_seconds(waited_by(first)).text);
	rt_values(finding, RT_NUMBER("cycle_length", members.count),
		  RT_NUMBER("waited_ms", root->waited_ms));
	if (first->spell->occupied_threads > 1)
		rt_candidate(finding, "one of them polls only in a progress thread, while the "
				      "program itself is elsewhere.");
	rt_fix(finding,
	       "check that all of them make the same collective calls in the same order, and "
	       "that each receive has a send that does not wait for it.");
	rt_blame_failure(graph, root, true);
}

void rt_report_time_outs(struct rt_wait_graph *graph)
{
	struct rt_party *first =
		RT_FIND(graph->parties, party,
			party->stance == RT_WAITS && party->spell->doing != RT_RUNNING &&
				rt_timed_itself_out(process_of(party)));
	struct rt_failure *root;

	if (!first || rt_last_error(first->engine))
		return;
	RT_EACH_ITEM(party, graph->parties) {
		party->is_culprit = false;
		/* One that waits for a peer with no trace is nearest to the cause. */
		if (party->stance == RT_WAITS && party->through && !first->through)
			first = party;
	}
	root = new_wait(first);
	rt_conclude(&root->finding, RT_CAUSE_HANG_NO_PROGRESS, RT_POSSIBLE,
		    "%s waited for a completion until the job was ended. The traces do not show "
		    "what held it up.",
		    name_of(first).text);
	rt_number_value(&root->finding, "waited_ms", root->waited_ms);
	state_last_request(&root->finding, first);
	rt_alternative(&root->finding, RT_CAUSE_ABSENT_PEER);
	rt_alternative(&root->finding, RT_CAUSE_DEADLOCK);
	rt_fix(&root->finding,
	       "record every process of the job, and give `report` all the folders.");
	rt_blame_failure(graph, root, true);
}
