/*
 * The keeper: a detached process that holds the session while any `record` of its run is connected.
 * They meet at an abstract socket. Whoever binds it first starts the keeper, and it vanishes when
 * the keeper ends.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/commands/record/record.h"

#define JOIN_TIMEOUT (120 * RT_NS_PER_SECOND)
/* The daemon needs 4 per rank. More would slow its start, as it closes each possible one. */
#define DAEMON_DESCRIPTORS 8192
#define RETRY_MICROSECONDS 10000

static bool is_own_user(int connection)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return !getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) &&
	       peer.uid == geteuid();
}

static void admit(GArray *watched, int listener, const struct rt_welcome *welcome)
{
	struct pollfd client = { .fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC),
				 .events = POLLIN };

	if (client.fd < 0)
		return;
	if (is_own_user(client.fd) && send(client.fd, welcome, sizeof(*welcome), MSG_NOSIGNAL) > 0)
		g_array_append_val(watched, client);
	else
		close(client.fd);
}

static void dismiss(int client, enum rt_leaving how)
{
	send(client, &how, sizeof(how), MSG_NOSIGNAL);
	if (how != RT_LEFT_LAST)
		close(client);
}

/* Returns the connection of the last to leave, which waits to hear that the trace is complete. */
static int serve(int listener, const struct rt_welcome *welcome, struct rt_recording *recording)
{
	g_autoptr(GArray) watched = g_array_new(FALSE, FALSE, sizeof(struct pollfd));
	struct pollfd entrance = { .fd = listener, .events = POLLIN };
	int last = -1;

	g_array_append_val(watched, entrance);
	/* With nobody connected, look once more for a newcomer, without waiting. */
	while (poll((struct pollfd *)watched->data, watched->len,
		    watched->len == 1 ? 0
		    : recording	      ? rt_recording_watch(recording)
				      : -1) != 0 ||
	       watched->len > 1) {
		if (g_array_index(watched, struct pollfd, 0).revents)
			admit(watched, listener, welcome);
		for (guint i = watched->len - 1; i > 0; i--) {
			if (!g_array_index(watched, struct pollfd, i).revents)
				continue;
			if (last >= 0)
				dismiss(last, RT_OTHERS_REMAIN);
			last = g_array_index(watched, struct pollfd, i).fd;
			g_array_remove_index(watched, i);
		}
		if (last >= 0 && watched->len > 1) {
			dismiss(last, RT_OTHERS_REMAIN);
			last = -1;
		}
	}
	return last;
}

/*
 * A scheduler warns every process of a job before it kills them, and the recording must outlast
 * that warning. A private daemon inherits the mask.
 */
static void block_warnings(void)
{
	static const int warnings[] = { SIGHUP,	 SIGINT,  SIGQUIT, SIGTERM,
					SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ };
	sigset_t mask;

	sigemptyset(&mask);
	for (size_t i = 0; i < G_N_ELEMENTS(warnings); i++)
		sigaddset(&mask, warnings[i]);
	sigprocmask(SIG_SETMASK, &mask, NULL);
}

/* The keeper inherits the first rank's binding, perhaps to one core on which that rank spins. */
static void use_any_cpu(void)
{
	cpu_set_t all;

	memset(&all, 0xff, sizeof(all));
	sched_setaffinity(0, sizeof(all), &all);
}

/* Launchers wait for their pipes to close and kill process groups, so the keeper leaves both. */
static void detach(int listener)
{
	g_autoptr(GDir) open_files = g_dir_open("/proc/self/fd", 0, NULL);
	int nothing = open("/dev/null", O_RDWR);
	struct rlimit limit;
	const char *name;
	long highest = 0;

	block_warnings();
	setsid();
	use_any_cpu();
	prctl(PR_SET_NAME, "rdmatrace-keep");
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fd != listener)
			dup2(nothing, fd);
	while (open_files && (name = g_dir_read_name(open_files)))
		highest = MAX(highest, strtol(name, NULL, 10));
	g_clear_pointer(&open_files, g_dir_close);
	for (int fd = STDERR_FILENO + 1; fd <= highest; fd++)
		if (fd != listener)
			close(fd);
	if (!getrlimit(RLIMIT_NOFILE, &limit)) {
		limit.rlim_cur = MIN(limit.rlim_max, DAEMON_DESCRIPTORS);
		setrlimit(RLIMIT_NOFILE, &limit);
	}
	unsetenv("LD_PRELOAD");
	if (chdir("/"))
		_exit(1);
}

static _Noreturn void keep(int listener, const struct rt_run *run)
{
	struct rt_welcome welcome = { 0 };
	struct rt_recording recording;
	bool begun;
	int last;

	detach(listener);
	begun = rt_recording_begin(&recording, run, &welcome);
	last = serve(listener, &welcome, begun ? &recording : NULL);
	close(listener);
	if (begun)
		rt_recording_end(&recording);
	if (last >= 0)
		dismiss(last, RT_LEFT_LAST);
	_exit(0);
}

static int listen_at(const struct sockaddr_un *address)
{
	int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	if (listener >= 0 && (bind(listener, (const void *)address, sizeof(*address)) ||
			      listen(listener, SOMAXCONN))) {
		close(listener);
		return -1;
	}
	return listener;
}

/* Forked twice, so that the command's parent has no other child. */
static void start_keeper(int listener, const struct rt_run *run)
{
	pid_t middle = fork();

	if (!middle) {
		if (!fork())
			keep(listener, run);
		_exit(0);
	}
	if (middle > 0)
		waitpid(middle, NULL, 0);
}

static int try_to_join(const struct sockaddr_un *address, const struct rt_run *run,
		       struct rt_welcome *welcome)
{
	const struct timeval patience = { .tv_sec = JOIN_TIMEOUT / RT_NS_PER_SECOND };
	int listener = listen_at(address),
	    keeper = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	/* Connecting first gives a new keeper a client from the start. */
	bool connected = keeper >= 0 && !connect(keeper, (const void *)address, sizeof(*address));

	if (listener >= 0) {
		start_keeper(listener, run);
		close(listener);
	}
	if (connected && !is_own_user(keeper)) {
		g_strlcpy(welcome->problem, "another user holds the keeper's socket",
			  sizeof(welcome->problem));
	} else if (connected &&
		   !setsockopt(keeper, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) &&
		   recv(keeper, welcome, sizeof(*welcome), 0) == sizeof(*welcome)) {
		return keeper;
	}
	if (keeper >= 0)
		close(keeper);
	return -1;
}

int rt_join_keeper(const struct rt_run *run, struct rt_welcome *welcome)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int64_t deadline = rt_now() + JOIN_TIMEOUT;
	int keeper = -1;

	g_snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "rdmatrace/%u/%" PRIx64,
		   geteuid(), run->id);
	/* An attempt fails if it meets a keeper that is just starting or just leaving. */
	for (int attempts = 0; attempts < 100 && !welcome->problem[0] && rt_now() < deadline;
	     attempts++) {
		keeper = try_to_join(&address, run, welcome);
		if (keeper >= 0)
			return keeper;
		g_usleep(RETRY_MICROSECONDS);
	}
	if (!welcome->problem[0])
		g_strlcpy(welcome->problem, "the process that runs LTTng could not be started",
			  sizeof(welcome->problem));
	return keeper;
}

enum rt_leaving rt_leave_keeper(int keeper)
{
	enum rt_leaving how = RT_KEEPER_DIED, heard;

	shutdown(keeper, SHUT_WR);
	/* The last one's connection ends when the keeper does. */
	while (TEMP_FAILURE_RETRY(recv(keeper, &heard, sizeof(heard), 0)) == sizeof(heard))
		how = heard;
	close(keeper);
	return how;
}
