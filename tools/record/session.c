/* The LTTng session of one host and run. */
#include <inttypes.h>
#include <lttng/lttng.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "tools/record/record.h"
#include "tracepoints/launcher.h"

#define MIB ((uint64_t)1 << 20)
#define SMALLEST_SUBBUFFER ((uint64_t)16 << 10) /* a finding must fit in one */
#define CONTROL_BUDGET (64 * MIB)
#define TRAFFIC_BUDGET (256 * MIB)
#define SWITCH_MICROSECONDS 200000
#define READ_MICROSECONDS 10000
#define FINISH_TIMEOUT_MS 5000

struct channel {
	const char *name, *events;
	uint64_t budget, subbuffers;
};

static uint64_t shared_memory_free(void)
{
	struct statvfs space;

	return statvfs("/dev/shm", &space) || !space.f_blocks
		       ? UINT64_MAX
		       : (uint64_t)space.f_bavail * space.f_frsize;
}

/* LTTng allocates it all at once, for every possible CPU, with one spare sub-buffer each. */
static uint64_t memory_for(const struct channel *channel, uint64_t subbuffer_size)
{
	return (uint64_t)sysconf(_SC_NPROCESSORS_CONF) * (channel->subbuffers + 1) * subbuffer_size;
}

static uint64_t subbuffer_size(const struct channel *channel)
{
	uint64_t size = MIB, budget = MIN(channel->budget, shared_memory_free() / 4);

	while (size > SMALLEST_SUBBUFFER && memory_for(channel, size) > budget)
		size /= 2;
	return MAX(size, (uint64_t)sysconf(_SC_PAGESIZE));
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
		channel->attr.subbuf_size = subbuffer_size(wanted);
	}
	result = lttng_enable_channel(handle, channel);
	lttng_channel_destroy(channel);
	return result < 0 || !wanted->events ? result : enable_events(handle, wanted, run);
}

/* Metadata comes first: LTTng accepts its timer only then, and without it a kill loses the trace.
 */
static const struct channel channels[] = {
	{ "metadata", NULL, 0, 0 },
	{ "control", RT_PROVIDER ":*", CONTROL_BUDGET, 4 },
	{ "traffic", RT_TRAFFIC_PROVIDER ":*", TRAFFIC_BUDGET, 8 },
};

static int configure(const char *name, const struct rt_run *run)
{
	struct lttng_domain domain = { .type = LTTNG_DOMAIN_UST, .buf_type = LTTNG_BUFFER_PER_UID };
	struct lttng_handle *handle = lttng_create_handle(name, &domain);
	size_t count = G_N_ELEMENTS(channels) - (run->level != RT_LEVEL_FULL);
	int result = handle ? 0 : -LTTNG_ERR_NOMEM;

	for (size_t i = 0; result >= 0 && i < count; i++)
		result = enable_channel(handle, &channels[i], run->id);
	lttng_destroy_handle(handle);
	return result < 0 ? result : lttng_start_tracing(name);
}

static int create(const char *name, const char *folder)
{
	struct lttng_session_descriptor *descriptor =
		lttng_session_descriptor_local_create(name, folder);
	enum lttng_error_code result =
		descriptor ? lttng_create_session_ext(descriptor) : LTTNG_ERR_INVALID;

	lttng_session_descriptor_destroy(descriptor);
	return result == LTTNG_OK ? 0 : -(int)result;
}

bool rt_session_start(const char *name, const struct rt_run *run, struct rt_welcome *welcome)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_local();
	g_autofree char *date = g_date_time_format(now, "%Y%m%d-%H%M%S");
	g_autofree char *host = g_strdelimit(g_strdup(g_get_host_name()), "/", '_');
	g_autofree char *folder = g_strdup_printf("%s/%s-%s-XXXXXX", run->folder, host, date);
	int result;

	/* LTTng would report success, and record nothing. */
	if (shared_memory_free() < 2 * memory_for(&channels[1], SMALLEST_SUBBUFFER))
		return RT_PROBLEM(welcome, "/dev/shm has too little room for LTTng's buffers");
	/* A new folder keeps earlier traces, and its mode keeps this one private. */
	if (!mkdtemp(folder))
		return RT_PROBLEM(welcome, "cannot write in %s: %s", run->folder, strerror(errno));
	result = create(name, folder);
	if (!result && (result = configure(name, run)) < 0)
		rt_session_finish(name);
	if (result >= 0)
		return true;
	rmdir(folder);
	return RT_PROBLEM(welcome, "LTTng refused the session: %s", lttng_strerror(result));
}

/* Every wait is bounded: a process killed in mid-event leaves a buffer that never drains. */
bool rt_session_finish(const char *name)
{
	int64_t deadline = rt_now() + FINISH_TIMEOUT_MS * RT_NS_PER_MS;
	struct lttng_destruction_handle *handle = NULL;
	bool finished;

	lttng_stop_tracing_no_wait(name);
	while (lttng_data_pending(name) == 1 && rt_now() < deadline)
		g_usleep(READ_MICROSECONDS);
	if (lttng_destroy_session_ext(name, &handle) != LTTNG_OK)
		return false;
	finished = lttng_destruction_handle_wait_for_completion(handle, FINISH_TIMEOUT_MS) ==
		   LTTNG_DESTRUCTION_HANDLE_STATUS_COMPLETED;
	lttng_destruction_handle_destroy(handle);
	return finished;
}

int rt_other_sessions(const char *name)
{
	struct lttng_session *sessions = NULL;
	int count = lttng_list_sessions(&sessions), others = 0;

	for (int i = 0; i < count; i++)
		others += g_strcmp0(sessions[i].name, name) != 0;
	free(sessions);
	return count < 0 ? -1 : others;
}
