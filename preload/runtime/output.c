#include "preload/runtime/output.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/syscall.h"
#include "preload/runtime/config.h"
#include "preload/runtime/log_file.h"
#include "preload/runtime/names.h"

static RT_THREAD_LOCAL char *queued;
static RT_THREAD_LOCAL bool memory_complaint_queued;
static char *backlog; /* what stderr had no room for; a thread takes it by exchange */
static bool stderr_was_closed;
static uint64_t closed_device, closed_inode;

void rt_stderr_closing(void)
{
	struct stat status = { 0 };

	if (RT_READ(stderr_was_closed))
		return;
	fstat(STDERR_FILENO, &status);
	RT_WRITE(closed_device, status.st_dev);
	RT_WRITE(closed_inode, status.st_ino);
	RT_WRITE(stderr_was_closed, true);
}

__attribute__((constructor)) static void check_stderr_at_start(void)
{
	int saved_errno = errno;

	if (fcntl(STDERR_FILENO, F_GETFD) < 0)
		rt_stderr_closing();
	errno = saved_errno;
}

static bool stderr_is_ours(void)
{
	struct stat status;

	if (fileno(stderr) < 0)
		return false;
	return !RT_READ(stderr_was_closed) ||
	       (!fstat(STDERR_FILENO, &status) && status.st_dev == RT_READ(closed_device) &&
		status.st_ino == RT_READ(closed_inode));
}

static bool has_room(int fd, int64_t deadline)
{
	struct pollfd wanted = { .fd = fd, .events = POLLOUT };
	int64_t left = deadline - rt_now();

	return poll(&wanted, 1, left > 0 ? (int)(left / RT_NS_PER_MS) : 0) != 0;
}

/* A closed pipe or a file size limit must not send the program a signal that it did not earn. */
static ssize_t write_without_signal(int fd, const char *text, size_t size)
{
	sigset_t pending, raised;
	ssize_t written;
	int error, sent;

	sigpending(&pending);
	written = write(fd, text, size);
	error = errno;
	sent = error == EPIPE ? SIGPIPE : error == EFBIG ? SIGXFSZ : 0;
	sigemptyset(&raised);
	if (written < 0 && sent && !sigismember(&pending, sent) && !sigaddset(&raised, sent))
		sigtimedwait(&raised, NULL, &(struct timespec){ 0 });
	errno = error;
	return written;
}

/* Waits for room only until the deadline. Returns the part that is worth trying again later. */
static const char *write_until(int fd, const char *text, size_t most_at_once, int64_t deadline)
{
	while (*text && has_room(fd, deadline)) {
		ssize_t written = write_without_signal(fd, text, strnlen(text, most_at_once));

		if (written > 0)
			text += written;
		else if (!written || errno != EAGAIN)
			return "";
		else if (rt_now() >= deadline)
			break;
	}
	return text;
}

/*
 * Another process can fill a pipe just after poll() has found room in it. O_NONBLOCK on stderr
 * itself would change the program's own writes, so the pipe is opened a second time.
 */
static const char *write_stderr(const char *text, int64_t deadline)
{
	struct stat status;
	int own = -1;

	if (!stderr_is_ours() || fstat(STDERR_FILENO, &status))
		return "";
	if (S_ISFIFO(status.st_mode))
		own = open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_CLOEXEC);
	text = write_until(own < 0 ? STDERR_FILENO : own, text,
			   S_ISREG(status.st_mode) ? SSIZE_MAX : PIPE_BUF, deadline);
	if (own >= 0)
		close(own);
	return text;
}

/* Writes the backlog and then this text, and keeps whatever does not fit as the new backlog. */
static void print(const char *text, int64_t deadline)
{
	char *all = __atomic_exchange_n(&backlog, NULL, __ATOMIC_ACQ_REL), *other;

	if (!all && !*text)
		return;
	rt_set_text(&all, "%s%s", all ?: "", text);
	rt_set_text(&all, "%s", write_stderr(all ?: text, deadline));
	while (all && *all) {
		other = NULL;
		if (__atomic_compare_exchange_n(&backlog, &other, all, false, __ATOMIC_ACQ_REL,
						__ATOMIC_RELAXED))
			return;
		/* Another thread has left a backlog meanwhile, so the two are joined. */
		other = __atomic_exchange_n(&backlog, NULL, __ATOMIC_ACQ_REL);
		rt_set_text(&all, "%s%s", all, other ?: "");
		free(other);
	}
	free(all);
}

static bool logs_to(const char *name)
{
	return !strcmp(rt_config.log, name);
}

/* The file is opened for each message, so the tracer holds no descriptor for it. */
static bool write_log(const char *text)
{
	int fd = rt_open_log(rt_config.log);

	if (fd < 0)
		return false;
	write_until(fd, text, SSIZE_MAX, 0);
	close(fd);
	return true;
}

/* The program can redirect stderr at any time, so this asks each time, by a raw call. */
bool rt_output_has_colour(void)
{
	struct winsize size;

	return rt_config.colour && logs_to("stderr") &&
	       !RT_SYSCALL(ioctl, STDERR_FILENO, TIOCGWINSZ, (long)&size);
}

void rt_queue_output(char *text)
{
	if (text && !logs_to("none"))
		rt_set_text(&queued, "%s%s", queued ?: "", text);
	free(text);
}

__attribute__((format(printf, 1, 0))) static char *make_line(const char *format, va_list args)
{
	char *line = NULL;

	rt_vset_text(&line, format, args);
	return line ? rt_make_printable(line) : NULL;
}

/* A log file outlasts the terminal's memory, so its entries have the time. */
struct rt_text rt_output_prefix(void)
{
	return logs_to("stderr") ? rt_format("rdmatrace: ")
				 : rt_format("%s rdmatrace: ",
					     rt_utc_text(rt_read_clock(CLOCK_REALTIME)).text);
}

void rt_say(const char *format, ...)
{
	va_list args;
	char *line;

	if (rt_config.json)
		return;
	va_start(args, format);
	line = make_line(format, args);
	va_end(args);
	if (line)
		rt_set_text(&line, "%s%s\n", rt_output_prefix().text, line);
	rt_queue_output(line);
}

void rt_complain(const char *format, ...)
{
	va_list args;
	char *line;

	va_start(args, format);
	line = make_line(format, args);
	va_end(args);
	if (line)
		rt_set_text(&line, "rdmatrace: %s\n", line);
	print(line ?: "", 0);
	free(line);
}

void rt_complain_of_memory(void)
{
	memory_complaint_queued = true;
}

bool rt_has_queued_output(void)
{
	return queued;
}

void rt_flush_output(void)
{
	if (memory_complaint_queued)
		print("rdmatrace: out of memory; recording less\n", 0);
	memory_complaint_queued = false;
	queued = rt_name_functions(queued);
	if (queued && (logs_to("stderr") || !write_log(queued)))
		print(queued, 0);
	free(queued);
	queued = NULL;
}

void rt_retry_output(int64_t deadline)
{
	print("", deadline);
}

void rt_output_after_fork(void)
{
	backlog = NULL;
}
