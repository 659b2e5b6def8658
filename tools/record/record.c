#include "tools/record/record.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tracepoints/event_table.h"
#include "tracepoints/launcher.h"
#include "tracepoints/module.h"

#define LEAST_SIZE RT_MIB
#define LIBRARY "librdmatrace.so"
#define REGISTER_TIMEOUT_MS "30000" /* the first process waits while the buffers are allocated */

struct launch {
	struct rt_run run;
	struct rt_welcome welcome;
	uint64_t id;
	char *const *command;
	const char *folder; /* as the user gave it */
	char *library_folder;
	const struct rt_provider *provider;
	bool report;
	int keeper;
};

/* The ranks of a job must agree on it without talking, and other commands must not. */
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

static bool is_recorded(const struct launch *launch)
{
	return !launch->welcome.problem[0];
}

static void begin(struct launch *launch)
{
	struct rt_welcome *welcome = &launch->welcome;
	struct rlimit descriptors = { 0 };

	launch->keeper = -1;
	if (launch->run.level == RT_LEVEL_OFF) {
		(void)RT_PROBLEM(welcome, "the level is off");
		rt_message("nothing is recorded: %s.", welcome->problem);
		return;
	}
	launch->folder = launch->folder ?: default_folder();
	getrlimit(RLIMIT_NOFILE, &descriptors);
	launch->run.descriptors = descriptors.rlim_cur;
	if (g_mkdir_with_parents(launch->folder, 0700) ||
	    !(launch->run.folder = realpath(launch->folder, NULL))) {
		(void)RT_PROBLEM(welcome, "cannot make the folder %s: %s", launch->folder,
				 strerror(errno));
	} else {
		launch->run.id = run_id(&launch->run);
		launch->keeper = rt_join_keeper(&launch->run, welcome);
	}
	if (!is_recorded(launch)) {
		rt_message("nothing is recorded: %s. The command runs with live diagnosis only.",
			   welcome->problem);
		return;
	}
	if (welcome->logbook.home.text[0])
		setenv("LTTNG_HOME", welcome->logbook.home.text, 1);
	setenv("LTTNG_UST_REGISTER_TIMEOUT", REGISTER_TIMEOUT_MS, 0);
	/* It parses every library at start-up, for events that a daemon of our own never records.
	 */
	if (!welcome->logbook.system_daemon)
		setenv("LTTNG_UST_WITHOUT_BADDR_STATEDUMP", "1", 0);
}

static char **extend(char **environment, const char *name, const char *addition)
{
	const char *old = g_environ_getenv(environment, name);
	g_autofree char *value =
		old && *old ? g_strconcat(old, ":", addition, NULL) : g_strdup(addition);

	return g_environ_setenv(environment, name, value, TRUE);
}

static char *ids_of(const struct launch *launch)
{
	return g_strdup_printf("%" PRIx64 ":%" PRIx64, launch->run.id, launch->id);
}

static char **child_environment(const struct launch *launch)
{
	g_autofree char *library = g_build_filename(launch->library_folder, LIBRARY, NULL);
	g_autofree char *ids = ids_of(launch);
	char **environment = g_get_environ();

	if (access(library, R_OK)) {
		rt_message("cannot read %s: %s. The command runs untraced.", library,
			   strerror(errno));
		return environment;
	}
	/* LD_PRELOAD splits at spaces, but LD_LIBRARY_PATH does not. */
	if (strchr(library, ' '))
		environment = extend(environment, "LD_LIBRARY_PATH", launch->library_folder);
	environment = extend(environment, "LD_PRELOAD", strchr(library, ' ') ? LIBRARY : library);
	/* AddressSanitizer otherwise refuses to start under any preload. */
	environment = extend(environment, "ASAN_OPTIONS", "verify_asan_link_order=0");
	environment = g_environ_setenv(environment, "RDMATRACE_LEVEL",
				       rt_constant_name(rt_level_names, launch->run.level), TRUE);
	return is_recorded(launch) ? g_environ_setenv(environment, RT_RUN_VARIABLE, ids, TRUE)
				   : g_environ_unsetenv(environment, RT_RUN_VARIABLE);
}

/* While the command starts, so that it finds the buffers ready and its end is recorded at once. */
static void *load_provider(void *data)
{
	struct launch *launch = data;

	launch->provider = rt_provider_load(launch->library_folder);
	return NULL;
}

static void emit(const struct launch *launch, struct rt_event *event)
{
	event->process = launch->id;
	event->run = launch->run.id;
	event->pid = event->tid = getpid();
	launch->provider->emit_control(event);
}

/* This also means that no recording is empty: the report can say why it holds no process. */
static void record_exit(const struct launch *launch, const struct rt_child *child)
{
	int status = child->status;
	struct rt_event event = {
		.type = RT_EV_command_exit,
		.seq = 1,
		.command_exit = { .launch = launch->id,
				  .child = child->pid,
				  .host = rt_name_of(g_get_host_name()),
				  .command = launch->command[0],
				  .status = WIFEXITED(status) ? WEXITSTATUS(status) : 0,
				  .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
				  .oom_killed = child->oom_killed },
	};

	rt_wait_for_room(&launch->welcome.logbook, RT_CONTROL_CHANNEL);
	if (launch->provider)
		emit(launch, &event);
	else if (child->pid)
		rt_message("the trace is empty, because %s/" RT_PROVIDER_MODULE
			   " could not be loaded",
			   launch->library_folder);
}

static void record_survivors(const struct launch *launch)
{
	g_autofree char *ids = ids_of(launch);
	g_autofree char *setting = g_strconcat(RT_RUN_VARIABLE "=", ids, NULL);
	g_autofree char *pids = rt_find_survivors(setting);

	if (*pids && launch->provider)
		emit(launch, &(struct rt_event){ .type = RT_EV_left_running,
						 .seq = 2,
						 .left_running = { launch->id, pids } });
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

static void say_where(const char *folder)
{
	bool plain = !folder[strspn(folder, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "/._-")];
	g_autofree char *quoted = plain ? g_strdup(folder) : g_shell_quote(folder);

	rt_message("the trace is in %s. Next: rdmatrace report %s%s", folder,
		   folder[0] == '-' ? "./" : "", quoted);
}

static void finish(const struct launch *launch, const struct rt_child *child)
{
	const char *folder = launch->welcome.folder;
	enum rt_leaving leaving;

	/* The exit first: a launcher's SIGKILL can follow its SIGTERM at once. */
	record_exit(launch, child);
	record_survivors(launch);
	leaving = rt_leave_keeper(launch->keeper);
	if (leaving == RT_KEEPER_DIED && rt_recover(folder) == RT_RECOVERED)
		leaving = RT_LEFT_LAST;
	if (leaving == RT_LEFT_LAST && launch->report)
		print_report(folder);
	else if (leaving == RT_LEFT_LAST)
		rt_say_what_is_missing(folder);
	if (rt_launcher_rank() <= 0)
		say_where(launch->folder);
}

static uint64_t size_from(const char *option, const char *text)
{
	uint64_t size;

	if (!rt_parse_size(text, &size))
		rt_usage_error("%s %s is not a size, such as 500M or 2G", option, text);
	if (size < LEAST_SIZE)
		rt_usage_error("%s %s is below the least size, 1M", option, text);
	return size;
}

static enum rt_level level_from(const char *option)
{
	const char *variable = getenv("RDMATRACE_LEVEL");
	int level = RT_LEVEL_ERRORS;

	if (option && !rt_constant_value(rt_level_names, option, &level))
		rt_usage_error("--level %s is not off, control, errors or full", option);
	if (!option && variable && *variable &&
	    !rt_constant_value(rt_level_names, variable, &level))
		rt_message("RDMATRACE_LEVEL=%s is not off, control, errors or full; using errors",
			   variable);
	return level;
}

static void read_options(int argc, char **argv, struct launch *launch)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "level", required_argument, NULL, 'l' },
		{ "report", no_argument, NULL, 'r' },
		{ "max-size", required_argument, NULL, 'm' },
		{ "buffer-size", required_argument, NULL, 'b' },
		{ 0 },
	};
	const char *level = NULL;
	int option;

	while ((option = rt_next_option(argc, argv, "+o:", options)) != -1) {
		if (option == 'o')
			launch->folder = optarg;
		else if (option == 'l')
			level = optarg;
		else if (option == 'r')
			launch->report = true;
		else if (option == 'm')
			launch->run.max_size = size_from("--max-size", optarg);
		else
			launch->run.budget = size_from("--buffer-size", optarg);
	}
	if (optind == argc)
		rt_usage_error("record needs a command to run");
	if (launch->folder && !*launch->folder)
		rt_usage_error("the folder name after -o is empty");
	launch->run.level = level_from(level);
	launch->command = argv + optind;
}

/* Our messages must not go to whatever we open next. The command still finds them closed. */
static void fill_closed_standard_descriptors(void)
{
	int fd;

	while ((fd = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
		;
	if (fd >= 0)
		close(fd);
}

static int run(int argc, char **argv)
{
	static struct launch launch;
	struct rt_child child;

	read_options(argc, argv, &launch);
	fill_closed_standard_descriptors();
	launch.id = rt_random_id();
	launch.library_folder = rt_library_folder();
	begin(&launch);
	child = rt_run_child(launch.command, child_environment(&launch),
			     is_recorded(&launch) ? load_provider : NULL, &launch);
	if (is_recorded(&launch))
		finish(&launch, &child);
	else if (launch.keeper >= 0)
		rt_leave_keeper(launch.keeper);
	rt_exit_like(child.status);
}

const struct rt_command rt_record_command = {
	.name = "record",
	.purpose = "run a command traced, and save its trace",
	.help = "usage: rdmatrace record [-o DIR] [--level LEVEL] [--report] [--max-size SIZE]\n"
		"                        [--buffer-size SIZE] -- COMMAND [ARGUMENT...]\n"
		"\n"
		"Runs COMMAND with live diagnosis, records it with LTTng, and exits as it did.\n"
		"Ranks and hosts may share DIR.\n"
		"\n"
		"  -o, --output DIR    where to put the trace (default: rdmatrace-JOB or "
		"rdmatrace-DATE)\n"
		"  --level LEVEL       control: set-up calls only\n"
		"                      errors:  also failed requests and hangs (the default)\n"
		"                      full:    also every request and completion\n"
		"  --report            print this host's report on stderr when its last rank ends\n"
		"  --max-size SIZE     keep only the newest SIZE of traffic per host, as 500M or "
		"2G\n"
		"  --buffer-size SIZE  memory for this host's buffers (default: at most 256M)\n"
		"\n"
		"examples: rdmatrace record --report -- ./app\n"
		"          mpirun rdmatrace record -o trace -- ./app\n",
	.run = run,
};
