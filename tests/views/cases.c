/* Programs on the stand-in device whose every figure is known. */
#include <pthread.h>
#include <signal.h>

#include "tests/host/rig.h"
#include "tests/standin/standin.h"

#define CHAIN 16
#define MIB (1 << 20)

static void poll_in_vain(struct rig *rig, int times)
{
	struct ibv_wc wc;

	while (times--)
		MUST(!ibv_poll_cq(rig->cq, 1, &wc));
}

/* Writes of 64 bytes, of which only each chain's last is signaled. */
static void write_chains(struct rig *rig, long chains)
{
	struct ibv_send_wr chain[CHAIN], *bad;
	struct ibv_wc wc;

	rig->sge.length = 64;
	for (long i = 0; i < chains; i++) {
		for (int j = 0; j < CHAIN; j++) {
			chain[j] = rig->write;
			chain[j].wr_id = i * CHAIN + j;
			chain[j].send_flags = j == CHAIN - 1 ? IBV_SEND_SIGNALED : 0;
			chain[j].next = j == CHAIN - 1 ? NULL : &chain[j + 1];
		}
		MUST(!ibv_post_send(rig->qp, chain, &bad));
		MUST(ibv_poll_cq(rig->cq, 1, &wc) == 1 && !wc.status);
	}
}

static void receive_three(struct rig *rig)
{
	struct ibv_recv_wr wr = { .sg_list = &rig->sge, .num_sge = 1 }, *bad;
	struct ibv_wc wc[3];

	rig->sge.length = 100;
	for (int i = 0; i < 3; i++)
		MUST(!ibv_post_recv(rig->qp, &wr, &bad));
	MUST(ibv_poll_cq(rig->cq, 3, wc) == 3);
}

/* Three regions of 1 MiB at once, and one of them for good. */
static void *pin_memory(void *pd)
{
	static char memory[3][MIB];
	struct ibv_mr *regions[3];

	for (int i = 0; i < 3; i++)
		MUST((regions[i] = ibv_reg_mr(pd, memory[i], MIB, RIG_ACCESS))); /* the leak */
	MUST(!ibv_dereg_mr(regions[0]) && !ibv_dereg_mr(regions[1]));
	return NULL;
}

/* One connection with the given number of chains, and after a reset another with 2. */
CASE(known)
{
	pthread_t thread;

	rig_open(rig, 64);
	write_chains(rig, strtol(argument, NULL, 10));
	receive_three(rig);
	poll_in_vain(rig, 7);
	MUST(!pthread_create(&thread, NULL, pin_memory, rig->pd) && !pthread_join(thread, NULL));

	MUST(!ibv_modify_qp(rig->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET },
			    IBV_QP_STATE));
	rig_connect(rig->qp);
	write_chains(rig, 2);
	MUST(!ibv_destroy_qp(rig->qp) && !ibv_destroy_cq(rig->cq) && !ibv_dereg_mr(rig->mr));
}

/* Posts, some of them signaled, and polls in a random order. Returns the most outstanding. */
static int post_and_poll_at_random(struct rig *rig, unsigned int seed)
{
	int posted = 0, retired = 0, deepest = 0, signaled_one_in = 1 + (int)seed % 5;
	struct ibv_send_wr *bad;
	struct ibv_wc wc;

	for (int step = 0; step < 300; step++) {
		if (rand_r(&seed) % (signaled_one_in + 1)) {
			rig->write.wr_id = ++posted;
			rig->write.send_flags =
				rand_r(&seed) % signaled_one_in ? 0 : IBV_SEND_SIGNALED;
			MUST(!ibv_post_send(rig->qp, &rig->write, &bad));
		} else if (ibv_poll_cq(rig->cq, 1, &wc)) {
			retired = (int)wc.wr_id;
		}
		deepest = posted - retired > deepest ? posted - retired : deepest;
	}
	return deepest;
}

CASE(random_depths)
{
	for (unsigned int seed = 0; seed < 20; seed++) {
		rig_open(rig, 300);
		printf("%d\n", post_and_poll_at_random(rig, seed));
	}
}

CASE(killed)
{
	rig_open(rig, 64);
	write_chains(rig, 5);
	raise(SIGKILL);
}

/* 95 writes that are polled at once, and 5 that are polled after 50 ms. */
CASE(slow_tail)
{
	struct ibv_send_wr *bad;
	struct ibv_wc wc;

	rig_open(rig, 64);
	for (int i = 0; i < 100; i++) {
		MUST(!ibv_post_send(rig->qp, &rig->write, &bad));
		if (i % 20 == 0)
			usleep(50000);
		MUST(ibv_poll_cq(rig->cq, 1, &wc) == 1);
	}
}

CASE(overrun)
{
	rig_open(rig, 64);
	rig_overrun(rig);
}

/* The heartbeat looks at each queue after its last snapshot, while it is being destroyed. */
CASE(slow_to_destroy)
{
	rig_open(rig, 64);
	standin_device.destroy_seconds = 3;
	write_chains(rig, 2);
	MUST(!ibv_destroy_qp(rig->qp));
	poll_in_vain(rig, 1);
	MUST(!ibv_destroy_cq(rig->cq));
}
