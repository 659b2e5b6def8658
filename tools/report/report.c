#include "tools/report/report.h"

#include <string.h>

#include "tools/trace/load.h"
#include "tools/view/view.h"

struct request {
	char *const *folders;
	int count;
	const char *html;
	bool json, with_info;
};

static int report(const struct request *request, struct rt_job *job)
{
	rt_raise_descriptor_limit();
	if (!rt_load_job(request->folders, request->count, job))
		return RT_EXIT_TROUBLE;
	rt_judge(job);
	if (!request->html)
		(request->json ? rt_print_json : rt_print_text)(job, request->with_info);
	else if (!rt_write_html(job, request->folders, request->count, request->html,
				request->with_info))
		return RT_EXIT_TROUBLE;
	else if (strcmp(request->html, "-") != 0)
		rt_message("%s. Wrote %s", rt_headline(job, request->with_info).text,
			   request->html);
	return job->findings.count && job->findings.item[0]->finding.severity == RT_ERROR
		       ? RT_EXIT_FOUND
		       : 0;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "html", required_argument, NULL, 'H' },
		{ "all", no_argument, NULL, 'a' },
		{ "whole", no_argument, NULL, 'w' },
		{ "binaries", required_argument, NULL, RT_OPTION_BINARIES },
		{ "job", required_argument, NULL, RT_OPTION_JOB },
		{ 0 },
	};
	struct rt_selection selection = RT_EVERYTHING;
	struct request request = { 0 };
	struct rt_job job = { 0 };
	int option, status;

	while ((option = rt_next_option(argc, argv, "", options)) != -1) {
		request.json |= option == 'j';
		request.with_info |= option == 'a';
		job.whole |= option == 'w';
		if (option == 'H')
			request.html = optarg;
		rt_take_selection_option(&selection, option);
	}
	if (request.html && request.json)
		rt_usage_error("choose either --json or --html");
	if (request.html && g_file_test(request.html, G_FILE_TEST_IS_DIR))
		rt_usage_error("--html needs the name of a file to write, and %s is a folder",
			       request.html);
	if (optind == argc)
		rt_usage_error("report needs the folder of a trace");
	request.folders = argv + optind;
	request.count = argc - optind;
	job.only_job = selection.job_id;
	status = report(&request, &job);
	rt_job_release(&job);
	return status;
}

// clang-format off
const struct rt_command rt_report_command = {
	.name = "report",
	.purpose = "join a job's traces and name the root causes",
	.help = "usage: rdmatrace report [--json | --html FILE] [OPTION...] DIR...\n"
		"\n"
		"Reads every trace below the folders, joins the two ends of each connection, and\n"
		"prints the findings, root cause first.\n"
		"\n"
		"  --json           print one JSON object\n"
		"  --html FILE      write one page with diagrams, which works offline; - is\n"
		"                   standard output\n"
		"  --all            include routine findings, such as probes and teardown flushes\n"
		"  --whole          keep every connection of a very large job in memory\n"
		RT_JOB_HELP
		"\n"
		"Exits 0 with no error finding, 1 with one, and 2 if it cannot analyse.\n"
		"\n"
		"examples:\n"
		"  rdmatrace report client-trace server-trace\n"
		"  rdmatrace report --html report.html trace\n",
	.run = run,
};
