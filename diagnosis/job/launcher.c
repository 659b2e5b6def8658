/* When one rank dies, its launcher kills the rest, often before any of them sees an error. */
#include <signal.h>

#include "diagnosis/job/steps.h"

/* Signals that are sent to a whole job arrive within this of each other. */
#define TOGETHER_NS (500 * RT_NS_PER_MS)

#define REACTION_NS (5 * RT_NS_PER_SECOND) /* from a rank's end to the launcher's signal */

static bool has_status(const struct rt_process *process)
{
	return process->signal || process->exited;
}

static bool ended_badly(const struct rt_process *process)
{
	if (has_status(process))
		return process->signal || process->exit_status;
	/* Healthy programs, too, leave through _exit. */
	return rt_has_ended(process) && rt_open_qp(process) &&
	       (process->command_failed || !process->recorded_to_end);
}

static bool ended_alike(const struct rt_process *a, const struct rt_process *b)
{
	return a->signal == b->signal && a->exited == b->exited &&
	       (!a->exited || a->exit_status == b->exit_status);
}

static int64_t latest_end(const struct rt_process *process)
{
	return rt_ended_by(process) + process->wall_offset;
}

static int64_t earliest_end(const struct rt_process *process)
{
	return process->reaped_at ? latest_end(process) : process->last_time + process->wall_offset;
}

/* True if it ended too soon after the first to be the launcher's answer to that. */
static bool ended_with(const struct rt_process *process, const struct rt_process *first)
{
	return earliest_end(process) <= latest_end(first) + (has_status(first) ? TOGETHER_NS : 0);
}

/* The rank that ended first, or one that was killed outright at about that time. */
static struct rt_engine *first_to_go(const struct rt_job *run)
{
	struct rt_engine *first = NULL, *killed = NULL;

	RT_EACH_PROCESS(rank, run) {
		const struct rt_process *process = &rank->process;

		if (!ended_badly(process))
			continue;
		if (!first || latest_end(process) < latest_end(&first->process))
			first = rank;
		if ((process->signal == SIGKILL || rt_crashed(process)) &&
		    (!killed || latest_end(process) < latest_end(&killed->process)))
			killed = rank;
	}
	/*
	 * A launcher sends SIGKILL after SIGTERM, so a SIGKILL that follows another signal is no
	 * cause. But a rank can exit in answer to a kill before the kill itself is recorded.
	 */
	if (killed && ended_with(&killed->process, &first->process) &&
	    (!first->process.signal || rt_crashed(&killed->process)))
		return killed;
	return first;
}

/* Returns false if the job may just as well have been killed whole. */
static bool stands_out(const struct rt_job *run, const struct rt_process *first,
		       enum rt_confidence *confidence)
{
	size_t ranks = run->engines.count;
	size_t alike = 0, at_once = 0, later = 0; /* ended badly, compared with the first */
	size_t killed = 0;			  /* ended badly, and not through exit */
	size_t survivors = 0;			  /* were not ended by whatever ended the first */
	bool few_alike;

	RT_EACH_PROCESS(rank, run) {
		const struct rt_process *process = &rank->process;
		bool bad = ended_badly(process), with_it = ended_with(process, first);

		alike += bad && ended_alike(process, first);
		at_once += bad && with_it;
		later += bad && !with_it;
		killed += bad && !process->exited;
		survivors +=
			!with_it || (bad && has_status(process) && !ended_alike(process, first));
	}
	few_alike = alike == 1 || alike * 2 < ranks;
	*confidence = RT_LIKELY;
	if (ranks < 2)
		return false;
	if (rt_crashed(first) || (first->signal == SIGKILL && few_alike && survivors)) {
		*confidence = RT_CONFIRMED;
		return true;
	}
	if (first->exited)
		return few_alike && killed && !rt_was_told_to_end(first);
	if (first->signal == SIGKILL && alike * 2 < ranks)
		return true;
	return at_once * 2 < ranks && later;
}

/* MPI_Finalize closes the QPs. When a rank leaves without it, even with 0, mpirun ends the job. */
static struct rt_engine *left_unfinalized(const struct rt_job *run, const struct rt_process *killed)
{
	struct rt_engine *found = NULL;

	if (killed->exited || rt_crashed(killed))
		return NULL;
	RT_EACH_PROCESS(rank, run) {
		const struct rt_process *process = &rank->process;

		if (!process->exited || process->exit_status)
			continue;
		if (found || !rt_software(&process->host, "libmpi") || !rt_open_qp(process) ||
		    latest_end(process) > latest_end(killed) ||
		    latest_end(process) + REACTION_NS < earliest_end(killed))
			return NULL;
		found = rank;
	}
	return found;
}

/* An error that came first, and either stopped its own rank or held up the job. */
static struct rt_failure *earlier_error(const struct rt_job *run, const struct rt_process *first)
{
	struct rt_failure *earliest = NULL;

	RT_EACH_PROCESS(rank, run) {
		struct rt_failure *error = rt_last_error(rank);

		if (error && rt_wall_time(error) <= earliest_end(first) &&
		    (!earliest || rt_wall_time(error) < rt_wall_time(earliest)))
			earliest = error;
	}
	return earliest;
}

static struct rt_failure *open_death_of(const struct rt_engine *engine)
{
	return RT_FIND_FAILURE(each, engine,
			       each->finding.id == RT_CAUSE_PEER_EXITED && rt_is_open(each));
}

static void fold_the_rest(struct rt_job *job, const struct rt_job *run, struct rt_failure *root)
{
	RT_SCOPED rt_processes rest = { 0 };
	const struct rt_process *sample = NULL;
	bool alike = true;

	RT_EACH_PROCESS(rank, run) {
		const struct rt_process *process = &rank->process;
		struct rt_failure *death = open_death_of(rank);

		/* Programs abort when they lose a peer. Any other crash is a fault of its own. */
		if (rank == root->engine || !ended_badly(process) || rt_faulted(process))
			continue;
		if (death && root->finding.id == RT_CAUSE_PEER_EXITED &&
		    ended_alike(process, &root->engine->process) &&
		    ended_with(process, &root->engine->process))
			continue;
		if (death)
			rt_fold_under(death, root);
		sample = sample ?: process;
		alike &= ended_alike(process, sample);
		RT_KEEP(rest, process);
	}
	if (sample) {
		rt_number_value(&root->finding, "ranks_ended", rest.count);
		if (alike && sample->signal)
			rt_number_value(&root->finding, "ranks_ended_signal", sample->signal);
		rt_add_line(&root->finding.consequences, "the job ended: %s%s %s.",
			    rest.count > 1 && alike ? "each of " : "",
			    rt_processes_text(&rest).text,
			    alike ? rt_ending_text(sample).text : "failed or were killed");
	}
	job->consequences += rest.count;
}

static void judge_run(struct rt_job *job, const struct rt_job *run)
{
	struct rt_engine *first = first_to_go(run);
	enum rt_confidence confidence;
	struct rt_failure *root;

	if (!first)
		return;
	root = rt_last_error(first);
	/* A rank that waits for one that has failed is aborted by its watchdog. */
	if (!root && first->process.signal == SIGABRT)
		root = earlier_error(run, &first->process);
	root = root ?: open_death_of(first) ?: earlier_error(run, &first->process);
	if ((!root || root->finding.id == RT_CAUSE_PEER_EXITED) &&
	    stands_out(run, &first->process, &confidence)) {
		root = rt_reason_for_end(first, confidence);
		RT_EACH_PROCESS(rank, run)
			if (ended_alike(&rank->process, &first->process) &&
			    ended_badly(&rank->process) &&
			    ended_with(&rank->process, &first->process))
				rt_reason_for_end(rank, confidence);
	}
	if (!root && (first = left_unfinalized(run, &first->process)))
		root = rt_reason_for_end(first, RT_LIKELY);
	if (root)
		fold_the_rest(job, run, rt_root_of(root));
}

static void note_missing_traces(struct rt_job *job, const struct rt_job *run)
{
	RT_EACH_PROCESS(rank, run) {
		job->lacks_ranks |= (size_t)rank->process.start.rank >= run->engines.count;
		job->has_cut_ranks |= !rt_seen_to_its_end(&rank->process);
	}
}

/* A launcher can use one job id for several runs. Each is judged as a job of its own. */
void rt_find_dead_ranks(struct rt_job *job)
{
	RT_SCOPED rt_index ranks = { 0 };

	RT_EACH_PROCESS(engine, job) {
		const struct rt_process *process = &engine->process;

		if (process->start.rank >= 0)
			rt_enter(&ranks, rt_job_key(process),
				 process->first_time + process->wall_offset, engine, NULL);
	}
	rt_sort_index(&ranks);
	for (size_t next = 0; next < ranks.count;) {
		const struct rt_entry *first = &ranks.item[next];
		struct rt_job run = { 0 };
		int64_t over = latest_end(&first->engine->process);

		do {
			struct rt_engine *rank = ranks.item[next].engine;

			RT_KEEP(run.engines, rank);
			over = latest_end(&rank->process) > over ? latest_end(&rank->process)
								 : over;
		} while (++next < ranks.count && ranks.item[next].key == first->key &&
			 (int64_t)ranks.item[next].minor <= over);
		note_missing_traces(job, &run);
		judge_run(job, &run);
		free(run.engines.item);
	}
}
