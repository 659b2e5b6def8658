/* Programs that are hard to record: they flood, and they die at the worst moment. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <stdbool.h>

#include "rig.h"

static void register_once(struct rig *rig)
{
	MUST(!ibv_dereg_mr(ibv_reg_mr(rig->pd, rig->mr->addr, 77, RIG_ACCESS)));
}

static void write_times(struct rig *rig, long count)
{
	for (long i = 0; i < count; i++, rig->write.wr_id++)
		MUST(rig_write(rig) == IBV_WC_SUCCESS);
}

static void stay_on_one_cpu(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	MUST(!sched_setaffinity(0, sizeof(one), &one));
}

/* Never ends. The file "progress" counts the registrations that have returned. */
CASE(busy)
{
	int fd = open("progress", O_RDWR | O_CREAT | O_TRUNC, 0600);
	volatile uint64_t *progress;

	MUST(!ftruncate(fd, sizeof(*progress)));
	progress = mmap(NULL, sizeof(*progress), PROT_WRITE, MAP_SHARED, fd, 0);
	rig_open(rig, 16);
	printf("%d\n", getpid());
	for (long writes = strtol(argument, NULL, 10);; ++*progress) {
		register_once(rig);
		write_times(rig, writes);
	}
}

/* This many writes, with 100 registrations among them, and then a failure. */
CASE(flood)
{
	rig_open(rig, 16);
	for (int i = 0; i < 100; i++) {
		register_once(rig);
		write_times(rig, strtol(argument, NULL, 10) / 100);
	}
	rig_overrun(rig);
}

static void fail_on_another_qp(struct rig other)
{
	rig_open(&other, 16);
	rig_overrun(&other);
}

static void exhaust_memory(void)
{
	for (;;)
		MUST(mmap(NULL, 1 << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1,
			  0) != MAP_FAILED);
}

/* About 5 MB of events, at a rate that LTTng keeps up with. */
static void churn(struct rig *rig)
{
	for (int i = 0; i < 12000; i++) {
		register_once(rig);
		if (i % 100 == 0)
			usleep(4000);
	}
}

/* The same mistake, at one of two places. */
static void register_badly(struct rig *rig, bool elsewhere)
{
	if (elsewhere)
		MUST(!ibv_reg_mr(rig->pd, rig->mr->addr, 1, IBV_ACCESS_REMOTE_WRITE));
	else
		MUST(!ibv_reg_mr_iova2(rig->pd, rig->mr->addr, 2, 0, IBV_ACCESS_REMOTE_WRITE));
}

/* As a pool of connections does. The last connection is left to fail. */
static void reuse_a_qp(struct rig other)
{
	rig_open(&other, 16);
	for (int i = 0; i < 1500; i++) {
		MUST(!ibv_modify_qp(other.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET },
				    IBV_QP_STATE));
		rig_connect(other.qp);
	}
	rig_overrun(&other);
}

/* Does as each character of its input says, and then prints its pid. */
CASE(obey)
{
	int order;

	stay_on_one_cpu();
	rig_open(rig, 16);
	while (printf("%d\n", getpid()), (order = getchar()) != EOF) {
		if (order == 'r')
			register_once(rig);
		else if (order == 'c')
			churn(rig);
		else if (order == 'b')
			register_badly(rig, false);
		else if (order == 'B')
			register_badly(rig, true);
		else if (order == 'q')
			reuse_a_qp(*rig);
		else if (order == 'w')
			write_times(rig, 10000);
		else if (order == 'o')
			fail_on_another_qp(*rig);
		else if (order == 's')
			(void)raise(SIGSEGV);
		else if (order == 'm')
			exhaust_memory();
	}
}

/* A buffer's first page holds its position, so a writer can reserve room, and then not use it. */
static void die_in_an_event(struct rig *rig)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	uintptr_t starts[64], ends[64];
	char line[512], *dash;
	int count = 0;

	while (count < 64 && fgets(line, sizeof(line), maps)) {
		starts[count] = strtoul(line, &dash, 16) + getpagesize();
		ends[count] = strtoul(dash + 1, NULL, 16);
		count += strstr(line, "-bit/control_") != NULL;
	}
	register_once(rig);
	while (count--)
		MUST(!mprotect((void *)starts[count], ends[count] - starts[count], PROT_READ));
	register_once(rig);
}

/* Its child jams their buffer. It then registers this many times, and fails. */
CASE(jam)
{
	int status;

	stay_on_one_cpu();
	rig_open(rig, 16);
	if (!fork()) {
		*rig = (struct rig){ 0 };
		rig_open(rig, 16);
		die_in_an_event(rig);
		_exit(0);
	}
	MUST(wait(&status) > 0 && WIFSIGNALED(status));
	for (long i = strtol(argument, NULL, 10); i > 0; i--)
		register_once(rig);
	rig_overrun(rig);
}

/* A child that runs another program, one that only exits, and one that makes calls of its own. */
CASE(fork_three_ways)
{
	int status;

	rig_open(rig, 16);
	for (int way = 0; way < 3; way++) {
		if (fork()) {
			MUST(wait(&status) > 0 && !status);
			continue;
		}
		if (way == 0)
			execlp("true", "true", (char *)NULL);
		if (way == 2)
			fail_on_another_qp((struct rig){ 0 });
		exit(0);
	}
}
