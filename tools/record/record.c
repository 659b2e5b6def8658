#include "tools/record/record.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tracepoints/event_table.h"
#include "tracepoints/launcher.h"
#include "tracepoints/module.h"

#define LIBRARY "librdmatrace.so"
#define REGISTER_TIMEOUT_MS "30000" /* the first process waits while the buffers are allocated */

struct recording {
	struct rt_run run;
	struct rt_welcome welcome;
	uint64_t launch;
	char *const *command;
	char *library_folder;
	int keeper;
};

/* The ranks of a job must agree on it without talking. */
static char *default_folder(void)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_local();

	if (*rt_launcher_job_id())
		return g_strdelimit(g_strconcat("rdmatrace-", rt_launcher_job_id(), NULL), "/ ",
				    '_');
	return g_date_time_format(now, "rdmatrace-%Y%m%d-%H%M%S");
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

static void begin(struct recording *recording, const char *folder)
{
	recording->keeper = -1;
	if (recording->run.level == RT_LEVEL_OFF) {
		g_strlcpy(recording->welcome.problem, "the level is off",
			  sizeof(recording->welcome.problem));
	} else if (g_mkdir_with_parents(folder, 0777) ||
		   !(recording->run.folder = realpath(folder, NULL))) {
		g_snprintf(recording->welcome.problem, sizeof(recording->welcome.problem),
			   "cannot make the folder %s: %s", folder, strerror(errno));
	} else {
		recording->run.id = run_id(&recording->run);
		recording->keeper = rt_join_keeper(&recording->run, &recording->welcome);
	}
	if (recording->welcome.problem[0])
		rt_message("nothing is recorded: %s.%s", recording->welcome.problem,
			   recording->run.level == RT_LEVEL_OFF
				   ? ""
				   : " The command runs with live diagnosis only.");
	if (recording->welcome.lttng_home[0])
		setenv("LTTNG_HOME", recording->welcome.lttng_home, 1);
	setenv("LTTNG_UST_REGISTER_TIMEOUT", REGISTER_TIMEOUT_MS, 0);
}

static char **extend(char **environment, const char *name, const char *addition)
{
	const char *old = g_environ_getenv(environment, name);
	g_autofree char *value =
		old && *old ? g_strconcat(old, ":", addition, NULL) : g_strdup(addition);

	return g_environ_setenv(environment, name, value, TRUE);
}

static char **child_environment(const struct recording *recording)
{
	g_autofree char *library = g_build_filename(recording->library_folder, LIBRARY, NULL);
	g_autofree char *ids =
		g_strdup_printf("%" PRIx64 ":%" PRIx64, recording->run.id, recording->launch);
	char **environment = g_get_environ();

	if (access(library, R_OK)) {
		rt_message("cannot read %s: %s. The command runs untraced.", library,
			   strerror(errno));
		return environment;
	}
	/* LD_PRELOAD splits at spaces, but LD_LIBRARY_PATH does not. */
	if (strchr(library, ' '))
		environment = extend(environment, "LD_LIBRARY_PATH", recording->library_folder);
	environment = extend(environment, "LD_PRELOAD", strchr(library, ' ') ? LIBRARY : library);
	/* AddressSanitizer otherwise refuses to start under any preload. */
	environment = extend(environment, "ASAN_OPTIONS", "verify_asan_link_order=0");
	environment =
		g_environ_setenv(environment, "RDMATRACE_LEVEL",
				 rt_constant_name(rt_level_names, recording->run.level), TRUE);
	return recording->welcome.problem[0]
		       ? environment
		       : g_environ_setenv(environment, RT_RUN_VARIABLE, ids, TRUE);
}

/* This also means that no recording is empty: the report can say why it holds no process. */
static void record_exit(const struct recording *recording, pid_t child, int status)
{
	const struct rt_provider *provider = rt_provider_load(recording->library_folder);
	struct rt_event event = {
		.type = RT_EV_command_exit,
		.process = recording->launch,
		.run = recording->run.id,
		.pid = getpid(),
		.tid = getpid(),
		.seq = 1,
		.command_exit = { .launch = recording->launch,
				  .child = child,
				  .host = rt_name_of(g_get_host_name()),
				  .command = recording->command[0],
				  .status = WIFEXITED(status) ? WEXITSTATUS(status) : 0,
				  .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0 },
	};

	if (provider)
		provider->emit_control(&event);
	else
		rt_message("the trace is empty, because %s/" RT_PROVIDER_MODULE
			   " could not be loaded",
			   recording->library_folder);
}

static void say_where(const char *folder)
{
	bool plain = !folder[strspn(folder, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "/._-")];
	g_autofree char *quoted = plain ? g_strdup(folder) : g_shell_quote(folder);

	if (rt_launcher_rank() <= 0)
		rt_message("the trace is in %s. Next: rdmatrace report %s", folder, quoted);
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

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "level", required_argument, NULL, 'l' },
		{ 0 },
	};
	struct recording recording = { .launch = rt_random_id() };
	const char *folder = NULL, *level = NULL;
	int option, status;
	pid_t child;

	while ((option = rt_next_option(argc, argv, "+o:", options)) != -1)
		*(option == 'o' ? &folder : &level) = optarg;
	if (optind == argc)
		rt_usage_error("record needs a command to run");
	if (folder && !*folder)
		rt_usage_error("the folder name after -o is empty");
	recording.run.level = level_from(level);
	recording.command = argv + optind;
	recording.library_folder = rt_library_folder();
	folder = folder ?: default_folder();

	begin(&recording, folder);
	status = rt_run_child(recording.command, child_environment(&recording), &child);
	if (!recording.welcome.problem[0])
		record_exit(&recording, child, status);
	if (recording.keeper >= 0)
		rt_leave_keeper(recording.keeper);
	if (!recording.welcome.problem[0])
		say_where(folder);
	rt_exit_like(status);
}

const struct rt_command rt_record_command = {
	.name = "record",
	.purpose = "run a command traced, and save its trace",
	.help = "usage: rdmatrace record [-o DIR] [--level LEVEL] -- COMMAND [ARGUMENT...]\n"
		"\n"
		"Runs COMMAND with live diagnosis, records it with LTTng, and exits as it did.\n"
		"Ranks and hosts may share DIR.\n"
		"\n"
		"  -o, --output DIR  where to put the trace (default: rdmatrace-JOB or "
		"rdmatrace-DATE)\n"
		"  --level LEVEL     control: set-up calls only\n"
		"                    errors:  also failed requests and hangs (the default)\n"
		"                    full:    also every request and completion\n"
		"\n"
		"example: mpirun rdmatrace record -o trace -- ./app\n",
	.run = run,
};
