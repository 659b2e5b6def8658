#include "tracepoints/launcher.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>
#include <string.h>
#include <stdbool.h>

#include "base/clock.h"

static const char *first_set(const char *const *names)
{
	for (; *names; names++) {
		const char *value = getenv(*names);

		/* torchrun's run id is "none" unless it is given one. */
		if (value && *value && strcmp(value, "none") != 0)
			return value;
	}
	return "";
}

int rt_launcher_rank(void)
{
	static const char *const names[] = { "OMPI_COMM_WORLD_RANK",
					     "PMIX_RANK",
					     "PMI_RANK",
					     "MV2_COMM_WORLD_RANK",
					     "PALS_RANKID",
					     "FLUX_TASK_RANK",
					     "RANK",
					     "SLURM_PROCID",
					     NULL };
	/*
	 * The innermost launcher counts. torchrun and its like, which run under the others, set
	 * both RANK and LOCAL_RANK. A RANK by itself can be that of a whole pod, in which mpirun
	 * runs.
	 */
	bool under_torchrun = getenv("LOCAL_RANK") || getenv("TORCHELASTIC_RUN_ID");
	const char *text = (under_torchrun ? getenv("RANK") : NULL) ?: first_set(names);
	char *end;
	long rank = strtol(text, &end, 10);

	return end == text || *end || rank < 0 || rank > INT_MAX ? -1 : (int)rank;
}

const char *rt_launcher_job_id(void)
{
	static const char *const names[] = { "PMIX_NAMESPACE",	    "OMPI_MCA_ess_base_jobid",
					     "TORCHELASTIC_RUN_ID", "SLURM_JOB_ID",
					     "PBS_JOBID",	    "LSB_JOBID",
					     "FLUX_JOB_ID",	    NULL };

	return first_set(names);
}

uint64_t rt_random_id(void)
{
	uint64_t id = 0;

	if (getrandom(&id, sizeof(id), GRND_NONBLOCK) != sizeof(id)) {
		struct timespec wall;

		clock_gettime(CLOCK_REALTIME, &wall);
		id = (uint64_t)getpid() << 40 ^ (uint64_t)wall.tv_nsec << 20 ^ (uint64_t)rt_now();
	}
	return id ?: 1;
}
