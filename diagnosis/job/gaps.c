/* What the traces cannot show, and what to record next time. */
#include "diagnosis/job/rules.h"

#define ADDRESSES_NAMED 5
#define RANKS_NAMED 8
#define SILENT_SECONDS 10

static const char *const blind_spots[] = {
	[RT_BLIND_DIRECT_QUEUES] = "drives queue memory directly, so those requests and "
				   "completions bypass verbs and are not seen. "
				   "With UCX, UCX_TLS=rc_verbs,ud_verbs,self,sm makes them "
				   "visible; with libfabric on EFA, FI_EFA_USE_DATA_PATH_DIRECT=0; "
				   "with NVSHMEM, NVSHMEM_IB_ENABLE_IBGDA=0",
	[RT_BLIND_DEVX] = "makes objects through DEVX, which bypasses verbs, so they and their "
			  "traffic are not seen. "
			  "With UCX, UCX_IB_MLX5_DEVX=n and UCX_TLS=rc_verbs,ud_verbs,self,sm make "
			  "them visible; queues driven by a GPU stay invisible",
	[RT_BLIND_FOREIGN_KEYS] = "makes memory keys outside verbs, so a key that is not in the "
				  "trace may still be valid",
	[RT_BLIND_DRIVER_REQUESTS] = "builds requests with its provider's own calls, so "
				     "completions cannot always be tied to requests",
	[RT_BLIND_OUT_OF_MEMORY] = "left the tracer without memory, so it recorded less",
};

static bool began_late(const struct rt_process *process, unsigned int unused)
{
	(void)unused;
	return !process->started;
}

static bool lost_events(const struct rt_process *process, unsigned int unused)
{
	(void)unused;
	return process->started && process->lost_events;
}

/* A traced process has a heartbeat each second, until it ends. */
static bool fell_silent(const struct rt_process *process, unsigned int seconds)
{
	return process->reaped_at - process->last_time > seconds * RT_NS_PER_SECOND &&
	       process->started && process->reaped_at;
}

static bool is_running(const struct rt_process *process, unsigned int unused)
{
	(void)unused;
	return process->still_recording && !rt_has_ended(process);
}

static bool outlived_recording(const struct rt_process *process, unsigned int unused)
{
	(void)unused;
	return !process->still_recording && !rt_has_ended(process);
}

static bool has_level(const struct rt_process *process, unsigned int level)
{
	return process->started && process->start.level == (int)level;
}

static bool has_blind_spot(const struct rt_process *process, unsigned int spot)
{
	return process->blind_spots >> spot & 1;
}

/* Returns how many pass the test, and names them. */
static size_t find(const struct rt_job *job, bool (*test)(const struct rt_process *, unsigned int),
		   unsigned int argument, struct rt_text *who)
{
	rt_processes found = { 0 };

	RT_EACH_PROCESS(engine, job)
		if (test(&engine->process, argument))
			RT_KEEP(found, &engine->process);
	*who = rt_processes_text(&found);
	free(found.item);
	return found.count;
}

void rt_list_gaps(struct rt_job *job)
{
	uint64_t lost = 0;
	struct rt_text who;

	RT_EACH_PROCESS(engine, job)
		lost += lost_events(&engine->process, 0) ? engine->process.lost_events : 0;
	if (find(job, began_late, 0, &who))
		rt_add_line(&job->gaps,
			    "the trace of %s began late, so what it set up earlier is unknown. "
			    "Start recording before the program.",
			    who.text);
	if (find(job, lost_events, 0, &who))
		rt_add_line(&job->gaps,
			    "%s of %s %s missing, so nothing is concluded from their absence. "
			    "Record to a faster disk, or at a lower level.",
			    rt_counted(lost, "event").text, who.text, lost == 1 ? "is" : "are");
	if (find(job, fell_silent, SILENT_SECONDS, &who))
		rt_add_line(&job->gaps,
			    "the events of %s stop more than %d s before its end: it was "
			    "suspended, it ran another program, or LTTng dropped it as too slow "
			    "(raise LTTNG_APP_SOCKET_TIMEOUT for lttng-sessiond).",
			    who.text, SILENT_SECONDS);
	if (find(job, outlived_recording, 0, &who))
		rt_add_line(&job->gaps,
			    "the command that started %s ended first, and the recording with it. "
			    "Keep the program in the foreground, or wait for it.",
			    who.text);
	if (find(job, is_running, 0, &who))
		rt_add_line(&job->gaps,
			    "the trace of %s is still being written, and may lack the last few "
			    "seconds.",
			    who.text);
	if (find(job, has_level, RT_LEVEL_CONTROL, &who))
		rt_add_line(&job->gaps,
			    "requests and completions were not seen in %s, recorded at the "
			    "`control` level. Record at `errors` to see them.",
			    who.text);
	for (unsigned int spot = 0; spot < RT_COUNT(blind_spots); spot++) {
		size_t count = find(job, has_blind_spot, spot, &who);

		if (count)
			rt_add_line(&job->gaps, "%s%s %s.", count > 1 ? "each of " : "", who.text,
				    blind_spots[spot]);
	}
}

static struct rt_text peer_address(const struct rt_failure *failure)
{
	const struct rt_qp *qp = rt_failed_qp(failure);

	if (failure->peer.addr.text[0] || !qp)
		return rt_format("%s", failure->peer.addr.text);
	return rt_destination_text(&failure->engine->process, qp);
}

/* Ranks count from 0, so a hole shows. A job's last ranks can be missing unseen. */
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

/* Failures whose peer is missing, told by the peer's address. */
void rt_list_missing_peers(struct rt_job *job, const rt_failures *lonely)
{
	rt_index by_address = { 0 };
	size_t addresses = 0;

	RT_EACH_ITEM(failure, *lonely)
		RT_KEEP(by_address,
			(struct rt_entry){ rt_mix_text(0, peer_address(*failure).text),
					   by_address.count, (*failure)->engine, *failure });
	rt_sort_index(&by_address);
	for (size_t i = 0; i < by_address.count; addresses++) {
		const struct rt_entry *first = &by_address.item[i];
		rt_processes who = { 0 };

		RT_EACH_MATCH(entry, &by_address, first->key)
			RT_KEEP(who, &entry->engine->process);
		i += who.count;
		if (addresses < ADDRESSES_NAMED)
			rt_add_line(&job->gaps,
				    "no trace of the peer of %s, at %s, was found. Record both "
				    "sides, and give `report` both folders.",
				    rt_processes_text(&who).text, peer_address(first->item).text);
		free(who.item);
	}
	if (addresses > ADDRESSES_NAMED)
		rt_add_line(&job->gaps, "the peers at %s more are missing too.",
			    rt_counted(addresses - ADDRESSES_NAMED, "address").text);
	for (size_t i = 0; addresses == 1 && lonely->count > 1 && i < lonely->count; i++)
		rt_evidence(&lonely->item[i]->finding,
			    "all %zu such failures have their peer at %s.", lonely->count,
			    peer_address(lonely->item[i]).text);
	if (lonely->count)
		list_missing_ranks(job, &lonely->item[0]->engine->process);
	free(by_address.item);
}
