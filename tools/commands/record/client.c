/* What `record` and `attach` both do: join a keeper, send it their own events, and leave. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/commands/record/record.h"
#include "tracepoints/launcher.h"

#define REGISTER_TIMEOUT_MS "30000" /* the first process waits while the buffers are allocated */

/* A job's ranks must choose the same folder without talking, and other runs a different one. */
static char *default_folder(void)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_local();
	g_autofree char *dated = g_date_time_format(now, "rdmatrace-%Y%m%d-%H%M%S");
	char *folder;

	if (*rt_launcher_job_id())
		return g_strdelimit(g_strconcat("rdmatrace-", rt_launcher_job_id(), NULL), "/ ",
				    '_');
	folder = g_strdup(dated);
	for (int i = 2; rt_launcher_rank() < 0 && mkdir(folder, 0700) && errno == EEXIST; i++) {
		g_free(folder);
		folder = g_strdup_printf("%s-%d", dated, i);
	}
	return folder;
}

/* 60 bits, because LTTng's filters compare signed numbers. */
static uint64_t run_id(const struct rt_run *run)
{
	g_autofree char *key = g_strdup_printf("%s\n%s\n%d", run->folder, rt_launcher_job_id(),
					       run->level == RT_LEVEL_FULL);
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, key, -1);

	digest[15] = '\0';
	return strtoull(digest, NULL, 16) ?: 1;
}

/* A file opened later must not become our stderr. The command still finds these closed. */
static void fill_closed_standard_descriptors(void)
{
	int fd;

	while ((fd = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
		;
	if (fd >= 0)
		close(fd);
}

void rt_prepare_client(struct rt_client *client)
{
	fill_closed_standard_descriptors();
	client->id = rt_random_id();
	client->library_folder = rt_library_folder();
}

bool rt_is_recording(const struct rt_client *client)
{
	return !client->welcome.problem[0];
}

bool rt_begin_client(struct rt_client *client)
{
	struct rt_welcome *welcome = &client->welcome;
	struct rlimit descriptors = { 0 };
	g_autofree char *home = NULL;

	client->folder = client->folder ?: default_folder();
	getrlimit(RLIMIT_NOFILE, &descriptors);
	client->run.descriptors = descriptors.rlim_cur;
	if (g_mkdir_with_parents(client->folder, 0700) ||
	    !(client->run.folder = realpath(client->folder, NULL)))
		return RT_PROBLEM(welcome, "cannot make the folder %s: %s", client->folder,
				  strerror(errno));
	client->run.id = run_id(&client->run);
	client->keeper = rt_join_keeper(&client->run, welcome);
	if (!rt_is_recording(client)) {
		if (client->keeper >= 0)
			rt_leave_keeper(client->keeper);
		return false;
	}
	setenv("LTTNG_UST_REGISTER_TIMEOUT", REGISTER_TIMEOUT_MS, 0);
	if (welcome->status.system_daemon)
		return true;
	home = rt_daemon_home(&welcome->status);
	setenv("LTTNG_HOME", home, 1);
	/* LTTng would parse every library at start-up, for events that we never record. */
	setenv("LTTNG_UST_WITHOUT_BADDR_STATEDUMP", "1", 0);
	return true;
}

void rt_emit_note(struct rt_client *client, struct rt_event *event)
{
	event->process = client->id;
	event->run = client->run.id;
	event->pid = event->tid = getpid();
	event->seq = ++client->notes;
	client->lttng->emit_control(event);
}

/* On stderr, since stdout is the command's. */
static void print_report(const char *folder)
{
	pid_t pid = fork();
	sigset_t none;

	if (!pid) {
		sigemptyset(&none);
		sigprocmask(SIG_SETMASK, &none, NULL);
		dup2(STDERR_FILENO, STDOUT_FILENO);
		execl("/proc/self/exe", "rdmatrace", "report", folder, (char *)NULL);
	}
	if (pid <= 0)
		rt_message("cannot run the report: %s", strerror(errno));
	if (!pid)
		_exit(RT_EXIT_TROUBLE);
	if (pid > 0)
		waitpid(pid, NULL, 0);
}

void rt_say_where(const struct rt_client *client)
{
	const char *folder = client->folder;
	bool plain = !folder[strspn(folder, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "/._-")];
	g_autofree char *quoted = plain ? g_strdup(folder) : g_shell_quote(folder);

	rt_message("the trace is in %s. Next: rdmatrace report %s%s", folder,
		   folder[0] == '-' ? "./" : "", quoted);
}

void rt_end_client(const struct rt_client *client)
{
	const char *folder = client->welcome.folder;
	enum rt_leaving leaving = rt_leave_keeper(client->keeper);

	if (leaving == RT_KEEPER_DIED && rt_recover(folder) == RT_RECOVERED)
		leaving = RT_LEFT_LAST;
	if (leaving == RT_LEFT_LAST && client->report)
		print_report(folder);
	else if (leaving == RT_LEFT_LAST)
		rt_say_what_is_missing(folder);
}
