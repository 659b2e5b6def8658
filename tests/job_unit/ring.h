/* A job whose ranks each write to the next. Every third host's clock is right. */
#pragma once

#include "cluster.h"

#define MOST_RANKS 512

extern struct rank {
	struct process *process;
	struct qp to_next, to_previous;
} ranks[MOST_RANKS];

void start_ring(int size, int per_host);
/* What a launcher does to the ranks that are left. */
void kill_the_rest(int signal);
