#include "rig.h"

void rig_prepare(struct rig *rig, uint32_t depth)
{
	static char buffer[RIG_SIZE];

	rig->context = rig->context ?: ibv_open_device(ibv_get_device_list(NULL)[0]);
	rig->pd = ibv_alloc_pd(rig->context);
	rig->mr = ibv_reg_mr(rig->pd, buffer, RIG_SIZE, RIG_ACCESS);
	rig->cq = (struct ibv_cq *)ibv_create_cq_ex(
		rig->context,
		&(struct ibv_cq_init_attr_ex){ .cqe = 4096, .wc_flags = IBV_WC_EX_WITH_QP_NUM });
	rig->init = (struct ibv_qp_init_attr_ex){ .send_cq = rig->cq,
						  .recv_cq = rig->cq,
						  .qp_type = IBV_QPT_RC,
						  .pd = rig->pd,
						  .cap = { depth, 16, 1, 1, 0 },
						  .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE,
						  .comp_mask = IBV_QP_INIT_ATTR_PD |
							       IBV_QP_INIT_ATTR_SEND_OPS_FLAGS };
	rig->sge = (struct ibv_sge){ (uintptr_t)buffer, RIG_SIZE, rig->mr->lkey };
	rig->write = (struct ibv_send_wr){ .sg_list = &rig->sge,
					   .num_sge = 1,
					   .opcode = IBV_WR_RDMA_WRITE,
					   .send_flags = IBV_SEND_SIGNALED,
					   .wr.rdma = { (uintptr_t)buffer, rig->mr->rkey } };
}

/* By LID, as on InfiniBand. The stand-in takes any order of states. */
void rig_connect(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR,
				    .dest_qp_num = qp->qp_num,
				    .ah_attr = { .dlid = 7, .port_num = 1 } };

	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_DEST_QPN));
	attr.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(qp, &attr, IBV_QP_STATE));
}

void rig_open(struct rig *rig, uint32_t depth)
{
	rig_prepare(rig, depth);
	rig->qp = ibv_create_qp_ex(rig->context, &rig->init);
	rig_connect(rig->qp);
}

enum ibv_wc_status rig_write(struct rig *rig)
{
	struct ibv_send_wr *bad;
	struct ibv_wc wc;

	MUST(!ibv_post_send(rig->qp, &rig->write, &bad));
	MUST(ibv_poll_cq(rig->cq, 1, &wc) == 1);
	return wc.status;
}

void rig_overrun(struct rig *rig)
{
	rig->write.wr.rdma.remote_addr += 96;
	MUST(rig_write(rig) == IBV_WC_REM_ACCESS_ERR);
}
