#include "tools/lttng/status.h"
#include "tools/common/output.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define GROUP "recording"
#define STATUS_SIZE 2048

// clang-format off
#define KEY(name) { #name, offsetof(struct rt_status, name) }
// clang-format on

static const struct {
	const char *name;
	size_t offset;
} texts[] = { KEY(host), KEY(boot_id), KEY(session), KEY(buffers), KEY(home) },
  numbers[] = { KEY(run),	   KEY(max_size),     KEY(finished),	  KEY(recovered),
		KEY(buffers_gone), KEY(daemon_died),  KEY(jammed),	  KEY(overflowed),
		KEY(unsaved),	   KEY(disk_full),    KEY(system_daemon), KEY(traffic_stopped),
		KEY(deleted),	   KEY(short_of_room) };

static int open_in(const char *folder, int flags)
{
	g_autofree char *path = g_build_filename(folder, RT_STATUS_FILE, NULL);

	return open(path, flags | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW, 0600);
}

bool rt_status_read(const char *folder, struct rt_status *status)
{
	g_autoptr(GKeyFile) keys = NULL;
	int fd = open_in(folder, O_RDONLY);
	char text[STATUS_SIZE];
	ssize_t size;

	*status = (struct rt_status){ 0 };
	if (fd < 0)
		return false;
	size = read(fd, text, sizeof(text));
	close(fd);
	keys = g_key_file_new();
	if (size <= 0 || !g_key_file_load_from_data(keys, text, size, G_KEY_FILE_NONE, NULL) ||
	    !g_key_file_has_key(keys, GROUP, "finished", NULL))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
		g_autofree char *value = g_key_file_get_string(keys, GROUP, texts[i].name, NULL);

		G_STRUCT_MEMBER(struct rt_name, status, texts[i].offset) = rt_name_of(value);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
		G_STRUCT_MEMBER(uint64_t, status, numbers[i].offset) =
			g_key_file_get_uint64(keys, GROUP, numbers[i].name, NULL);
	return true;
}

bool rt_status_write(int fd, const struct rt_status *status)
{
	g_autoptr(GKeyFile) keys = g_key_file_new();
	g_autofree char *text = NULL;
	char padded[STATUS_SIZE];
	gsize size;

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		g_key_file_set_string(keys, GROUP, texts[i].name,
				      G_STRUCT_MEMBER_P(status, texts[i].offset));
	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
		g_key_file_set_uint64(keys, GROUP, numbers[i].name,
				      G_STRUCT_MEMBER(uint64_t, status, numbers[i].offset));
	text = g_key_file_to_data(keys, &size, NULL);
	memset(padded, ' ', sizeof(padded));
	memcpy(padded, text, MIN(size, sizeof(padded)));
	padded[sizeof(padded) - 1] = '\n';
	errno = ENOSPC; /* what a short write means */
	return pwrite(fd, padded, sizeof(padded), 0) == sizeof(padded);
}

int rt_status_lock(const char *folder, bool create)
{
	struct flock lock = { .l_type = F_WRLCK };
	int fd = open_in(folder, create ? O_RDWR | O_CREAT | O_EXCL : O_RDWR);

	/* Some cluster file systems have no locks, which is no reason not to record. */
	if (fd < 0 || !fcntl(fd, F_OFD_SETLK, &lock) || (errno != EAGAIN && errno != EACCES))
		return fd;
	close(fd);
	errno = EWOULDBLOCK;
	return -1;
}

struct rt_name rt_boot_id(void)
{
	g_autofree char *text = NULL;

	g_file_get_contents("/proc/sys/kernel/random/boot_id", &text, NULL, NULL);
	return rt_name_of(text ? g_strchomp(text) : "");
}

static bool list_unfinished(const char *folder, const struct rt_status *status, rt_lines *gaps)
{
	struct flock lock = { .l_type = F_RDLCK };
	int fd = open_in(folder, O_RDONLY);
	bool known = fd >= 0 && !fcntl(fd, F_OFD_GETLK, &lock);
	const char *host = status->host.text;
	struct rt_status now;

	if (fd >= 0)
		close(fd);
	if ((known && lock.l_type != F_UNLCK) || (rt_status_read(folder, &now) && now.finished)) {
		rt_add_line(gaps, "host %s is still recording, so its last events may be missing.",
			    host);
		return true;
	}
	/* Another host's lock may be invisible here. */
	known = known && !strcmp(rt_boot_id().text, status->boot_id.text);
	rt_add_line(gaps,
		    "the recorder on host %s was killed%s, so the trace may lack its last half "
		    "second. To add that and free the buffers, run `rdmatrace recover %s` there.",
		    host, known ? "" : " or is still running", folder);
	return false;
}

bool rt_status_list_gaps(const char *folder, const struct rt_status *status, rt_lines *gaps)
{
	const char *host = status->host.text;

	if (status->disk_full)
		rt_add_line(gaps,
			    "host %s could not write all of its trace, so events may be missing. "
			    "The disk or the quota was probably full.",
			    host);
	if (status->deleted)
		rt_add_line(
			gaps,
			"host %s deleted %s of its oldest set-up and error events, to %s. State "
			"dumps stand in for them, except for processes that had ended.",
			host, rt_size_text(status->deleted).text,
			status->short_of_room ? "leave room on the disk"
					      : "keep to its size limit");
	if (status->traffic_stopped)
		rt_add_line(gaps,
			    "the disk was nearly full, so host %s stopped recording traffic. "
			    "--max-size would have kept the newest.",
			    host);
	if (status->daemon_died)
		rt_add_line(gaps,
			    "LTTng's daemon on host %s died during the recording, so later events "
			    "may be missing.",
			    host);
	if (status->recovered)
		rt_add_line(gaps, "the recorder on host %s was killed. %s", host,
			    status->buffers_gone ? "Its buffers are gone or unreadable, so the "
						   "last half second may be missing."
						 : "What its buffers held has been recovered.");
	if (status->jammed)
		rt_add_line(gaps,
			    "on host %s, a process ended while it wrote an event, which jammed %s. "
			    "That event is lost, and %s others there were recovered.",
			    host, rt_counted(status->jammed, "buffer").text,
			    status->unsaved ? "most" : "the");
	if (status->overflowed)
		rt_add_line(gaps, "host %s ended with %s full, so any later events on %s are lost.",
			    host, rt_counted(status->overflowed, "buffer").text,
			    status->overflowed == 1 ? "that CPU" : "those CPUs");
	if (status->unsaved)
		rt_add_line(gaps, "%s of events in the buffers of host %s could not be recovered.",
			    rt_counted(status->unsaved, "byte").text, host);
	return !status->finished && list_unfinished(folder, status, gaps);
}
