/*
 * A stand-in for libefa, which makes the stand-in's device an EFA. Like the real one, it makes SRD
 * QPs without the public verbs, and they go on working after a request has failed.
 */
#include <infiniband/efadv.h>

#include "standin.h"

#define AMAZON 0x1d0f
#define MAX_SEND_WR 4096

enum standin_efa_status standin_efa_status;

/* As in rdma-core's providers/efa/verbs.c. */
static const enum ibv_wc_status statuses[] = {
	[EFA_OK] = IBV_WC_SUCCESS,
	[EFA_BAD_DEST_QPN] = IBV_WC_REM_INV_RD_REQ_ERR,
	[EFA_RNR] = IBV_WC_RNR_RETRY_EXC_ERR,
	[EFA_UNRESPONSIVE_REMOTE] = IBV_WC_RESP_TIMEOUT_ERR,
};

__attribute__((constructor)) static void become_efa(void)
{
	standin_device.vendor_id = AMAZON;
	standin_device.device.transport_type = IBV_TRANSPORT_UNSPECIFIED;
}

static void wr_send(struct ibv_qp_ex *qp)
{
	standin_begin_request(qp)->opcode = IBV_WR_SEND;
}

static void wr_set_ud_addr(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	(void)qp, (void)ah, (void)qpn, (void)qkey;
}

/* EFA signals every request. */
static int wr_complete(struct ibv_qp_ex *public)
{
	struct standin_qp *qp = (struct standin_qp *)public;

	for (const struct ibv_send_wr *wr = qp->batch; wr < qp->batch + qp->batch_count; wr++)
		standin_complete(public->qp_base.send_cq,
				 (struct ibv_wc){ .wr_id = wr->wr_id,
						  .status = statuses[standin_efa_status],
						  .vendor_err = standin_efa_status,
						  .opcode = wr->opcode == IBV_WR_SEND
								    ? IBV_WC_SEND
								    : IBV_WC_RDMA_WRITE,
						  .qp_num = public->qp_base.qp_num });
	pthread_spin_unlock(&qp->lock);
	return 0;
}

static struct ibv_qp *create_srd_qp(struct ibv_qp_init_attr_ex *attr, uint32_t driver_qp_type)
{
	struct ibv_qp_ex *qp;

	if (attr->qp_type != IBV_QPT_DRIVER || driver_qp_type != EFADV_QP_DRIVER_TYPE_SRD ||
	    attr->cap.max_send_wr > MAX_SEND_WR) {
		errno = EINVAL;
		return NULL;
	}
	qp = (struct ibv_qp_ex *)standin_create_qp(attr->pd->context, attr);
	qp->wr_send = wr_send;
	qp->wr_set_ud_addr = wr_set_ud_addr;
	qp->wr_complete = wr_complete;
	return &qp->qp_base;
}

struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				  struct efadv_qp_init_attr *own, uint32_t size)
{
	(void)context, (void)size;
	return create_srd_qp(attr, own->driver_qp_type);
}

struct ibv_qp *efadv_create_driver_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr,
				      uint32_t driver_qp_type)
{
	struct ibv_qp_init_attr_ex extended = { .pd = pd };

	memcpy(&extended, attr, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
	return create_srd_qp(&extended, driver_qp_type);
}
