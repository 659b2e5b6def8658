/* `rdmatrace stats`: one pass gathers the figures, which become tables of JSON rows. */
#pragma once

#include "tools/commands/stats/histogram.h"
#include "tools/reader/reader.h"
#include "tools/reader/send_queue.h"

#define RT_OPCODES 32

struct rt_call_figures {
	uint64_t count, errors, nested, total, max;
};

struct rt_counts {
	uint64_t send_requests, recv_requests, send_completions, recv_completions;
	uint64_t failed_completions, flushed_completions, send_bytes, recv_bytes;
	uint64_t completions, empty_polls; /* a CQ's */
	uint64_t deepest_send, deepest_recv;
};

/* A CQ, an SRQ, or one connection of a QP. It outlives the object. */
struct rt_queue_figures {
	const struct rt_traced_process *process;
	const char *kind;
	uint32_t number;
	struct rt_counts counted, traced; /* by the snapshots, and from the `full` level's events */
	bool final;			  /* nothing can have happened after the last snapshot */
	bool unattributed;		  /* some completions did not say whose they were */
	bool direct; /* on the direct path, so its counts were read from memory */

	/* A QP's. */
	uint32_t qp_num;
	int32_t qp_type, transport;
	const struct rt_qp *modelled;
	struct rt_queue_figures *cqs[2], *srq;
	struct rt_send_queue send_queue;
	struct rt_histogram latency;
	bool after_reset;
	const struct rt_traced_process *peer;
	uint32_t peer_qp_num;

	uint64_t waiting_receives;
};

/* The QPs from one process to another. */
struct rt_pair_figures {
	const struct rt_traced_process *process, *peer;
	uint64_t qps;
	struct rt_counts counts;
	bool exact, traced, depth_known;
};

enum rt_phase {
	RT_PHASE_ADDRESS,
	RT_PHASE_ROUTE,
	RT_PHASE_CONNECT,
	RT_PHASE_PREPARE,
	RT_PHASE_ACCEPT,
	RT_PHASE_RTR,
	RT_PHASE_RTS,
	RT_PHASE_COUNT,
};

/* Objects of one kind, from one stack, that were never destroyed. */
struct rt_leak {
	const char *kind, *site;
	enum rt_event_type call;
	bool certain;
	uint64_t count, bytes, processes;
	const struct rt_traced_process *first, *last;
	const char *callers;
	const struct rt_engine *engine; /* of one of them */
	struct rt_site made;
};

struct rt_pinned {
	const struct rt_traced_process *process;
	uint64_t peak, regions, at_end;
	int64_t time;
};

/* Kept in the `data` of an object's label. */
struct rt_object_figures {
	struct rt_queue_figures *queue;
	enum rt_phase phase;
	int64_t phase_began; /* 0 between phases */
};

struct rt_stats {
	struct rt_reader reader;
	struct rt_call_figures calls[RT_EV_COUNT];
	GPtrArray *qps, *cqs, *srqs, *pairs, *leaks;
	GHashTable *leaks_by_place;
	struct rt_pinned *pinned; /* by process */
	struct rt_histogram phases[RT_PHASE_COUNT], latencies[RT_OPCODES];
};

struct rt_object_figures *rt_figures_of(struct rt_label *label);

/* queues.c */
void rt_count_traffic(struct rt_stats *stats, struct rt_traced_process *process,
		      const struct rt_event *event);
/* Finds the peers, and adds up the pairs. */
void rt_finish_traffic(struct rt_stats *stats);
/* The larger of the snapshots' and the events' counts. A QP has the empty polls of its CQs. */
struct rt_counts rt_counts_of(const struct rt_queue_figures *queue);
void rt_add_counts(struct rt_counts *sum, const struct rt_counts *counts);
bool rt_is_exact(const struct rt_queue_figures *queue);
/* True if the trace has every request and completion, so that depths and latencies are right. */
bool rt_is_fully_traced(const struct rt_queue_figures *queue);
bool rt_knows_depth(const struct rt_queue_figures *queue);
void rt_free_queue_figures(void *queue);

/* resources.c */
extern const struct rt_phase_name {
	const char *key, *meaning;
} rt_phase_names[RT_PHASE_COUNT];
void rt_time_phases(struct rt_stats *stats, struct rt_traced_process *process,
		    const struct rt_event *event);
void rt_watch_pinned(struct rt_stats *stats, const struct rt_traced_process *process, int64_t time);
void rt_find_leaks(void *stats, struct rt_traced_process *process);

/* pace.c. Each pair gives a table its items and its rows. */
GPtrArray *rt_rates(struct rt_stats *stats);
json_object *rt_rate_row(const struct rt_stats *stats, const void *item);
GPtrArray *rt_sampled_qps(struct rt_stats *stats);
json_object *rt_sampled_row(const struct rt_stats *stats, const void *item);
GPtrArray *rt_risen_counters(struct rt_stats *stats);
json_object *rt_counter_row(const struct rt_stats *stats, const void *item);

/* tables.c */
enum rt_format {
	RT_AS_TEXT,
	RT_AS_NUMBER,
	RT_AS_COUNT, /* a lower bound unless the row is `exact` */
	RT_AS_BYTES, /* likewise */
	RT_AS_DEPTH, /* a lower bound unless the row has `depth_exact` */
	RT_AS_SIZE,
	RT_AS_DURATION,
	RT_AS_SECONDS,
	RT_AS_HEX,
	RT_AS_PROCESS, /* from host, pid and rank, below the key if there is one */
};

struct rt_column {
	const char *heading, *key;
	enum rt_format format;
};

struct rt_table {
	const char *key, *title;
	const struct rt_column *columns; /* up to one with no heading */
	/* In the order to print. The caller drops the reference. */
	GPtrArray *(*items)(struct rt_stats *stats);
	json_object *(*row)(const struct rt_stats *stats, const void *item);
	bool never_cut;
};

extern const struct rt_table rt_stats_tables[]; /* up to one with no key */
json_object *rt_stats_totals(const struct rt_stats *stats);

/* print.c */
void rt_print_stats_text(struct rt_stats *stats, guint most_rows);
void rt_print_stats_json(struct rt_stats *stats);
