/* Read depths, for the rules that compare both ends of a connection. */
#pragma once

#include "diagnosis/engine/engine.h"

/* What a side of a connection passed, with the defaults filled in. */
struct rt_depths rt_depths_asked(const struct rt_process *process, const struct rt_id *id);
/* initiator_depth is the QP's max_rd_atomic, and responder_resources its max_dest_rd_atomic. */
struct rt_depths rt_depths_in_effect(const struct rt_process *process, const struct rt_qp *qp);
void rt_state_depths(struct rt_finding *finding, const struct rt_engine *engine,
		     const struct rt_qp *qp, const struct rt_id *id, const char *side);
void rt_state_overrun(struct rt_finding *finding);
/* Warns if the QP's side asked for more reads than `peer` offered to serve. */
bool rt_depth_mismatch(struct rt_failure *failure, struct rt_depths peer);
