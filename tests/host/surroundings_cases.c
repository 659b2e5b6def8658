/* Awkward places and moments from which programs make RDMA calls. */
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "rig.h"

#define LOW_DESCRIPTORS 64
#define PAINT 0xa5
#define PAINTED_STACK ((size_t)1 << 20)

/* Also lists what a program that it runs inherits. */
CASE(descriptor_numbers)
{
	int file, status;

	rig_open(rig, 16);
	file = fileno(tmpfile());
	printf("the next descriptor is %d\n", file);
	for (int fd = file + 1; fd < LOW_DESCRIPTORS; fd++)
		MUST(dup3(file, fd, O_CLOEXEC) == fd);
	fflush(stdout);
	if (!fork()) {
		for (int fd = file; fd < LOW_DESCRIPTORS; fd++)
			MUST(fcntl(fd, F_GETFD) >= 0);
		execlp("ls", "ls", "/proc/self/fd", (char *)NULL);
	}
	MUST(wait(&status) > 0 && !status);
	rig_overrun(rig);
	MUST(!lseek(file, 0, SEEK_END));
}

static void *open_and_overrun(void *rig)
{
	rig_open(rig, 16);
	rig_overrun(rig);
	return NULL;
}

/* User-level threads have small stacks. Prints how much of one was used, in KiB. */
CASE(stack_use)
{
	unsigned char *stack = mmap(NULL, PAINTED_STACK, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_attr_t attributes;
	pthread_t thread;
	size_t unused = 0;

	memset(stack, PAINT, PAINTED_STACK);
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stack, PAINTED_STACK);
	MUST(!pthread_create(&thread, &attributes, open_and_overrun, rig));
	pthread_join(thread, NULL);
	while (stack[unused] == PAINT)
		unused++;
	fprintf(stderr, "stack: %zu\n", (PAINTED_STACK - unused) / 1024);
}

static struct rig *shared;

static void *keep_busy(void *unused)
{
	struct ibv_send_wr *bad;
	struct ibv_wc wc;

	/* Calls that allocate nothing, so that exit() is safe untraced. */
	while (!ibv_query_device(shared->context, &(struct ibv_device_attr){ 0 })) {
		ibv_post_send(shared->qp, &shared->write, &bad);
		ibv_poll_cq(shared->cq, 1, &wc);
	}
	return unused;
}

static void clean_up_and_exit(int number)
{
	ibv_query_device(shared->context, &(struct ibv_device_attr){ 0 });
	exit(number);
}

/* Ctrl-C handlers do this. The signal mostly arrives while the thread is in the tracer. */
CASE(exit_in_handler)
{
	shared = rig;
	rig_open(rig, 16);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = clean_up_and_exit }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 2000 }, NULL);
	keep_busy(NULL);
}

CASE(exit_while_busy)
{
	pthread_t thread;

	shared = rig;
	rig_open(rig, 16);
	pthread_create(&thread, NULL, keep_busy, NULL);
	usleep(2000);
	exit(3);
}

static pthread_t straggler;
static sem_t exit_has_begun;
static bool has_straggler, joins_straggler;

static void *fail_during_exit(void *unused)
{
	sem_wait(&exit_has_begun);
	MUST(!ibv_reg_dmabuf_mr(shared->pd, 0, 0, 0, -1, 0) && errno == EBADF);
	if (!joins_straggler)
		_exit(255);
	return unused;
}

/* The pause stands for the time that tracing adds to an exit. */
__attribute__((destructor)) static void release_straggler(void)
{
	if (!has_straggler)
		return;
	sem_post(&exit_has_begun);
	if (joins_straggler)
		pthread_join(straggler, NULL);
	else
		usleep(20000);
}

CASE(straggler)
{
	shared = rig;
	rig_open(rig, 16);
	joins_straggler = !strcmp(argument, "joined");
	has_straggler = !sem_init(&exit_has_begun, 0, 0) &&
			!pthread_create(&straggler, NULL, fail_during_exit, NULL);
	MUST(has_straggler);
}

static pid_t first_to_exit;
static int filler_size;

static void *exit_first(void *unused)
{
	__atomic_store_n(&first_to_exit, gettid(), __ATOMIC_RELEASE);
	exit(3);
	return unused;
}

static bool is_waiting_to_write(pid_t thread)
{
	char path[64], call[16] = "";
	int fd;

	snprintf(path, sizeof(path), "/proc/self/task/%d/syscall", thread);
	fd = open(path, O_RDONLY);
	MUST(fd >= 0 && read(fd, call, sizeof(call) - 1) > 0 && !close(fd));
	return strtol(call, NULL, 10) == SYS_poll;
}

/* The pause is the second thread's chance to end the process. */
static void *drain_filler(void *unused)
{
	usleep(20000);
	MUST(read(STDERR_FILENO, malloc(filler_size), filler_size) == filler_size);
	return unused;
}

/* Standard error must be a FIFO. While it is full, the first exit cannot print its finding. */
CASE(two_exits)
{
	pthread_t thread;
	pid_t first;

	rig_open(rig, 16);
	MUST(!ibv_create_cq(rig->context, INT_MAX, NULL, NULL, 0));
	MUST(read(STDERR_FILENO, (char[4096]){ 0 }, 4096) > 0); /* the note */
	filler_size = fcntl(STDERR_FILENO, F_GETPIPE_SZ);
	MUST(write(STDERR_FILENO, calloc(1, filler_size), filler_size) == filler_size);
	MUST(!pthread_create(&thread, NULL, exit_first, NULL));
	while (!(first = __atomic_load_n(&first_to_exit, __ATOMIC_ACQUIRE)))
		usleep(1000);
	/* On a very slow machine the tracer's own thread gets to the finding first. */
	for (int tries = 0; tries < 200 && !is_waiting_to_write(first); tries++)
		usleep(1000);
	MUST(!pthread_create(&thread, NULL, drain_filler, NULL));
	exit(3);
}

static struct rig early;

/* glibc gives constructors the program's arguments. */
__attribute__((constructor)) static void before_main(int argc, char **argv)
{
	if (argc > 1 && !strcmp(argv[1], "outside_main"))
		rig_open(&early, 16);
}

__attribute__((destructor)) static void after_main(void)
{
	if (early.qp)
		rig_overrun(&early);
}

CASE(outside_main)
{
	rig_open(rig, 16);
}
