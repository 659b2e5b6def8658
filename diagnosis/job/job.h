/* The diagnosis of a whole job: every process's engine, joined. */
#pragma once

#include "diagnosis/engine/failure.h"

struct rt_job {
	RT_LIST(struct rt_engine *) engines;
	RT_LIST(struct rt_failure *) findings; /* after rt_judge(): root causes, worst first */
	rt_lines gaps;
	size_t consequences;
	bool lacks_ranks;     /* one below the highest has no trace */
	bool has_cut_ranks;   /* the trace of one stops without an end */
	const char *only_job; /* if set, the loader keeps only the processes with this job id */
	bool whole; /* asks the loader for every object, and then says whether it kept them all */
	struct rt_joined *joined;
};

#define RT_EACH_PROCESS(engine, job)                                                     \
	for (struct rt_engine **at_ = (job)->engines.item, *engine;                      \
	     (job)->engines.count && at_ < (job)->engines.item + (job)->engines.count && \
	     ((engine) = *at_);                                                          \
	     at_++)
#define RT_EACH_QP(engine, qp, job)  \
	RT_EACH_PROCESS(engine, job) \
		RT_EACH_OBJECT(const struct rt_qp, qp, &(engine)->process, RT_KIND_QP)
#define RT_EACH_IN_JOB(engine, failure, job) \
	RT_EACH_PROCESS(engine, job)         \
		RT_EACH_FAILURE(failure, engine)

/*
 * Two events whose order is certain: one host's clock read `earlier` at the first, and another's
 * read `later` at the second.
 */
struct rt_order {
	bool known;
	int64_t earlier, later;
};

/* An order in each direction. Together they bound the difference between two clocks. */
struct rt_bounds {
	struct rt_order ours_first, theirs_first;
};

/* The other end of a connection. */
struct rt_peer {
	struct rt_engine *engine;	  /* NULL if it is not in the traces */
	const struct rt_process *process; /* the engine's */
	const struct rt_qp *qp;
	const struct rt_id *id;
	bool ambiguous; /* another process or connection fits nearly as well */
	bool one_clock;
	struct rt_bounds own, pooled; /* from this connection, and from all between the hosts */
	int64_t shift;		      /* the best guess at our clock minus theirs */
	int64_t wall_shift;	      /* the same, by the corrected wall clocks */
};

/* verdict.c. Call it once, after the last event. It joins the job if that has not been done. */
void rt_judge(struct rt_job *job);
void rt_job_release(struct rt_job *job);

/*
 * join.c. Pairs the ends of every connection, and corrects each process's wall_offset where the
 * handshakes show that its host's clock is wrong. A second call does nothing.
 */
void rt_join(struct rt_job *job);
/* Needs rt_join(). Either qp or id may be NULL. */
struct rt_peer rt_find_peer(const struct rt_job *job, const struct rt_engine *engine,
			    const struct rt_qp *qp, const struct rt_id *id);

/* fold.c: the failure that this one follows from or repeats, or else itself. */
struct rt_failure *rt_root_of(const struct rt_failure *failure);

/* clocks.c */
bool rt_same_kernel(const struct rt_process *a, const struct rt_process *b);
/* True only if the order is certain, whatever the hosts' clocks say. */
bool rt_peer_before(const struct rt_peer *peer, int64_t peer_time, int64_t our_time);
bool rt_peer_after(const struct rt_peer *peer, int64_t peer_time, int64_t our_time);
