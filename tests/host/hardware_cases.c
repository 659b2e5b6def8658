/* Plain programs, and what hardware does that neither a software device nor the emulator can. */
#include <fcntl.h>

#include "rig.h"
#include "tests/standin/standin.h"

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

/* mlx5dv_wr_* posts these unseen. Their opcodes, 135 to 137, have the bit of IBV_WC_RECV. */
CASE(provider_opcodes)
{
	struct ibv_wc wc[3];

	rig_open(rig, 16);
	for (int opcode = IBV_WC_DRIVER1; opcode <= IBV_WC_DRIVER3; opcode++)
		standin_complete(rig->cq,
				 (struct ibv_wc){ .opcode = opcode, .qp_num = rig->qp->qp_num });
	MUST(ibv_poll_cq(rig->cq, 3, wc) == 3);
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
