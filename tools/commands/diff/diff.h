/* `rdmatrace diff`: each run becomes a profile, and the two are compared. */
#pragma once

#include "diagnosis/job/traits.h"
#include "tools/reader/reader.h"

/* What is compared of one process. All texts are interned. */
struct rt_profile {
	const char *key; /* its rank, or its command and its place among those that have that */
	const char *command;
	int32_t rank;
	int64_t began;
	GArray *traits; /* of struct rt_trait, each name once */
	GArray *calls;	/* of struct rt_call_text */
	const char *end;
	struct rt_ev_throughput totals;
	uint64_t latency_sum, latency_count;
	uint64_t counted[RT_COUNTER_TRAFFIC];
};

struct rt_trait {
	enum rt_trait_kind kind;
	const char *name, *value;
};

struct rt_call_text {
	const char *call, *site;
};

struct rt_run_profile {
	GPtrArray *processes;
	GHashTable *by_key;
	GPtrArray *findings; /* of struct rt_finding_text, worst first */
	rt_lines gaps;
};

struct rt_finding_text {
	const char *id, *text;
};

/* profile.c. Returns false after saying what is wrong. Release it either way. */
bool rt_profile_run(char *folder, struct rt_run_profile *run);
void rt_release_run_profile(struct rt_run_profile *run);

/* The most telling comes first. */
enum rt_difference_kind {
	RT_DIFFERS_FINDING,
	RT_DIFFERS_HOST,
	RT_DIFFERS_VARIABLE,
	RT_DIFFERS_QP,
	RT_DIFFERS_PROCESS,
	RT_DIFFERS_RATE,
	RT_DIFFERS_COUNTER,
	RT_DIFFERS_CALL,
};

struct rt_difference {
	enum rt_difference_kind kind;
	const char *name, *good, *bad; /* a value is NULL where that run has no such thing */
	GPtrArray *processes;	       /* the keys of those that differ so */
};

/* compare.c. Of struct rt_difference, in order. */
GPtrArray *rt_compare_runs(const struct rt_run_profile *good, const struct rt_run_profile *bad);
