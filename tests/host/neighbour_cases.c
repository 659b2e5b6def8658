/* Programs that share their contexts, their CPU or their stderr with others. */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>

#include "rig.h"

static struct ibv_context_ops below;
static int (*complete_below)(struct ibv_qp_ex *qp);
static int hooked_calls;

static struct ibv_mw *other_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	return below.alloc_mw(pd, type);
}

static int other_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	hooked_calls++;
	return below.post_send(qp, wr, bad);
}

static int other_complete(struct ibv_qp_ex *qp)
{
	hooked_calls++;
	return complete_below(qp);
}

/* A profiler hooks the context's table, and a QP's, after the tracer has. */
CASE(hooked_by_another)
{
	struct ibv_qp_ex *qp;

	rig->context = ibv_open_device(ibv_get_device_list(NULL)[0]);
	below = rig->context->ops;
	rig->context->ops.alloc_mw = other_alloc_mw;
	rig->context->ops.post_send = other_post_send;
	rig_open(rig, 16);
	MUST(rig_write(rig) == IBV_WC_SUCCESS && hooked_calls == 1);

	qp = ibv_qp_to_qp_ex(rig->qp);
	complete_below = qp->wr_complete;
	qp->wr_complete = other_complete;
	for (int i = 0; i < 2; i++) {
		ibv_wr_start(qp);
		ibv_wr_rdma_write(qp, rig->mr->rkey, rig->sge.addr);
		ibv_wr_set_sge(qp, rig->sge.lkey, rig->sge.addr, 1);
		MUST(!ibv_wr_complete(qp));
	}
	MUST(hooked_calls == 3);
	rig_overrun(rig);
}

/* With "drained", it reads the pipe afterwards and prints what the tracer then wrote. */
CASE(full_stderr)
{
	static char text[1 << 20];
	int ends[2], size;

	MUST(!pipe(ends) && dup2(ends[1], STDERR_FILENO) >= 0);
	size = fcntl(STDERR_FILENO, F_GETPIPE_SZ);
	MUST(write(STDERR_FILENO, text, size) == size);
	rig_open(rig, 16);
	rig_overrun(rig);
	MUST(!(fcntl(STDERR_FILENO, F_GETFL) & O_NONBLOCK));
	if (strcmp(argument, "drained") != 0)
		return;
	MUST(read(ends[0], text, size) == size && read(ends[0], text, size) > 0);
	puts(text);
}

static pid_t find_heartbeat(void)
{
	DIR *threads = opendir("/proc/self/task");
	struct dirent *entry;
	pid_t found = 0;

	while ((entry = readdir(threads))) {
		char path[PATH_MAX], name[16] = "";
		int fd;

		snprintf(path, sizeof(path), "/proc/self/task/%s/comm", entry->d_name);
		fd = open(path, O_RDONLY);
		if (read(fd, name, sizeof(name) - 1) > 0 && !strcmp(name, "rdmatrace\n"))
			found = (pid_t)strtol(entry->d_name, NULL, 10);
		close(fd);
	}
	closedir(threads);
	return found;
}

static pid_t await_heartbeat(void)
{
	pid_t thread;

	while (!(thread = find_heartbeat()))
		usleep(1000);
	return thread;
}

CASE(pinned)
{
	cpu_set_t allowed, one, theirs;
	int cpu = sched_getcpu();

	MUST(!sched_getaffinity(0, sizeof(allowed), &allowed));
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	MUST(!sched_setaffinity(0, sizeof(one), &one));
	rig_open(rig, 16);
	MUST(!sched_getaffinity(await_heartbeat(), sizeof(theirs), &theirs));
	MUST(CPU_COUNT(&allowed) == 1 || !CPU_ISSET(cpu, &theirs));
}

static double seconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Its parent stops the heartbeat alone while it computes. */
CASE(starved)
{
	int ends[2], status;
	pid_t child, heartbeat;

	MUST(!pipe(ends));
	child = fork();
	if (!child) {
		rig_open(rig, 16);
		heartbeat = await_heartbeat();
		usleep(100000); /* to the middle of its sleep, where it holds no lock */
		MUST(write(ends[1], &heartbeat, sizeof(heartbeat)) > 0);
		for (double end = seconds(CLOCK_THREAD_CPUTIME_ID) + 4;
		     seconds(CLOCK_THREAD_CPUTIME_ID) < end;)
			;
		exit(0);
	}
	MUST(read(ends[0], &heartbeat, sizeof(heartbeat)) > 0);
	MUST(!ptrace(PTRACE_SEIZE, heartbeat, 0, 0) && !ptrace(PTRACE_INTERRUPT, heartbeat, 0, 0));
	while (waitpid(-1, &status, __WALL) != child)
		;
	MUST(!status);
}

/* Frees everything, as a program must for a leak check. */
CASE(tidy)
{
	rig_open(rig, 16);
	MUST(rig_write(rig) == IBV_WC_SUCCESS);
	MUST(!ibv_destroy_qp(rig->qp) && !ibv_destroy_cq(rig->cq) && !ibv_dereg_mr(rig->mr) &&
	     !ibv_dealloc_pd(rig->pd) && !ibv_close_device(rig->context));
}
