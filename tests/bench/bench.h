/* What the benchmark programs share: a clock, and queues on the stand-in device. */
#ifndef BENCH_H
#define BENCH_H

#include <time.h>

#include "tests/host/rig.h"

static inline int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

#define CHAIN 16
#define MANY_QPS 1024

struct tally {
	uint64_t sends, receives, completions, empty_polls;
};

struct bed {
	struct rig rig;
	struct ibv_srq *srq;
	struct ibv_qp *qps[MANY_QPS];
	struct ibv_send_wr chain[CHAIN];
	struct ibv_sge sges[CHAIN];
	struct tally tally;
};

enum needs {
	ONE_QP,
	ALL_QPS,
	AN_SRQ,
	TWO_THREADS,
	A_FILLED_QP, /* another thread posted its first receive */
	A_SHARED_QP, /* another thread has used it before */
};

struct workload {
	const char *name;
	void (*run)(struct bed *bed, int rounds);
	enum needs needs;
	struct tally per_round;
};

/* workloads.c. The list ends with a NULL name. */
extern const struct workload workloads[];

#endif
