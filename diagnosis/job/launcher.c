/* When one rank dies, its launcher kills the rest, often before any of them sees an error. */
#include <signal.h>

#include "diagnosis/job/rules.h"

/* Signals that are sent to a whole job arrive within this of each other. */
#define TOGETHER_NS (500 * RT_NS_PER_MS)

#define REACTION_NS (5 * RT_NS_PER_SECOND) /* from a rank's end to the launcher's signal */
#define SIGNAL_STATUS 128

/* The ranks of one run. */
struct run {
	const struct rt_entry *first, *end;
};

#define EACH_RANK(rank, run) \
	for (const struct rt_entry *rank = (run)->first; (rank) < (run)->end; (rank)++)

static bool is_known(const struct rt_process *process)
{
	return process->signal || process->exited;
}

static bool ended_badly(const struct rt_process *process)
{
	if (is_known(process))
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
	return earliest_end(process) <= latest_end(first) + (is_known(first) ? TOGETHER_NS : 0);
}

/* The rank that ended first, or one that was killed outright at about that time. */
static struct rt_engine *first_to_go(const struct run *run)
{
	struct rt_engine *first = NULL, *killed = NULL;

	EACH_RANK(rank, run) {
		const struct rt_process *process = &rank->engine->process;

		if (!ended_badly(process))
			continue;
		if (!first || latest_end(process) < latest_end(&first->process))
			first = rank->engine;
		if ((process->signal == SIGKILL || rt_crashed(process)) &&
		    (!killed || latest_end(process) < latest_end(&killed->process)))
			killed = rank->engine;
	}
	/* A launcher follows SIGTERM with SIGKILL, but a rank's own exit can beat the news. */
	if (killed && ended_with(&killed->process, &first->process) &&
	    (!first->process.signal || rt_crashed(&killed->process)))
		return killed;
	return first;
}

struct census {
	size_t ranks, alike, with_it;
	size_t killed, later, survivors;
};

static struct census count_endings(const struct run *run, const struct rt_process *first)
{
	struct census census = { 0 };

	EACH_RANK(rank, run) {
		const struct rt_process *process = &rank->engine->process;
		bool bad = ended_badly(process), with_it = ended_with(process, first);

		census.ranks++;
		census.alike += bad && ended_alike(process, first);
		census.with_it += bad && with_it;
		census.later += bad && !with_it;
		census.killed += bad && !process->exited;
		census.survivors +=
			!with_it || (bad && is_known(process) && !ended_alike(process, first));
	}
	return census;
}

/* Returns false if the job may just as well have been killed whole. */
static bool stands_out(const struct run *run, const struct rt_process *first,
		       enum rt_confidence *confidence)
{
	struct census census = count_endings(run, first);
	bool few_alike = census.alike == 1 || census.alike * 2 < census.ranks;

	*confidence = RT_LIKELY;
	if (census.ranks < 2)
		return false;
	if (rt_crashed(first) || (first->signal == SIGKILL && few_alike && census.survivors)) {
		*confidence = RT_CONFIRMED;
		return true;
	}
	/* A handler, or a shell, passes on a signal as this plus its number. */
	if (first->exited)
		return few_alike && census.killed &&
		       first->exit_status != SIGNAL_STATUS + SIGTERM &&
		       first->exit_status != SIGNAL_STATUS + SIGINT;
	if (first->signal == SIGKILL && census.alike * 2 < census.ranks)
		return true;
	return census.with_it * 2 < census.ranks && census.later;
}

/* MPI_Finalize closes the QPs. When a rank leaves without it, even with 0, mpirun ends the job. */
static struct rt_engine *left_unfinalized(const struct run *run, const struct rt_process *killed)
{
	struct rt_engine *found = NULL;

	if (killed->exited || rt_crashed(killed))
		return NULL;
	EACH_RANK(rank, run) {
		const struct rt_process *process = &rank->engine->process;

		if (!process->exited || process->exit_status)
			continue;
		if (found || !rt_software(&process->host, "libmpi") || !rt_open_qp(process) ||
		    latest_end(process) > latest_end(killed) ||
		    latest_end(process) + REACTION_NS < earliest_end(killed))
			return NULL;
		found = rank->engine;
	}
	return found;
}

/* An error that came first, and either stopped its own rank or held up the job. */
static struct rt_failure *earlier_error(const struct run *run, const struct rt_process *first)
{
	struct rt_failure *earliest = NULL;

	EACH_RANK(rank, run) {
		struct rt_failure *error = rt_last_error(rank->engine);

		if (error && rt_wall_time(error) <= earliest_end(first) &&
		    (!earliest || rt_wall_time(error) < rt_wall_time(earliest)))
			earliest = error;
	}
	return earliest;
}

static struct rt_failure *death_in(const struct rt_engine *engine)
{
	RT_EACH_FAILURE(failure, engine)
		if (rt_is_open(failure) && failure->finding.id == RT_CAUSE_PEER_EXITED)
			return failure;
	return NULL;
}

static void fold_the_rest(struct rt_job *job, const struct run *run, struct rt_failure *root)
{
	rt_processes rest = { 0 };
	const struct rt_process *sample = NULL;
	bool alike = true;

	EACH_RANK(rank, run) {
		const struct rt_process *process = &rank->engine->process;
		struct rt_failure *death = death_in(rank->engine);
		/* Programs abort when they lose a peer. Any other crash is a fault of its own. */
		bool independent = rt_crashed(process) && process->signal != SIGABRT;

		if (rank->engine == root->engine || !ended_badly(process) || independent)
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
	if (sample)
		rt_add_line(&root->finding.consequences, "the job ended: %s%s %s.",
			    rest.count > 1 && alike ? "each of " : "",
			    rt_processes_text(&rest).text,
			    alike ? rt_ending_text(sample).text : "failed or were killed");
	job->consequences += rest.count;
	free(rest.item);
}

static void judge_run(struct rt_job *job, const struct run *run)
{
	struct rt_engine *first = first_to_go(run);
	enum rt_confidence confidence;
	struct rt_failure *root;

	if (!first)
		return;
	root = rt_last_error(first) ?: death_in(first) ?: earlier_error(run, &first->process);
	if ((!root || root->finding.id == RT_CAUSE_PEER_EXITED) &&
	    stands_out(run, &first->process, &confidence)) {
		root = rt_reason_for_end(first, confidence);
		EACH_RANK(rank, run)
			if (ended_alike(&rank->engine->process, &first->process) &&
			    ended_badly(&rank->engine->process) &&
			    ended_with(&rank->engine->process, &first->process))
				rt_reason_for_end(rank->engine, confidence);
	}
	if (!root && (first = left_unfinalized(run, &first->process)))
		root = rt_reason_for_end(first, RT_LIKELY);
	if (root)
		fold_the_rest(job, run, rt_root_of(root));
}

/* A launcher can use one job id for several runs, one after another. */
void rt_find_dead_ranks(struct rt_job *job)
{
	rt_index ranks = { 0 };

	RT_EACH_PROCESS(engine, job) {
		const struct rt_process *process = &engine->process;
		const char *id = process->start.job_id.text;

		if (process->start.rank >= 0)
			RT_KEEP(ranks,
				(struct rt_entry){ *id ? rt_mix_text(0, id) : process->run,
						   process->first_time + process->wall_offset,
						   engine, NULL });
	}
	rt_sort_index(&ranks);
	for (size_t first = 0, next; first < ranks.count; first = next) {
		int64_t over = latest_end(&ranks.item[first].engine->process);

		for (next = first + 1;
		     next < ranks.count && ranks.item[next].key == ranks.item[first].key &&
		     (int64_t)ranks.item[next].minor <= over;
		     next++)
			if (latest_end(&ranks.item[next].engine->process) > over)
				over = latest_end(&ranks.item[next].engine->process);
		judge_run(job, &(struct run){ &ranks.item[first], &ranks.item[next] });
	}
	free(ranks.item);
}
