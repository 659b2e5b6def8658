/*
 * Prints the longest pause, in microseconds, that the tracer causes:
 *
 *   bench_pause QPS SECONDS apart|together   in a pinned loop of posts and polls. With `together`,
 *                                            every other thread is moved to the same CPU.
 *   bench_pause MAPPINGS SECONDS storm       in a registration, while another thread keeps failing
 */
#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#include "bench.h"

#define NOTICED_NS 20000

static bool stopping;

static int64_t cpu_ns(clockid_t clock)
{
	struct timespec used;

	clock_gettime(clock, &used);
	return used.tv_sec * 1000000000LL + used.tv_nsec;
}

static int64_t others_cpu_ns(void)
{
	return cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns(CLOCK_THREAD_CPUTIME_ID);
}

static void pin_every_thread(const cpu_set_t *cpus)
{
	DIR *threads = opendir("/proc/self/task");
	struct dirent *entry;

	while ((entry = readdir(threads)))
		if (entry->d_name[0] != '.')
			MUST(!sched_setaffinity(atoi(entry->d_name), sizeof(*cpus), cpus));
	closedir(threads);
}

/* A pause counts only as far as the other threads used a CPU during it, so other programs do not.
 */
static int64_t longest_pause(struct rig *rig, long count, int64_t ns, bool together)
{
	struct ibv_qp **qps = calloc(count, sizeof(*qps));
	int64_t longest = 0, last, end, others;
	cpu_set_t cpu;

	CPU_ZERO(&cpu);
	CPU_SET(sched_getcpu(), &cpu);
	MUST(!sched_setaffinity(0, sizeof(cpu), &cpu));
	rig_prepare(rig, 64);
	for (long i = 0; i < count; i++) {
		rig_connect(rig->qp = qps[i] = ibv_create_qp_ex(rig->context, &rig->init));
		MUST(rig_write(rig) == IBV_WC_SUCCESS);
	}
	if (together)
		pin_every_thread(&cpu);
	others = others_cpu_ns();
	last = now_ns();
	end = last + ns;
	for (long i = 0; last < end; i++) {
		int64_t paused, taken;

		rig->qp = qps[i % count];
		MUST(rig_write(rig) == IBV_WC_SUCCESS);
		paused = now_ns() - last;
		last += paused;
		if (paused < NOTICED_NS && i % 1024)
			continue;
		taken = others_cpu_ns() - others;
		others += taken;
		taken = taken < paused ? taken : paused;
		longest = taken > longest ? taken : longest;
		last = now_ns();
	}
	free(qps);
	return longest;
}

static void *keep_failing(void *data)
{
	const struct rig *rig = data;
	char on_stack[64];

	while (!__atomic_load_n(&stopping, __ATOMIC_RELAXED))
		MUST(!ibv_reg_mr(rig->pd, on_stack, sizeof(on_stack), IBV_ACCESS_REMOTE_WRITE));
	return NULL;
}

static int64_t longest_registration(struct rig *rig, long mappings, int64_t ns)
{
	int64_t longest = 0;
	pthread_t thread;

	rig_open(rig, 8);
	for (long i = 0; i < mappings; i++)
		MUST(mmap(NULL, 4096, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS,
			  -1, 0) != MAP_FAILED);
	MUST(!pthread_create(&thread, NULL, keep_failing, rig));
	for (int64_t end = now_ns() + ns, began; (began = now_ns()) < end; usleep(100)) {
		MUST(!ibv_dereg_mr(ibv_reg_mr(rig->pd, rig->mr->addr, RIG_SIZE, RIG_ACCESS)));
		longest = now_ns() - began > longest ? now_ns() - began : longest;
	}
	__atomic_store_n(&stopping, true, __ATOMIC_RELAXED);
	pthread_join(thread, NULL);
	return longest;
}

int main(int argc, char **argv)
{
	static struct rig rig;
	int64_t ns, longest;
	long count;

	MUST(argc == 4);
	count = strtol(argv[1], NULL, 10);
	ns = strtol(argv[2], NULL, 10) * 1000000000LL;
	longest = strcmp(argv[3], "storm") != 0
			  ? longest_pause(&rig, count, ns, !strcmp(argv[3], "together"))
			  : longest_registration(&rig, count, ns);
	printf("%ld\n", (long)(longest / 1000));
	return 0;
}
