/* A summary of a process, which is all that reduce.c needs to choose the connections to keep. */
#pragma once

#include <glib.h>

#include "diagnosis/engine/engine.h"

struct rt_qp_outline {
	uint64_t key;  /* the same at both ends of a connection; 0 if it was never connected */
	uint64_t kind; /* the same for QPs that were set up, used and closed alike */
	uint32_t source, destination; /* hashes of its addresses */
	uint32_t sq_psn, rq_psn;
	bool side;	  /* differs between the two ends of a connection */
	bool had_failure; /* something failed on it */
	bool shared;	  /* it can have many peers */
};

struct rt_outline {
	uint64_t kernel, launch;
	uint64_t symptoms; /* the same for processes that went wrong alike; 0 if nothing did */
	int64_t ended_at;  /* its first failure or its last event, by the wall clock */
	uint32_t pid, qp_count;
	struct rt_qp_outline qps[]; /* oldest first */
};

GBytes *rt_outline(const struct rt_engine *engine);
