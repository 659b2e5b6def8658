/* Programs with very many QPs, whose records collide in the tracer's tables and are reused. */
#include "rig.h"

#define CROWD 6000

static void (*provider_write)(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr);
static int other_writes;

static void other_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr)
{
	other_writes++;
	provider_write(qp, rkey, remote_addr);
}

/* Every third has a function of its own, as QPs of another type do. */
static struct ibv_qp *make(struct rig *rig, int number)
{
	struct ibv_qp *qp = ibv_create_qp_ex(rig->context, &rig->init);
	struct ibv_qp_ex *unhooked = (struct ibv_qp_ex *)qp;

	if (number % 3 == 0) {
		provider_write = unhooked->wr_rdma_write;
		unhooked->wr_rdma_write = other_write;
	}
	rig_connect(qp);
	return qp;
}

static void write_twice(struct rig *rig, struct ibv_qp *qp)
{
	struct ibv_qp_ex *extended = ibv_qp_to_qp_ex(qp);
	struct ibv_wc wc;

	rig->qp = qp;
	MUST(rig_write(rig) == IBV_WC_SUCCESS);
	ibv_wr_start(extended);
	extended->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_write(extended, rig->mr->rkey, rig->sge.addr);
	ibv_wr_set_sge(extended, rig->sge.lkey, rig->sge.addr, rig->sge.length);
	MUST(!ibv_wr_complete(extended) && ibv_poll_cq(rig->cq, 1, &wc) == 1 && !wc.status);
}

/* Writes 4 * CROWD times, replacing half of the QPs in between, and then overruns on an old one. */
CASE(crowd)
{
	static struct ibv_qp *qps[CROWD];

	rig_prepare(rig, 16);
	for (int i = 0; i < CROWD; i++)
		write_twice(rig, qps[i] = make(rig, i));
	for (int i = 0; i < CROWD; i += 2)
		MUST(!ibv_destroy_qp(qps[i * 7 % CROWD]));
	for (int i = 0; i < CROWD; i += 2)
		qps[i] = make(rig, i);
	for (int i = 0; i < CROWD; i++)
		write_twice(rig, qps[i]);
	MUST(other_writes == 2 * CROWD / 3);
	rig->qp = qps[1];
	printf("QP 0x%x\n", rig->qp->qp_num);
	rig_overrun(rig);
}
