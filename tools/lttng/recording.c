/* The life of one host's recording: its folder, its status, and the order in which it ends. */
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/lttng/recording.h"
#include "tracepoints/event_table.h"
#include "tracepoints/launcher.h"

#define LEAST_DISK (RT_MIB / 2) /* the metadata, and a few packets */
#define LEAST_SHARED_MEMORY (8 * RT_MIB)
#define MOST_SET_ASIDE (8 * RT_MIB)
#define MOST_RESERVE (256 * RT_MIB)
#define DEFAULT_LIMIT (1024 * RT_MIB)
#define SIGNS_EVERY_MS 500
#define FASTEST_BYTES_PER_MS RT_MIB

static bool make_folder(struct rt_recording *recording, const struct rt_run *run,
			struct rt_welcome *welcome)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_local();
	g_autofree char *date = g_date_time_format(now, "%Y%m%d-%H%M%S");
	g_autofree char *host = g_strdelimit(g_strdup(g_get_host_name()), "/", '_');

	if (rt_room_in(run->folder) < LEAST_DISK)
		return RT_PROBLEM(welcome, "the disk that holds %s is full", run->folder);
	g_snprintf(welcome->folder, sizeof(welcome->folder), "%s/%s-%s-XXXXXX", run->folder, host,
		   date);
	/* A new folder keeps earlier traces, and its mode keeps this one private. */
	if (mkdtemp(welcome->folder)) {
		recording->folder = welcome->folder;
		recording->status_fd = rt_status_lock(recording->folder, true);
	}
	return (recording->status_fd >= 0 &&
		rt_status_write(recording->status_fd, &recording->status)) ||
	       RT_PROBLEM(welcome, "cannot write in %s: %s", run->folder, strerror(errno));
}

static bool make_scratch(struct rt_status *status, struct rt_welcome *welcome)
{
	/* Sockets need a short, local path, and the home folder may be shared or read-only. */
	static const char *const parents[] = { "/dev/shm", "/tmp", "/var/tmp", NULL };

	return rt_scratch_make(parents, LEAST_SHARED_MEMORY, status->session.text,
			       &status->buffers) ||
	       RT_PROBLEM(welcome, "cannot put LTTng's buffers in /dev/shm, /tmp or /var/tmp: %s",
			  strerror(errno));
}

static bool make_mailbox(struct rt_recording *recording, struct rt_welcome *welcome)
{
	recording->mailbox = rt_open_mailbox(&recording->status, true);
	return recording->mailbox ||
	       RT_PROBLEM(welcome, "%s has too little room for LTTng's buffers",
			  recording->status.buffers.text);
}

/* At the `full` level, traffic gets most of --max-size. */
static void plan_disk(struct rt_recording *recording, const struct rt_run *run)
{
	uint64_t room = rt_room_in(recording->folder), all = run->max_size;

	recording->has_traffic = run->level == RT_LEVEL_FULL;
	recording->reserve = MIN(room / 2, MOST_RESERVE);
	recording->bound.limit = all ?: DEFAULT_LIMIT;
	if (!recording->has_traffic)
		return;
	if (all) {
		recording->bound.limit = CLAMP(4 * RT_MIB, all / 8, all / 2);
		recording->status.max_size = all - recording->bound.limit;
	}
	/* If traffic fills the disk after all, this is freed for the set-up and error events. */
	fallocate(recording->status_fd, FALLOC_FL_KEEP_SIZE, 0,
		  (off_t)MIN(room / 4, MOST_SET_ASIDE));
}

static void release_lttng(struct rt_recording *recording)
{
	const struct rt_status *status = &recording->status;

	/* Remove these first: a daemon that destroys a session hangs until its buffers are gone. */
	rt_scratch_remove(status->home.text, status->session.text);
	rt_scratch_remove(status->buffers.text, status->session.text);
	if (status->system_daemon) {
		rt_session_destroy(status->session.text);
		rt_daemon_leave_system(recording);
	}
}

static void abandon(struct rt_recording *recording)
{
	g_autofree char *status = NULL;

	rt_daemon_kill_private(recording);
	release_lttng(recording);
	if (!recording->folder)
		return;
	status = g_build_filename(recording->folder, RT_STATUS_FILE, NULL);
	close(recording->status_fd);
	unlink(status);
	rmdir(recording->folder);
}

bool rt_recording_begin(struct rt_recording *recording, const struct rt_run *run,
			struct rt_welcome *welcome)
{
	struct rt_status *status = &recording->status;
	bool begun;

	*recording = (struct rt_recording){
		.status = { .host = rt_name_of(g_get_host_name()),
			    .boot_id = rt_boot_id(),
			    .run = run->id },
		.status_fd = -1,
		.system_lock = -1,
	};
	g_snprintf(status->session.text, sizeof(status->session.text), "rdmatrace-%016" PRIx64,
		   rt_random_id());
	begun = make_scratch(status, welcome) && make_folder(recording, run, welcome);
	if (begun)
		plan_disk(recording, run);
	begun = begun && make_mailbox(recording, welcome) &&
		rt_daemon_start(recording, run, welcome) &&
		rt_status_write(recording->status_fd, status) &&
		rt_session_start(recording, run, welcome);
	rt_daemon_unlock(recording);
	if (!begun) {
		if (!welcome->problem[0])
			(void)RT_PROBLEM(welcome, "cannot write in %s", run->folder);
		abandon(recording);
		return false;
	}
	welcome->status = *status;
	return true;
}

static int watch_traffic(struct rt_recording *recording)
{
	uint64_t room = rt_room_in(recording->folder);

	if (room > recording->reserve)
		return (int)CLAMP((room - recording->reserve) / FASTEST_BYTES_PER_MS, 10, 10000);
	rt_session_stop_traffic(recording->status.session.text);
	recording->has_traffic = false;
	recording->status.traffic_stopped = true;
	rt_status_write(recording->status_fd, &recording->status);
	return INT_MAX;
}

int rt_recording_watch(struct rt_recording *recording)
{
	int traffic = recording->has_traffic ? watch_traffic(recording) : INT_MAX;
	int control = rt_keep_within_bound(recording);

	if (rt_now() - recording->signs_saved_at >= SIGNS_EVERY_MS * RT_NS_PER_MS / 2) {
		rt_save_signs_of_life(recording->mailbox, recording->folder);
		if (!RT_HAS_METADATA_TIMER)
			rt_update_metadata(recording->folder, &recording->status);
		recording->signs_saved_at = rt_now();
	}
	return MIN(MIN(traffic, control), SIGNS_EVERY_MS);
}

/* LTTng gives the group access, which would matter once the files are copied elsewhere. */
static int make_private(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	if (walk->level && (type == FTW_F || type == FTW_D))
		chmod(path, status->st_mode & S_IRWXU);
	return 0;
}

static bool save_buffers(struct rt_recording *recording)
{
	struct stat info;

	/* This frees the room that plan_disk() set aside. */
	if (!fstat(recording->status_fd, &info) && ftruncate(recording->status_fd, info.st_size))
		recording->status.disk_full = true;
	if (recording->mailbox)
		rt_save_signs_of_life(recording->mailbox, recording->folder);
	return rt_salvage(recording->folder, &recording->status);
}

static void close_trace(struct rt_recording *recording)
{
	nftw(recording->folder, make_private, 8, FTW_PHYS);
	recording->status.finished = true;
	rt_status_write(recording->status_fd, &recording->status);
	release_lttng(recording);
}

void rt_recording_end(struct rt_recording *recording)
{
	struct rt_status *status = &recording->status;

	status->daemon_died = rt_daemon_has_died(recording);
	/* Stopping takes LTTng a fifth of a second, so it is asked only when it has more to add. */
	if (!status->daemon_died && (status->system_daemon || !rt_salvage_is_enough(status))) {
		/* The count of the last losses is written in one more packet. */
		rt_wait_for_room(status, "");
		status->daemon_died = !rt_session_stop(status->session.text);
	}
	rt_daemon_kill_private(recording);
	if (!save_buffers(recording))
		status->disk_full = true;
	rt_keep_within_bound(recording);
	close_trace(recording);
	close(recording->status_fd);
}

static enum rt_recovery recover_locked(struct rt_recording *recording)
{
	struct rt_status *status = &recording->status;
	bool same_boot = !strcmp(status->boot_id.text, rt_boot_id().text);

	if (!same_boot && strcmp(status->host.text, g_get_host_name()) != 0) {
		rt_message("%s is unfinished, but its buffers are on host %s; run this there",
			   recording->folder, status->host.text);
		return RT_LEFT_ALONE;
	}
	status->recovered = true;
	status->buffers_gone =
		!same_boot || !rt_scratch_is_ours(status->buffers.text, status->session.text);
	/* Without the buffers' folder there is no proof that the session is ours, so leave it. */
	status->system_daemon &= !status->buffers_gone;
	if (status->system_daemon)
		rt_session_stop(status->session.text);
	if (!status->buffers_gone)
		recording->mailbox = rt_open_mailbox(status, false);
	if (!status->buffers_gone && !save_buffers(recording)) {
		rt_message("cannot write in %s: %s. The buffers are kept for another try",
			   recording->folder, strerror(errno));
		return RT_RECOVERY_FAILED;
	}
	status->buffers_gone |= !status->system_daemon && !rt_can_read_buffers(status);
	close_trace(recording);
	return RT_RECOVERED;
}

static int is_link(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)path, (void)status;
	return walk->level && type == FTW_SL;
}

enum rt_recovery rt_recover(const char *folder)
{
	struct rt_recording recording = { .folder = folder, .system_lock = -1 };
	g_autofree char *inside = g_build_filename(folder, ".", NULL); /* it may itself be a link */
	enum rt_recovery result = RT_RECOVERY_FAILED;
	struct stat info;

	if (rt_status_read(folder, &recording.status) && recording.status.finished)
		return RT_WAS_COMPLETE;
	recording.status_fd = rt_status_lock(folder, false);
	if (recording.status_fd < 0 && errno == EWOULDBLOCK) {
		rt_message("%s is still being written", folder);
		return RT_LEFT_ALONE;
	}
	if (recording.status_fd < 0) {
		rt_message("cannot write in %s: %s", folder, strerror(errno));
		return result;
	}
	if (fstat(recording.status_fd, &info) || info.st_uid != geteuid())
		rt_message("%s belongs to another user; run this as that user", folder);
	else if (nftw(inside, is_link, 8, FTW_PHYS) > 0)
		rt_message(
			"%s holds a symbolic link, which could lead out of it; remove that first",
			folder);
	else if (!rt_status_read(folder, &recording.status))
		rt_message("%s/" RT_STATUS_FILE " is damaged, so the buffers cannot be found",
			   folder);
	else
		result = recording.status.finished ? RT_WAS_COMPLETE : recover_locked(&recording);
	close(recording.status_fd);
	return result;
}

void rt_say_what_is_missing(const char *folder)
{
	struct rt_status status;
	rt_lines gaps = { 0 };

	if (rt_status_read(folder, &status))
		rt_status_list_gaps(folder, &status, &gaps);
	for (size_t i = 0; i < gaps.count; i++)
		rt_message("%s", gaps.item[i]);
	rt_free_lines(&gaps);
}
