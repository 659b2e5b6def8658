/* The two ends of a connection, and the hops between them: messages that are drawn as arrows. */
#pragma once

#include "diagnosis/engine/failure.h"
#include "diagnosis/job/job.h"

#define RT_MOST_HOPS 4

/* Either of qp and id can be NULL. */
struct rt_end {
	const struct rt_engine *engine;
	const struct rt_qp *qp;
	const struct rt_id *id;
};

struct rt_hop {
	const char *what;
	const struct rt_stamp *sent, *received;
};

/* Its engine is NULL if the other end is not in the traces. */
struct rt_end rt_other_end(const struct rt_job *job, struct rt_end end);
struct rt_end rt_end_of_qp(const struct rt_engine *engine, const struct rt_qp *qp);
struct rt_end rt_end_of_failure(const struct rt_failure *failure);
/* Lists the hops in one direction, and returns how many there are. */
size_t rt_list_hops(struct rt_end from, struct rt_end to, struct rt_hop hops[RT_MOST_HOPS]);
