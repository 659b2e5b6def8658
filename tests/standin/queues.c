/* The stand-in's data path. */
#include "standin.h"

#define VENDOR_ERROR 0x88
#define CANCEL_WR_ID 0xcace1 /* makes the post a cancellation point, as rxe's doorbell is */

/* Field by field, as a provider does: copying a fresh struct whole stalls, and blurs benchmarks. */
static inline void copy_completion(struct ibv_wc *to, const struct ibv_wc *from)
{
	volatile struct ibv_wc *wc = to;

	wc->wr_id = from->wr_id;
	wc->status = from->status;
	wc->opcode = from->opcode;
	wc->vendor_err = from->vendor_err;
	wc->byte_len = from->byte_len;
	wc->qp_num = from->qp_num;
	wc->wc_flags = 0;
}

static inline void complete(struct ibv_cq *public, struct standin_entry entry)
{
	struct standin_cq *cq = (struct standin_cq *)public;
	struct standin_entry *place;

	pthread_spin_lock(&cq->lock);
	place = &cq->entries[cq->tail++ & cq->mask];
	copy_completion(&place->wc, &entry.wc);
	place->frees = entry.frees;
	place->up_to = entry.up_to;
	pthread_spin_unlock(&cq->lock);
}

void standin_complete(struct ibv_cq *cq, struct ibv_wc wc)
{
	complete(cq, (struct standin_entry){ .wc = wc });
}

static bool allows(uint32_t key, uint64_t addr, uint64_t length, unsigned int access)
{
	const struct standin_mr *region = standin_region(key);

	return region && !region->out_of_reach && (region->access & access) == access &&
	       addr >= region->iova && length <= region->mr.length &&
	       addr - region->iova <= region->mr.length - length;
}

static enum ibv_wc_status execute(const struct ibv_send_wr *wr)
{
	const struct ibv_sge *sge = wr->sg_list;

	if (!wr->num_sge)
		return IBV_WC_SUCCESS;
	if (wr->wr_id == STANDIN_FAULTY_WR_ID)
		return IBV_WC_GENERAL_ERR;
	if (!allows(sge->lkey, sge->addr, sge->length, 0))
		return IBV_WC_LOC_PROT_ERR;
	if (wr->opcode == IBV_WR_RDMA_WRITE && !allows(wr->wr.rdma.rkey, wr->wr.rdma.remote_addr,
						       sge->length, IBV_ACCESS_REMOTE_WRITE))
		return IBV_WC_REM_ACCESS_ERR;
	return IBV_WC_SUCCESS;
}

static int post_one(struct standin_qp *qp, const struct ibv_send_wr *wr)
{
	struct ibv_wc wc = { .wr_id = wr->wr_id,
			     .qp_num = qp->ex.qp_base.qp_num,
			     .opcode = IBV_WC_RDMA_WRITE };

	if ((uint32_t)wr->num_sge > qp->init.cap.max_send_sge ||
	    qp->posted - __atomic_load_n(&qp->freed, __ATOMIC_RELAXED) >= qp->init.cap.max_send_wr)
		return ENOMEM;
	qp->posted++;
	wc.status = qp->failed ? IBV_WC_WR_FLUSH_ERR : execute(wr);
	if (wc.status) {
		qp->failed = true;
		wc.opcode = IBV_WC_RECV; /* it is not valid, and nobody may trust it */
		wc.vendor_err = VENDOR_ERROR;
	}
	if (wc.status || wr->send_flags & IBV_SEND_SIGNALED)
		complete(qp->ex.qp_base.send_cq, (struct standin_entry){ wc, qp, qp->posted });
	return 0;
}

static int post_send(struct ibv_qp *public, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct standin_qp *qp = (struct standin_qp *)public;
	int result = 0;

	if (wr->wr_id == CANCEL_WR_ID)
		pthread_testcancel();
	pthread_spin_lock(&qp->lock);
	for (; wr && !(result = post_one(qp, wr)); wr = wr->next)
		;
	pthread_spin_unlock(&qp->lock);
	if (result)
		*bad = wr;
	return result;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	if (qp->state == IBV_QPS_RESET) {
		*bad = wr;
		return EINVAL;
	}
	/* A receive with no buffer, such as NCCL's, waits for ever. */
	for (; wr && wr->sg_list; wr = wr->next)
		complete(qp->recv_cq,
			 (struct standin_entry){ .wc = { .wr_id = wr->wr_id,
							 .qp_num = qp->qp_num,
							 .opcode = IBV_WC_RECV,
							 .byte_len = wr->sg_list->length } });
	return 0;
}

/* srq_context names the QP on which each receive completes. */
static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return srq->srq_context ? post_recv(srq->srq_context, wr, bad) : 0;
}

static bool take(struct standin_cq *cq, struct ibv_wc *wc)
{
	const struct standin_entry *entry = &cq->entries[cq->head & cq->mask];

	if (cq->head == cq->tail)
		return false;
	cq->head++;
	copy_completion(wc, &entry->wc);
	if (entry->frees)
		__atomic_store_n(&entry->frees->freed, entry->up_to, __ATOMIC_RELAXED);
	return true;
}

static int poll_cq(struct ibv_cq *public, int wanted, struct ibv_wc *wc)
{
	struct standin_cq *cq = (struct standin_cq *)public;
	int count = 0;

	pthread_spin_lock(&cq->lock);
	while (count < wanted && take(cq, &wc[count]))
		count++;
	pthread_spin_unlock(&cq->lock);
	return count;
}

void standin_set_queue_ops(struct ibv_context_ops *ops)
{
	ops->post_send = post_send;
	ops->post_recv = post_recv;
	ops->post_srq_recv = post_srq_recv;
	ops->poll_cq = poll_cq;
}

static int next_poll(struct ibv_cq_ex *public)
{
	struct standin_cq *cq = (struct standin_cq *)public;

	if (!take(cq, &cq->current))
		return ENOENT;
	public->status = cq->current.status;
	public->wr_id = cq->current.wr_id;
	return 0;
}

static void end_poll(struct ibv_cq_ex *cq)
{
	pthread_spin_unlock(&((struct standin_cq *)cq)->lock);
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	int result;

	(void)attr;
	pthread_spin_lock(&((struct standin_cq *)cq)->lock);
	result = next_poll(cq);
	if (result)
		end_poll(cq);
	return result;
}

static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex *cq)
{
	return ((struct standin_cq *)cq)->current.opcode;
}

static uint32_t read_qp_num(struct ibv_cq_ex *cq)
{
	return ((struct standin_cq *)cq)->current.qp_num;
}

void standin_set_cq_ops(struct ibv_cq_ex *cq)
{
	cq->start_poll = start_poll;
	cq->next_poll = next_poll;
	cq->end_poll = end_poll;
	cq->read_opcode = read_opcode;
	cq->read_qp_num = read_qp_num;
}

static void wr_start(struct ibv_qp_ex *public)
{
	struct standin_qp *qp = (struct standin_qp *)public;

	pthread_spin_lock(&qp->lock);
	qp->batch_count = 0;
}

struct ibv_send_wr *standin_begin_request(struct ibv_qp_ex *public)
{
	struct standin_qp *qp = (struct standin_qp *)public;
	struct ibv_send_wr *wr = &qp->batch[qp->batch_count];

	wr->wr_id = public->wr_id;
	wr->send_flags = public->wr_flags;
	wr->sg_list = &qp->batch_sges[qp->batch_count++];
	wr->num_sge = 1;
	return wr;
}

static void wr_rdma_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr)
{
	struct ibv_send_wr *wr = standin_begin_request(qp);

	wr->opcode = IBV_WR_RDMA_WRITE;
	wr->wr.rdma.remote_addr = remote_addr;
	wr->wr.rdma.rkey = rkey;
}

static void wr_set_sge(struct ibv_qp_ex *public, uint32_t lkey, uint64_t addr, uint32_t length)
{
	struct standin_qp *qp = (struct standin_qp *)public;

	qp->batch_sges[qp->batch_count - 1] = (struct ibv_sge){ addr, length, lkey };
}

static void wr_abort(struct ibv_qp_ex *qp)
{
	pthread_spin_unlock(&((struct standin_qp *)qp)->lock);
}

static int wr_complete(struct ibv_qp_ex *public)
{
	struct standin_qp *qp = (struct standin_qp *)public;
	int result = 0;

	for (int i = 0; !result && i < qp->batch_count; i++)
		result = post_one(qp, &qp->batch[i]);
	wr_abort(public);
	return result;
}

void standin_set_qp_ops(struct standin_qp *qp)
{
	qp->ex.wr_start = wr_start;
	qp->ex.wr_rdma_write = wr_rdma_write;
	qp->ex.wr_set_sge = wr_set_sge;
	qp->ex.wr_complete = wr_complete;
	qp->ex.wr_abort = wr_abort;
}
