#include "preload/runtime/process.h"

#include <limits.h>
#include <unistd.h>

#include "host/host.h"
#include "preload/runtime/config.h"
#include "preload/runtime/exit.h"
#include "preload/runtime/fork.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/lttng.h"
#include "preload/runtime/observer.h"
#include "preload/runtime/output.h"
#include "preload/runtime/record.h"
#include "tracepoints/launcher.h"
#include "base/syscall.h"
#include "preload/runtime/recorders.h"
#include "preload/runtime/stacks.h"
#include "preload/runtime/inject.h"

unsigned int rt_epoch = 1;

static bool configured, running;
static uint64_t process_id;
static uint32_t pid;
static RT_THREAD_LOCAL uint32_t tid;

bool rt_is_running(void)
{
	return RT_ACQUIRE(running);
}

bool rt_is_own_process(void)
{
	return (uint32_t)getpid() == RT_READ(pid);
}

uint64_t rt_process_id(void)
{
	return process_id;
}

uint32_t rt_thread_id(void)
{
	if (!tid)
		tid = RT_SYSCALL(gettid, 0);
	return tid;
}

void rt_identify(struct rt_event *event)
{
	event->process = process_id;
	event->run = rt_config.run;
	event->pid = pid;
	event->tid = rt_thread_id();
}

void rt_process_after_fork(void)
{
	running = false;
	rt_epoch++;
	pid = getpid();
	tid = 0;
}

/*
 * Several threads can make their first call at once, and none may wait for another that is in a
 * hookable function. So each does the slow work for itself, and the first to take the lock wins.
 */
static void configure(void)
{
	rt_lines complaints = { 0 };
	struct rt_config config = rt_read_config(&complaints);
	uint32_t own_pid = getpid();
	bool first;

	rt_take_lock();
	first = !configured;
	if (first) {
		rt_config = config;
		RT_WRITE(pid, own_pid);
		RT_RELEASE(configured, true);
	}
	rt_free_lock();
	for (size_t i = 0; first && i < complaints.count; i++)
		rt_complain("%s", complaints.item[i]);
	rt_free_lines(&complaints);
	if (first && config.level != RT_LEVEL_OFF) {
		rt_announce_faults();
		rt_watch_forks();
		rt_watch_exit();
	}
}

/* Not inlined, so that its buffer is not on the stack while the LTTng module is loaded. */
static __attribute__((noinline)) void begin_process(void)
{
	struct rt_event event = { .type = RT_EV_process_start };
	struct rt_ev_process_start *start = &event.process_start;
	uint64_t id = rt_random_id();
	char program[PATH_MAX];
	bool first;

	/* Only argv[0]: arguments can hold secrets. */
	*start = (struct rt_ev_process_start){
		.format = RT_TRACE_FORMAT,
		.version = rt_name_of(RT_VERSION),
		.command = rt_read_file(program, sizeof(program), "/proc/self/cmdline")
				   ? program
				   : program_invocation_name,
		.rank = rt_launcher_rank(),
		.job_id = rt_name_of(rt_launcher_job_id()),
		.level = rt_config.level,
		.launch = rt_config.launch,
	};
	gethostname(start->host.text, sizeof(start->host.text) - 1);
	RT_READ_NAME(start->boot_id, "/proc/sys/kernel/random/boot_id");
	rt_observer.read_facts(&event, 0);
	rt_prepare_lttng_thread();

	rt_take_lock();
	first = !running;
	if (first) {
		start->parent = process_id;
		process_id = id;
		rt_restart_recording();
		rt_begin_with_recorders();
		rt_record(&event);
	}
	rt_observer.record_facts();
	RT_RELEASE(running, true);
	rt_free_lock();
	if (first)
		rt_observer.process_started();
}

static RT_COLD bool start(void)
{
	rt_enter();
	if (!RT_ACQUIRE(configured))
		configure();
	if (rt_config.level != RT_LEVEL_OFF) {
		rt_find_recorders();
		rt_load_unwinder();
		begin_process();
	}
	rt_leave();
	return rt_config.level != RT_LEVEL_OFF;
}

bool rt_active(void)
{
	if (rt_is_inside())
		return false;
	return rt_is_running() ||
	       ((!RT_ACQUIRE(configured) || rt_config.level != RT_LEVEL_OFF) && start());
}
