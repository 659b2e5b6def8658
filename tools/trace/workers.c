#include "tools/trace/workers.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MOST_WORKERS 32
#define LOOK_EVERY_MS 100
#define ALIGNMENT 8

enum state {
	WAITING,
	RUNNING,
	STORED
};

/* Shared with the workers. A task that is RUNNING when they have all gone has killed one. */
struct board {
	size_t next_task;
	uint64_t file_size;
	struct task {
		enum state state;
		float done;
		uint64_t offset, size;
	} tasks[];
};

struct crew {
	const struct rt_tasks *tasks;
	struct board *board;
	int file;
	size_t count;
	pid_t pids[MOST_WORKERS];
	struct pollfd lifelines[MOST_WORKERS]; /* each hangs up when its worker ends */
};

struct rt_results {
	GPtrArray *each;
	char *mapping;
	size_t mapped;
};

static bool store(const struct crew *crew, struct task *task, GBytes *result)
{
	size_t size, written = 0;
	const char *bytes = g_bytes_get_data(result, &size);
	uint64_t padded = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;

	task->size = size;
	task->offset = __atomic_fetch_add(&crew->board->file_size, padded, __ATOMIC_RELAXED);
	while (written < size) {
		ssize_t count = pwrite(crew->file, bytes + written, size - written,
				       (off_t)(task->offset + written));

		if (count <= 0)
			return false;
		written += count;
	}
	return true;
}

static _Noreturn void work(const struct crew *crew, pid_t parent)
{
	const struct rt_tasks *tasks = crew->tasks;
	struct board *board = crew->board;
	size_t i;

	prctl(PR_SET_PDEATHSIG, SIGTERM);
	signal(SIGXFSZ, SIG_IGN);
	while (getppid() == parent &&
	       (i = __atomic_fetch_add(&board->next_task, 1, __ATOMIC_RELAXED)) < tasks->count) {
		struct task *task = &board->tasks[i];
		GBytes *result;

		task->state = RUNNING;
		result = tasks->run(tasks->data, i, &task->done);
		task->done = 1;
		task->state = store(crew, task, result) ? STORED : WAITING;
		g_bytes_unref(result);
		/* The file is full, so the parent will have to do the rest. */
		if (task->state == WAITING)
			__atomic_store_n(&board->next_task, tasks->count, __ATOMIC_RELAXED);
	}
	_exit(0);
}

static bool hire(struct crew *crew)
{
	pid_t parent = getpid(), pid;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return false;
	pid = fork();
	if (!pid)
		work(crew, parent);
	close(ends[1]);
	if (pid < 0) {
		close(ends[0]);
		return false;
	}
	crew->pids[crew->count] = pid;
	crew->lifelines[crew->count++] = (struct pollfd){ .fd = ends[0] };
	return true;
}

static void dismiss_ended(struct crew *crew)
{
	for (size_t i = crew->count; i-- > 0;) {
		if (!crew->lifelines[i].revents)
			continue;
		close(crew->lifelines[i].fd);
		while (waitpid(crew->pids[i], NULL, 0) < 0 && errno == EINTR)
			;
		crew->count--;
		crew->pids[i] = crew->pids[crew->count];
		crew->lifelines[i] = crew->lifelines[crew->count];
	}
}

static size_t workers_wanted(size_t tasks)
{
	cpu_set_t allowed;
	size_t cpus = sched_getaffinity(0, sizeof(allowed), &allowed) ? MOST_WORKERS
								      : CPU_COUNT(&allowed);

	tasks = MIN(tasks, MOST_WORKERS);
	return MIN(cpus, tasks);
}

static void supervise(struct crew *crew)
{
	const struct rt_tasks *tasks = crew->tasks;
	size_t wanted = workers_wanted(tasks->count);

	fflush(NULL);
	for (;;) {
		double done = 0;

		while (crew->count < wanted &&
		       __atomic_load_n(&crew->board->next_task, __ATOMIC_RELAXED) < tasks->count &&
		       hire(crew))
			;
		if (!crew->count)
			return;
		if (poll(crew->lifelines, crew->count, LOOK_EVERY_MS) > 0)
			dismiss_ended(crew);
		for (size_t i = 0; i < tasks->count; i++)
			done += crew->board->tasks[i].done;
		rt_progress_show(tasks->progress, tasks->activity, done / (double)tasks->count);
	}
}

static int open_unlinked_file(void)
{
	g_autofree char *path = NULL;
	int file = g_file_open_tmp("rdmatrace-XXXXXX", &path, NULL);

	if (file < 0)
		return memfd_create("rdmatrace", MFD_CLOEXEC);
	unlink(path);
	return file;
}

static void map_file(struct rt_results *results, const struct crew *crew)
{
	void *mapping = crew->board->file_size ? mmap(NULL, crew->board->file_size, PROT_READ,
						      MAP_SHARED, crew->file, 0)
					       : MAP_FAILED;

	if (mapping == MAP_FAILED)
		return;
	results->mapping = mapping;
	results->mapped = crew->board->file_size;
}

static GBytes *collect(const struct rt_results *results, const struct crew *crew, size_t i)
{
	const struct task *task = crew->board ? &crew->board->tasks[i] : NULL;
	const struct rt_tasks *tasks = crew->tasks;
	float done;

	if (task && task->state == RUNNING)
		return NULL;
	if (task && task->state == STORED && results->mapping)
		return g_bytes_new_static(results->mapping + task->offset, task->size);
	rt_progress_show(tasks->progress, tasks->activity, (double)i / (double)tasks->count);
	return tasks->run(tasks->data, i, &done);
}

struct rt_results *rt_run_tasks(const struct rt_tasks *tasks)
{
	size_t size = sizeof(struct board) + tasks->count * sizeof(struct task);
	void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct crew crew = { .tasks = tasks,
			     .board = shared == MAP_FAILED ? NULL : shared,
			     .file = open_unlinked_file() };
	struct rt_results *results = g_new0(struct rt_results, 1);

	if (crew.board && crew.file >= 0) {
		supervise(&crew);
		map_file(results, &crew);
	}
	if (crew.file >= 0)
		close(crew.file);
	results->each = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	for (size_t i = 0; i < tasks->count; i++)
		g_ptr_array_add(results->each, collect(results, &crew, i));
	if (crew.board)
		munmap(crew.board, size);
	return results;
}

GBytes *rt_result(const struct rt_results *results, size_t task)
{
	return results->each->pdata[task];
}

void rt_results_trim(const struct rt_results *results)
{
	if (results->mapping)
		madvise(results->mapping, results->mapped, MADV_DONTNEED);
}

void rt_results_free(struct rt_results *results)
{
	g_ptr_array_unref(results->each);
	if (results->mapping)
		munmap(results->mapping, results->mapped);
	g_free(results);
}
