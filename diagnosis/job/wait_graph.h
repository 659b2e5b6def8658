/* Who waited for whom, at one moment, among the processes that belong together. */
#pragma once

#include "diagnosis/job/facts.h"

enum rt_stance {
	RT_WORKS, /* its queues moved, or nothing is known of it */
	RT_WAITS,
	RT_AWAY, /* its queues stood still, and it did not wait on them */
	RT_GONE,
};

struct rt_party {
	struct rt_engine *engine;
	enum rt_stance stance;
	const struct rt_spell *spell; /* NULL if it worked, was gone, or left no events */
	bool is_awaited;	      /* through a connection */
	/* The next step towards what holds it up, once that is known. */
	struct rt_party *awaits;
	const struct rt_qp *through;
	unsigned int hops;
	bool is_culprit;
};

/* One party waits on a CQ on which this connection could complete something. */
struct rt_wait_edge {
	struct rt_party *from, *to;
	const struct rt_qp *qp, *peer_qp;
};

struct rt_wait_graph {
	const struct rt_job *job;
	RT_LIST(struct rt_party) parties;   /* the first is the one whose wait ended first */
	RT_LIST(struct rt_wait_edge) edges; /* in the order of `from` */
	int64_t wall;			    /* the moment */
	bool incomplete;		    /* a rank, or a peer that is waited for, has no trace */
};

/* wait_graph.c */
/* The wait that a process never saw the end of, if it lasted long enough to be a hang. */
const struct rt_spell *rt_fruitless_wait(const struct rt_process *process);
/* `ranks` indexes the job's ranks by rt_job_key(). `taken` has the engines that are in a graph. */
struct rt_wait_graph rt_wait_graph_of(const struct rt_job *job, struct rt_engine *first,
				      const rt_index *ranks, struct rt_map *taken);
/* Points each waiting party along the shortest way to a culprit. */
void rt_follow_waits(struct rt_wait_graph *graph);
/* Makes the members of one cycle the culprits. Returns one of them, or NULL. */
struct rt_party *rt_find_cycle(struct rt_wait_graph *graph);
void rt_wait_graph_release(struct rt_wait_graph *graph);

/* expectations.c. An idle process looks just like one that waits, so a hang needs such a sign. */
/* True for an end by which a program says that it has waited too long. */
bool rt_timed_itself_out(const struct rt_process *process);
bool rt_expects_absent(const struct rt_wait_graph *graph);
bool rt_expects_gone(const struct rt_wait_graph *graph, const struct rt_party *gone);
bool rt_expects_each_other(const struct rt_wait_graph *graph);
/* True if the process asked this connection's peer for something, and has had no answer. */
bool rt_awaits_reply(const struct rt_process *process, const struct rt_qp *qp);

/* hang_findings.c. Each makes its finding, and folds the other parties' waits under it. */
void rt_blame_absent(struct rt_wait_graph *graph, enum rt_confidence confidence);
void rt_blame_cycle(struct rt_wait_graph *graph, struct rt_party *first);
void rt_blame_failure(struct rt_wait_graph *graph, struct rt_failure *root, bool all_expect);
/* For those that timed out, when nothing shows why. */
void rt_report_time_outs(struct rt_wait_graph *graph);
