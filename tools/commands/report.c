#include <string.h>

#include "tools/render/html/page.h"

static int report(struct rt_reader *reader, const char *html, bool json, bool with_info)
{
	const struct rt_job *job = reader->job;

	if (!html)
		(json ? rt_print_json : rt_print_text)(reader, with_info);
	else if (!rt_write_html(reader, html, with_info))
		return RT_EXIT_TROUBLE;
	else if (strcmp(html, "-") != 0)
		rt_message("%s. Wrote %s", rt_safe(rt_headline(job, with_info).text).text, html);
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
		{ "debuginfod", no_argument, NULL, RT_OPTION_DEBUGINFOD },
		{ "job", required_argument, NULL, RT_OPTION_JOB },
		{ 0 },
	};
	struct rt_reader reader = RT_NEW_READER;
	bool json = false, with_info = false;
	int option, status = RT_EXIT_TROUBLE;
	const char *html = NULL;

	while ((option = rt_next_option(argc, argv, "", options)) != -1) {
		json |= option == 'j';
		with_info |= option == 'a';
		reader.whole |= option == 'w';
		if (option == 'H')
			html = optarg;
		rt_take_selection_option(&reader.selection, option);
	}
	if (html && json)
		rt_usage_error("choose either --json or --html");
	if (html && g_file_test(html, G_FILE_TEST_IS_DIR))
		rt_usage_error("--html needs the name of a file to write, and %s is a folder",
			       html);
	rt_need_folders(argc);
	if (rt_reader_open(&reader, argv + optind, argc - optind))
		status = report(&reader, html, json, with_info);
	rt_reader_close(&reader);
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
