/* Correct programs, for tests that harm the adapter or the host: hardware_case NAME. */
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/mlx5/programs/cases.h"
#include "tests/mlx5/programs/endpoint.h"
#include "tests/mlx5/programs/meeting.h"

static struct endpoint end;

CASE(many_qps)
{
	struct ibv_qp_init_attr init = { .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC };

	endpoint_open(&end, "mlx5_0");
	init.send_cq = init.recv_cq = ibv_cq_ex_to_cq(end.cq);
	for (int made = 1; made < 8; made++) {
		if (!ibv_create_qp(end.pd, &init)) {
			EXPECT("qps=%d", made);
			exit(1);
		}
	}
}

static void poll_once(void)
{
	CHECK(!ibv_poll_cq(ibv_cq_ex_to_cq(end.cq), 1, &(struct ibv_wc){ 0 }));
}

/* It never has more than one request out, although its QP could hold more than its CQ. */
CASE(busy_then_stalled)
{
	end.depth = 512;
	endpoint_open(&end, "mlx5_0");
	endpoint_connect(&end, &end.card);
	for (int i = 0; i < 300; i++)
		CHECK(!endpoint_post(&end, IBV_WR_RDMA_WRITE, &end.card) &&
		      !endpoint_poll(&end).status);
	leave_note("warm", NULL, 0);
	await_note("cut", NULL, 0);
	CHECK(!endpoint_post(&end, IBV_WR_RDMA_WRITE, &end.card));
	while_waiting = poll_once;
	await_note("seen", NULL, 0);
	_exit(1);
}

/* As an MPI rank waits on a host that has more ranks than CPUs. */
CASE(yielding)
{
	endpoint_open(&end, "mlx5_0");
	while (access("seen.note", F_OK))
		sched_yield();
}

CASE(every_adapter)
{
	for (struct ibv_device **device = ibv_get_device_list(NULL); *device; device++)
		CHECK(ibv_open_device(*device));
}

int main(int argc, char **argv)
{
	return run_case(argc, argv);
}
