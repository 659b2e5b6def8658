#include "tools/commands/record/record.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tracepoints/event_table.h"
#include "tracepoints/launcher.h"
#include "tracepoints/module.h"
#include "tracepoints/faults.h"

#define LIBRARY "librdmatrace.so"

struct launch {
	struct rt_client client;
	char *const *command;
};

static void begin(struct rt_client *client)
{
	if (client->run.level == RT_LEVEL_OFF) {
		(void)RT_PROBLEM(&client->welcome, "the level is off");
		rt_message("nothing is recorded: %s.", client->welcome.problem);
	} else if (!rt_begin_client(client)) {
		rt_message("nothing is recorded: %s. The command runs with live diagnosis only.",
			   client->welcome.problem);
	}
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
	return g_strdup_printf("%" PRIx64 ":%" PRIx64, launch->client.run.id, launch->client.id);
}

static char **child_environment(const struct launch *launch)
{
	g_autofree char *library = g_build_filename(launch->client.library_folder, LIBRARY, NULL);
	g_autofree char *ids = ids_of(launch);
	g_autofree char *mailbox = rt_mailbox_path(&launch->client.welcome.status);
	char **environment = g_get_environ();

	if (access(library, R_OK)) {
		rt_message("cannot read %s: %s. The command runs untraced.", library,
			   strerror(errno));
		return environment;
	}
	/* LD_PRELOAD splits at spaces, but LD_LIBRARY_PATH does not. */
	if (strchr(library, ' '))
		environment = extend(environment, "LD_LIBRARY_PATH", launch->client.library_folder);
	environment = extend(environment, "LD_PRELOAD", strchr(library, ' ') ? LIBRARY : library);
	/* AddressSanitizer otherwise refuses to start under any preload. */
	environment = extend(environment, "ASAN_OPTIONS", "verify_asan_link_order=0");
	environment =
		g_environ_setenv(environment, "RDMATRACE_LEVEL",
				 rt_constant_name(rt_level_names, launch->client.run.level), TRUE);
	if (!rt_is_recording(&launch->client))
		return g_environ_unsetenv(g_environ_unsetenv(environment, RT_RUN_VARIABLE),
					  RT_MAILBOX_VARIABLE);
	environment = g_environ_setenv(environment, RT_MAILBOX_VARIABLE, mailbox, TRUE);
	return g_environ_setenv(environment, RT_RUN_VARIABLE, ids, TRUE);
}

/* This runs while the command starts. It readies the buffers, and saves time at the exit. */
static void *load_lttng(void *data)
{
	struct launch *launch = data;

	launch->client.lttng = rt_load_lttng(launch->client.library_folder);
	return NULL;
}

/* With this event no recording is empty, so the report can say why one holds no process. */
static void record_exit(struct launch *launch, const struct rt_child *child)
{
	int status = child->status;
	struct rt_event event = {
		.type = RT_EV_command_exit,
		.command_exit = { .launch = launch->client.id,
				  .child = child->pid,
				  .host = rt_name_of(g_get_host_name()),
				  .command = launch->command[0],
				  .status = WIFEXITED(status) ? WEXITSTATUS(status) : 0,
				  .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
				  .oom_killed = child->oom_killed },
	};

	rt_wait_for_room(&launch->client.welcome.status, RT_CONTROL_CHANNEL);
	if (launch->client.lttng)
		rt_emit_note(&launch->client, &event);
	else if (child->pid)
		rt_message("the trace is empty, because %s/" RT_LTTNG_MODULE " could not be loaded",
			   launch->client.library_folder);
}

static void record_survivors(struct launch *launch)
{
	g_autofree char *ids = ids_of(launch);
	g_autofree char *setting = g_strconcat(RT_RUN_VARIABLE "=", ids, NULL);
	g_autofree char *pids = rt_find_survivors(setting);

	if (*pids && launch->client.lttng)
		rt_emit_note(&launch->client,
			     &(struct rt_event){ .type = RT_EV_left_running,
						 .left_running = { launch->client.id, pids } });
}

static void finish(struct launch *launch, const struct rt_child *child)
{
	/* The exit first: a launcher's SIGKILL can follow its SIGTERM at once. */
	record_exit(launch, child);
	record_survivors(launch);
	rt_end_client(&launch->client);
	if (rt_launcher_rank() <= 0)
		rt_say_where(&launch->client);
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

static const char *check_faults(const char *source, const char *text)
{
	rt_faults faults = { 0 };
	struct rt_text mistake;

	if (!rt_parse_faults(text, &faults, &mistake))
		rt_usage_error("%s: %s", source, mistake.text);
	if (!faults.count)
		rt_usage_error("%s names no fault; one is ibv_reg_mr:error=ENOMEM", source);
	free(faults.item);
	return text;
}

static void read_options(int argc, char **argv, struct launch *launch)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "level", required_argument, NULL, 'l' },
		{ "report", no_argument, NULL, 'r' },
		{ "check", no_argument, NULL, 'c' },
		{ "inject", required_argument, NULL, 'i' },
		{ "max-size", required_argument, NULL, 'm' },
		{ "buffer-size", required_argument, NULL, 'b' },
		{ 0 },
	};
	g_autoptr(GString) faults = g_string_new("");
	const char *level = NULL;
	int option;

	while ((option = rt_next_option(argc, argv, "+o:", options)) != -1) {
		if (option == 'o')
			launch->client.folder = optarg;
		else if (option == 'l')
			level = optarg;
		else if (option == 'r')
			launch->client.report = true;
		else if (option == 'c')
			setenv("RDMATRACE_CHECK", "1", 1);
		else if (option == 'i')
			g_string_append_printf(faults, "%s%s", faults->len ? "," : "",
					       check_faults("--inject", optarg));
		else if (option == 'm')
			launch->client.run.max_size = rt_size_option("--max-size", optarg);
		else
			launch->client.run.budget = rt_size_option("--buffer-size", optarg);
	}
	if (optind == argc)
		rt_usage_error("record needs a command to run");
	if (launch->client.folder && !*launch->client.folder)
		rt_usage_error("the folder name after -o is empty");
	if (faults->len)
		setenv("RDMATRACE_INJECT", faults->str, 1);
	else if (*(getenv("RDMATRACE_INJECT") ?: ""))
		check_faults("RDMATRACE_INJECT", getenv("RDMATRACE_INJECT"));
	launch->client.run.level = level_from(level);
	launch->command = argv + optind;
}

static int run(int argc, char **argv)
{
	static struct launch launch;
	struct rt_child child;

	read_options(argc, argv, &launch);
	rt_prepare_client(&launch.client);
	begin(&launch.client);
	child = rt_run_child(launch.command, child_environment(&launch),
			     rt_is_recording(&launch.client) ? load_lttng : NULL, &launch);
	if (rt_is_recording(&launch.client))
		finish(&launch, &child);
	rt_exit_like(child.status);
}

const struct rt_command rt_record_command = {
	.name = "record",
	.purpose = "run a command traced, and save its trace",
	.help = "usage: rdmatrace record [-o DIR] [--level LEVEL] [--report] [--max-size SIZE]\n"
		"                        [--buffer-size SIZE] [--check] [--inject FAULTS]\n"
		"                        -- COMMAND [ARGUMENT...]\n"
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
		"  --max-size SIZE     keep only the newest SIZE of events per host, as 500M or "
		"2G\n"
		"                      (default: 1G of set-up and error events, and all traffic)\n"
		"  --buffer-size SIZE  memory for this host's buffers (default: at most 256M)\n"
		"  --check             also look for mistakes that give wrong data and no error\n"
		"  --inject FAULTS     make calls fail: CALL:error=ERRNO, CALL:delay=TIME or\n"
		"                      completion:status=STATUS, with commas between them. Each\n"
		"                      can have :when=N, N+ or N+STEP, and :rank=R\n"
		"\n"
		"examples: rdmatrace record --report -- ./app\n"
		"          mpirun rdmatrace record -o trace -- ./app\n"
		"          rdmatrace record --inject ibv_reg_mr:error=ENOMEM:when=2 -- ./app\n",
	.run = run,
};
