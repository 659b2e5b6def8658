#include "preload/core/output.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "diagnosis/render.h"
#include "preload/core/config.h"
#include "preload/core/shared.h"

static RT_THREAD_LOCAL char *queued;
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

/* A closed pipe or a file size limit must not send the program a signal that it did not earn. */
static void write_whole(int fd, const char *text)
{
	size_t left = strlen(text);
	sigset_t raised, old, pending;

	sigemptyset(&raised);
	sigaddset(&raised, SIGPIPE);
	sigaddset(&raised, SIGXFSZ);
	pthread_sigmask(SIG_BLOCK, &raised, &old);
	sigpending(&pending);
	while (left) {
		ssize_t written = write(fd, text, left);
		int sent = errno == EPIPE ? SIGPIPE : errno == EFBIG ? SIGXFSZ : 0;

		if (written > 0) {
			text += written;
			left -= written;
		} else if (!written || errno != EINTR) {
			sigemptyset(&raised);
			if (sent && !sigismember(&pending, sent) && !sigaddset(&raised, sent))
				sigtimedwait(&raised, NULL, &(struct timespec){ 0 });
			break;
		}
	}
	pthread_sigmask(SIG_SETMASK, &old, NULL);
}

static bool logs_to(const char *name)
{
	return !strcmp(rt_config.log, name);
}

static bool expand_log_name(char *path, size_t size)
{
	char host[HOST_NAME_MAX + 1] = "";
	size_t used = 0;

	gethostname(host, sizeof(host) - 1);
	for (const char *c = rt_config.log; *c && used < size; c++) {
		if (c[0] == '%' && c[1] == 'h')
			used += snprintf(path + used, size - used, "%s", host);
		else if (c[0] == '%' && c[1] == 'p')
			used += snprintf(path + used, size - used, "%d", getpid());
		else
			used += snprintf(path + used, size - used, "%c", *c);
		c += c[0] == '%' && (c[1] == 'h' || c[1] == 'p' || c[1] == '%');
	}
	errno = ENAMETOOLONG;
	return used < size;
}

/* The file is opened for each message, so the tracer holds no descriptor for it. */
static bool write_log(const char *text)
{
	char path[PATH_MAX];
	int fd;

	if (!expand_log_name(path, sizeof(path)))
		return false;
	fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0600);
	if (fd < 0)
		return false;
	write_whole(fd, text);
	close(fd);
	return true;
}

static bool log_is_writable(void)
{
	char path[PATH_MAX];
	struct stat status;

	if (!expand_log_name(path, sizeof(path)))
		return false;
	if (!stat(path, &status)) {
		errno = EISDIR;
		return !S_ISDIR(status.st_mode) && !access(path, W_OK);
	}
	strrchr(path, '/')[1] = '\0';
	return !access(path, W_OK | X_OK);
}

void rt_check_log(void)
{
	char *absolute = NULL, *folder;

	if (logs_to("stderr") || logs_to("none"))
		return;
	/* The program may change directory later. */
	if (rt_config.log[0] != '/') {
		folder = getcwd(NULL, 0);
		rt_set_text(&absolute, "%s/%s", folder ?: ".", rt_config.log);
		free(folder);
		rt_config.log = absolute ?: "stderr";
	}
	if (!logs_to("stderr") && !log_is_writable()) {
		rt_complain("RDMATRACE_LOG=%s cannot be written (%s); using stderr", rt_config.log,
			    strerror(errno));
		rt_config.log = "stderr";
	}
}

bool rt_output_has_colour(void)
{
	const char *term = getenv("TERM"), *no_colour = getenv("NO_COLOR");

	return logs_to("stderr") && isatty(STDERR_FILENO) && !(no_colour && *no_colour) &&
	       !(term && !strcmp(term, "dumb"));
}

void rt_queue_output(char *text)
{
	if (text && !logs_to("none"))
		rt_set_text(&queued, "%s%s", queued ?: "", text);
	free(text);
}

__attribute__((format(printf, 1, 0))) static char *make_line(const char *format, va_list args)
{
	char *line;

	if (vasprintf(&line, format, args) < 0)
		return NULL;
	rt_set_text(&line, "rdmatrace: %s\n", rt_make_printable(line));
	return line;
}

void rt_say(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	rt_queue_output(make_line(format, args));
	va_end(args);
}

void rt_complain(const char *format, ...)
{
	va_list args;
	char *line;

	va_start(args, format);
	line = make_line(format, args);
	va_end(args);
	if (stderr_is_ours())
		write_whole(STDERR_FILENO, line ?: "rdmatrace: out of memory; recording less\n");
	free(line);
}

void rt_flush_output(void)
{
	if (!queued)
		return;
	if ((logs_to("stderr") || !write_log(queued)) && stderr_is_ours())
		write_whole(STDERR_FILENO, queued);
	free(queued);
	queued = NULL;
}
