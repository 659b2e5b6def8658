/* What hardware does and the software devices do not. */
#include <fcntl.h>
#include <infiniband/mlx5dv.h>

#include "rig.h"

#define SHOW(call)                                                  \
	do {                                                        \
		errno = EDOM;                                       \
		long shown = (long)(call);                          \
		printf("%s: %ld, errno %d\n", #call, shown, errno); \
	} while (0)

CASE(healthy)
{
	rig_open(rig, 16);
	for (long i = strtol(argument, NULL, 10); i >= 0; i--)
		MUST(rig_write(rig) == IBV_WC_SUCCESS);
}

CASE(overrun)
{
	rig_open(rig, 16);
	rig_overrun(rig);
	if (!strcmp(argument, "abort"))
		abort();
	if (!strcmp(argument, "_exit"))
		_exit(7);
}

CASE(repeats)
{
	for (int i = 0; i < 10; i++) {
		rig_open(rig, 16);
		rig_overrun(rig);
	}
}

/* Four of six are taken. The two refused must not count, nor be blamed for the later error. */
CASE(partial_post)
{
	struct ibv_send_wr chain[6], *bad = NULL;
	struct ibv_wc wc[8];

	SHOW(!ibv_get_device_list(NULL));
	rig_open(rig, 4);
	for (int i = 0; i < 6; i++) {
		chain[i] = rig->write;
		chain[i].next = i < 5 ? &chain[i + 1] : NULL;
	}
	SHOW(!ibv_reg_dmabuf_mr(rig->pd, 0, 0, 0, -1, 0));
	SHOW(ibv_post_send(rig->qp, chain, &bad));
	SHOW(bad - chain);
	SHOW(ibv_poll_cq(rig->cq, 8, wc));
	SHOW(ibv_poll_cq(rig->cq, 8, wc));
	rig->write.wr.rdma.remote_addr += 96;
	SHOW(ibv_post_send(rig->qp, &rig->write, &bad));
	SHOW(bad - chain);
	SHOW(ibv_poll_cq(rig->cq, 8, wc));
	printf("status %d, opcode %d, vendor_err %#x, state %d\n", wc->status, wc->opcode,
	       wc->vendor_err, rig->qp->state);
	SHOW(ibv_destroy_qp(rig->qp));
}

/* mlx5 refuses this with ENOMEM, as it does when the queue is full. */
CASE(post_too_early)
{
	struct ibv_send_wr *bad;

	rig_prepare(rig, 16);
	rig->qp = ibv_create_qp_ex(rig->context, &rig->init);
	MUST(ibv_post_send(rig->qp, &rig->write, &bad) == ENOMEM);
	exit(1);
}

static int build_write(struct rig *rig, struct ibv_qp_ex *qp, uint64_t offset, bool abandon)
{
	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_write(qp, rig->mr->rkey, rig->sge.addr + offset);
	ibv_wr_set_sge(qp, rig->sge.lkey, rig->sge.addr, rig->sge.length);
	if (!abandon)
		return ibv_wr_complete(qp);
	ibv_wr_abort(qp);
	return 0;
}

/* The QP comes from mlx5dv_create_qp, and is converted before RTS replaces its wr_complete. */
CASE(mlx5_qp)
{
	struct ibv_qp_ex *qp;
	struct ibv_wc wc[2];

	rig->context = mlx5dv_open_device(ibv_get_device_list(NULL)[0], NULL);
	rig_prepare(rig, 16);
	rig->qp = mlx5dv_create_qp(rig->context, &rig->init, NULL);
	qp = ibv_qp_to_qp_ex(rig->qp);
	rig_connect(rig->qp);
	MUST(!build_write(rig, qp, 0, false) && !build_write(rig, qp, 7, true) &&
	     !build_write(rig, qp, 96, false));
	MUST(ibv_poll_cq(rig->cq, 2, wc) == 2 && wc[1].status == IBV_WC_REM_ACCESS_ERR);
}

CASE(extended_queues)
{
	struct ibv_cq_ex *cq;

	rig_open(rig, 16);
	cq = (struct ibv_cq_ex *)rig->cq;
	MUST(!build_write(rig, ibv_qp_to_qp_ex(rig->qp), 96, false));
	MUST(!ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }));
	MUST(cq->status == IBV_WC_REM_ACCESS_ERR);
	ibv_end_poll(cq);
}

CASE(bypass)
{
	struct mlx5dv_obj objects = { 0 };

	rig_open(rig, 16);
	objects.qp.in = rig->qp;
	MUST(!mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP) &&
	     mlx5dv_devx_obj_create(rig->context, NULL, 0, NULL, 0));
	/* A key that is not in the trace may now be one that DEVX made. */
	rig->write.wr.rdma.rkey = 0xdead00;
	MUST(rig_write(rig) == IBV_WC_REM_ACCESS_ERR);
}

/* Regions that are not addressed by where they are mapped. The last write leaves the dma-buf. */
CASE(regions)
{
	struct ibv_mr *everything, *dmabuf;

	rig_open(rig, 16);
	everything = ibv_reg_mr(rig->pd, NULL, SIZE_MAX, RIG_ACCESS | IBV_ACCESS_ON_DEMAND);
	dmabuf = ibv_reg_dmabuf_mr(rig->pd, 0x1000, RIG_SIZE, 0x70000, open("/dev/null", O_RDONLY),
				   RIG_ACCESS);
	rig->write.send_flags = 0;
	rig->write.wr.rdma.rkey = everything->rkey;
	MUST(!ibv_post_send(rig->qp, &rig->write, &rig->write.next));
	rig->write.send_flags = IBV_SEND_SIGNALED;
	rig->write.wr.rdma.rkey = dmabuf->rkey;
	rig->write.wr.rdma.remote_addr = 0x70000;
	rig_overrun(rig);
}

CASE(xrc)
{
	struct ibv_srq_init_attr_ex shared = { .attr = { 8, 1, 0 },
					       .srq_type = IBV_SRQT_XRC,
					       .comp_mask = IBV_SRQ_INIT_ATTR_TYPE |
							    IBV_SRQ_INIT_ATTR_XRCD |
							    IBV_SRQ_INIT_ATTR_PD };
	struct ibv_recv_wr receive = { .sg_list = &rig->sge, .num_sge = 1 }, *bad;

	rig_prepare(rig, 16);
	shared.pd = rig->pd;
	shared.xrcd = ibv_open_xrcd(rig->context, &(struct ibv_xrcd_init_attr){ 0 });
	MUST(!ibv_post_srq_recv(ibv_create_srq_ex(rig->context, &shared), &receive, &bad));
	rig->init.qp_type = IBV_QPT_XRC_SEND;
	rig->init.recv_cq =
		(struct ibv_cq *)&shared; /* unused for this type, so it may be anything */
	rig->qp = ibv_create_qp_ex(rig->context, &rig->init);
	rig_connect(rig->qp);
	MUST(rig_write(rig) == IBV_WC_SUCCESS);
}
