#include "preload/core/tracer.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "preload/core/call.h"
#include "preload/core/output.h"
#include "preload/loader/real.h"
#include "preload/queues/queues.h"
#include "tracepoints/launcher.h"

#define DESTROYED_OBJECTS_KEPT 1024
#define EXIT_SECONDS 1

struct rt_engine rt_live;
struct rt_provider *rt_provider;
uint64_t rt_last_seq;
unsigned int rt_epoch = 1;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t configured = PTHREAD_ONCE_INIT;
static bool running, load_tried, unloaded, exit_reported;
static uint64_t process_id;
static uint32_t pid, announced_blind_spots, exiting_thread;
static struct timespec exit_deadline;

static RT_THREAD_LOCAL struct {
	bool inside, forking;
	int saved_errno, cancel_state;
	uint32_t tid;
	sigset_t signal_mask;
} self;

/*
 * A handler that exits or jumps away from inside the tracer would leave its lock held, or an event
 * half written. Faults cannot wait: blocking them kills the process.
 */
static void hold_signals(void)
{
	static const int faults[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS };
	sigset_t held;

	sigfillset(&held);
	for (size_t i = 0; i < RT_COUNT(faults); i++)
		sigdelset(&held, faults[i]);
	pthread_sigmask(SIG_BLOCK, &held, &self.signal_mask);
}

static void enter(void)
{
	hold_signals();
	self.inside = true;
	self.saved_errno = errno;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &self.cancel_state);
}

/* Signals come back before the output, which can block for as long as its reader likes. */
static void leave(void)
{
	pthread_sigmask(SIG_SETMASK, &self.signal_mask, NULL);
	rt_flush_output();
	pthread_setcancelstate(self.cancel_state, NULL);
	errno = self.saved_errno;
	self.inside = false;
}

uint32_t rt_thread_id(void)
{
	if (!self.tid)
		self.tid = gettid();
	return self.tid;
}

static void identify(struct rt_event *event)
{
	event->process = process_id;
	event->run = rt_config.run;
	event->pid = pid;
	event->tid = rt_thread_id();
}

void rt_trace_only(struct rt_event *event)
{
	identify(event);
	event->seq = rt_last_seq + 1;
	RT_WRITE(rt_last_seq, event->seq);
	event->time = rt_now();
	if (rt_provider && !unloaded)
		rt_provider->emit_control(event);
}

void rt_trace_traffic(struct rt_event *event, const struct rt_columns *batch)
{
	struct rt_provider *provider = RT_ACQUIRE(rt_provider);
	int saved_errno = errno;

	if (!provider || RT_READ(unloaded) || !rt_active())
		return;
	identify(event);
	if (batch)
		provider->emit_batch(event, batch);
	else
		provider->emit_traffic(event);
	errno = saved_errno;
}

void rt_note_blind_spot(enum rt_blind_spot spot, const char *call)
{
	struct rt_event event = { .type = RT_EV_coverage, .coverage = { spot, rt_name_of(call) } };

	if (announced_blind_spots & 1U << spot)
		return;
	announced_blind_spots |= 1U << spot;
	rt_trace_only(&event);
	rt_fold(&rt_live.process, &event);
	if (spot == RT_BLIND_OUT_OF_MEMORY)
		rt_complain("out of memory; recording less");
}

void rt_record(struct rt_event *event)
{
	if (rt_live.process.start.parent && rt_is_failure(event))
		rt_note_inherited(event);
	if (event->site.caller)
		rt_announce_binary(event->site.caller);
	rt_trace_only(event);
	/* A finding's own tracepoint takes a number that the engine never sees. */
	if (rt_live.process.last_seq)
		rt_live.process.last_seq = event->seq - 1;
	rt_engine_feed(&rt_live, event);
	if (rt_live.process.blind_spots & 1U << RT_BLIND_OUT_OF_MEMORY)
		rt_note_blind_spot(RT_BLIND_OUT_OF_MEMORY, "");
}

static void stop_tracepoints(void)
{
	bool locked = RT_ACQUIRE(running) && rt_lock();

	RT_WRITE(unloaded, true);
	if (locked)
		rt_unlock();
}

/*
 * dlopen runs without the lock: a library's constructor can make an RDMA call while it holds the
 * loader's own. Two threads may both get here, which does no harm.
 */
static void load_provider(void)
{
	struct rt_provider *provider;
	char folder[PATH_MAX];

	if (RT_READ(load_tried) || !rt_daemon_present() || !rt_own_folder(folder, sizeof(folder)))
		return;
	rt_expect_lttng_threads();
	provider = rt_provider_load(folder);
	if (!provider) {
		const char *why = dlerror() ?: "it is from another version of rdmatrace";

		if (rt_config.run)
			rt_complain(
				"nothing is recorded, because the LTTng module did not load: %s",
				why);
	}
	pthread_mutex_lock(&lock);
	if (provider && !rt_provider) {
		provider->on_unload = stop_tracepoints;
		RT_RELEASE(rt_provider, provider);
	}
	RT_WRITE(load_tried, true);
	pthread_mutex_unlock(&lock);
}

void rt_attach_lttng(void)
{
	enter();
	load_provider();
	leave();
}

bool rt_lttng_owns(int fd)
{
	struct rt_provider *provider = RT_ACQUIRE(rt_provider);
	int saved_errno = errno;
	bool owned;

	/* After vfork or a raw clone, LTTng's lock may be held by a thread that is not there. */
	if (!provider || self.inside || RT_READ(unloaded) || (uint32_t)getpid() != RT_READ(pid))
		return false;
	owned = provider->owns_descriptor(fd);
	errno = saved_errno;
	return owned;
}

static sigset_t mask_at_fork;

static void before_fork(void)
{
	self.forking = !self.inside;
	if (!self.forking)
		return;
	enter();
	pthread_mutex_lock(&lock);
	if (rt_provider && !unloaded)
		rt_provider->before_fork(&mask_at_fork);
}

static void after_fork_in_parent(void)
{
	if (!self.forking)
		return;
	self.saved_errno = errno;
	if (rt_provider && !unloaded)
		rt_provider->after_fork_parent(&mask_at_fork);
	rt_unlock();
}

/* The child becomes a process of its own at its first RDMA call, if it makes one. */
static void after_fork_in_child(void)
{
	if (!self.forking)
		return;
	running = false;
	exiting_thread = 0;
	exit_reported = false;
	rt_epoch++;
	pid = getpid();
	self.tid = 0;
	rt_forget_threads();
	rt_queues_after_fork();
	if (rt_provider && !unloaded)
		rt_provider->after_fork_child(&mask_at_fork);
	rt_unlock();
}

static bool another_thread_exits(void)
{
	uint32_t exiting = RT_ACQUIRE(exiting_thread);

	return exiting && exiting != rt_thread_id();
}

/*
 * The tracer and LTTng make an exit slower. Meanwhile a thread that the program has left running
 * would trip over the teardown, and could exit with another status, as rping's does. The wait is
 * bounded because a destructor may join that thread.
 */
void rt_yield_to_exit(void)
{
	int saved_errno = errno;

	/* The raw call is no cancellation point. */
	if (another_thread_exits())
		syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME, &exit_deadline, NULL);
	errno = saved_errno;
}

static void at_exit(int status, void *unused)
{
	(void)unused;
	if (!RT_ACQUIRE(running) || (uint32_t)getpid() != pid)
		return;
	clock_gettime(CLOCK_MONOTONIC, &exit_deadline);
	exit_deadline.tv_sec += EXIT_SECONDS;
	RT_RELEASE(exiting_thread, rt_thread_id());
	if (!rt_lock())
		return;
	/* The peer may yet fail, and a port that went down here would be the reason. */
	if (status || rt_live.process.newest[RT_KIND_QP])
		rt_scan_host();
	rt_snapshot_all(RT_SNAPSHOT_EXIT);
	RT_RECORD(process_exit, .status = status & 0xff);
	rt_live_settle(true);
	rt_unlock();
	RT_RELEASE(exit_reported, true);
}

/* A second thread that exits skips at_exit, and must not end the process before that prints. */
__attribute__((destructor)) static void await_exit_report(void)
{
	static const struct timespec pause = { .tv_nsec = RT_NS_PER_MS };

	while (another_thread_exits() && !RT_ACQUIRE(exit_reported) &&
	       rt_now() < exit_deadline.tv_sec * RT_NS_PER_SECOND + exit_deadline.tv_nsec)
		syscall(SYS_nanosleep, &pause, NULL);
}

static void configure(void)
{
	rt_read_config();
	if (rt_config.level == RT_LEVEL_OFF)
		return;
	pid = getpid();
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
	on_exit(at_exit, NULL);
}

static void begin_process(void)
{
	struct rt_event event = { .type = RT_EV_process_start };
	struct rt_ev_process_start *start = &event.process_start;
	char program[PATH_MAX];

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
		.parent = process_id,
		.launch = rt_config.launch,
	};
	gethostname(start->host.text, sizeof(start->host.text) - 1);
	rt_read_file(start->boot_id.text, sizeof(start->boot_id.text),
		     "/proc/sys/kernel/random/boot_id");

	/* A child leaves its parent's model unfreed, which spares it from copying those pages. */
	rt_forget_host();
	rt_live = (struct rt_engine){ .process.history_limit = DESTROYED_OBJECTS_KEPT,
				      .on_failure = rt_live_failure };
	process_id = rt_random_id();
	announced_blind_spots = 0;
	RT_WRITE(rt_last_seq, 0);
	rt_live_reset();
	rt_record(&event);
	rt_record_surroundings();
	rt_start_heartbeat();
	RT_RELEASE(running, true);
}

static RT_COLD bool start(void)
{
	enter();
	pthread_once(&configured, configure);
	if (rt_config.level != RT_LEVEL_OFF) {
		load_provider();
		pthread_mutex_lock(&lock);
		if (!running)
			begin_process();
		pthread_mutex_unlock(&lock);
	}
	leave();
	return rt_config.level != RT_LEVEL_OFF;
}

bool rt_active(void)
{
	return !self.inside && (RT_ACQUIRE(running) || start());
}

bool rt_lock(void)
{
	if (!rt_active())
		return false;
	enter();
	pthread_mutex_lock(&lock);
	return true;
}

void rt_unlock(void)
{
	pthread_mutex_unlock(&lock);
	leave();
}
