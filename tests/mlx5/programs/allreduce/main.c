/*
 * A ring all-reduce that uses verbs as NCCL does, with one ring on each adapter.
 *
 *   RANK=R WORLD_SIZE=N allreduce ROUNDS [WATCHDOG_SECONDS]
 *
 * With 0 rounds it never ends. After its first round, each rank leaves its pid in the note
 * running-R. A rank that sees an error logs it and waits. As in PyTorch, a watchdog aborts a round
 * that lasts too long.
 *
 * Before its third round, the rank LATE_RANK (or "all") does what LATE_HOW says: it may "sleep",
 * "compute" or "stop" for good, "wake" once the others have given up, write a "checkpoint", or
 * "reorder" its rings. Or it may "straggle" before every round.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <signal.h>

#include "tests/mlx5/programs/allreduce/allreduce.h"
#include "tests/mlx5/programs/check.h"
#include "tests/mlx5/programs/meeting.h"

#define MAX_RANKS 16
#define CHUNK_VALUES 4096
#define CHUNK_SIZE (CHUNK_VALUES * sizeof(unsigned))
#define PAUSE_MICROSECONDS 50
#define STRAGGLE_MICROSECONDS 250000

static struct ring {
	struct connection sender, receiver;
	struct ibv_mr *mr;
	_Alignas(4096) struct {
		unsigned chunks[MAX_RANKS][CHUNK_VALUES], arrived[CHUNK_VALUES];
	} data;
} rings[MAX_ADAPTERS];

static int rank, ranks, watchdog_seconds;
static atomic_int seconds_in_round;

static void *watch(void *unused)
{
	(void)unused;
	while (seconds_in_round++ <= watchdog_seconds)
		sleep(1);
	warnx("watchdog: rank %d timed out in a collective", rank);
	abort();
}

void wait_for_watchdog(void)
{
	for (;;)
		pause();
}

static void connect_ring(struct ring *ring, struct adapter *adapter, int index)
{
	char to_next[32], from_previous[32];

	snprintf(to_next, sizeof(to_next), "ring%d-from%d", index, rank);
	snprintf(from_previous, sizeof(from_previous), "ring%d-from%d", index,
		 (rank + ranks - 1) % ranks);
	offer_connection(&ring->sender, adapter, to_next);
	accept_connection(&ring->receiver, adapter, from_previous);
	finish_connection(&ring->sender, to_next);
	await_connection(from_previous);
	ring->mr = register_memory(adapter, &ring->data, sizeof(ring->data));
}

/* NCCL spins here. A short pause lets more ranks than cores get on. */
static void exchange(struct ring *ring, unsigned *outgoing)
{
	bool posted = false, sent = false, received = false;

	start_receive(&ring->receiver, ring->mr, ring->data.arrived, CHUNK_SIZE);
	while (!sent || !received) {
		usleep(PAUSE_MICROSECONDS);
		posted = posted || try_send(&ring->sender, ring->mr, outgoing, CHUNK_SIZE);
		sent = posted && test_request(&ring->sender);
		received = test_request(&ring->receiver);
	}
	start_flush(&ring->receiver, ring->mr, ring->data.arrived);
	while (!test_request(&ring->receiver))
		usleep(PAUSE_MICROSECONDS);
}

/* Each chunk goes round once to be summed, and once more to be shared. */
static void all_reduce(struct ring *ring, unsigned round)
{
	for (int chunk = 0; chunk < ranks; chunk++)
		for (unsigned i = 0; i < CHUNK_VALUES; i++)
			ring->data.chunks[chunk][i] = (rank + 1) * (round + chunk + i);
	for (int step = 0; step < 2 * (ranks - 1); step++) {
		unsigned *incoming = ring->data.chunks[(2 * ranks + rank - step - 1) % ranks];

		exchange(ring, ring->data.chunks[(2 * ranks + rank - step) % ranks]);
		for (unsigned i = 0; i < CHUNK_VALUES; i++)
			incoming[i] = ring->data.arrived[i] + (step < ranks - 1 ? incoming[i] : 0);
	}
	for (int chunk = 0; chunk < ranks; chunk++)
		for (unsigned i = 0; i < CHUNK_VALUES; i++)
			CHECK(ring->data.chunks[chunk][i] ==
			      ranks * (ranks + 1) / 2 * (round + chunk + i));
}

/* Returns the ring to begin with. */
static int be_late(unsigned round)
{
	const char *who = getenv("LATE_RANK") ?: "-1", *how = getenv("LATE_HOW") ?: "";

	if (!is(who, "all") && atoi(who) != rank)
		return 0;
	if (is(how, "straggle"))
		usleep(STRAGGLE_MICROSECONDS);
	if (round != 2)
		return 0;
	if (is(how, "stop"))
		raise(SIGSTOP);
	if (is(how, "sleep"))
		wait_for_watchdog();
	for (volatile bool computes = is(how, "compute"); computes;)
		;
	for (int left = is(how, "wake")		? watchdog_seconds + 4
			: is(how, "checkpoint") ? 5
						: 0;
	     left; left--) {
		seconds_in_round = 0;
		sleep(1);
	}
	return is(how, "reorder");
}

int main(int argc, char **argv)
{
	static struct adapter adapters[MAX_ADAPTERS];
	unsigned rounds = argc > 1 ? atoi(argv[1]) : 0;
	pthread_t watchdog;
	char running[32], pid[16];
	int count;

	rank = atoi(getenv("RANK") ?: "-1");
	ranks = atoi(getenv("WORLD_SIZE") ?: "0");
	watchdog_seconds = argc > 2 ? atoi(argv[2]) : 600;
	if (argc < 2 || rank < 0 || rank >= ranks || ranks > MAX_RANKS)
		errx(2, "usage: RANK=R WORLD_SIZE=N allreduce ROUNDS [WATCHDOG_SECONDS]");
	CHECK(count = open_adapters(adapters));
	for (int i = 0; i < count; i++)
		connect_ring(&rings[i], &adapters[i], i);

	snprintf(running, sizeof(running), "running-%d", rank);
	for (unsigned round = 0; !rounds || round < rounds; round++) {
		for (int i = 0, first = be_late(round); i < count; i++)
			all_reduce(&rings[(first + i) % count], round);
		seconds_in_round = 0;
		if (round)
			continue;
		CHECK(!pthread_create(&watchdog, NULL, watch, NULL));
		leave_note(running, pid, snprintf(pid, sizeof(pid), "%d", getpid()));
	}
	for (int i = 0; i < count; i++) {
		CHECK(!verbs.dereg_mr(rings[i].mr));
		close_connection(&rings[i].sender);
		close_connection(&rings[i].receiver);
		CHECK(!verbs.dealloc_pd(adapters[i].pd));
	}
	printf("rank %d of %d: %u correct rounds on %d adapters\n", rank, ranks, rounds, count);
	return 0;
}
