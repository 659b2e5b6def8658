/*
 * Random jobs, with one fault or none, whose traces are then cut, holed or lost. Whatever is left,
 * nothing may be confirmed but the true cause, in the process that has it.
 */
#include <errno.h>
#include <stdlib.h>

#include "ring.h"

#define JOBS 4000

enum fault {
	NONE,
	OVERRUN,
	KILLED,
	CRASHED,
	ABSENT,
	LINK,
	FAULTS
};

static unsigned int seed;
static int size, culprit;

static int below(int limit)
{
	return rand_r(&seed) % limit;
}

static struct rank *after(int steps)
{
	return &ranks[(culprit + steps + size) % size];
}

static void spoil_a_trace(void)
{
	struct process *process = ranks[below(size)].process;

	if (!below(3))
		process->unrecorded = below(2) ? UINT64_MAX : 1U + below(6);
}

/* The waiters abort in the end, or the scheduler or the launcher kills them. */
static void end_job(bool they_wait)
{
	static const int signals[] = { SIGTERM, SIGKILL, SIGINT, SIGABRT };
	int signal = signals[below(they_wait ? 4 : 3)];

	for (int i = 0, first = below(size); i < size; i++) {
		struct process *process = ranks[(first + i) % size].process;

		if (!process->ended)
			die(process, signal);
		/* A launcher answers the first abort with its own signal. */
		signal = signal == SIGABRT && below(2) ? signals[below(2)] : signal;
		pass(below(20));
	}
}

static void others_wait(void)
{
	pass(1000);
	for (int i = 0; i < size; i++) {
		if (ranks[i].process->ended)
			continue;
		if (i == culprit || !below(4))
			stand_still(ranks[i].process, RT_RUNNING);
		else
			wait_for(&ranks[i].to_previous);
	}
	pass(3000 + below(20000));
}

static void strike(enum fault fault)
{
	if (fault == OVERRUN) {
		post(&after(0)->to_next, IBV_WR_RDMA_WRITE, 2 << 20);
		fail_with(&after(0)->to_next, IBV_WC_REM_ACCESS_ERR);
	}
	if (fault == LINK)
		time_out(&after(0)->to_next, 64);
	spoil_a_trace();
	if (fault == KILLED || fault == CRASHED ||
	    ((fault == OVERRUN || fault == LINK) && below(2)))
		die(after(0)->process, fault == KILLED	  ? SIGKILL
				       : fault == CRASHED ? SIGSEGV
							  : SIGABRT);
	pass(below(1500));
	/* The rank before it times out, and aborts. */
	if (after(0)->process->ended && below(2)) {
		time_out(&after(-1)->to_next, 64);
		die(after(-1)->process, SIGABRT);
	}
}

static bool is_true(const struct rt_failure *failure, enum fault fault)
{
	enum rt_cause id = failure->finding.id;

	if (failure->engine != after(0)->process->engine || fault == NONE || fault == ABSENT)
		return false;
	/* With its error cut from the trace, its end is the deepest cause that is left. */
	return id == RT_CAUSE_PEER_EXITED || id == RT_CAUSE_PROCESS_CRASHED ||
	       (fault == OVERRUN && id == RT_CAUSE_REMOTE_OUT_OF_BOUNDS);
}

static void nothing_innocent_is_confirmed(void **state)
{
	unsigned int confirmed = 0;

	for (unsigned int number = 0; number < JOBS; number++) {
		enum fault fault;
		bool they_wait;

		seed = number;
		size = 3 + below(6);
		culprit = below(size);
		fault = below(FAULTS);
		they_wait = fault == ABSENT || (fault != NONE && below(2));
		start_ring(size, 1 + below(2));
		spoil_a_trace();
		strike(fault);
		if (they_wait)
			others_wait();
		spoil_a_trace();
		end_job(they_wait);
		if (!below(3))
			lose_trace(ranks[below(size)].process);
		rt_judge(&job);
		RT_EACH_ITEM(each, job.findings) {
			if ((*each)->finding.confidence != RT_CONFIRMED ||
			    (*each)->finding.severity == RT_INFO)
				continue;
			confirmed++;
			if (!is_true(*each, fault))
				fail_msg("job %u of %d ranks, fault %d in rank %d:\n%s", number,
					 size, fault, culprit,
					 rt_render(&(*each)->finding, "", false));
		}
		clear_cluster(state);
	}
	assert_true(confirmed > JOBS / 10);
}

static void any_absent_rank_is_named(void **state)
{
	for (culprit = 0, size = 12; culprit < size; culprit++) {
		start_ring(size, 3);
		for (int i = 1; i < size; i++)
			wait_for(&after(i)->to_previous);
		stand_still(after(0)->process, RT_ASLEEP);
		pass(10000);
		die(after(5)->process, SIGABRT);
		kill_the_rest(SIGTERM);
		findings_are("error likely hang.absent-peer");
		ranks_are(0, culprit, culprit);
		has_values(0, "waiters=11");
		clear_cluster(state);
	}
}

/* Rank 3 sends for its host, and spins because rank 1 there has not come. */
static void a_gpu_rank_may_wait_within_its_host(void **state)
{
	(void)state;
	start_ring(8, 4);
	for (int i = 0; i < 8; i++) {
		FEED(ranks[i].process, software, software, 0, { "libcuda" }, { "550" });
		if (i < 4)
			stand_still(ranks[i].process, i == 1 ? RT_ASLEEP : RT_RUNNING);
		else
			wait_for(&ranks[i].to_previous);
	}
	pass(10000);
	kill_the_rest(SIGABRT);
	findings_are("error possible hang.absent-peer");
	ranks_are(0, 1, 1);
}

/* Rank 0 looks absent, or part of a cycle, but rank 2's clear-to-send was lost on its way. */
static void an_error_that_ends_a_wait_is_its_cause(void **state)
{
	for (int variant = 0; variant < 8; variant++) {
		bool all_poll = variant & 1, lingers = variant & 2, peer_untraced = variant & 4;

		start_ring(4, 1);
		for (int i = !all_poll; i < 4; i++)
			wait_for(&ranks[i].to_previous);
		if (!all_poll)
			stand_still(ranks[0].process, RT_RUNNING);
		pass(5000);
		fail_with(&ranks[2].to_previous, IBV_WC_RETRY_EXC_ERR);
		if (lingers) {
			pass(1500);
			stand_still(ranks[2].process, RT_ASLEEP);
			pass(3000);
		}
		die(ranks[2].process, SIGABRT);
		pass(1000);
		kill_the_rest(SIGABRT);
		if (peer_untraced)
			lose_trace(ranks[1].process);
		findings_are(peer_untraced ? "error possible peer.no-response"
					   : "error likely network.link-lost");
		ranks_are(0, 2, 2);
		clear_cluster(state);
	}
}

static void overfill(struct qp *qp)
{
	feed(qp->process,
	     (struct rt_event){ .type = RT_EV_ibv_post_send,
				.ret = ENOMEM,
				.error = ENOMEM,
				.post = { .qp = qp->handle, .accepted = 17, .outstanding = 16 } });
}

/* The server reaches RTR late, so that by the handshake alone it seems to have left first. */
static void a_peer_that_leaves_just_after_a_queue_fills(void **state)
{
	for (int leaves_first = 0; leaves_first < 2; leaves_first++) {
		struct qp client, server;

		make_two(&client, &server, (struct host){ .number = 1 },
			 (struct host){ .number = 2 });
		aim(&client, &server);
		aim(&server, &client);
		make_ready(&client);
		pass(50);
		make_ready(&server);
		succeed(&client, IBV_WR_RDMA_WRITE, 64);
		if (leaves_first)
			leave(server.process, 0);
		else
			overfill(&client);
		pass(5);
		if (leaves_first)
			overfill(&client);
		else
			leave(server.process, 0);
		leave(client.process, 1);
		findings_are(leaves_first ? "error likely peer.exited"
					  : "error confirmed post.queue-full");
		clear_cluster(state);
	}
}

int run_innocents(void)
{
	const struct CMUnitTest tests[] = {
		TEST(nothing_innocent_is_confirmed),
		TEST(any_absent_rank_is_named),
		TEST(a_gpu_rank_may_wait_within_its_host),
		TEST(an_error_that_ends_a_wait_is_its_cause),
		TEST(a_peer_that_leaves_just_after_a_queue_fills),
	};

	return cmocka_run_group_tests_name("innocents", tests, NULL, NULL);
}
