/* The LTTng session of one host and run. */
#include <inttypes.h>
#include <lttng/lttng.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/lttng/recording.h"

#define SMALLEST_SUBBUFFER ((uint64_t)16 << 10) /* a finding must fit in one */
#define FEWEST_SUBBUFFERS 4
#define MOST_SUBBUFFERS 1024
#define DEFAULT_BUDGET (256 * RT_MIB)
#define ROTATED_FILES 8
#define SWITCH_MICROSECONDS 200000
#define READ_MICROSECONDS 10000
#define POLL_MICROSECONDS 4000
#define PATIENCE_SECONDS 5
#define START_SECONDS 60
#define NO_ANSWER 1

struct channel {
	const char *name, *events;
	uint64_t subbuffers, subbuffer_size;
	uint64_t files, file_size; /* per CPU; 0 without a bound */
};

/* LTTng allocates it all at once, with one spare sub-buffer. */
static uint64_t memory_per_cpu(const struct channel *channel)
{
	return (channel->subbuffers + 1) * channel->subbuffer_size;
}

static uint64_t smallest_subbuffer(void)
{
	return MAX(SMALLEST_SUBBUFFER, (uint64_t)sysconf(_SC_PAGESIZE));
}

static void fit(struct channel *channel, uint64_t per_cpu, bool may_grow)
{
	while (may_grow && channel->subbuffers < MOST_SUBBUFFERS &&
	       2 * memory_per_cpu(channel) <= per_cpu)
		channel->subbuffers *= 2;
	while (channel->subbuffer_size > smallest_subbuffer() && memory_per_cpu(channel) > per_cpu)
		channel->subbuffer_size /= 2;
	while (channel->subbuffers > FEWEST_SUBBUFFERS && memory_per_cpu(channel) > per_cpu)
		channel->subbuffers /= 2;
}

/* A file holds whole packets, so small files need small ones. */
static void split_files(struct channel *channel, uint64_t per_cpu)
{
	while (channel->subbuffer_size > smallest_subbuffer() &&
	       channel->subbuffer_size > per_cpu / ROTATED_FILES) {
		channel->subbuffer_size /= 2;
		channel->subbuffers *= 2;
	}
	channel->file_size = MAX(per_cpu / ROTATED_FILES, channel->subbuffer_size);
}

/* LTTng itself then deletes the oldest. The index takes under 1/64. */
static void bound_files(struct channel *channel, uint64_t per_cpu)
{
	per_cpu -= per_cpu / 64;
	split_files(channel, per_cpu);
	channel->files = CLAMP(per_cpu / channel->subbuffer_size, 2, ROTATED_FILES);
}

static int enable_events(struct lttng_handle *handle, const struct channel *channel, uint64_t run)
{
	/* Other jobs may share this daemon. */
	g_autofree char *filter = g_strdup_printf("run == %" PRIu64, run);
	struct lttng_event *event = lttng_event_create();
	int result;

	if (!event)
		return -LTTNG_ERR_NOMEM;
	g_strlcpy(event->name, channel->events, sizeof(event->name));
	event->type = LTTNG_EVENT_TRACEPOINT;
	event->loglevel_type = LTTNG_EVENT_LOGLEVEL_ALL;
	event->loglevel = -1;
	result = lttng_enable_event_with_filter(handle, event, channel->name, filter);
	lttng_event_destroy(event);
	return result;
}

static int enable_channel(struct lttng_handle *handle, const struct channel *wanted, uint64_t run)
{
	struct lttng_channel *channel = lttng_channel_create(&handle->domain);
	int result;

	if (!channel)
		return -LTTNG_ERR_NOMEM;
	g_strlcpy(channel->name, wanted->name, sizeof(channel->name));
	channel->enabled = 1;
	channel->attr.overwrite = 0;
	/* The switch timer puts data on disk before a kill can lose it. */
	channel->attr.switch_timer_interval = SWITCH_MICROSECONDS;
	if (wanted->events) {
		/* With a read timer, the application never writes to a wake-up descriptor. */
		channel->attr.read_timer_interval = READ_MICROSECONDS;
		channel->attr.num_subbuf = wanted->subbuffers;
		channel->attr.subbuf_size = wanted->subbuffer_size;
		channel->attr.tracefile_size = wanted->file_size;
		channel->attr.tracefile_count = wanted->files;
	}
	result = lttng_enable_channel(handle, channel);
	lttng_channel_destroy(channel);
	return result < 0 || !wanted->events ? result : enable_events(handle, wanted, run);
}

static struct lttng_handle *handle_for(const char *session)
{
	struct lttng_domain domain = { .type = LTTNG_DOMAIN_UST, .buf_type = LTTNG_BUFFER_PER_UID };

	return lttng_create_handle(session, &domain);
}

static int configure(const struct rt_recording *recording, const struct rt_run *run)
{
	const struct rt_status *status = &recording->status;
	/* LTTng accepts a timer for metadata only first. Without one, a kill loses the trace. */
	struct channel channels[] = {
		{ .name = "metadata" },
		/* Many small sub-buffers: each timer tick uses one up in a jammed buffer. */
		{ RT_CONTROL_CHANNEL, RT_PROVIDER ":*", 64, RT_MIB / 16, 0, 0 },
		{ RT_TRAFFIC_CHANNEL, RT_TRAFFIC_PROVIDER ":*", 8, RT_MIB, 0, 0 },
	};
	bool full = run->level == RT_LEVEL_FULL;
	uint64_t room = rt_room_in(status->buffers.text);
	/* The application may need /dev/shm too. */
	uint64_t budget = run->budget ? MIN(run->budget, room / 2) : MIN(DEFAULT_BUDGET, room / 4);
	uint64_t per_cpu = budget / recording->cpus;
	struct lttng_handle *handle = handle_for(status->session.text);
	int result = handle ? 0 : -LTTNG_ERR_NOMEM;

	fit(&channels[1], full ? per_cpu / 3 : per_cpu, run->budget && !full);
	fit(&channels[2], per_cpu - MIN(per_cpu, memory_per_cpu(&channels[1])), run->budget);
	split_files(&channels[1], MIN(recording->bound.limit, rt_room_in(recording->folder) / 2) /
					  recording->cpus);
	if (status->max_size)
		bound_files(&channels[2], status->max_size / recording->cpus);
	for (size_t i = !RT_HAS_METADATA_TIMER; result >= 0 && i < G_N_ELEMENTS(channels) - !full;
	     i++)
		result = enable_channel(handle, &channels[i], run->id);
	lttng_destroy_handle(handle);
	return result < 0 ? result : lttng_start_tracing(status->session.text);
}

static int create(const char *name, const char *folder)
{
	struct lttng_session_descriptor *descriptor =
		lttng_session_descriptor_local_create(name, folder);
	enum lttng_error_code result = LTTNG_ERR_INVALID;

#if RT_LTTNG_NUMBER >= 215
	/* The default is CTF 2, which a reader with Babeltrace 2.0 could not open. */
	if (descriptor)
		lttng_session_descriptor_set_trace_format(descriptor, LTTNG_TRACE_FORMAT_CTF_1_8);
#endif
	if (descriptor)
		result = lttng_create_session_ext(descriptor);
	lttng_session_descriptor_destroy(descriptor);
	return result == LTTNG_OK ? 0 : -(int)result;
}

/*
 * liblttng-ctl has no time-outs, so its calls run in a process that can be ended. Returns what the
 * work did, which is 0 or a negative code of LTTng's, or NO_ANSWER.
 */
static int within(unsigned int seconds, int (*work)(const void *data), const void *data)
{
	pid_t helper = fork();
	int status = 0;
	sigset_t only;

	if (helper < 0)
		return work(data);
	if (!helper) {
		int result;

		sigemptyset(&only);
		sigaddset(&only, SIGALRM);
		sigprocmask(SIG_UNBLOCK, &only, NULL);
		(void)signal(SIGALRM, SIG_DFL);
		alarm(seconds);
		result = work(data);
		_exit(CLAMP(-result, 0, UINT8_MAX));
	}
	waitpid(helper, &status, 0);
	return WIFEXITED(status) ? -WEXITSTATUS(status) : NO_ANSWER;
}

struct order {
	const struct rt_recording *recording;
	const struct rt_run *run;
};

static int start(const void *data)
{
	const struct order *order = data;
	const struct rt_status *status = &order->recording->status;
	g_autofree char *buffers = g_build_filename(status->buffers.text, RT_BUFFERS_FOLDER, NULL);

	return create(status->session.text, order->recording->folder)
		       ?: lttng_set_session_shm_path(status->session.text, buffers)
			       ?: configure(order->recording, order->run);
}

bool rt_session_start(struct rt_recording *recording, const struct rt_run *run,
		      struct rt_welcome *welcome)
{
	const char *scratch = recording->status.buffers.text;
	uint64_t least = 2 * recording->cpus * (FEWEST_SUBBUFFERS + 2) * smallest_subbuffer();
	int result;

	/* LTTng would report success, and record nothing. */
	if (rt_room_in(scratch) < least)
		return RT_PROBLEM(welcome, "%s has too little room for LTTng's buffers", scratch);
	result = within(START_SECONDS, start, &(struct order){ recording, run });
	if (result == NO_ANSWER)
		return RT_PROBLEM(welcome, "lttng-sessiond gave no answer in %d s", START_SECONDS);
	return result >= 0 ||
	       RT_PROBLEM(welcome, "LTTng refused the session: %s", lttng_strerror(result));
}

static int disable_traffic(const void *session)
{
	struct lttng_handle *handle = handle_for(session);
	int result = handle ? lttng_disable_channel(handle, RT_TRAFFIC_CHANNEL) : -LTTNG_ERR_NOMEM;

	lttng_destroy_handle(handle);
	return result;
}

void rt_session_stop_traffic(const char *session)
{
	within(PATIENCE_SECONDS, disable_traffic, session);
}

static int stop_and_drain(const void *session)
{
	int result = lttng_stop_tracing_no_wait(session);

	if (result < 0 && result != -LTTNG_ERR_TRACE_ALREADY_STOPPED)
		return result;
	while ((result = lttng_data_pending(session)) == 1)
		g_usleep(POLL_MICROSECONDS);
	return result;
}

bool rt_session_stop(const char *session)
{
	return within(PATIENCE_SECONDS, stop_and_drain, session) >= 0;
}

/* This does not wait for LTTng to finish, which takes half a second and adds no event. */
static int destroy(const void *session)
{
	return lttng_destroy_session_ext(session, NULL) == LTTNG_OK ? 0 : -LTTNG_ERR_UNK;
}

void rt_session_destroy(const char *session)
{
	within(PATIENCE_SECONDS, destroy, session);
}

static int look_for_sessions(const void *unused)
{
	struct lttng_session *sessions = NULL;
	int count = lttng_list_sessions(&sessions);

	(void)unused;
	free(sessions);
	return count > 0 ? -LTTNG_ERR_EXIST_SESS : 0;
}

bool rt_daemon_serves_others(void)
{
	return within(START_SECONDS, look_for_sessions, NULL) == -LTTNG_ERR_EXIST_SESS;
}
