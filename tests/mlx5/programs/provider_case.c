/* What the real libmlx5 does and the software devices do not: provider_case NAME [fixed]. */
#include <stdlib.h>
#include <unistd.h>

#include "tests/mlx5/programs/cases.h"
#include "tests/mlx5/programs/endpoint.h"

#define FIXED is(argument, "fixed")
#define SHOW(call)                                                  \
	do {                                                        \
		errno = EDOM;                                       \
		long shown = (long)(call);                          \
		printf("%s: %ld, errno %d\n", #call, shown, errno); \
	} while (0)

static struct endpoint near, far;

/* Every request then covers the whole buffer. */
static void connect_both(void)
{
	endpoint_open(&far, "mlx5_0");
	endpoint_connect(&near, &far.card);
	endpoint_connect(&far, &near.card);
	near.sge.length = BUFFER_SIZE;
}

static void open_both(void)
{
	endpoint_open(&near, "mlx5_0");
	connect_both();
}

static enum ibv_wc_status write_once(void)
{
	CHECK(!endpoint_post(&near, IBV_WR_RDMA_WRITE, &far.card));
	return endpoint_poll(&near).status;
}

static int await_completion(struct ibv_wc *wc)
{
	int count;

	while (!(count = ibv_poll_cq(ibv_cq_ex_to_cq(near.cq), 1, wc)))
		usleep(100);
	return count;
}

/* Four of six are taken. The two refused must not count, nor be blamed for the later error. */
CASE(partial_post)
{
	struct ibv_send_wr chain[6], *bad = NULL;
	struct ibv_wc wc;

	SHOW(!ibv_get_device_list(NULL));
	near = (struct endpoint){ .extended = true, .depth = 4 };
	open_both();
	for (int i = 0; i < 6; i++)
		chain[i] = (struct ibv_send_wr){ .next = i < 5 ? &chain[i + 1] : NULL,
						 .sg_list = &near.sge,
						 .num_sge = 1,
						 .opcode = IBV_WR_RDMA_WRITE,
						 .send_flags = IBV_SEND_SIGNALED,
						 .wr.rdma = { far.card.address, far.card.rkey } };
	SHOW(!ibv_reg_dmabuf_mr(near.pd, 0, 0, 0, -1, 0));
	SHOW(ibv_post_send(near.qp, chain, &bad));
	SHOW(bad - chain);
	for (int i = 0; i < 4; i++)
		SHOW(await_completion(&wc));
	SHOW(ibv_poll_cq(ibv_cq_ex_to_cq(near.cq), 1, &wc));
	chain[5].wr.rdma.remote_addr += 96;
	SHOW(ibv_post_send(near.qp, &chain[5], &bad));
	SHOW(bad - chain);
	SHOW(await_completion(&wc));
	printf("status %d, opcode %d, vendor_err %#x, state %d\n", wc.status, wc.opcode,
	       wc.vendor_err, near.qp->state);
	SHOW(ibv_destroy_qp(near.qp));
}

/* mlx5 refuses this with ENOMEM, as it does when the queue is full. */
CASE(post_too_early)
{
	endpoint_open(&near, "mlx5_0");
	CHECK(endpoint_post(&near, IBV_WR_RDMA_WRITE, &near.card) == ENOMEM);
	exit(1);
}

static int build_write(struct ibv_qp_ex *qp, uint64_t offset, bool abandon)
{
	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_write(qp, far.card.rkey, far.card.address + offset);
	ibv_wr_set_sge(qp, near.sge.lkey, near.sge.addr, near.sge.length);
	if (!abandon)
		return ibv_wr_complete(qp);
	ibv_wr_abort(qp);
	return 0;
}

/* The QP comes from mlx5dv_create_qp, and is converted before RTS replaces its wr_complete. */
CASE(mlx5_qp)
{
	struct ibv_qp_ex *qp;

	near = (struct endpoint){ .extended = true,
				  .qp_options = &(struct mlx5dv_qp_init_attr){ 0 } };
	near.context =
		mlx5dv_open_device(find_adapter("mlx5_0"), &(struct mlx5dv_context_attr){ 0 });
	CHECK(near.context);
	endpoint_create(&near);
	qp = ibv_qp_to_qp_ex(near.qp);
	connect_both();
	CHECK(!build_write(qp, 0, false) && !build_write(qp, 7, true) &&
	      !build_write(qp, 96, false));
	CHECK(!endpoint_poll(&near).status);
	CHECK(endpoint_poll(&near).status == IBV_WC_REM_ACCESS_ERR);
}

CASE(extended_queues)
{
	near.extended = true;
	open_both();
	far.card.address += 96;
	CHECK(write_once() == IBV_WC_REM_ACCESS_ERR);
}

/* The opcode of this completion is 136, which has the bit of IBV_WC_RECV. */
CASE(raw_wqe)
{
	struct mlx5dv_qp_init_attr options = { .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS,
					       .send_ops_flags = MLX5DV_QP_EX_WITH_RAW_WQE };
	struct mlx5_wqe_ctrl_seg nop[MLX5_SEND_WQE_BB / sizeof(struct mlx5_wqe_ctrl_seg)] = { 0 };
	struct ibv_qp_ex *qp;
	struct ibv_wc wc;

	near = (struct endpoint){ .extended = true, .qp_options = &options };
	open_both();
	qp = ibv_qp_to_qp_ex(near.qp);
	mlx5dv_set_ctrl_seg(nop, 0, MLX5_OPCODE_NOP, 0, near.qp->qp_num, MLX5_WQE_CTRL_CQ_UPDATE, 1,
			    0, 0);
	ibv_wr_start(qp);
	mlx5dv_wr_raw_wqe(mlx5dv_qp_ex_from_ibv_qp_ex(qp), nop);
	CHECK(!ibv_wr_complete(qp) && await_completion(&wc) == 1);
	CHECK(!wc.status && (int)wc.opcode == MLX5DV_WC_RAW_WQE);
}

/* Soft-RoCE reports these three as a flush. */
CASE(lkey_unknown)
{
	open_both();
	near.sge.lkey += FIXED ? 0 : 0x700;
	CHECK(write_once() == (FIXED ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR));
	EXPECT("usable_lkey=%#x", near.mr->lkey);
}

CASE(local_region_gone)
{
	open_both();
	CHECK(FIXED || !ibv_dereg_mr(near.mr));
	CHECK(write_once() == (FIXED ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR));
	EXPECT("lkey=%#x", near.sge.lkey);
}

CASE(local_overrun)
{
	open_both();
	near.sge.addr += FIXED ? 0 : 8;
	CHECK(write_once() == (FIXED ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR));
	EXPECT("bytes_past=%d", 8);
}

int main(int argc, char **argv)
{
	return run_case(argc, argv);
}
