/* What the application's threads are doing, as /proc shows it. */
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "diagnosis/words.h"
#include "preload/core/call.h"

/* LTTng names its threads "PROGRAM-ust". */
static bool is_application_thread(const char *tid)
{
	char status[128], *name_end;

	if (!rt_read_file(status, sizeof(status), "/proc/self/task/%s/stat", tid))
		return errno == EMFILE || errno == ENFILE;
	name_end = strrchr(status, ')');
	return !name_end || (name_end[2] != 'Z' && strtoul(tid, NULL, 10) != rt_thread_id() &&
			     strncmp(name_end - strlen("-ust"), "-ust", strlen("-ust")) != 0);
}

/* Where the threads cannot be listed, there seem to be many. */
static unsigned int count_threads(bool (*counts)(const char *tid))
{
	DIR *threads = opendir("/proc/self/task");
	unsigned int count = 0;
	struct dirent *entry;

	if (!threads)
		return UINT32_MAX;
	while ((entry = readdir(threads)))
		count += entry->d_name[0] != '.' && counts(entry->d_name);
	closedir(threads);
	return count;
}

/* After pthread_exit() in main, a process ends with its last thread, and ours must not count. */
bool rt_application_has_ended(void)
{
	char status[128], *name_end;

	rt_read_file(status, sizeof(status), "/proc/self/stat");
	name_end = strrchr(status, ')');
	return name_end && name_end[2] == 'Z' && !count_threads(is_application_thread);
}

static bool is_in_rdma_call(uint32_t tid)
{
	for (const struct rt_thread *thread = rt_threads; thread; thread = thread->next)
		if (RT_READ(thread->tid) == tid && RT_ACQUIRE(thread->call) != RT_EV_NONE)
			return true;
	return false;
}

/* Libraries keep helper threads that sit in poll(). A main thread that does so may be serving. */
static bool is_occupied(const char *tid)
{
	uint32_t number = strtoul(tid, NULL, 10);
	char call[32];

	if (!is_application_thread(tid) || is_in_rdma_call(number))
		return false;
	rt_read_file(call, sizeof(call), "/proc/self/task/%s/syscall", tid);
	if (call[0] < '0' || call[0] > '9')
		return true;
	switch (strtol(call, NULL, 10)) {
	case SYS_futex:
		return false;
	case SYS_nanosleep:
	case SYS_clock_nanosleep:
		return true;
	default:
		return number == (uint32_t)getpid();
	}
}

unsigned int rt_occupied_threads(void)
{
	return count_threads(is_occupied);
}
