/*
 * Finds or starts lttng-sessiond. A plain user gets a private one. Root cannot, since LTTng gives
 * it only the system's: root's keepers share that, and the last stops it if one of them started it.
 */
#include <fcntl.h>
#include <ftw.h>
#include <lttng/lttng.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/record/record.h"
#include "tracepoints/launcher.h"

#define SYSTEM_LOCK "/var/run/rdmatrace.lock" /* holds the pid of a daemon that we started */
#define SYSTEM_PID_FILE "/var/run/lttng/lttng-sessiond.pid"
#define START_TIMEOUT (60 * RT_NS_PER_SECOND)
#define STOP_TIMEOUT (5 * RT_NS_PER_SECOND)
#define POLL_MICROSECONDS 10000

static pid_t pid_in(const char *path)
{
	g_autofree char *text = NULL;

	return g_file_get_contents(path, &text, NULL, NULL) ? (pid_t)strtol(text, NULL, 10) : 0;
}

static void lock_system(struct rt_daemon *daemon)
{
	daemon->system_lock =
		geteuid() ? -1 : open(SYSTEM_LOCK, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (daemon->system_lock >= 0)
		flock(daemon->system_lock, LOCK_EX);
}

void rt_daemon_release(struct rt_daemon *daemon)
{
	if (daemon->system_lock >= 0)
		close(daemon->system_lock);
	daemon->system_lock = -1;
}

static pid_t spawn(const char *program, const char *log)
{
	pid_t pid = fork();
	int output;

	if (pid)
		return pid;
	output = open(log, O_WRONLY | O_CREAT, 0600);
	dup2(output, STDERR_FILENO);
	close(output);
	setsid();
	signal(SIGPIPE, SIG_DFL);
	if (geteuid())
		prctl(PR_SET_PDEATHSIG, SIGTERM);
	execl(program, program, "--no-kernel", (char *)NULL);
	perror(program);
	_exit(1);
}

static bool start_new(struct rt_daemon *daemon, struct rt_welcome *welcome)
{
	g_autofree char *program = g_find_program_in_path("lttng-sessiond");
	g_autofree char *log = g_build_filename(daemon->home, "sessiond.log", NULL);
	g_autofree char *said = NULL;
	int64_t deadline = rt_now() + START_TIMEOUT;
	pid_t pid;

	if (!program)
		return RT_PROBLEM(welcome, "lttng-sessiond was not found; install lttng-tools");
	pid = spawn(program, log);
	if (pid < 0)
		return RT_PROBLEM(welcome, "cannot start lttng-sessiond: %s", strerror(errno));
	if (geteuid())
		daemon->pid = pid;
	else if (daemon->system_lock >= 0 && !ftruncate(daemon->system_lock, 0))
		dprintf(daemon->system_lock, "%d\n", pid);

	while (lttng_session_daemon_alive() != 1) {
		if (waitpid(pid, NULL, WNOHANG) == pid) {
			daemon->pid = 0;
			g_file_get_contents(log, &said, NULL, NULL);
			return RT_PROBLEM(welcome, "lttng-sessiond did not start: %s",
					  said ? g_strdelimit(g_strchomp(said), "\n", ' ') : "");
		}
		if (rt_now() > deadline)
			return RT_PROBLEM(welcome, "lttng-sessiond started, but does not answer");
		g_usleep(POLL_MICROSECONDS);
	}
	if (daemon->pid)
		g_strlcpy(welcome->lttng_home, daemon->home, sizeof(welcome->lttng_home));
	return true;
}

bool rt_daemon_start(struct rt_daemon *daemon, struct rt_welcome *welcome)
{
	/* Local and short: the home folder may be shared or read-only, and sockets live here. */
	static const char *const parents[] = { "/tmp", "/dev/shm", "/var/tmp" };
	bool made = false;

	lock_system(daemon);
	for (size_t i = 0; !made && i < G_N_ELEMENTS(parents); i++) {
		g_snprintf(daemon->home, sizeof(daemon->home), "%s/rdmatrace-XXXXXX", parents[i]);
		made = mkdtemp(daemon->home);
	}
	if (!made) {
		daemon->home[0] = '\0';
		return RT_PROBLEM(welcome, "cannot make a temporary folder: %s", strerror(errno));
	}
	setenv("LTTNG_HOME", daemon->home, 1);
	/* For root, and for members of `tracing`, a running system daemon answers. */
	return lttng_session_daemon_alive() == 1 || start_new(daemon, welcome);
}

static bool has_ended(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/stat", pid);
	g_autofree char *status = NULL;

	return waitpid(pid, NULL, WNOHANG) == pid ||
	       !g_file_get_contents(path, &status, NULL, NULL) || strstr(status, ") Z ");
}

static bool wait_for_end(pid_t pid)
{
	for (int64_t deadline = rt_now() + STOP_TIMEOUT; rt_now() < deadline;
	     g_usleep(POLL_MICROSECONDS))
		if (has_ended(pid))
			return true;
	return false;
}

/* It leads a process group, which holds its consumer and helpers. */
static void terminate(pid_t pid, bool stuck)
{
	if (!stuck && !kill(pid, SIGTERM) && wait_for_end(pid))
		return;
	kill(-pid, SIGKILL);
	wait_for_end(pid);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	remove(path);
	return 0;
}

void rt_daemon_stop(struct rt_daemon *daemon, const char *stuck_session)
{
	pid_t ours;

	rt_daemon_release(daemon);
	lock_system(daemon);
	ours = daemon->system_lock >= 0 ? pid_in(SYSTEM_LOCK) : 0;
	if (daemon->pid) {
		terminate(daemon->pid, stuck_session);
	} else if (ours > 0 && ours == pid_in(SYSTEM_PID_FILE) &&
		   rt_other_sessions(stuck_session) == 0) {
		terminate(ours, stuck_session);
		if (ftruncate(daemon->system_lock, 0))
			unlink(SYSTEM_LOCK);
	}
	rt_daemon_release(daemon);
	if (daemon->home[0])
		nftw(daemon->home, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
