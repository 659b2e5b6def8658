/* Merges inputs that are each in order of time: the streams of a trace, or the traces of a job. */
#pragma once

#include <glib.h>

#include "diagnosis/job/index.h"

/* The first member of every input. It describes the input's current item. */
struct rt_merge_key {
	int64_t time;
	uint64_t tiebreak;
};

struct rt_merge {
	/* Moves an input to its next item and updates its key. Returns false at the input's end. */
	bool (*advance)(void *data, void *input);
	void *data;

	struct rt_merge_key *current;
	GSequence *waiting; /* the other inputs, sorted */
	int64_t next_time;  /* of the first of those */
};

/* The input must already be at its first item. Add them all before taking any. */
void rt_merge_add(struct rt_merge *merge, void *input);
/* Returns the input whose item comes next, or NULL when all have ended. */
void *rt_merge_next(struct rt_merge *merge);
void rt_merge_release(struct rt_merge *merge);
