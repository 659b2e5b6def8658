/* Leaks that end at a limit. */
#include <linux/capability.h>
#include <sys/resource.h>

#include "alone.h"

#define CHUNK (64 << 10)

/* A QP is made for each try at a peer that is down, and forgotten. */
SCENARIO(qp_for_each_try, RXE, ALONE)
{
	limit_objects(100);
	create_resources(end);
	expect_cause("error likely", "leak.objects");
	expect("value", "limit_id=host.cgroup-limit");
	expect("value", "limit=100");
	expect("value", "leak_site=leaks.c:*");
	for (int i = 0; i < 120; i++) {
		struct ibv_qp_init_attr init = { .send_cq = end->cq,
						 .recv_cq = end->cq,
						 .cap = { 1, 1, 1, 1, 0 },
						 .qp_type = IBV_QPT_RC };
		struct ibv_qp *qp = ibv_create_qp(end->pd, &init);

		if (!qp)
			give_up_unless_fixed(end);
		MUST(qp && (!end->fixed || !ibv_destroy_qp(qp)));
	}
}

/* Each try at a server that is not up yet registers buffers, and never gives them back. */
SCENARIO(region_for_each_try, RXE, ALONE)
{
	struct ibv_mr *pool = NULL;

	drop_capability(CAP_IPC_LOCK);
	MUST(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 12 * CHUNK, 12 * CHUNK }));
	expect_cause("error likely", "leak.objects");
	expect("value", "limit_id=mr.memlock-limit");
	for (int i = 0; i < (end->fixed ? 1 : 16); i++) {
		resolve(end, end->self, end->port);
		create_qp(end);
		if (!pool || !end->fixed)
			pool = ibv_reg_mr(end->pd, aligned_alloc(BUFFER_SIZE, CHUNK), CHUNK, 0);
		if (!pool)
			give_up_unless_fixed(end);
		if (end->fixed)
			return;
		MUST(!rdma_connect(end->id, &end->param) &&
		     next_event(end)->event == RDMA_CM_EVENT_REJECTED);
		rdma_destroy_qp(end->id);
		MUST(!rdma_destroy_id(end->id));
	}
	MUST(!"the limit was reached");
}
