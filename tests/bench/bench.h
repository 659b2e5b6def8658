/* What the benchmark programs share: a clock, and queues on the stand-in device. */
#pragma once

#include "tests/bench/clock.h"
#include "tests/host/rig.h"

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
