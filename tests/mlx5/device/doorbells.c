/* Notices the doorbells that programs ring, and runs the queues that have work. */
#include "tests/mlx5/device/transport.h"

/* A UAR page has a register that arms CQs, and BlueFlame buffers that ring for send queues. */
#define CQ_REGISTER 0x20
#define FIRST_BLUEFLAME 0x800
#define BLUEFLAME_SIZE 0x100
#define UAR_SIZE 0x1000

static bool take_ring(const struct range *uar, unsigned offset)
{
	uint64_t *word = (uint64_t *)(uar->address + offset);

	return __atomic_load_n(word, __ATOMIC_RELAXED) &&
	       __atomic_exchange_n(word, 0, __ATOMIC_SEQ_CST);
}

/*
 * One ring can overwrite another, so a ring says only that some queue of the context has news.
 * The doorbell records, which cost a system call each to read, then say which.
 */
static bool run_context(struct context *context, int64_t now)
{
	bool armed = false, posted = false, worked = false;

	for (GList *uar = context->objects[KIND_UAR].head; uar; uar = uar->next) {
		armed |= take_ring(uar->data, CQ_REGISTER);
		for (unsigned at = FIRST_BLUEFLAME; at < UAR_SIZE; at += BLUEFLAME_SIZE)
			posted |= take_ring(uar->data, at);
	}
	for (GList *cq = context->objects[KIND_CQ].head; armed && cq; cq = cq->next)
		cq_read_arming(cq->data);
	for (GList *link = context->objects[KIND_QP].head; link; link = link->next) {
		struct qp *qp = link->data;

		if (posted && qp->sq.count && qp->state >= IBV_QPS_RTS)
			qp->posted = read_doorbell(&qp->object, qp->rq.doorbell, MLX5_SND_DBR);
		worked |= run_send_queue(qp, now);
		worked |= flush_receive_queue(qp);
	}
	return worked;
}

/* Returns whether there was work. */
bool run_adapters(int64_t now)
{
	bool worked = false;

	for (unsigned i = 0; i < contexts->len; i++)
		worked |= run_context(contexts->pdata[i], now);
	return worked;
}
