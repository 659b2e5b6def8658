/* How a process ended, and whether that is what its peers suffered from. */
#include <signal.h>

#include "diagnosis/job/facts.h"
#include "diagnosis/job/wait_graph.h"

#define HEARTBEAT_NS (1100 * RT_NS_PER_MS)
#define REAPING_NS (250 * RT_NS_PER_MS) /* from a death to its parent's hearing of it */
#define OUTLIVED_NS (2 * RT_NS_PER_SECOND)
#define SILENT_NS (5 * RT_NS_PER_SECOND)
#define SIGNAL_STATUS 128
/* Time to print, clean up or dump a core after an error. */
#define DYING_NS (30 * RT_NS_PER_SECOND)

bool rt_end_is_recorded(const struct rt_process *process)
{
	return process->signal || process->exited || process->recorded_to_end;
}

bool rt_has_ended(const struct rt_process *process)
{
	return rt_end_is_recorded(process) || (!process->still_recording && !process->left_running);
}

bool rt_crashed(const struct rt_process *process)
{
	int signal = process->signal;

	return process->oom_killed || signal == SIGSEGV || signal == SIGBUS || signal == SIGILL ||
	       signal == SIGFPE || signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS;
}

bool rt_faulted(const struct rt_process *process)
{
	return rt_crashed(process) && process->signal != SIGABRT;
}

bool rt_died_outright(const struct rt_process *process)
{
	return process->signal == SIGKILL || rt_faulted(process);
}

static bool ended_by_signal(const struct rt_process *process, int signal)
{
	return process->signal == signal ||
	       (process->exited && process->exit_status == SIGNAL_STATUS + signal);
}

bool rt_was_interrupted(const struct rt_process *process)
{
	return ended_by_signal(process, SIGINT);
}

bool rt_was_told_to_end(const struct rt_process *process)
{
	return rt_was_interrupted(process) || ended_by_signal(process, SIGTERM);
}

bool rt_fell_silent(const struct rt_process *process)
{
	return process->started && process->reaped_at &&
	       process->reaped_at - process->last_time > SILENT_NS;
}

bool rt_seen_to_its_end(const struct rt_process *process)
{
	return (rt_end_is_recorded(process) || !rt_has_ended(process)) && !rt_fell_silent(process);
}

int64_t rt_ended_by(const struct rt_process *process)
{
	int64_t next_heartbeat = process->last_time + HEARTBEAT_NS;

	/*
	 * `record` has to attach to LTTng before it can report the end, which on a busy host takes
	 * seconds. The heartbeat that never came is then the tighter bound.
	 */
	if (process->reaped_at > process->last_time)
		return process->reaped_at < next_heartbeat ? process->reaped_at : next_heartbeat;
	return process->exited ? process->last_time : next_heartbeat;
}

int64_t rt_gone_by(const struct rt_process *process, const struct rt_qp *qp)
{
	return rt_alive(&qp->object) ? rt_ended_by(process) : qp->object.destroyed.time;
}

struct rt_text rt_ending_text(const struct rt_process *process)
{
	static const struct rt_constant signals[] = {
#define NAMED(name) { #name, name }
		NAMED(SIGHUP),	NAMED(SIGINT),	NAMED(SIGQUIT), NAMED(SIGILL),	NAMED(SIGTRAP),
		NAMED(SIGABRT), NAMED(SIGBUS),	NAMED(SIGFPE),	NAMED(SIGKILL), NAMED(SIGUSR1),
		NAMED(SIGSEGV), NAMED(SIGUSR2), NAMED(SIGPIPE), NAMED(SIGALRM), NAMED(SIGTERM),
		NAMED(SIGXCPU), NAMED(SIGXFSZ), NAMED(SIGSYS),	{ 0 },
#undef NAMED
	};
	const char *name = rt_constant_name(signals, process->signal);

	if (process->oom_killed)
		return rt_format("was killed by the kernel's OOM killer");
	if (process->signal)
		return name ? rt_format("was killed by %s", name)
			    : rt_format("was killed by signal %d", process->signal);
	if (process->exited)
		return rt_format("exited with status %d", process->exit_status);
	return rt_format("%s", process->recorded_to_end ? "vanished without calling exit"
							: "stopped without a recorded exit");
}

bool rt_was_in_use(const struct rt_process *process, const struct rt_qp *qp)
{
	const struct rt_id *id = rt_by_serial(process, qp->id);

	return rt_alive(&qp->object) && !rt_happened(&qp->closed) &&
	       (rt_happened(&qp->ready_to_receive) || (id && rt_happened(&id->established)));
}

const struct rt_qp *rt_open_qp(const struct rt_process *process)
{
	RT_EACH_NEWEST(const struct rt_qp, qp, process, RT_KIND_QP)
		if (rt_was_in_use(process, qp))
			return qp;
	return NULL;
}

struct rt_failure *rt_last_error(const struct rt_engine *engine)
{
	return RT_FIND_FAILURE(each, engine,
			       each->finding.severity == RT_ERROR &&
				       each->finding.id != RT_CAUSE_PEER_EXITED &&
				       (rt_is_hang(each) ||
					engine->process.last_time - each->event.time < DYING_NS));
}

struct rt_failure *rt_reason_for_end(struct rt_engine *engine, enum rt_confidence confidence)
{
	const struct rt_process *process = &engine->process;
	struct rt_failure *error = rt_last_error(engine), *death;

	if (error)
		return error;
	death = RT_FIND_FAILURE(each, engine, each->finding.id == RT_CAUSE_PEER_EXITED);
	death = death ?: rt_new_death(engine);
	/* With no end on record, it may be only the recording that stopped. */
	if ((confidence == RT_CONFIRMED || rt_crashed(process)) && rt_sequence_unbroken(process) &&
	    rt_end_is_recorded(process))
		death->finding.confidence = RT_CONFIRMED;
	return death;
}

/*
 * True if the peer lived on for long after the request was posted. A completion can wait unpolled
 * for any time, so the error may then be older than the peer's end.
 */
static bool peer_outlived_request(const struct rt_failure *failure, const struct rt_peer *peer)
{
	return rt_timed_out(failure) && failure->requests.count &&
	       rt_peer_after(peer, peer->process->last_time,
			     failure->requests.item->not_after + OUTLIVED_NS);
}

bool rt_blame_ending(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_process *theirs = peer->process;
	int64_t seen = failure->event.time, limit = rt_too_late(failure);
	/* The kernel closes a dead process's connections, which can be seen before the death is. */
	bool closed = rt_is_flush(failure), certain;
	struct rt_failure *own = rt_last_error(peer->engine);
	/* While the adapter retried, the peer may have missed this side too, and given up. */
	bool may_have_given_up = !rt_died_outright(theirs) && rt_early_enough(failure) < limit &&
				 !rt_peer_before(peer, theirs->last_time, rt_early_enough(failure));

	/* The wait can have begun for another reason, such as a missing receive. */
	if (rt_died_outright(theirs) && limit < rt_latest_onset(failure))
		limit = rt_latest_onset(failure);
	if (peer->engine == failure->engine || !rt_has_ended(theirs) ||
	    !rt_peer_probably_before(peer, theirs->last_time, limit))
		return false;
	/*
	 * The peer's last event can be a second older than its end. If it was killed after this
	 * failure, then the failure may be why it was killed, and not the other way round.
	 */
	if (theirs->signal && theirs->reaped_at && !rt_crashed(theirs) &&
	    rt_peer_after(peer, rt_ended_by(theirs) - (closed ? HEARTBEAT_NS : REAPING_NS), seen))
		return false;
	if (own && rt_root_of(own) == failure)
		return false;
	/*
	 * Only rdma_cm closes a dead process's connections, so without it a flush may have another
	 * cause.
	 */
	certain = !peer->ambiguous && !may_have_given_up && !peer_outlived_request(failure, peer) &&
		  rt_peer_before(peer, theirs->last_time, seen) &&
		  (closed ? peer->id != NULL : rt_peer_before(peer, rt_ended_by(theirs), seen));
	return rt_fold_under(failure,
			     rt_reason_for_end(peer->engine, certain ? RT_CONFIRMED : RT_LIKELY));
}

/* True if the peer outlived the process, and then failed, waited or lost its connection. */
static bool left_behind(const struct rt_process *dead, const struct rt_peer *peer)
{
	const struct rt_process *theirs = peer->process;
	const struct rt_stamp *broken = &peer->qp->broken, *closed = &peer->qp->closed;
	int64_t end = rt_ended_by(dead);
	bool failed = theirs->exited && theirs->exit_status;
	bool outlived = rt_peer_after(peer, theirs->last_time, end + OUTLIVED_NS);
	bool waits = outlived && theirs->stalled_ms && !rt_happened(closed);
	bool told = rt_happened(broken) && !rt_primary_on(peer->engine, peer->qp, peer->id) &&
		    !rt_peer_probably_before(peer, broken->time, dead->last_time);

	if (theirs == dead || rt_peer_probably_before(peer, theirs->last_time, dead->last_time))
		return false;
	/* A launcher kills its ranks in turn, so that one outliving another means nothing. */
	if (dead->start.rank >= 0 && theirs->start.rank >= 0 && rt_same_job(dead, theirs))
		return false;
	if (!dead->signal) /* healthy programs, too, leave through _exit */
		return dead->recorded_to_end &&
		       ((dead->command_failed && (told || waits)) ||
			(told && (failed || peer->qp->snapshot.send_failed)));
	if (theirs->signal == dead->signal && !outlived)
		return false;
	/* A server outlives the clients that are told to end. */
	if (rt_was_told_to_end(dead))
		return (told && (failed || peer->qp->snapshot.send_failed)) ||
		       (waits && rt_awaits_reply(theirs, peer->qp));
	if (told || waits)
		return true;
	if (rt_happened(closed) && rt_peer_probably_before(peer, closed->began, end - REAPING_NS))
		return false;
	return (failed && !rt_peer_probably_before(peer, theirs->last_time, end - REAPING_NS)) ||
	       (dead->signal == SIGKILL && outlived);
}

/* A crash that follows the loss of a connection is the other side's doing. */
static void follow_lost_peer(const struct rt_job *job, struct rt_failure *death)
{
	const struct rt_process *process = &death->engine->process;

	RT_EACH_OBJECT(const struct rt_qp, qp, process, RT_KIND_QP) {
		struct rt_peer peer =
			rt_find_peer(job, death->engine, qp, rt_by_serial(process, qp->id));

		if (rt_happened(&qp->broken) && process->last_time - qp->broken.time <= DYING_NS &&
		    peer.qp && !rt_happened(&peer.qp->closed) && rt_blame_ending(death, &peer))
			return;
	}
}

void rt_find_unnoticed_death(const struct rt_job *job, struct rt_engine *engine)
{
	const struct rt_process *process = &engine->process;

	if (process->exited || !rt_has_ended(process) || rt_last_error(engine))
		return;
	if (rt_crashed(process)) {
		follow_lost_peer(job, rt_reason_for_end(engine, RT_CONFIRMED));
		return;
	}
	RT_EACH_OBJECT(const struct rt_qp, qp, process, RT_KIND_QP) {
		struct rt_peer peer = rt_find_peer(job, engine, qp, rt_by_serial(process, qp->id));
		struct rt_failure *death;

		if (!rt_was_in_use(process, qp) || rt_happened(&qp->broken) || !peer.qp ||
		    !left_behind(process, &peer))
			continue;
		death = rt_reason_for_end(
			engine, peer.ambiguous || !process->signal ? RT_LIKELY : RT_CONFIRMED);
		rt_add_line(&death->finding.consequences, "%s lost its connection%s%s.",
			    rt_who(peer.process).text, rt_has_ended(peer.process) ? ", and " : "",
			    rt_has_ended(peer.process) ? rt_ending_text(peer.process).text : "");
		return;
	}
}
