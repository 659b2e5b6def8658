/*
 * Chooses what to keep of a job whose model would not fit in memory. A connection is kept or
 * dropped at both ends, and only one whose ends name each other and on which nothing failed can be
 * dropped. Of those it keeps:
 *
 * - the first thousand of each kind, so that the rules see every combination of settings;
 * - enough to link all hosts, so that their clocks can be compared;
 * - all those of each process that stands out, the rarest first and with their hosts, up to a
 * limit.
 */
#pragma once

#include "tools/reader/store.h"

/* Smaller jobs are kept whole. */
#define RT_QPS_KEPT_WHOLE 32768

struct rt_reduction;

/* NULL if a worker died, and the job must be kept whole. */
struct rt_reduction *rt_plan_reduction(const struct rt_store *store, struct rt_progress *progress,
				       rt_lines *gaps);
/* For the store's process at this index, once it has been replayed. */
void rt_reduce(const struct rt_reduction *reduction, size_t index, struct rt_process *process);
void rt_reduction_free(struct rt_reduction *reduction);
