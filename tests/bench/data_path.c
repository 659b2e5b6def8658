/*
 * Times workloads on the stand-in device: bench_data_path BATCHES REQUESTS PAUSE_US WORKLOAD...
 * For each it prints the nanoseconds that a round took in the best batch, and the rounds in a
 * batch. The last line counts everything that was posted and polled.
 */
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>

#include "bench.h"

#define DEPTH 128
#define MOST_BATCHES 10000

struct runner {
	const struct workload *workload;
	int threads;
	struct bed bed;
	int64_t began[MOST_BATCHES], ended[MOST_BATCHES];
};

static int batches, requests_per_batch, pause_us, arrivals;
static struct ibv_context *context;
static struct tally total;

static int rounds_of(const struct workload *workload)
{
	return requests_per_batch / (workload->per_round.sends ?: 1);
}

static void play(struct runner *runner, int rounds)
{
	const struct tally *each = &runner->workload->per_round;

	runner->workload->run(&runner->bed, rounds);
	runner->bed.tally.sends += each->sends * rounds;
	runner->bed.tally.receives += each->receives * rounds;
	runner->bed.tally.completions += each->completions * rounds;
	runner->bed.tally.empty_polls += each->empty_polls * rounds;
}

static void *play_once(void *runner)
{
	play(runner, 1);
	return NULL;
}

static struct ibv_qp *connected_qp(struct rig *rig)
{
	struct ibv_qp *qp = ibv_create_qp_ex(rig->context, &rig->init);

	rig_connect(qp);
	return qp;
}

static void prepare(struct runner *runner)
{
	enum needs needs = runner->workload->needs;
	struct bed *bed = &runner->bed;
	struct rig *rig = &bed->rig;
	pthread_t other;

	rig->context = context;
	rig_prepare(rig, DEPTH);
	rig->init.cap.max_recv_wr = DEPTH;
	if (needs == AN_SRQ)
		rig->init.srq = bed->srq = ibv_create_srq(
			rig->pd, &(struct ibv_srq_init_attr){ .attr = { DEPTH, 1, 0 } });
	rig->qp = connected_qp(rig);
	if (needs == AN_SRQ)
		bed->srq->srq_context = rig->qp;
	for (int i = 0; needs == ALL_QPS && i < MANY_QPS; i++)
		bed->qps[i] = connected_qp(rig);
	if (needs == A_SHARED_QP)
		MUST(!pthread_create(&other, NULL, play_once, runner) &&
		     !pthread_join(other, NULL));
	/* Every ring goes round once, so that no timed post is the first to touch its page. */
	play(runner, needs == ALL_QPS ? MANY_QPS * (DEPTH + CHAIN) : DEPTH + CHAIN);
}

/* Callgrind counts the instructions inside this. */
static __attribute__((noinline)) void timed_batch(struct runner *runner, int batch)
{
	runner->began[batch] = now_ns();
	play(runner, rounds_of(runner->workload));
	runner->ended[batch] = now_ns();
}

static void *run_batches(void *data)
{
	struct runner *runner = data;

	prepare(runner);
	for (int batch = 0; batch < batches; batch++) {
		if (pause_us)
			usleep(pause_us); /* lets LTTng empty its buffers: dropping is cheaper */
		__atomic_fetch_add(&arrivals, 1, __ATOMIC_RELAXED);
		while (__atomic_load_n(&arrivals, __ATOMIC_RELAXED) < (batch + 1) * runner->threads)
			sched_yield();
		timed_batch(runner, batch);
	}
	return NULL;
}

/* With two threads, a batch lasts from the first start to the last end, so they must overlap. */
static int64_t best_batch(const struct runner *one, const struct runner *other)
{
	int64_t best = INT64_MAX;

	for (int i = 0; i < batches; i++) {
		int64_t began = one->began[i] < other->began[i] ? one->began[i] : other->began[i];
		int64_t ended = one->ended[i] > other->ended[i] ? one->ended[i] : other->ended[i];

		if (ended - began < best)
			best = ended - began;
	}
	return best;
}

static __attribute__((noinline)) void measure(const struct workload *workload)
{
	int threads = workload->needs == TWO_THREADS ? 2 : 1;
	struct runner *runners = calloc(threads, sizeof(*runners));
	pthread_t second = 0;

	MUST(runners);
	arrivals = 0;
	for (int i = 0; i < threads; i++) {
		runners[i].workload = workload;
		runners[i].threads = threads;
	}
	MUST(threads == 1 || !pthread_create(&second, NULL, run_batches, &runners[1]));
	run_batches(&runners[0]);
	MUST(threads == 1 || !pthread_join(second, NULL));
	printf("%s %.3f %d\n", workload->name,
	       (double)best_batch(&runners[0], &runners[threads - 1]) / rounds_of(workload),
	       rounds_of(workload));
	for (int i = 0; i < threads; i++) {
		total.sends += runners[i].bed.tally.sends;
		total.receives += runners[i].bed.tally.receives;
		total.completions += runners[i].bed.tally.completions;
		total.empty_polls += runners[i].bed.tally.empty_polls;
	}
	free(runners);
}

int main(int argc, char **argv)
{
	MUST(argc > 4);
	batches = (int)strtol(argv[1], NULL, 10);
	requests_per_batch = (int)strtol(argv[2], NULL, 10);
	pause_us = (int)strtol(argv[3], NULL, 10);
	MUST(batches > 0 && batches <= MOST_BATCHES && requests_per_batch >= CHAIN);
	context = ibv_open_device(ibv_get_device_list(NULL)[0]);
	for (int i = 4; i < argc; i++) {
		const struct workload *workload = workloads;

		while (workload->name && strcmp(workload->name, argv[i]) != 0)
			workload++;
		MUST(workload->name);
		measure(workload);
	}
	printf("made %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", total.sends,
	       total.receives, total.completions, total.empty_polls);
	return 0;
}
