#include "tools/commands/attach/attach.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tracepoints/launcher.h"

#define LEAST_NS (1500 * RT_NS_PER_MS) /* a process looks for this command once a second */
#define DUMPS_NS (10 * RT_NS_PER_SECOND)
#define ENDS_EVERY_NS (100 * RT_NS_PER_MS)
#define IDLE_NS (20 * RT_NS_PER_MS)
#define BUSY_NS RT_NS_PER_MS /* LTTng's consumer must keep up */
#define LONGEST_SECONDS 1e9

/* A scheduler warns with any of these. They stay blocked, so that none cuts the trace short. */
static sigset_t block_ending_signals(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	(void)signal(SIGPIPE, SIG_IGN);
	return signals;
}

static void relay_until(struct rt_attach *attach, int64_t end, const sigset_t *signals)
{
	int64_t ends_seen_at = 0, namespaces_seen_at = 0, now;

	while ((now = rt_now()) < end || (rt_awaits_a_dump(attach) && now - DUMPS_NS < end)) {
		bool look_for_ends = now - ends_seen_at >= ENDS_EVERY_NS;
		struct timespec pause = { 0 };

		if (now - namespaces_seen_at >= RT_NS_PER_SECOND) {
			rt_listen_in_other_namespaces(attach);
			namespaces_seen_at = now;
		}
		ends_seen_at = look_for_ends ? now : ends_seen_at;
		rt_accept_processes(attach);
		pause.tv_nsec = rt_drain_relays(attach, look_for_ends) ? BUSY_NS : IDLE_NS;
		if (sigtimedwait(signals, NULL, &pause) > 0)
			end = now < end ? now : now - DUMPS_NS;
	}
}

static int64_t read_options(int argc, char **argv, struct rt_client *client)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "for", required_argument, NULL, 'f' },
		{ "max-size", required_argument, NULL, 'm' },
		{ "report", no_argument, NULL, 'r' },
		{ 0 },
	};
	double seconds = 0;
	int option;
	char *end;

	while ((option = rt_next_option(argc, argv, "o:", options)) != -1) {
		if (option == 'o')
			client->folder = optarg;
		else if (option == 'm')
			client->run.max_size = rt_size_option("--max-size", optarg);
		else if (option == 'r')
			client->report = true;
		else if (!((seconds = g_ascii_strtod(optarg, &end)) > 0) ||
			 seconds > LONGEST_SECONDS || end[*end == 's'])
			rt_usage_error("--for %s is not a number of seconds above 0", optarg);
	}
	if (optind < argc)
		rt_usage_error("attach takes no argument such as %s: it records every preloaded "
			       "process, and -o names the folder",
			       argv[optind]);
	if (client->folder && !*client->folder)
		rt_usage_error("the folder name after -o is empty");
	return (int64_t)(seconds * RT_NS_PER_SECOND);
}

/* A launcher starts one for each task, and the first on a host does the work. */
static int give_way(void)
{
	bool launched = errno == EADDRINUSE && rt_launcher_rank() >= 0;

	if (errno != EADDRINUSE)
		rt_message("cannot listen for processes: %s", strerror(errno));
	else if (!launched)
		rt_message(
			"another `rdmatrace attach` is recording this host. `rdmatrace report` can "
			"read its trace at any time");
	return launched ? 0 : RT_EXIT_TROUBLE;
}

static bool begin(struct rt_attach *attach)
{
	struct rt_client *client = &attach->client;

	if (!rt_begin_client(client)) {
		rt_message("cannot record: %s", client->welcome.problem);
		return false;
	}
	attach->mailbox = rt_open_mailbox(&client->welcome.status, false);
	client->lttng = rt_load_lttng(client->library_folder);
	if (client->lttng && attach->mailbox)
		return true;
	rt_message("cannot record, because %s/" RT_LTTNG_MODULE " could not be loaded",
		   client->library_folder);
	rt_leave_keeper(client->keeper);
	return false;
}

static int run(int argc, char **argv)
{
	static struct rt_attach attach = { .client.run.level = RT_LEVEL_ERRORS };
	int64_t span = read_options(argc, argv, &attach.client);
	sigset_t signals = block_ending_signals();

	rt_prepare_client(&attach.client);
	attach.socket_number = span != 0;
	attach.followed = g_ptr_array_new();
	attach.answered = g_hash_table_new(NULL, NULL);
	if (!rt_listen(&attach))
		return give_way();
	if (!begin(&attach))
		return RT_EXIT_TROUBLE;
	if (!span)
		rt_message("recording this host's preloaded processes in %s, until interrupted",
			   attach.client.folder);
	relay_until(&attach, span ? rt_now() + MAX(span, LEAST_NS) : INT64_MAX, &signals);
	rt_stop_listening(&attach);
	rt_detach_all(&attach);
	if (!rt_list_missing(&attach) && !attach.recorded)
		rt_note_not_attached(&attach, "no process uses RDMA, as far as this user can see. "
					      "Start the job with LD_PRELOAD=librdmatrace.so");
	attach.client.report &= attach.recorded != 0;
	rt_end_client(&attach.client);
	rt_message("recorded %s on host %s", rt_counted(attach.recorded, "process").text,
		   g_get_host_name());
	if (attach.recorded)
		rt_say_where(&attach.client);
	/* In exit(), LTTng would spend time on unregistering for nothing. */
	_exit(attach.recorded || !span ? 0 : RT_EXIT_TROUBLE);
}

// clang-format off
const struct rt_command rt_attach_command = {
	.name = "attach",
	.purpose = "record the preloaded processes that are already running",
	.help = "usage: rdmatrace attach [-o DIR] [--for SECONDS] [--max-size SIZE] [--report]\n"
		"\n"
		"Records this user's processes on this host that run with LD_PRELOAD=librdmatrace.so,\n"
		"and those that start; for root, everyone's. Each first sends its objects, counts, waits\n"
		"and earlier failures, and goes on unharmed. Hosts may share DIR.\n"
		"\n"
		"  -o, --output DIR  where to put the trace (default: rdmatrace-JOB or rdmatrace-DATE)\n"
		"  --for SECONDS     stop after this long (default: when interrupted)\n"
		"  --max-size SIZE   keep only the newest SIZE of events (default: 1G)\n"
		"  --report          print this host's report on stderr at the end\n"
		"\n"
		"Exits 2 if it cannot record, or with --for if no process answered.\n"
		"\n"
		"examples: rdmatrace attach --for 5 --report\n"
		"          srun --overlap --jobid 1234 rdmatrace attach --for 5 -o trace\n",
	.run = run,
};
