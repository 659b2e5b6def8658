/* The loops that are timed. Like real programs, they change each request before they post it. */
#include "bench.h"

static inline void post_write(struct bed *bed, struct ibv_qp *qp, int round)
{
	struct ibv_send_wr *bad;

	bed->rig.write.wr_id = round;
	bed->rig.sge.length = 64 + round % 64;
	MUST(!ibv_post_send(qp, &bed->rig.write, &bad));
}

static inline void take(struct bed *bed, int count)
{
	struct ibv_wc wc[CHAIN];

	MUST(ibv_poll_cq(bed->rig.cq, CHAIN, wc) == count && (!count || !wc[0].status));
}

static void send_one(struct bed *bed, int rounds)
{
	for (int i = 0; i < rounds; i++) {
		post_write(bed, bed->rig.qp, i);
		take(bed, 1);
	}
}

static void send_on_each(struct bed *bed, int rounds)
{
	for (int i = 0; i < rounds; i++) {
		post_write(bed, bed->qps[i % MANY_QPS], i);
		take(bed, 1);
	}
}

/* Triangular numbers reach each QP once, at no stride that a CPU could prefetch. */
static void send_scattered(struct bed *bed, int rounds)
{
	for (int i = 0; i < rounds; i++) {
		int turn = i % MANY_QPS;

		post_write(bed, bed->qps[turn * (turn + 1) / 2 % MANY_QPS], i);
		take(bed, 1);
	}
}

static void receive_one(struct bed *bed, int rounds)
{
	struct ibv_recv_wr wr = { .sg_list = &bed->rig.sge, .num_sge = 1 }, *bad;

	for (int i = 0; i < rounds; i++) {
		wr.wr_id = i;
		MUST(!ibv_post_recv(bed->rig.qp, &wr, &bad));
		take(bed, 1);
	}
}

static void receive_shared(struct bed *bed, int rounds)
{
	struct ibv_recv_wr wr = { .sg_list = &bed->rig.sge, .num_sge = 1 }, *bad;

	for (int i = 0; i < rounds; i++) {
		wr.wr_id = i;
		MUST(!ibv_post_srq_recv(bed->srq, &wr, &bad));
		take(bed, 1);
	}
}

static void send_run(struct bed *bed, int rounds)
{
	for (int i = 0; i < rounds; i++) {
		for (int k = 1; k <= CHAIN; k++) {
			bed->rig.write.send_flags = k == CHAIN ? IBV_SEND_SIGNALED : 0;
			post_write(bed, bed->rig.qp, i);
		}
		take(bed, 1);
	}
}

static void send_linked(struct bed *bed, int rounds, int signaled)
{
	struct ibv_send_wr *bad;

	for (int k = 0; k < CHAIN; k++) {
		bed->sges[k] = bed->rig.sge;
		bed->chain[k] = bed->rig.write;
		bed->chain[k].sg_list = &bed->sges[k];
		bed->chain[k].next = k + 1 < CHAIN ? &bed->chain[k + 1] : NULL;
		bed->chain[k].send_flags = k >= CHAIN - signaled ? IBV_SEND_SIGNALED : 0;
	}
	for (int i = 0; i < rounds; i++) {
		for (int k = 0; k < CHAIN; k++)
			bed->chain[k].wr_id = (uint64_t)i * CHAIN + k;
		MUST(!ibv_post_send(bed->rig.qp, bed->chain, &bad));
		take(bed, signaled);
	}
}

static void send_chain(struct bed *bed, int rounds)
{
	send_linked(bed, rounds, 1);
}

static void send_batch(struct bed *bed, int rounds)
{
	send_linked(bed, rounds, CHAIN);
}

static void send_extended(struct bed *bed, int rounds)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(bed->rig.qp);
	struct ibv_cq_ex *cq = (struct ibv_cq_ex *)bed->rig.cq;
	const struct ibv_sge *sge = &bed->rig.sge;
	struct ibv_poll_cq_attr attr = { 0 };

	for (int i = 0; i < rounds; i++) {
		ibv_wr_start(qp);
		qp->wr_id = i;
		qp->wr_flags = IBV_SEND_SIGNALED;
		ibv_wr_rdma_write(qp, bed->rig.mr->rkey, sge->addr);
		ibv_wr_set_sge(qp, sge->lkey, sge->addr, 64 + i % 64);
		MUST(!ibv_wr_complete(qp));
		MUST(!ibv_start_poll(cq, &attr) && !cq->status);
		ibv_end_poll(cq);
	}
}

static void poll_empty(struct bed *bed, int rounds)
{
	for (int i = 0; i < rounds; i++)
		take(bed, 0);
}

const struct workload workloads[] = {
	{ "send", send_one, ONE_QP, { .sends = 1, .completions = 1 } },
	{ "many_qps", send_on_each, ALL_QPS, { .sends = 1, .completions = 1 } },
	{ "scattered", send_scattered, ALL_QPS, { .sends = 1, .completions = 1 } },
	{ "receive", receive_one, ONE_QP, { .receives = 1, .completions = 1 } },
	{ "srq", receive_shared, AN_SRQ, { .receives = 1, .completions = 1 } },
	{ "run", send_run, ONE_QP, { .sends = CHAIN, .completions = 1 } },
	{ "chain", send_chain, ONE_QP, { .sends = CHAIN, .completions = 1 } },
	{ "batch", send_batch, ONE_QP, { .sends = CHAIN, .completions = CHAIN } },
	{ "extended", send_extended, ONE_QP, { .sends = 1, .completions = 1 } },
	{ "empty", poll_empty, ONE_QP, { .empty_polls = 1 } },
	{ "threads", send_one, TWO_THREADS, { .sends = 1, .completions = 1 } },
	{ "shared", send_one, A_SHARED_QP, { .sends = 1, .completions = 1 } },
	{ 0 },
};
