/* Mistakes of one process: mistake_case NAME [fixed]. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/mlx5/programs/cases.h"
#include "tests/mlx5/programs/endpoint.h"

#define FIXED is(argument, "fixed")
#define PAGE ((size_t)4096)

static struct endpoint end;

CASE(null_device)
{
	int count;
	struct ibv_device **list = ibv_get_device_list(&count);

	EXPECT("call=%s", "ibv_open_device");
	EXPECT("argument=%s", "null");
	CHECK(ibv_open_device(list[count - FIXED]));
}

CASE(destroyed_twice)
{
	endpoint_open(&end, "mlx5_0");
	CHECK(!ibv_dereg_mr(end.mr));
	EXPECT("call=%s", "ibv_dereg_mr");
	EXPECT("argument=%s", "destroyed");
	CHECK(FIXED || !ibv_dereg_mr(end.mr));
}

/* LID addressing on RoCE fails RTR, so RTS fails, so the post fails. No result is checked. */
CASE(unchecked)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .path_mtu = IBV_MTU_1024,
				    .port_num = 1,
				    .ah_attr = { .is_global = FIXED, .port_num = 1 },
				    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE };

	endpoint_open(&end, "mlx5_0");
	attr.dest_qp_num = end.card.qpn;
	attr.ah_attr.grh = (struct ibv_global_route){ end.card.gid, .sgid_index = end.gid_index };
	ibv_modify_qp(end.qp, &attr,
		      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	attr.qp_state = IBV_QPS_RTR;
	ibv_modify_qp(end.qp, &attr,
		      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			      IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	attr.qp_state = IBV_QPS_RTS;
	ibv_modify_qp(end.qp, &attr,
		      IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			      IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
	EXPECT("is_global=%d", 0);
	exit(endpoint_post(&end, IBV_WR_RDMA_WRITE, &end.card) != 0);
}

static struct ibv_qp *another_qp(void)
{
	struct ibv_qp_init_attr init = { .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC };

	init.send_cq = init.recv_cq = ibv_cq_ex_to_cq(end.cq);
	return ibv_create_qp(end.pd, &init);
}

/* Each connection's QP is destroyed, and its buffer's region is not. No limit is reached. */
CASE(region_for_each_connection)
{
	endpoint_open(&end, "mlx5_0");
	for (int i = 0; i < 300; i++) {
		struct ibv_qp *qp = another_qp();
		struct ibv_mr *mr = ibv_reg_mr(end.pd, end.buffer, 64, 0);

		CHECK(qp && mr && !ibv_destroy_qp(qp) && (!FIXED || !ibv_dereg_mr(mr)));
	}
	EXPECT("leaked=%d", 300);
	EXPECT("leaked_by=%s", "ibv_reg_mr*");
}

/* Uses up all the mappings that the kernel allows, but for a few. */
static void use_up_mappings(void)
{
	size_t pages = 1 << 21, used = 1;
	char *area = mmap(NULL, pages * PAGE, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	CHECK(area != MAP_FAILED);
	while (used < pages && !mprotect(area + used * PAGE, PAGE, PROT_READ))
		used += 2;
	CHECK(used < pages && !munmap(area, 40 * PAGE));
}

/* The emulated host has no RDMA netlink, so libibverbs does protect regions from a fork. */
CASE(map_count)
{
	char *pool =
		mmap(NULL, 80 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(FIXED || !ibv_fork_init());
	endpoint_open(&end, "mlx5_0");
	use_up_mappings();
	EXPECT("call=%s", "ibv_reg_mr*");
	for (int i = 0; i < 40; i++)
		if (!ibv_reg_mr(end.pd, pool + 2 * PAGE * i, PAGE, 0))
			exit(1);
}

CASE(page_lost)
{
	static _Alignas(PAGE) char pages[2 * PAGE];
	volatile char *neighbour = pages + (FIXED ? PAGE : 200);
	int status;

	CHECK(!ibv_fork_init());
	CHECK(ibv_reg_mr(ibv_alloc_pd(open_adapter("mlx5_0")), pages, FIXED ? PAGE : 100, 0));
	EXPECT("unaligned_end=%p", (void *)(pages + 100));
	if (!fork())
		_exit(*neighbour);
	CHECK(wait(&status) > 0);
	exit(status != 0);
}

int main(int argc, char **argv)
{
	return run_case(argc, argv);
}
