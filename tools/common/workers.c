#include "tools/common/temporary.h"
#include "tools/common/workers.h"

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

/* Shared with the workers. A task that is still RUNNING at the end has crashed its worker. */
struct shared {
	size_t next_task;
	uint64_t file_size;
	struct task {
		enum state state;
		float done;
		uint64_t offset, size;
	} tasks[];
};

struct pool {
	const struct rt_tasks *tasks;
	struct shared *shared;
	int file;
	size_t count;
	pid_t pids[MOST_WORKERS];
	struct pollfd pipes[MOST_WORKERS]; /* each closes when its worker ends */
};

struct rt_results {
	GPtrArray *each;
	char *mapping;
	size_t mapped;
};

static bool store(const struct pool *pool, struct task *task, GBytes *result)
{
	size_t size, written = 0;
	const char *bytes = g_bytes_get_data(result, &size);
	uint64_t padded = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;

	task->size = size;
	task->offset = __atomic_fetch_add(&pool->shared->file_size, padded, __ATOMIC_RELAXED);
	while (written < size) {
		ssize_t count = pwrite(pool->file, bytes + written, size - written,
				       (off_t)(task->offset + written));

		if (count <= 0)
			return false;
		written += count;
	}
	return true;
}

static _Noreturn void work(const struct pool *pool, pid_t parent)
{
	const struct rt_tasks *tasks = pool->tasks;
	struct shared *shared = pool->shared;
	size_t i;

	prctl(PR_SET_PDEATHSIG, SIGTERM);
	signal(SIGXFSZ, SIG_IGN);
	while (getppid() == parent &&
	       (i = __atomic_fetch_add(&shared->next_task, 1, __ATOMIC_RELAXED)) < tasks->count) {
		struct task *task = &shared->tasks[i];
		GBytes *result;

		task->state = RUNNING;
		result = tasks->run(tasks->data, i, &task->done);
		task->done = 1;
		task->state = store(pool, task, result) ? STORED : WAITING;
		g_bytes_unref(result);
		/* The file is full, so the parent will have to do the rest. */
		if (task->state == WAITING)
			__atomic_store_n(&shared->next_task, tasks->count, __ATOMIC_RELAXED);
	}
	_exit(0);
}

static bool start_worker(struct pool *pool)
{
	pid_t parent = getpid(), pid;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return false;
	pid = fork();
	if (!pid)
		work(pool, parent);
	close(ends[1]);
	if (pid < 0) {
		close(ends[0]);
		return false;
	}
	pool->pids[pool->count] = pid;
	pool->pipes[pool->count++] = (struct pollfd){ .fd = ends[0] };
	return true;
}

static void reap_ended(struct pool *pool)
{
	for (size_t i = pool->count; i-- > 0;) {
		if (!pool->pipes[i].revents)
			continue;
		close(pool->pipes[i].fd);
		while (waitpid(pool->pids[i], NULL, 0) < 0 && errno == EINTR)
			;
		pool->count--;
		pool->pids[i] = pool->pids[pool->count];
		pool->pipes[i] = pool->pipes[pool->count];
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

static void supervise(struct pool *pool)
{
	const struct rt_tasks *tasks = pool->tasks;
	size_t wanted = workers_wanted(tasks->count);

	fflush(NULL);
	for (;;) {
		double done = 0;

		while (pool->count < wanted &&
		       __atomic_load_n(&pool->shared->next_task, __ATOMIC_RELAXED) < tasks->count &&
		       start_worker(pool))
			;
		if (!pool->count)
			return;
		if (poll(pool->pipes, pool->count, LOOK_EVERY_MS) > 0)
			reap_ended(pool);
		for (size_t i = 0; i < tasks->count; i++)
			done += pool->shared->tasks[i].done;
		rt_progress_show(tasks->progress, tasks->activity, done / (double)tasks->count);
	}
}

static void map_file(struct rt_results *results, const struct pool *pool)
{
	void *mapping = pool->shared->file_size ? mmap(NULL, pool->shared->file_size, PROT_READ,
						       MAP_SHARED, pool->file, 0)
						: MAP_FAILED;

	if (mapping == MAP_FAILED)
		return;
	results->mapping = mapping;
	results->mapped = pool->shared->file_size;
}

static GBytes *collect(const struct rt_results *results, const struct pool *pool, size_t i)
{
	const struct task *task = pool->shared ? &pool->shared->tasks[i] : NULL;
	const struct rt_tasks *tasks = pool->tasks;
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
	size_t size = sizeof(struct shared) + tasks->count * sizeof(struct task);
	void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct pool pool = { .tasks = tasks,
			     .shared = mapping == MAP_FAILED ? NULL : mapping,
			     .file = rt_open_unnamed_file() };
	struct rt_results *results = g_new0(struct rt_results, 1);

	if (pool.file < 0)
		pool.file = memfd_create("rdmatrace", MFD_CLOEXEC);
	if (pool.shared && pool.file >= 0) {
		supervise(&pool);
		map_file(results, &pool);
	}
	if (pool.file >= 0)
		close(pool.file);
	results->each = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	for (size_t i = 0; i < tasks->count; i++)
		g_ptr_array_add(results->each, collect(results, &pool, i));
	if (pool.shared)
		munmap(pool.shared, size);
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
