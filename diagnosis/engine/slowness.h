/* What the rules about slowness share. Each makes a warning that states its cost. */
#pragma once

#include "diagnosis/engine/engine.h"

/* A cause is named only if it took this percentage of the run. */
#define RT_LARGE_SHARE 20

struct rt_other_end {
	const struct rt_process *process; /* NULL if it is not known */
	const struct rt_qp *qp;
};

struct rt_peer_finder {
	struct rt_other_end (*find)(const struct rt_peer_finder *finder,
				    const struct rt_engine *engine, const struct rt_qp *qp);
	uint32_t usual_mbps; /* the rate of most of the job's ports, or 0 */
};

/*
 * Returns the process's finding with this id, ready to be concluded and then given to
 * rt_end_slowness(); or NULL if the cost is small or the run short. The QP can be NULL.
 */
struct rt_failure *rt_begin_slowness(struct rt_engine *engine, enum rt_cause id,
				     const struct rt_qp *qp, uint64_t cost_ms);
void rt_end_slowness(struct rt_failure *failure);
/* The advice that suits the middleware which the process has loaded. */
struct rt_advice {
	const char *verbs, *nccl, *ucx, *libfabric;
};
const char *rt_advice_for(const struct rt_process *process, struct rt_advice advice);
