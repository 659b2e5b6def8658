#include "tracepoints/launcher.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "tracepoints/event.h"

static const char *first_set(const char *const *names)
{
	for (; *names; names++) {
		const char *value = getenv(*names);

		if (value && *value)
			return value;
	}
	return "";
}

int rt_launcher_rank(void)
{
	/* Innermost launcher first: torchrun under srun sets both RANK and SLURM_PROCID. */
	static const char *const names[] = {
		"RANK",		  "OMPI_COMM_WORLD_RANK", "PMIX_RANK",
		"PMI_RANK",	  "MV2_COMM_WORLD_RANK",  "PALS_RANKID",
		"FLUX_TASK_RANK", "SLURM_PROCID",	  NULL
	};
	const char *text = first_set(names);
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

int64_t rt_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * RT_NS_PER_SECOND + now.tv_nsec;
}
