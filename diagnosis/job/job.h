/* The diagnosis of a whole job: every process's engine, joined. */
#ifndef RT_JOB_H
#define RT_JOB_H

#include "diagnosis/rules/rules.h"

struct rt_job {
	RT_LIST(struct rt_engine *) engines;
	RT_LIST(struct rt_failure *) findings; /* after rt_judge(): root causes, worst first */
	rt_lines gaps;
	size_t consequences;
	const char
		*only_job; /* if set, the loader keeps only processes with this launcher's job id */
	bool whole; /* asks the loader for every object, and not only what a failure implicates */
};

#define RT_EACH_PROCESS(engine, job)                                                     \
	for (struct rt_engine **at_ = (job)->engines.item, *engine;                      \
	     (job)->engines.count && at_ < (job)->engines.item + (job)->engines.count && \
	     ((engine) = *at_);                                                          \
	     at_++)

/* The other end of a connection. */
struct rt_peer {
	struct rt_engine *engine; /* NULL if it is not in the traces */
	const struct rt_qp *qp;
	const struct rt_id *id;
	bool ambiguous; /* another fits nearly as well */
	/* Its clock minus ours is within these bounds, which were taken at our time `measured`. */
	int64_t min_offset, max_offset, measured;
};

/* verdict.c. Call it once, after the last event. */
void rt_judge(struct rt_job *job);
void rt_job_release(struct rt_job *job);

/* join.c */
struct rt_peer rt_find_peer(const struct rt_job *job, const struct rt_engine *engine,
			    const struct rt_qp *qp, const struct rt_id *id);
bool rt_same_kernel(const struct rt_process *a, const struct rt_process *b);
/* True only if the order is certain, whatever the hosts' clocks say. */
bool rt_peer_before(const struct rt_peer *peer, int64_t peer_time, int64_t our_time);
bool rt_peer_after(const struct rt_peer *peer, int64_t peer_time, int64_t our_time);

/* The rules that need the peer's trace. They replace or add to what the process concluded alone. */
bool rt_check_remote_access(struct rt_failure *failure, const struct rt_peer *peer, bool refused);
bool rt_check_responder_qp(struct rt_failure *failure, const struct rt_peer *peer);
void rt_add_peer_depths(struct rt_failure *failure, const struct rt_peer *peer);
void rt_add_listeners(const struct rt_job *job, struct rt_failure *failure);

/* gaps.c */
void rt_list_gaps(struct rt_job *job);

#endif
