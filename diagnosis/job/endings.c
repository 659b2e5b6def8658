/* How a process ended, and whether that is what its peers suffered from. */
#include <signal.h>
#include <string.h>

#include "diagnosis/job/rules.h"

#define HEARTBEAT_NS (1100 * RT_NS_PER_MS)
#define REAPING_NS (250 * RT_NS_PER_MS) /* from a death to its parent's hearing of it */
#define OUTLIVED_NS (2 * RT_NS_PER_SECOND)
/* Time to print, clean up or dump a core after an error. */
#define DYING_NS (30 * RT_NS_PER_SECOND)

/* False for one that runs on; true also if only its trace is known to have stopped. */
bool rt_has_ended(const struct rt_process *process)
{
	return process->signal || process->exited || process->recorded_to_end ||
	       (!process->still_recording && !process->left_running);
}

bool rt_crashed(const struct rt_process *process)
{
	switch (process->signal) {
	case SIGSEGV:
	case SIGBUS:
	case SIGILL:
	case SIGFPE:
	case SIGABRT:
	case SIGTRAP:
	case SIGSYS:
		return true;
	default:
		return process->oom_killed;
	}
}

int64_t rt_ended_by(const struct rt_process *process)
{
	int64_t next_heartbeat = process->last_time + HEARTBEAT_NS;

	/* `record` must first attach to LTTng, so on a busy host its word can be seconds late. */
	if (process->reaped_at > process->last_time)
		return process->reaped_at < next_heartbeat ? process->reaped_at : next_heartbeat;
	return process->exited ? process->last_time : next_heartbeat;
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

static bool was_in_use(const struct rt_process *process, const struct rt_qp *qp)
{
	const struct rt_id *id = rt_by_serial(process, qp->id);

	return rt_alive(&qp->object) && !rt_happened(&qp->closed) &&
	       (rt_happened(&qp->ready_to_receive) || (id && rt_happened(&id->established)));
}

const struct rt_qp *rt_open_qp(const struct rt_process *process)
{
	RT_EACH_NEWEST(const struct rt_qp, qp, process, RT_KIND_QP)
		if (was_in_use(process, qp))
			return qp;
	return NULL;
}

static struct rt_failure *death_of(const struct rt_engine *engine)
{
	RT_EACH_FAILURE(failure, engine)
		if (failure->finding.id == RT_CAUSE_PEER_EXITED)
			return failure;
	return NULL;
}

struct rt_failure *rt_last_error(const struct rt_engine *engine)
{
	RT_EACH_FAILURE(failure, engine)
		if (failure->finding.severity == RT_ERROR &&
		    failure->finding.id != RT_CAUSE_PEER_EXITED &&
		    (rt_is_hang(failure) ||
		     engine->process.last_time - failure->event.time < DYING_NS))
			return failure;
	return NULL;
}

static const char *advice(const struct rt_process *process)
{
	if (process->oom_killed)
		return "give it more memory, or use less. Registered memory cannot be swapped out.";
	if (rt_crashed(process))
		return "debug that process, from its own output or its core dump.";
	if (process->signal)
		return "find out who sent the signal: a user, the scheduler, or the OOM killer "
		       "(see "
		       "dmesg on its host).";
	if (process->exited && !process->exit_status)
		return "have both sides agree that all traffic is done before either exits.";
	if (process->exited)
		return "read that process's own output for why it gave up.";
	return "read that process's output and its host's dmesg. As the direct child of `rdmatrace "
	       "record`, it would have its signal recorded.";
}

static void state_last_moments(struct rt_failure *death)
{
	const struct rt_process *process = &death->engine->process;
	const struct rt_qp *qp = NULL;
	struct rt_finding *finding = &death->finding;
	size_t open = 0;

	rt_evidence(finding, "it ran `%s`, and was last seen %s after its first RDMA call.",
		    process->start.command ?: "",
		    rt_seconds(process->last_time - process->first_time).text);
	if (rt_happened(&process->last_call))
		rt_evidence(finding, "its last call outside the data path was %s, %s before that.",
			    rt_stamp_text(death->engine, &process->last_call).text,
			    rt_seconds(process->last_time - process->last_call.time).text);
	RT_EACH_OBJECT(const struct rt_qp, each, process, RT_KIND_QP) {
		open += was_in_use(process, each);
		if (!qp || each->snapshot_time >= qp->snapshot_time)
			qp = each;
	}
	if (qp)
		rt_evidence(finding,
			    "it left %s open. At the last count, QP 0x%x had posted %s and "
			    "completed %s.",
			    rt_counted(open, "QP").text, qp->made.qp_num,
			    rt_counted(qp->snapshot.send_posted, "request").text,
			    rt_counted(qp->snapshot.recv_completed, "receive").text);
}

static struct rt_failure *new_death(struct rt_engine *engine)
{
	const struct rt_process *process = &engine->process;
	struct rt_event event = { .type = RT_EV_process_exit,
				  .time = process->reaped_at ? rt_ended_by(process)
							     : process->last_time,
				  .site = process->last_call.site };
	struct rt_failure *death = rt_failure_new(engine, &event, NULL);

	if (!death)
		abort();
	rt_set_text(&death->finding.summary, "%s %s", rt_who(process).text,
		    rt_ending_text(process).text);
	rt_locate(death, "last seen", &event.site);
	rt_conclude(&death->finding, RT_CAUSE_PEER_EXITED, RT_LIKELY,
		    "it ended before its peers were done with it, and had no RDMA failure of its "
		    "own.");
	state_last_moments(death);
	rt_fix(&death->finding, "%s", advice(process));
	rt_failure_add(death);
	return death;
}

struct rt_failure *rt_reason_for_end(struct rt_engine *engine, enum rt_confidence confidence)
{
	const struct rt_process *process = &engine->process;
	struct rt_failure *error = rt_last_error(engine), *death;

	if (error)
		return error;
	death = death_of(engine) ?: new_death(engine);
	/* With no end on record, it may be only the recording that stopped. */
	if ((confidence == RT_CONFIRMED || rt_crashed(process)) && rt_sequence_unbroken(process) &&
	    (process->signal || process->exited || process->recorded_to_end))
		death->finding.confidence = RT_CONFIRMED;
	return death;
}

/* The kernel closes a dead process's connections, which can be seen before the death is. */
static bool was_closed_on_us(const struct rt_failure *failure)
{
	return !rt_is_hang(failure) && !rt_completed_with(failure, IBV_WC_RETRY_EXC_ERR);
}

/* A completion can lie unpolled for long, and so be older than the peer's end. */
static bool had_its_chance(const struct rt_failure *failure, const struct rt_peer *peer)
{
	return rt_completed_with(failure, IBV_WC_RETRY_EXC_ERR) && failure->requests.count &&
	       rt_peer_after(peer, peer->engine->process.last_time,
			     failure->requests.item->not_after + OUTLIVED_NS);
}

bool rt_blame_ending(struct rt_failure *failure, const struct rt_peer *peer)
{
	const struct rt_process *theirs = &peer->engine->process;
	int64_t seen = failure->event.time, limit = rt_too_late(failure);
	bool closed = was_closed_on_us(failure), certain;
	struct rt_failure *own = rt_last_error(peer->engine);

	if (peer->engine == failure->engine || !rt_has_ended(theirs) ||
	    !rt_peer_probably_before(peer, theirs->last_time, limit))
		return false;
	/* Its last event can be a second old, so it may have been killed in answer to this. */
	if (theirs->signal && theirs->reaped_at && !rt_crashed(theirs) &&
	    rt_peer_after(peer, rt_ended_by(theirs) - (closed ? HEARTBEAT_NS : REAPING_NS), seen))
		return false;
	if (own && rt_root_of(own) == failure)
		return false;
	/* Only rdma_cm closes a connection for the dead. A flush without it has other causes. */
	certain = !peer->ambiguous && !had_its_chance(failure, peer) &&
		  rt_peer_before(peer, theirs->last_time, seen) &&
		  (closed ? peer->id != NULL : rt_peer_before(peer, rt_ended_by(theirs), seen));
	return rt_fold_under(failure,
			     rt_reason_for_end(peer->engine, certain ? RT_CONFIRMED : RT_LIKELY));
}

/* True if the peer went on after the process's end, and was the worse for it. */
static bool left_behind(const struct rt_process *dead, const struct rt_peer *peer)
{
	const struct rt_process *theirs = &peer->engine->process;
	const struct rt_stamp *broken = &peer->qp->broken, *closed = &peer->qp->closed;
	int64_t end = rt_ended_by(dead);
	bool failed = theirs->exited && theirs->exit_status;
	bool outlived = rt_peer_after(peer, theirs->last_time, end + OUTLIVED_NS);
	bool waits = outlived && theirs->stalled_ms && !rt_happened(closed);
	bool told = rt_happened(broken) && !rt_primary_on(peer->engine, peer->qp, peer->id) &&
		    !rt_peer_probably_before(peer, broken->time, dead->last_time);

	if (theirs == dead || rt_peer_probably_before(peer, theirs->last_time, dead->last_time))
		return false;
	if (!dead->signal) /* healthy programs, too, leave through _exit */
		return dead->recorded_to_end &&
		       ((dead->command_failed && (told || waits)) ||
			(told && (failed || peer->qp->snapshot.send_failed)));
	if (theirs->signal == dead->signal && !outlived)
		return false;
	if (told || waits)
		return true;
	if (rt_happened(closed) && rt_peer_probably_before(peer, closed->began, end - REAPING_NS))
		return false;
	return (failed && !rt_peer_probably_before(peer, theirs->last_time, end - REAPING_NS)) ||
	       (dead->signal == SIGKILL && outlived);
}

static bool had_a_peer(const struct rt_job *job, const struct rt_engine *engine)
{
	RT_EACH_OBJECT(const struct rt_qp, qp, &engine->process, RT_KIND_QP)
		if (was_in_use(&engine->process, qp) &&
		    rt_find_peer(job, engine, qp, NULL).engine != engine)
			return true;
	return engine->process.start.rank >= 0;
}

/* A launcher kills its ranks one after another, so that one outliving another means nothing. */
static bool share_a_launcher(const struct rt_process *a, const struct rt_process *b)
{
	return a->start.rank >= 0 && b->start.rank >= 0 && rt_same_job(a, b);
}

/* A crash that follows the loss of a connection is the other side's doing. */
static bool follow_lost_peer(const struct rt_job *job, struct rt_failure *death)
{
	const struct rt_process *process = &death->engine->process;

	RT_EACH_OBJECT(const struct rt_qp, qp, process, RT_KIND_QP) {
		struct rt_peer peer;

		if (!rt_happened(&qp->broken) || process->last_time - qp->broken.time > DYING_NS)
			continue;
		peer = rt_find_peer(job, death->engine, qp, rt_by_serial(process, qp->id));
		if (peer.qp && !rt_happened(&peer.qp->closed) && rt_blame_ending(death, &peer))
			return true;
	}
	return false;
}

void rt_find_unnoticed_death(const struct rt_job *job, struct rt_engine *engine)
{
	const struct rt_process *process = &engine->process;

	if (process->exited || !rt_has_ended(process) || rt_last_error(engine))
		return;
	if (rt_crashed(process) && had_a_peer(job, engine)) {
		follow_lost_peer(job, rt_reason_for_end(engine, RT_CONFIRMED));
		return;
	}
	RT_EACH_OBJECT(const struct rt_qp, qp, process, RT_KIND_QP) {
		struct rt_peer peer;

		if (!was_in_use(process, qp) || rt_happened(&qp->broken))
			continue;
		peer = rt_find_peer(job, engine, qp, rt_by_serial(process, qp->id));
		if (peer.qp && !share_a_launcher(process, &peer.engine->process) &&
		    left_behind(process, &peer)) {
			const struct rt_process *theirs = &peer.engine->process;
			struct rt_failure *death = rt_reason_for_end(
				engine,
				peer.ambiguous || !process->signal ? RT_LIKELY : RT_CONFIRMED);

			rt_add_line(&death->finding.consequences, "%s lost its connection%s%s.",
				    rt_who(theirs).text, rt_has_ended(theirs) ? ", and " : "",
				    rt_has_ended(theirs) ? rt_ending_text(theirs).text : "");
			return;
		}
	}
}
