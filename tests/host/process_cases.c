/* What programs do to their threads, children and descriptors. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "rig.h"

#define THREADS 4
#define WRITES_PER_THREAD 5000
#define CANCEL_WR_ID 0xcace1
#define OWN_FILES 40

static long completed;
static bool stopping;

static void *post_and_poll(void *data)
{
	struct rig *rig = data;
	struct ibv_send_wr write = rig->write, *bad;
	struct ibv_wc wc[4];

	for (int posted = 0;
	     posted < WRITES_PER_THREAD ||
	     __atomic_load_n(&completed, __ATOMIC_RELAXED) < (long)THREADS * WRITES_PER_THREAD;) {
		if (posted < WRITES_PER_THREAD && !ibv_post_send(rig->qp, &write, &bad))
			posted++;
		__atomic_fetch_add(&completed, ibv_poll_cq(rig->cq, 4, wc), __ATOMIC_RELAXED);
	}
	return NULL;
}

static void *churn(void *data)
{
	struct rig *rig = data;

	while (!__atomic_load_n(&stopping, __ATOMIC_RELAXED)) {
		struct ibv_qp_init_attr_ex init = rig->init;

		MUST(!ibv_destroy_qp(ibv_create_qp_ex(rig->context, &init)));
		usleep(500);
	}
	return NULL;
}

static void stop(pthread_t thread)
{
	__atomic_store_n(&stopping, true, __ATOMIC_RELAXED);
	pthread_join(thread, NULL);
}

CASE(threads)
{
	pthread_t threads[THREADS], churner;

	rig_open(rig, 1024);
	pthread_create(&churner, NULL, churn, rig);
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, post_and_poll, rig);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	/* Keeps posting across two of the heartbeat's looks at the ring. */
	for (int i = 0; i < 1500; i++, usleep(1000))
		MUST(rig_write(rig) == IBV_WC_SUCCESS);
	stop(churner);
	rig_overrun(rig);
}

static void *cancel_in_post(void *data)
{
	struct rig *rig = data;
	struct ibv_send_wr write = rig->write, *bad;

	write.wr_id = CANCEL_WR_ID;
	pthread_cancel(pthread_self());
	ibv_post_send(rig->qp, &write, &bad);
	return NULL;
}

static void *cancel_in_wait(void *data)
{
	struct rig *rig = data;
	struct ibv_async_event event;

	pthread_cancel(pthread_self());
	/* The tracer reads files and writes a message here, and must not be cancelled in them. */
	MUST(!ibv_reg_mr(rig->pd, &event, 1, IBV_ACCESS_REMOTE_WRITE));
	completed++;
	ibv_get_async_event(rig->context, &event);
	return NULL;
}

CASE(cancel)
{
	void *(*const bodies[])(void *data) = { cancel_in_post, cancel_in_wait };
	pthread_t thread;
	void *result;

	rig_open(rig, 16);
	for (int i = 0; i < 2; i++) {
		pthread_create(&thread, NULL, bodies[i], rig);
		MUST(!pthread_join(thread, &result) && result == PTHREAD_CANCELED);
	}
	MUST(completed == 1 && rig_write(rig) == IBV_WC_SUCCESS);
}

static void await_child(pid_t child)
{
	int status;

	MUST(waitpid(child, &status, 0) == child && !status);
}

/* Another thread is in the tracer for much of the time. */
CASE(forks)
{
	struct rig own = { 0 };
	pthread_t churner;

	rig_open(rig, 16);
	pthread_create(&churner, NULL, churn, rig);
	for (int i = 0; i < 20; i++) {
		pid_t child = fork();

		if (child) {
			await_child(child);
		} else if (i % 2) {
			execl("/proc/self/exe", "standin_case", "healthy", (char *)NULL);
		} else {
			rig_open(&own, 16);
			exit(rig_write(&own));
		}
	}
	stop(churner);
}

CASE(daemonize)
{
	ibv_get_device_list(NULL);
	MUST(!daemon(1, 1));
	rig_open(rig, 16);
	rig_overrun(rig);
}

static void close_everything(const char *how)
{
	if (!strcmp(how, "close_range"))
		MUST(!close_range(3, ~0U, 0));
	else if (!strcmp(how, "closefrom"))
		closefrom(3);
	else
		for (int fd = 3; fd < 1024; fd++)
			close(fd);
}

static bool files_are_untouched(const int *files)
{
	struct stat status;

	for (int i = 0; i < OWN_FILES; i++)
		if (fstat(files[i], &status) || status.st_size)
			return false;
	return true;
}

/* The new files would take LTTng's numbers, and a forked child is where it closes its own. */
CASE(close_all)
{
	int files[OWN_FILES];
	pid_t child;

	rig_open(rig, 16);
	close_everything(argument);
	for (int i = 0; i < OWN_FILES; i++)
		files[i] = fileno(tmpfile());
	for (int i = 0; i < 3000; i++)
		MUST(!ibv_dealloc_pd(ibv_alloc_pd(rig->context)));
	child = fork();
	if (!child)
		_exit(!files_are_untouched(files));
	await_child(child);
	rig_overrun(rig);
	MUST(files_are_untouched(files));
}

CASE(file_in_place_of_stderr)
{
	rig_open(rig, 16);
	close(STDERR_FILENO);
	MUST(fileno(tmpfile()) == STDERR_FILENO);
	rig_overrun(rig);
	MUST(!lseek(STDERR_FILENO, 0, SEEK_END));
}

CASE(broken_stderr)
{
	sigset_t pending;
	int ends[2];

	MUST(!pipe(ends) && dup2(ends[1], STDERR_FILENO) >= 0 && !close(ends[0]));
	rig_open(rig, 16);
	rig_overrun(rig);
	MUST(!sigpending(&pending) && !sigismember(&pending, SIGPIPE));
}

/* With the signal blocked in its only thread, the program must be the one to take it. */
CASE(signals)
{
	sigset_t set, pending;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	sigprocmask(SIG_BLOCK, &set, NULL);
	rig_open(rig, 16);
	sigaddset(&set, SIGUSR1);
	sigprocmask(SIG_BLOCK, &set, NULL);
	MUST(!sigpending(&pending) && !sigismember(&pending, SIGCHLD));
	MUST(!kill(getpid(), SIGUSR1) && sigwaitinfo(&set, NULL) == SIGUSR1);
}

CASE(main_thread_exits)
{
	rig_open(rig, 16);
	puts("done");
	pthread_exit(NULL);
}

/* The ring for this queue needs 64 MiB. */
CASE(out_of_memory)
{
	struct rlimit limit = { 0, RLIM_INFINITY };
	char sizes[128] = "";

	rig_prepare(rig, 1 << 20);
	MUST(read(open("/proc/self/statm", O_RDONLY), sizes, sizeof(sizes) - 1) > 0);
	limit.rlim_cur = strtoul(sizes, NULL, 10) * getpagesize() + (8 << 20);
	MUST(!setrlimit(RLIMIT_AS, &limit));
	rig->qp = ibv_create_qp_ex(rig->context, &rig->init);
	rig_connect(rig->qp);
	/* The tracer's ring grows with the requests that are outstanding. */
	rig->write.send_flags = 0;
	for (int i = 0; i < 1 << 19; i++)
		MUST(!ibv_post_send(rig->qp, &rig->write, &(struct ibv_send_wr *){ NULL }));
	rig->write.send_flags = IBV_SEND_SIGNALED;
	MUST(rig_write(rig) == IBV_WC_SUCCESS);
}
