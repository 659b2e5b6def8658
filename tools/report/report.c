#include "tools/report/report.h"

#include <sys/resource.h>

#include "tools/command.h"
#include "tools/trace/load.h"

/* Babeltrace opens every stream of a trace at once, and there is one per CPU and channel. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit)) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "all", no_argument, NULL, 'a' },
		{ "binaries", required_argument, NULL, 'b' },
		{ "job", required_argument, NULL, 'J' },
		{ 0 },
	};
	bool json = false, with_info = false;
	int option, status = RT_EXIT_TROUBLE;
	struct rt_job job = { 0 };

	while ((option = rt_next_option(argc, argv, "", options)) != -1) {
		json |= option == 'j';
		with_info |= option == 'a';
		if (option == 'J')
			job.only_job = optarg;
		if (option == 'b' && !g_file_test(optarg, G_FILE_TEST_IS_DIR))
			rt_usage_error("--binaries: %s is not a folder", optarg);
		if (option == 'b')
			rt_look_for_binaries_in(optarg);
	}
	if (optind == argc)
		rt_usage_error("report needs the folder of a trace");

	raise_descriptor_limit();
	if (rt_load_job(argv + optind, argc - optind, &job)) {
		rt_judge(&job);
		(json ? rt_print_json : rt_print_text)(&job, with_info);
		status = job.findings.count && job.findings.item[0]->finding.severity == RT_ERROR
				 ? RT_EXIT_FOUND
				 : 0;
	}
	rt_job_release(&job);
	return status;
}

const struct rt_command rt_report_command = {
	.name = "report",
	.purpose = "join a job's traces and name the root causes",
	.help = "usage: rdmatrace report [--json] [--all] [--job ID] [--binaries DIR] DIR...\n"
		"\n"
		"Reads every trace below the folders, joins the two ends of each connection, and\n"
		"prints the findings, root cause first.\n"
		"\n"
		"  --json          print one JSON object\n"
		"  --all           include routine findings, such as probes and teardown flushes\n"
		"  --job ID        only the processes with this launcher's job id, as "
		"SLURM_JOB_ID\n"
		"  --binaries DIR  also look here for the traced programs, to give file:line\n"
		"\n"
		"Exits 0 with no error finding, 1 with one, and 2 if it cannot analyse.\n"
		"\n"
		"example: rdmatrace report client-trace server-trace\n",
	.run = run,
};
