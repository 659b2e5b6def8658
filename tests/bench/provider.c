/*
 * Posts and polls through the real libmlx5, on the emulated adapter: bench_provider BATCHES
 * [extended]. It prints the nanoseconds that a write and its completion took in the best batch, and
 * how many writes there were. Waiting for the adapter is neither timed nor counted, and no poll is
 * empty.
 */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/bench/clock.h"
#include "tests/mlx5/programs/check.h"
#include "tests/mlx5/programs/endpoint.h"

#define BATCH 256

static struct endpoint near = { .depth = 2 * BATCH, .cq_entries = 2 * BATCH }, far;

static void post_plain(void)
{
	struct ibv_send_wr *bad, write = { .sg_list = &near.sge,
					   .num_sge = 1,
					   .opcode = IBV_WR_RDMA_WRITE,
					   .send_flags = IBV_SEND_SIGNALED,
					   .wr.rdma = { far.card.address, far.card.rkey } };

	for (; write.wr_id < BATCH; write.wr_id++)
		CHECK(!ibv_post_send(near.qp, &write, &bad));
}

static void poll_plain(void)
{
	struct ibv_wc wc;

	for (int i = 0; i < BATCH; i++)
		CHECK(ibv_poll_cq(ibv_cq_ex_to_cq(near.cq), 1, &wc) == 1 && !wc.status);
}

static void post_extended(void)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(near.qp);

	for (int i = 0; i < BATCH; i++) {
		ibv_wr_start(qp);
		qp->wr_id = i;
		qp->wr_flags = IBV_SEND_SIGNALED;
		ibv_wr_rdma_write(qp, far.card.rkey, far.card.address);
		ibv_wr_set_sge(qp, near.sge.lkey, near.sge.addr, near.sge.length);
		CHECK(!ibv_wr_complete(qp));
	}
}

static void poll_extended(void)
{
	struct ibv_poll_cq_attr attr = { 0 };

	for (int i = 0; i < BATCH; i++) {
		CHECK(!ibv_start_poll(near.cq, &attr) && !near.cq->status);
		ibv_end_poll(near.cq);
	}
}

/* Returns the nanoseconds that it took. Callgrind counts the instructions inside this. */
static __attribute__((noinline)) int64_t counted_loop(void (*loop)(void))
{
	int64_t began = now_ns();

	loop();
	return now_ns() - began;
}

/* The adapter works in order, so once a last write has arrived, the earlier ones have their CQEs.
 */
static void await_adapter(void)
{
	volatile char *flag = far.buffer + BUFFER_SIZE / 2;
	struct card target = far.card;

	*flag = 0;
	target.address = (uintptr_t)flag;
	CHECK(!endpoint_post(&near, IBV_WR_RDMA_WRITE, &target));
	while (!*flag)
		sched_yield();
}

int main(int argc, char **argv)
{
	long batches = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
	int64_t best = INT64_MAX;

	CHECK(batches > 0);
	near.extended = is(argv[2], "extended");
	endpoint_open(&near, "mlx5_0");
	endpoint_open(&far, "mlx5_0");
	endpoint_connect(&near, &far.card);
	endpoint_connect(&far, &near.card);
	CHECK(near.buffer);
	near.buffer[0] = 1;
	for (long batch = 0; batch < batches; batch++) {
		int64_t spent = counted_loop(near.extended ? post_extended : post_plain);

		await_adapter();
		spent += counted_loop(near.extended ? poll_extended : poll_plain);
		CHECK(!endpoint_poll(&near).status);
		best = spent < best ? spent : best;
	}
	printf("%.2f %ld\n", (double)best / BATCH, batches * BATCH);
	return 0;
}
