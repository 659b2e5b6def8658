/* What the application's threads are doing, as /proc shows it. */
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host/host.h"
#include "preload/monitor/monitor.h"
#include "preload/runtime/call.h"
#include "preload/runtime/process.h"
#include "base/syscall.h"

#define DESCRIPTION_LENGTH 200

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
static unsigned int count_threads(bool (*counts)(const char *tid, struct rt_threads_seen *seen),
				  struct rt_threads_seen *seen)
{
	DIR *threads = opendir("/proc/self/task");
	unsigned int count = 0;
	struct dirent *entry;

	if (!threads)
		return UINT32_MAX;
	while ((entry = readdir(threads)))
		count += entry->d_name[0] != '.' && is_application_thread(entry->d_name) &&
			 (!counts || counts(entry->d_name, seen));
	closedir(threads);
	return count;
}

unsigned int rt_application_threads(void)
{
	return count_threads(NULL, NULL);
}

/* After pthread_exit() in main, a process ends with its last thread, and ours must not count. */
bool rt_application_has_ended(void)
{
	char status[128], *name_end;

	rt_read_file(status, sizeof(status), "/proc/self/stat");
	name_end = strrchr(status, ')');
	return name_end && name_end[2] == 'Z' && !rt_application_threads();
}

static enum rt_event_type rdma_call_of(uint32_t tid)
{
	for (const struct rt_thread *thread = RT_ACQUIRE(rt_threads); thread; thread = thread->next)
		if (RT_READ(thread->tid) == tid)
			return RT_ACQUIRE(thread->call);
	return RT_EV_NONE;
}

bool rt_main_thread_is_in(enum rt_event_type call)
{
	return rdma_call_of(RT_SYSCALL(getpid, 0)) == call;
}

/* The main thread is listed first, and there is room for the first few. */
static void describe(struct rt_threads_seen *seen, const char *tid, const char *state)
{
	char name[32];

	if (!seen || strlen(seen->text.text) > DESCRIPTION_LENGTH)
		return;
	rt_read_file(name, sizeof(name), "/proc/self/task/%s/comm", tid);
	rt_extend(&seen->text, "%s%s (%s) %s", seen->text.text[0] ? ", " : "", tid, name, state);
}

static const struct rt_constant usual_calls[] = {
#define NAMED(name)               \
	{                         \
#name, SYS_##name \
	}
	NAMED(read),	 NAMED(write),	 NAMED(pread64), NAMED(pwrite64), NAMED(openat),
	NAMED(fsync),	 NAMED(ioctl),	 NAMED(connect), NAMED(accept),	  NAMED(accept4),
	NAMED(recvfrom), NAMED(recvmsg), NAMED(wait4),
#ifdef SYS_pause
	NAMED(pause),
#endif
	{ 0 },
#undef NAMED
};

/* Libraries keep helper threads that sit in poll(). A main thread that does so may be serving. */
static bool is_occupied(const char *tid, struct rt_threads_seen *seen)
{
	uint32_t number = strtoul(tid, NULL, 10);
	enum rt_event_type verb = rdma_call_of(number);
	const char *state = NULL;
	char line[160], *rest;
	uint64_t first;
	long call;

	if (verb != RT_EV_NONE) {
		describe(seen, tid, rt_format("is in %s", rt_event_name(verb)).text);
		return false;
	}
	rt_read_file(line, sizeof(line), "/proc/self/task/%s/syscall", tid);
	if (line[0] < '0' || line[0] > '9') {
		describe(seen, tid, "runs");
		return true;
	}
	call = strtol(line, &rest, 10);
	first = strtoull(rest, &rest, 16);
	if (call == SYS_futex || call == SYS_nanosleep || call == SYS_clock_nanosleep) {
		describe(seen, tid, call == SYS_futex ? "waits for another thread" : "sleeps");
		return call != SYS_futex;
	}
	if (seen)
		state = rt_note_sleeper(seen, number, call, first, strtoull(rest, NULL, 16));
	state = state ?: rt_constant_name(usual_calls, (int)call);
	describe(seen, tid,
		 state ? rt_format("is in %s", state).text
		       : rt_format("is in system call %ld", call).text);
	return number == (uint32_t)getpid();
}

unsigned int rt_occupied_threads(void)
{
	return count_threads(is_occupied, NULL);
}

struct rt_threads_seen rt_read_threads(bool with_sleepers)
{
	struct rt_threads_seen seen = { .with_sleepers = with_sleepers };

	seen.occupied = count_threads(is_occupied, &seen);
	return seen;
}
