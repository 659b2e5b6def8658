/* The little that the choice of connections to keep needs to know of a process. */
#ifndef RT_OUTLINE_H
#define RT_OUTLINE_H

#include <glib.h>

#include "diagnosis/engine.h"

struct rt_qp_outline {
	uint64_t key;  /* the same at both ends of a connection; 0 if it was never connected */
	uint64_t kind; /* the same for QPs that were set up, used and closed alike */
	uint32_t source, destination; /* hashes of its addresses */
	uint32_t sq_psn, rq_psn;
	bool side;
	bool troubled; /* something failed on it */
	bool shared;   /* it can have many peers */
};

struct rt_outline {
	uint64_t kernel, launch;
	uint64_t signs;	  /* the same for processes that went wrong alike; 0 if nothing did */
	int64_t ended_at; /* its first failure or its last event, by the wall clock */
	uint32_t pid, qp_count;
	struct rt_qp_outline qps[]; /* oldest first */
};

GBytes *rt_outline(const struct rt_engine *engine);

#endif
