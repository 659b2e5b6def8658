/*
 * Finds or starts lttng-sessiond. A plain user always gets a private one. LTTng gives root only the
 * system's, so root uses that if it runs, and otherwise hides a private one in a mount namespace.
 * Where neither is possible, root's keepers start the system's, and the last one stops it.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <lttng/lttng.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/common/proc.h"
#include "tools/lttng/recording.h"
#include "tracepoints/module.h"

#define SYSTEM_LOCK "/var/run/rdmatrace.lock" /* holds the pid of a daemon that we started */
#define SYSTEM_FOLDER "/var/run/lttng"
#define SYSTEM_PID_FILE SYSTEM_FOLDER "/lttng-sessiond.pid"
#define HIDDEN_SOCKETS "hidden/sockets" /* in the home of root's private daemon */
#define NO_GROUP "no such group"	/* in place of `tracing`, whose members could control it */
#define SHIM "rdmatrace/rdmatrace-sessiond.so"
#define START_TIMEOUT (60 * RT_NS_PER_SECOND)
#define STOP_TIMEOUT (5 * RT_NS_PER_SECOND)
#define POLL_MICROSECONDS 4000
#define MOST_CPUS 16
#define DESCRIPTORS_PER_CPU 5 /* in the application, with both channels */

static uint64_t last_number_in(const char *path)
{
	g_autofree char *text = NULL;
	size_t at;

	if (!g_file_get_contents(path, &text, NULL, NULL))
		return 0;
	at = strlen(g_strchomp(text));
	while (at && g_ascii_isdigit(text[at - 1]))
		at--;
	return strtoull(text + at, NULL, 10);
}

static uint64_t possible_cpus(void)
{
	uint64_t listed = last_number_in("/sys/devices/system/cpu/possible") + 1;

	return MAX(listed, (uint64_t)sysconf(_SC_NPROCESSORS_CONF));
}

static void lock_system(struct rt_recording *recording)
{
	if (recording->system_lock < 0)
		recording->system_lock =
			open(SYSTEM_LOCK, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	flock(recording->system_lock, LOCK_EX);
}

void rt_daemon_unlock(struct rt_recording *recording)
{
	if (recording->system_lock >= 0)
		close(recording->system_lock);
	recording->system_lock = -1;
}

static pid_t spawn(const char *program, const char *log, const char *shim, bool private)
{
	pid_t pid = fork();
	sigset_t none;
	int output;

	if (pid)
		return pid;
	output = open(log, O_WRONLY | O_CREAT, 0600);
	dup2(output, STDERR_FILENO);
	close(output);
	setsid();
	(void)signal(SIGPIPE, SIG_DFL);
	sigemptyset(&none);
	if (private)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	else
		sigprocmask(SIG_SETMASK, &none, NULL);
	if (shim)
		setenv("LD_PRELOAD", shim, 1);
	/* By default it drops a process that a busy host keeps from answering for 5 seconds. */
	setenv("LTTNG_APP_SOCKET_TIMEOUT", "30", 0);
	execl(program, program, "--no-kernel", private ? "--group=" NO_GROUP : NULL, (char *)NULL);
	perror(program);
	_exit(1);
}

/* Its version is in a line such as "2.13.9". Daemons of two series cannot talk. */
static bool is_of_our_series(char *program, struct rt_welcome *welcome)
{
	g_autofree char *version = NULL;

	if (!g_spawn_sync(NULL, (char *[]){ program, "--version", NULL }, NULL,
			  G_SPAWN_STDERR_TO_DEV_NULL | G_SPAWN_LEAVE_DESCRIPTORS_OPEN, NULL, NULL,
			  &version, NULL, NULL, NULL) ||
	    !g_ascii_isdigit(*version) || g_str_has_prefix(version, RT_LTTNG_SERIES "."))
		return true;
	return RT_PROBLEM(
		welcome,
		"%s is version %s, but this rdmatrace was built for LTTng " RT_LTTNG_SERIES
		"; install that, or build rdmatrace again",
		program, g_strchomp(version));
}

/* Returns the daemon's pid, even if it does not answer, or 0 if it did not start. */
static pid_t start(const struct rt_status *status, const char *shim, struct rt_welcome *welcome)
{
	g_autofree char *program = g_find_program_in_path("lttng-sessiond");
	g_autofree char *log = g_build_filename(status->buffers.text, "sessiond.log", NULL);
	g_autofree char *said = NULL;
	int64_t deadline = rt_now() + START_TIMEOUT;
	pid_t pid;

	if (!program)
		return RT_PROBLEM(welcome, "lttng-sessiond was not found; install lttng-tools");
	if (!is_of_our_series(program, welcome))
		return 0;
	pid = spawn(program, log, shim, !status->system_daemon);
	if (pid < 0)
		return RT_PROBLEM(welcome, "cannot start lttng-sessiond: %s", strerror(errno));
	while (lttng_session_daemon_alive() != 1) {
		if (waitpid(pid, NULL, WNOHANG) == pid) {
			g_file_get_contents(log, &said, NULL, NULL);
			return RT_PROBLEM(welcome, "lttng-sessiond did not start: %s",
					  said ? g_strdelimit(g_strchomp(said), "\n", ' ') : "");
		}
		if (rt_now() > deadline) {
			(void)RT_PROBLEM(welcome, "lttng-sessiond started, but does not answer");
			break;
		}
		g_usleep(POLL_MICROSECONDS);
	}
	return pid;
}

char *rt_daemon_home(const struct rt_status *status)
{
	return g_build_filename(status->home.text, status->session.text, NULL);
}

static bool hide_from_system(struct rt_status *status)
{
	const char *const parents[] = { "/run", "/tmp", "/dev/shm", NULL };
	g_autofree char *sockets = NULL;

	if (unshare(CLONE_NEWNS) || mount("", "/", "", MS_REC | MS_SLAVE, NULL) ||
	    !rt_scratch_make(parents, 0, status->session.text, &status->home))
		return false;
	sockets = g_build_filename(status->home.text, HIDDEN_SOCKETS, NULL);
	mkdir(SYSTEM_FOLDER, 0755);
	if (!g_mkdir_with_parents(sockets, 0700) &&
	    !mount(sockets, SYSTEM_FOLDER, "", MS_BIND, NULL))
		return true;
	rt_scratch_remove(status->home.text, status->session.text);
	status->home.text[0] = '\0';
	return false;
}

/*
 * The application, outside the namespace, takes root's hidden daemon for its user's own. It must
 * still reach it after it drops root, so the socket is open to whoever knows the home's random
 * name.
 */
static bool link_socket(const struct rt_status *status, struct rt_welcome *welcome)
{
	g_autofree char *home = rt_daemon_home(status);
	g_autofree char *folder = g_build_filename(home, ".lttng", NULL);
	g_autofree char *hidden =
		g_build_filename(status->home.text, HIDDEN_SOCKETS, RT_LTTNG_SOCKET, NULL);
	g_autofree char *shown = g_build_filename(folder, RT_LTTNG_SOCKET, NULL);

	/* The daemon makes this socket after it has begun to answer. */
	for (int64_t deadline = rt_now() + START_TIMEOUT;
	     access(hidden, F_OK) && rt_now() < deadline;)
		g_usleep(POLL_MICROSECONDS / 4);
	return (!mkdir(folder, 0700) && !link(hidden, shown) && !chmod(folder, 0711) &&
		!chmod(home, 0711) && !chmod(status->home.text, 0711)) ||
	       RT_PROBLEM(welcome, "cannot link LTTng's socket: %s", strerror(errno));
}

/* The link has a path without spaces, as LD_PRELOAD needs. */
static char *link_shim(const char *folder)
{
	g_autofree char *libraries = rt_library_folder();
	g_autofree char *shim = g_build_filename(libraries, SHIM, NULL);
	g_autofree char *link = g_build_filename(folder, "shim.so", NULL);

	return access(shim, R_OK) || symlink(shim, link) ? NULL : g_steal_pointer(&link);
}

static bool share_buffers(const char *home, uint64_t cpus)
{
	g_autofree char *path = g_build_filename(home, RT_SHARED_CPUS_FILE, NULL);
	g_autofree char *list = g_strdup_printf("0-%" PRIu64 "\n", cpus - 1);

	return g_file_set_contents_full(path, list, -1, G_FILE_SET_CONTENTS_NONE, 0644, NULL) &&
	       !chmod(path, 0644);
}

static bool start_private(struct rt_recording *recording, uint64_t cpus, struct rt_welcome *welcome)
{
	struct rt_status *status = &recording->status;
	g_autofree char *shim = link_shim(status->buffers.text);
	g_autofree char *home = rt_daemon_home(status);

	if (shim && cpus < recording->cpus && share_buffers(home, cpus))
		recording->cpus = cpus;
	setenv("LTTNG_HOME", home, 1);
	lttng_set_tracing_group(NO_GROUP);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	recording->daemon = start(status, shim, welcome);
	return !welcome->problem[0] && (getuid() || link_socket(status, welcome));
}

static bool use_system(struct rt_recording *recording, struct rt_welcome *welcome)
{
	pid_t pid;

	recording->status.system_daemon = true;
	lock_system(recording);
	if (lttng_session_daemon_alive() == 1)
		return true;
	pid = start(&recording->status, NULL, welcome);
	if (pid && !ftruncate(recording->system_lock, 0))
		dprintf(recording->system_lock, "%d\n", pid);
	return !welcome->problem[0];
}

bool rt_daemon_start(struct rt_recording *recording, const struct rt_run *run,
		     struct rt_welcome *welcome)
{
	uint64_t affordable = CLAMP(run->descriptors / 8 / DESCRIPTORS_PER_CPU, 1, MOST_CPUS);

	recording->cpus = possible_cpus();
	if (getuid())
		recording->status.home = recording->status.buffers;
	else if ((recording->cpus <= affordable && lttng_session_daemon_alive() == 1) ||
		 !hide_from_system(&recording->status))
		return use_system(recording, welcome);
	return start_private(recording, affordable, welcome);
}

static bool has_ended(pid_t pid)
{
	char state = rt_state_of(pid);

	return waitpid(pid, NULL, WNOHANG) == pid || !state || state == 'Z';
}

static bool group_has_ended(pid_t leader)
{
	pid_t reaped;

	while ((reaped = waitpid(-leader, NULL, WNOHANG)) > 0)
		;
	return reaped < 0;
}

static bool wait_until(bool (*condition)(pid_t), pid_t pid)
{
	for (int64_t deadline = rt_now() + STOP_TIMEOUT; rt_now() < deadline;
	     g_usleep(POLL_MICROSECONDS))
		if (condition(pid))
			return true;
	return false;
}

/* This does not reap the daemon, so its process group's id cannot be reused before we kill it. */
bool rt_daemon_has_died(const struct rt_recording *recording)
{
	siginfo_t info = { 0 };

	/* A killed one cannot be waited for until all its threads have gone. */
	return recording->daemon &&
	       (rt_is_being_killed(recording->daemon) ||
		(!waitid(P_PID, recording->daemon, &info, WEXITED | WNOHANG | WNOWAIT) &&
		 info.si_pid));
}

/* An orderly exit would take half a second, or forever with a jammed buffer, and add nothing. */
void rt_daemon_kill_private(struct rt_recording *recording)
{
	if (recording->daemon && !kill(-recording->daemon, SIGKILL))
		wait_until(group_has_ended, recording->daemon);
	recording->daemon = 0;
}

/* After a kill, the files can name a pid that has become another program's. */
static bool is_session_daemon(pid_t pid)
{
	g_autofree char *name = rt_proc_file(pid, "comm", NULL);

	return !g_strcmp0(name, "lttng-sessiond\n");
}

/* The daemon leads a process group, which also holds its consumer and helpers. */
static void stop_system(pid_t pid, bool died_under_us)
{
	/* An orphaned consumer would go on to delete the next daemon's sockets. */
	if (died_under_us && has_ended(pid))
		kill(-pid, SIGKILL);
	else if (is_session_daemon(pid) && !kill(pid, SIGTERM) && !wait_until(has_ended, pid) &&
		 !kill(-pid, SIGKILL))
		wait_until(has_ended, pid);
}

void rt_daemon_leave_system(struct rt_recording *recording)
{
	pid_t ours;

	lock_system(recording);
	ours = (pid_t)last_number_in(SYSTEM_LOCK);
	if (ours > 1 && ours == (pid_t)last_number_in(SYSTEM_PID_FILE) &&
	    !rt_daemon_serves_others()) {
		stop_system(ours, recording->status.daemon_died);
		if (ftruncate(recording->system_lock, 0))
			unlink(SYSTEM_LOCK);
	}
	rt_daemon_unlock(recording);
}
