/* What the traces cannot show, and what to record next time. */
#include "diagnosis/job/steps.h"

#define ADDRESSES_NAMED 5
#define RANKS_NAMED 8

enum gap {
	BEGAN_LATE = RT_BLIND_COUNT, /* the numbers below this are the blind spots */
	LOST_EVENTS,
	FELL_SILENT,
	OUTLIVED_RECORDING,
	STILL_RUNNING,
	CONTROL_LEVEL,
	DETACHED,
	FORGOT_OBJECTS,
	FORGOT_FAILURES,
};

/* The words that follow the names of the processes, and any that come before them. */
static const struct {
	const char *after, *before;
} gaps[] = {
	[RT_BLIND_DIRECT_QUEUES] = { " drives queues itself that the tracer could not read, so "
				     "their requests and completions are not seen. With UCX, "
				     "UCX_TLS=rc_verbs,ud_verbs,self,sm makes them visible; with "
				     "libfabric on EFA, FI_EFA_USE_DATA_PATH_DIRECT=0; with "
				     "NVSHMEM, NVSHMEM_IB_ENABLE_IBGDA=0" },
	[RT_BLIND_DEVX] = { " makes or changes objects through DEVX in a way that the tracer does "
			    "not follow, so they and their traffic are not seen. With UCX, "
			    "UCX_IB_MLX5_DEVX=n makes them visible; queues driven by a GPU stay "
			    "invisible" },
	[RT_BLIND_FOREIGN_KEYS] = { " makes memory keys outside verbs, so a key that is not in the "
				    "trace may still be valid" },
	[RT_BLIND_DRIVER_REQUESTS] = { " builds requests with its provider's own calls, so "
				       "completions cannot always be tied to requests" },
	[RT_BLIND_OUT_OF_MEMORY] = { " left the tracer without memory, so it recorded less" },
	[RT_BLIND_STARVED] = { " left the tracer's thread no CPU for seconds while it ran, so a "
			       "hang in that time would not have been noticed. Allow it a CPU that "
			       "no real-time thread keeps busy" },
	[BEGAN_LATE] = { " began late, so what it set up earlier is unknown. Start recording "
			 "before the program",
			 "the trace of " },
	[LOST_EVENTS] = { "missing, so nothing is concluded from their absence. Record to a faster "
			  "disk, or at a lower level" },
	[FELL_SILENT] = { " stop more than 5 s before its end: it was suspended, it left the "
			  "tracer's thread no CPU, it ran another program, or LTTng dropped it as "
			  "too slow (raise LTTNG_APP_SOCKET_TIMEOUT for lttng-sessiond)",
			  "the events of " },
	[OUTLIVED_RECORDING] = { " ended first, and the recording with it. Keep the program in the "
				 "foreground, or wait for it",
				 "the command that started " },
	[STILL_RUNNING] = { " is still being written, and may lack the last few seconds",
			    "the trace of " },
	[CONTROL_LEVEL] = { ", recorded at the `control` level. Record at `errors` to see them",
			    "requests and completions were not seen in " },
	[DETACHED] = { " went on when `attach` ended, so what followed is unknown" },
	[FORGOT_OBJECTS] = { " come from a state dump, which has the live objects, but only the "
			     "last 1,024 of those that were destroyed",
			     "the earlier events of " },
	[FORGOT_FAILURES] = { " had old failures that are left out, as each repeats one that is "
			      "kept, so the counts are too low" },
};

static bool has_gap(const struct rt_process *process, unsigned int gap)
{
	switch (gap) {
	case BEGAN_LATE:
		return !process->started;
	case LOST_EVENTS:
		return process->started && process->lost_events;
	case FELL_SILENT:
		return rt_fell_silent(process);
	case OUTLIVED_RECORDING:
		return !process->still_recording && !rt_has_ended(process);
	case STILL_RUNNING:
		return process->still_recording && !rt_has_ended(process) && !process->detached;
	case DETACHED:
		return process->detached && !rt_has_ended(process);
	case FORGOT_OBJECTS:
		return process->is_restated && process->forgot_objects;
	case FORGOT_FAILURES:
		return process->failures_left_out;
	case CONTROL_LEVEL:
		return process->started && process->start.level == RT_LEVEL_CONTROL;
	default:
		return process->blind_spots >> gap & 1;
	}
}

static void list_gap(struct rt_job *job, unsigned int gap)
{
	RT_SCOPED rt_processes found = { 0 };
	const char *before = gaps[gap].before;
	uint64_t lost = 0;

	RT_EACH_PROCESS(engine, job) {
		if (!has_gap(&engine->process, gap))
			continue;
		RT_KEEP(found, &engine->process);
		lost += engine->process.lost_events;
	}
	if (found.count && gap == LOST_EVENTS)
		rt_add_line(&job->gaps, "%s of %s %s %s.", rt_counted(lost, "event").text,
			    rt_processes_text(&found).text, lost == 1 ? "is" : "are",
			    gaps[gap].after);
	else if (found.count)
		rt_add_line(&job->gaps, "%s%s%s.",
			    before
				    ?: found.count > 1 ? "each of "
						       : "",
			    rt_processes_text(&found).text, gaps[gap].after);
}

void rt_list_gaps(struct rt_job *job)
{
	for (unsigned int i = 0; i < RT_COUNT(gaps); i++)
		list_gap(job, (BEGAN_LATE + i) % RT_COUNT(gaps));
}

static struct rt_text peer_address(const struct rt_failure *failure)
{
	const struct rt_qp *qp = rt_failed_qp(failure);

	if (rt_failed_destination(failure))
		return rt_path_text(&rt_failed_destination(failure)->path);
	if (failure->peer.addr.text[0] || !qp)
		return rt_format("%s", failure->peer.addr.text);
	return rt_destination_text(&failure->engine->process, qp);
}

/*
 * Ranks count from 0, so any below the highest that has no trace is missing. Missing ranks above it
 * cannot be noticed.
 */
static void list_missing_ranks(struct rt_job *job, const struct rt_process *member)
{
	struct rt_map seen = { 0 };
	struct rt_text missing = { "" };
	size_t count = 0;
	int highest = -1;

	RT_EACH_PROCESS(engine, job) {
		int rank = engine->process.start.rank;

		if (rank < 0 || !rt_same_job(member, &engine->process))
			continue;
		rt_remember(&seen, 0, rank, engine);
		highest = rank > highest ? rank : highest;
	}
	for (int rank = 0; rank < highest && count <= RANKS_NAMED; rank++)
		if (!rt_map_get(&seen, 0, rank) && count++ < RANKS_NAMED)
			rt_extend(&missing, "%s%d", count > 1 ? ", " : "", rank);
	if (count)
		rt_add_line(
			&job->gaps,
			"there is no trace of rank%s %s%s. Record every rank, and give `report` "
			"every host's folder.",
			count > 1 ? "s" : "", missing.text, count > RANKS_NAMED ? " and more" : "");
	rt_map_free(&seen);
}

static bool needs_peer(const struct rt_failure *failure)
{
	return rt_is_silence(failure) || failure->finding.id == RT_CAUSE_RECV_TOO_SMALL ||
	       failure->finding.id == RT_CAUSE_NO_RECV_POSTED ||
	       (failure->finding.confidence == RT_POSSIBLE && (failure->qp || failure->id) &&
		failure->finding.id != RT_CAUSE_UNEXPLAINED);
}

static bool lacks_peer(const struct rt_job *job, const struct rt_failure *failure)
{
	return rt_is_open_error(failure) && needs_peer(failure) &&
	       failure->finding.confidence != RT_CONFIRMED && !rt_peer_of(job, failure).engine &&
	       (rt_is_silence(failure) || rt_failed_id(failure) || rt_failed_destination(failure) ||
		rt_has_destination(rt_failed_qp(failure)));
}

void rt_list_missing_peers(struct rt_job *job)
{
	const struct rt_process *member = NULL;
	RT_SCOPED rt_index by_address = { 0 };
	size_t addresses = 0;

	RT_EACH_IN_JOB(engine, failure, job) {
		if (!lacks_peer(job, failure))
			continue;
		member = member ?: &engine->process;
		rt_enter(&by_address, rt_mix_text(0, peer_address(failure).text), by_address.count,
			 engine, failure);
	}
	rt_sort_index(&by_address);
	for (size_t i = 0; i < by_address.count; addresses++) {
		const struct rt_entry *first = &by_address.item[i];
		RT_SCOPED rt_processes who = { 0 };

		RT_EACH_MATCH(entry, &by_address, first->key)
			RT_KEEP(who, &entry->engine->process);
		i += who.count;
		if (addresses < ADDRESSES_NAMED)
			rt_add_line(&job->gaps,
				    "no trace of the peer of %s, at %s, was found. Record both "
				    "sides, and give `report` both folders.",
				    rt_processes_text(&who).text, peer_address(first->item).text);
	}
	if (addresses > ADDRESSES_NAMED)
		rt_add_line(&job->gaps, "the peers at %s more are missing too.",
			    rt_counted(addresses - ADDRESSES_NAMED, "address").text);
	for (size_t i = 0; addresses == 1 && by_address.count > 1 && i < by_address.count; i++) {
		struct rt_failure *failure = (struct rt_failure *)by_address.item[i].item;

		rt_evidence(&failure->finding, "all %zu such failures have their peer at %s.",
			    by_address.count, peer_address(failure).text);
		rt_number_value(&failure->finding, "failures_with_this_peer", by_address.count);
	}
	if (member)
		list_missing_ranks(job, member);
}
