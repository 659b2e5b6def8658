/* The life of one host's recording: its folder, its logbook, and the order in which it ends. */
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/record/record.h"
#include "tracepoints/event_table.h"
#include "tracepoints/launcher.h"

#define LEAST_DISK (RT_MIB / 2) /* the metadata, and a few packets */
#define LEAST_SHARED_MEMORY (8 * RT_MIB)
#define MOST_BALLAST (8 * RT_MIB)
#define MOST_RESERVE (256 * RT_MIB)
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
		recording->logbook_fd = rt_logbook_take(recording->folder, true);
	}
	return (recording->logbook_fd >= 0 &&
		rt_logbook_write(recording->logbook_fd, &recording->logbook)) ||
	       RT_PROBLEM(welcome, "cannot write in %s: %s", run->folder, strerror(errno));
}

static bool make_scratch(struct rt_logbook *logbook, struct rt_welcome *welcome)
{
	/* Local and short: the home folder may be shared or read-only, and sockets live here. */
	static const char *const parents[] = { "/dev/shm", "/tmp", "/var/tmp", NULL };

	return rt_scratch_make(parents, LEAST_SHARED_MEMORY, logbook->session.text,
			       &logbook->buffers) ||
	       RT_PROBLEM(welcome, "cannot put LTTng's buffers in /dev/shm, /tmp or /var/tmp: %s",
			  strerror(errno));
}

/* If traffic fills the disk after all, this room is freed for the set-up and error events. */
static void reserve_disk(struct rt_recording *recording)
{
	uint64_t room = rt_room_in(recording->folder);

	recording->reserve = MIN(room / 2, MOST_RESERVE);
	fallocate(recording->logbook_fd, FALLOC_FL_KEEP_SIZE, 0,
		  (off_t)MIN(room / 4, MOST_BALLAST));
}

static void release_lttng(struct rt_recording *recording)
{
	const struct rt_logbook *logbook = &recording->logbook;

	/* First, because after a destroy the daemon answers nobody until the buffers are gone. */
	rt_scratch_remove(logbook->home.text, logbook->session.text);
	rt_scratch_remove(logbook->buffers.text, logbook->session.text);
	if (logbook->system_daemon) {
		rt_session_destroy(logbook->session.text);
		rt_daemon_leave_system(recording);
	}
}

static void abandon(struct rt_recording *recording)
{
	g_autofree char *logbook = NULL;

	rt_daemon_kill_private(recording);
	release_lttng(recording);
	if (!recording->folder)
		return;
	logbook = g_build_filename(recording->folder, RT_LOGBOOK, NULL);
	close(recording->logbook_fd);
	unlink(logbook);
	rmdir(recording->folder);
}

bool rt_recording_begin(struct rt_recording *recording, const struct rt_run *run,
			struct rt_welcome *welcome)
{
	struct rt_logbook *logbook = &recording->logbook;
	bool begun;

	*recording = (struct rt_recording){
		.logbook = { .host = rt_name_of(g_get_host_name()),
			     .boot_id = rt_boot_id(),
			     .run = run->id,
			     .max_size = run->max_size },
		.logbook_fd = -1,
		.system_lock = -1,
	};
	g_snprintf(logbook->session.text, sizeof(logbook->session.text), "rdmatrace-%016" PRIx64,
		   rt_random_id());
	begun = make_scratch(logbook, welcome) && make_folder(recording, run, welcome) &&
		rt_daemon_start(recording, run, welcome) &&
		rt_logbook_write(recording->logbook_fd, logbook) &&
		rt_session_start(recording, run, welcome);
	rt_daemon_unlock(recording);
	if (!begun) {
		if (!welcome->problem[0])
			(void)RT_PROBLEM(welcome, "cannot write in %s", run->folder);
		abandon(recording);
		return false;
	}
	if (run->level == RT_LEVEL_FULL)
		reserve_disk(recording);
	welcome->logbook = *logbook;
	return true;
}

int rt_recording_watch_disk(struct rt_recording *recording)
{
	uint64_t room;

	if (!recording->reserve)
		return -1;
	room = rt_room_in(recording->folder);
	if (room > recording->reserve)
		return (int)CLAMP((room - recording->reserve) / FASTEST_BYTES_PER_MS, 10, 10000);
	rt_session_stop_traffic(recording->logbook.session.text);
	recording->reserve = 0;
	recording->logbook.traffic_stopped = true;
	rt_logbook_write(recording->logbook_fd, &recording->logbook);
	return -1;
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
	struct stat status;

	/* This frees the ballast. */
	if (!fstat(recording->logbook_fd, &status) &&
	    ftruncate(recording->logbook_fd, status.st_size))
		recording->logbook.disk_full = true;
	return rt_salvage(recording->folder, &recording->logbook);
}

static void close_trace(struct rt_recording *recording)
{
	nftw(recording->folder, make_private, 8, FTW_PHYS);
	recording->logbook.finished = true;
	rt_logbook_write(recording->logbook_fd, &recording->logbook);
	release_lttng(recording);
}

void rt_recording_end(struct rt_recording *recording)
{
	struct rt_logbook *logbook = &recording->logbook;

	logbook->daemon_died = rt_daemon_has_died(recording);
	/* Stopping takes LTTng a fifth of a second, so it is asked only when it has more to add. */
	if (!logbook->daemon_died && (logbook->system_daemon || !rt_salvage_is_enough(logbook))) {
		/* The count of the last losses is written in one more packet. */
		rt_wait_for_room(logbook, "");
		logbook->daemon_died = !rt_session_stop(logbook->session.text);
	}
	rt_daemon_kill_private(recording);
	if (!save_buffers(recording))
		logbook->disk_full = true;
	close_trace(recording);
	close(recording->logbook_fd);
}

static enum rt_recovery recover_locked(struct rt_recording *recording)
{
	struct rt_logbook *logbook = &recording->logbook;
	bool same_boot = !strcmp(logbook->boot_id.text, rt_boot_id().text);

	if (!same_boot && strcmp(logbook->host.text, g_get_host_name()) != 0) {
		rt_message("%s is unfinished, but its buffers are on host %s; run this there",
			   recording->folder, logbook->host.text);
		return RT_LEFT_ALONE;
	}
	logbook->recovered = true;
	logbook->buffers_gone =
		!same_boot || !rt_scratch_is_ours(logbook->buffers.text, logbook->session.text);
	/* Only the marked folder shows that the session is ours to end. */
	logbook->system_daemon &= !logbook->buffers_gone;
	if (logbook->system_daemon)
		rt_session_stop(logbook->session.text);
	if (!logbook->buffers_gone && !save_buffers(recording)) {
		rt_message("cannot write in %s: %s. The buffers are kept for another try",
			   recording->folder, strerror(errno));
		return RT_RECOVERY_FAILED;
	}
	close_trace(recording);
	return RT_RECOVERED;
}

enum rt_recovery rt_recover(const char *folder)
{
	struct rt_recording recording = { .folder = folder, .system_lock = -1 };
	enum rt_recovery result = RT_RECOVERY_FAILED;
	struct stat status;

	if (rt_logbook_read(folder, &recording.logbook) && recording.logbook.finished)
		return RT_WAS_COMPLETE;
	recording.logbook_fd = rt_logbook_take(folder, false);
	if (recording.logbook_fd < 0 && errno == EWOULDBLOCK) {
		rt_message("%s is still being written", folder);
		return RT_LEFT_ALONE;
	}
	if (recording.logbook_fd < 0) {
		rt_message("cannot write in %s: %s", folder, strerror(errno));
		return result;
	}
	if (fstat(recording.logbook_fd, &status) || status.st_uid != geteuid())
		rt_message("%s belongs to another user; run this as that user", folder);
	else if (!rt_logbook_read(folder, &recording.logbook))
		rt_message("%s/" RT_LOGBOOK " is damaged, so the buffers cannot be found", folder);
	else
		result = recording.logbook.finished ? RT_WAS_COMPLETE : recover_locked(&recording);
	close(recording.logbook_fd);
	return result;
}

void rt_say_what_is_missing(const char *folder)
{
	struct rt_logbook logbook;
	rt_lines gaps = { 0 };

	if (rt_logbook_read(folder, &logbook))
		rt_logbook_tell(folder, &logbook, &gaps);
	for (size_t i = 0; i < gaps.count; i++)
		rt_message("%s", gaps.item[i]);
	rt_free_lines(&gaps);
}
