/* What is said of a process that ended too soon, or crashed. */
#include <signal.h>

#include "diagnosis/job/steps.h"

static const char *advice(const struct rt_process *process)
{
	if (process->oom_killed)
		return "give it more memory, or use less. Registered memory cannot be swapped out.";
	if (rt_crashed(process))
		return "debug that process, from its own output or its core dump.";
	if (process->signal)
		return "find out who sent the signal: a user, the scheduler, or the OOM killer "
		       "(see dmesg on its host).";
	if (process->exited && !process->exit_status)
		return "have both sides agree that all traffic is done before either exits.";
	if (process->exited)
		return "read that process's own output for why it gave up.";
	return "read that process's output and its host's dmesg. As the direct child of `rdmatrace "
	       "record`, it would have its signal recorded.";
}

/* A process that is killed takes no last count, so what it had posted is a lower bound. */
static void state_counts(struct rt_failure *death)
{
	const struct rt_process *process = &death->engine->process;
	struct rt_finding *finding = &death->finding;
	const struct rt_qp *qp = NULL;
	uint64_t posted = 0;
	size_t open = 0;

	RT_EACH_OBJECT(const struct rt_qp, each, process, RT_KIND_QP) {
		open += rt_was_in_use(process, each);
		posted += each->snapshot.send_posted;
		if (!qp || each->snapshot_time >= qp->snapshot_time)
			qp = each;
	}
	if (!qp)
		return;
	posted = process->activity.posted > posted ? process->activity.posted : posted;
	rt_values(finding, RT_NUMBER("open_qps", open), RT_NUMBER("last_qp", qp->made.qp_num),
		  RT_NUMBER("send_posted", qp->snapshot.send_posted),
		  RT_NUMBER("recv_completed", qp->snapshot.recv_completed),
		  RT_NUMBER("total_send_posted", posted));
	if (posted)
		rt_evidence(finding, "it left %s open, and had posted at least %s in all.",
			    rt_counted(open, "QP").text, rt_counted(posted, "request").text);
	else
		rt_evidence(finding, "it left %s open.", rt_counted(open, "QP").text);
}

static void state_bad_argument(struct rt_failure *death)
{
	const struct rt_process *process = &death->engine->process;
	const struct rt_ev_bad_argument *bad = &process->bad_argument;
	const struct rt_object *gone = rt_destroyed_with(process, bad->object);
	struct rt_finding *finding = &death->finding;

	rt_locate(death, "called", &process->bad_call.site);
	rt_set_text(&finding->cause, "%s called %s with %s, and crashed in it.",
		    rt_who(process).text, bad->call.text,
		    bad->object ? "an object that it had destroyed" : "a null pointer");
	rt_values(finding, RT_TEXT("call", bad->call.text),
		  RT_TEXT("argument", bad->object ? "destroyed" : "null"));
	if (gone)
		rt_evidence(finding, "the object was made at %s, and went in %s.",
			    rt_made_at(death->engine, gone),
			    rt_stamp_text(death->engine, &gone->destroyed).text);
	if (gone)
		rt_cite(finding, "where it was destroyed", death->engine, &gone->destroyed.site);
	rt_fix(finding, bad->object
				? "destroy each object once, and after its last use."
				: "check the result of the call that gave this pointer. A device "
				  "list ends with a null one.");
}

static const char *event_name(const struct rt_event_held *held)
{
	return rt_constant_name(held->of_cm ? rt_cm_event_names : rt_async_event_names,
				held->event);
}

static void state_last_moments(struct rt_failure *death)
{
	const struct rt_process *process = &death->engine->process;
	struct rt_finding *finding = &death->finding;

	rt_evidence(finding, "it ran `%s`, and was last seen %s after its first RDMA call.",
		    process->start.command ?: "",
		    rt_seconds(process->last_time - process->first_time).text);
	if (rt_happened(&process->last_call)) {
		rt_text_value(finding, "last_call", rt_call_name(process->last_call.call).text);
		rt_evidence(finding, "its last call outside the data path was %s, %s before that.",
			    rt_stamp_text(death->engine, &process->last_call).text,
			    rt_seconds(process->last_time - process->last_call.time).text);
	}
	state_counts(death);
	if (!rt_crashed(process))
		return;
	if (process->held.is_held && event_name(&process->held)) {
		rt_evidence(finding, "it had taken %s, and not yet acknowledged it.",
			    event_name(&process->held));
		rt_text_value(finding, "held_event", event_name(&process->held));
	}
	if (rt_happened(&process->bad_call))
		state_bad_argument(death);
}

struct rt_failure *rt_new_death(struct rt_engine *engine)
{
	const struct rt_process *process = &engine->process;
	struct rt_event event = { .type = RT_EV_process_exit,
				  .time = process->reaped_at ? rt_ended_by(process)
							     : process->last_time,
				  .site = process->last_call.site };
	struct rt_failure *death = rt_checked(rt_failure_new(engine, &event, NULL));
	bool all_seen = rt_sequence_unbroken(process) && process->start.level != RT_LEVEL_CONTROL &&
			!(process->blind_spots & 1U << RT_BLIND_DIRECT_QUEUES);

	rt_set_text(&death->finding.summary, "%s %s", rt_who(process).text,
		    rt_ending_text(process).text);
	rt_locate(death, "last seen", &event.site);
	rt_conclude(&death->finding, RT_CAUSE_PEER_EXITED, RT_LIKELY,
		    "%s ended before its peers were done with it, and %s.", rt_who(process).text,
		    all_seen ? "had no RDMA failure of its own"
			     : "what was recorded of it shows no RDMA failure");
	if (process->signal)
		rt_values(&death->finding, RT_NUMBER("signal", process->signal),
			  RT_NUMBER("oom_killed", process->oom_killed));
	else if (process->exited)
		rt_values(&death->finding, RT_SIGNED("exit_status", process->exit_status));
	rt_fix(&death->finding, "%s", advice(process));
	state_last_moments(death);
	rt_failure_add(death);
	return death;
}

static bool all_peers_traced(const struct rt_job *job, const struct rt_engine *engine)
{
	RT_EACH_OBJECT(const struct rt_qp, qp, &engine->process, RT_KIND_QP) {
		struct rt_peer peer = rt_find_peer(job, engine, qp, NULL);

		if (rt_was_in_use(&engine->process, qp) && (rt_has_destination(qp) || qp->id) &&
		    (!peer.engine || !rt_seen_to_its_end(peer.process)))
			return false;
	}
	return true;
}

/* Programs abort when they miss a peer, and launchers kill when another rank has failed. */
static bool may_follow_the_untraced(const struct rt_job *job, const struct rt_engine *engine,
				    bool suffered_from)
{
	const struct rt_process *process = &engine->process;

	if (process->start.rank < 0)
		return process->signal == SIGABRT && !all_peers_traced(job, engine);
	return job->lacks_ranks || ((process->signal == SIGABRT || !suffered_from) &&
				    (job->has_cut_ranks || !all_peers_traced(job, engine)));
}

static void doubt_if_answer(const struct rt_job *job, struct rt_failure *death, bool suffered_from)
{
	const struct rt_process *process = &death->engine->process;
	struct rt_finding *finding = &death->finding;

	if (rt_faulted(process))
		return;
	if (process->signal == SIGABRT && rt_quiet_for(process) >= RT_HANG_MS * RT_NS_PER_MS &&
	    rt_open_qp(process)) {
		finding->confidence = RT_POSSIBLE;
		rt_candidate(finding,
			     "a watchdog aborted it: none of its queues had moved for %s, and it "
			     "may have "
			     "been waiting in a way that cannot be seen.",
			     rt_seconds(rt_quiet_for(process)).text);
	} else if (finding->confidence == RT_CONFIRMED &&
		   may_follow_the_untraced(job, death->engine, suffered_from)) {
		finding->confidence = RT_LIKELY;
		rt_candidate(finding, "it was ended because of a process whose trace is missing.");
	}
}

static void call_it_a_crash(struct rt_failure *death)
{
	const struct rt_process *process = &death->engine->process;

	death->finding.id = RT_CAUSE_PROCESS_CRASHED;
	if (!rt_happened(&process->bad_call))
		rt_set_text(&death->finding.cause,
			    "%s crashed, and no RDMA failure was seen before that.",
			    rt_who(process).text);
}

void rt_weigh_deaths(const struct rt_job *job)
{
	struct rt_map worst = { 0 };
	enum {
		FLUSHED = 1,
		FAILED
	};

	RT_EACH_IN_JOB(engine, failure, job)
		if (failure->root && failure->finding.severity == RT_ERROR &&
		    (uintptr_t)rt_map_get(&worst, 0, (uintptr_t)rt_root_of(failure)) != FAILED)
			rt_remember(&worst, 0, (uintptr_t)rt_root_of(failure),
				    (void *)(uintptr_t)(rt_is_flush(failure) ||
									rt_was_interrupted(
										&engine->process)
								? FLUSHED
								: FAILED));
	RT_EACH_IN_JOB(engine, death, job) {
		uintptr_t followed = (uintptr_t)rt_map_get(&worst, 0, (uintptr_t)death);

		if (death->finding.id != RT_CAUSE_PEER_EXITED || !rt_is_open(death))
			continue;
		doubt_if_answer(job, death, followed == FAILED);
		/* Ctrl-C closes connections, and the peer's flushes are part of that. */
		if (rt_was_interrupted(&engine->process) && followed != FAILED)
			death->finding.severity = RT_INFO;
		else if (rt_crashed(&engine->process) && !followed &&
			 !death->finding.consequences.count)
			call_it_a_crash(death);
	}
	rt_map_free(&worst);
}
