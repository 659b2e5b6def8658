/* How findings spell values. The results are temporaries, for use as in printf(..., x().text). */
#pragma once

#include "diagnosis/engine/engine.h"

/* "RDMA write" */
const char *rt_operation(int opcode);

/* file:line where there is debug info, and otherwise binary+offset. */
struct rt_text rt_site_text(const struct rt_engine *engine, const struct rt_site *site);
#define rt_made_at(engine, object) rt_site_text(engine, &(object)->created.site).text
/* "rank 3 (host a, pid 412)" */
struct rt_text rt_who(const struct rt_process *process);
/* "RDMA write of 64 bytes to 0x1000 with rkey 0x2c4 (wr_id 7), posted at a.c:1" */
struct rt_text rt_request_text(const struct rt_engine *engine, const struct rt_request *request);
/* The same, as values. */
void rt_request_values(struct rt_finding *finding, const struct rt_ev_request *wr);
/* "192.0.2.1" or "LID 7" */
struct rt_text rt_path_text(const struct rt_path *path);
/* "4096 bytes at 0x1000, at a.c:1" */
struct rt_text rt_region_text(const struct rt_engine *engine, const struct rt_mr *mr);

/* Evidence that many rules give. Each of these adds lines and values to the finding. */
/* The arguments of the failed call that are not 0. */
void rt_state_fields(struct rt_failure *failure);
/* The request that failed, or the several that it could be. */
void rt_state_requests(struct rt_failure *failure);
/* The error counters of the QP's port. `whose` is "the" or "its". */
void rt_state_counters(struct rt_finding *finding, const struct rt_process *process,
		       const struct rt_qp *qp, const char *whose);
void rt_state_route(struct rt_finding *finding, const struct rt_host *host,
		    const struct rt_name *peer);
/* Has the finding show where the region was registered, and deregistered if it was. */
void rt_cite_region(struct rt_finding *finding, const struct rt_engine *engine,
		    const struct rt_mr *mr);
