#include "tools/commands/export/export.h"

static bool write_timeline(struct rt_export *export, const char *path)
{
	json_object *about;
	bool whole;

	export->out = rt_create_output(path);
	if (!export->out)
		return false;
	export->qp_tracks = g_hash_table_new(NULL, NULL);
	fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", export->out);
	whole = rt_export_tracks(export);
	rt_export_arrows(export);
	rt_export_findings(export);
	g_hash_table_unref(export->qp_tracks);

	about = json_object_new_object();
	RT_SET_TEXT(about, "version", "rdmatrace " RT_VERSION);
	RT_SET(about, "origin",
	       rt_json_decimal(export->reader.processes.count ? export->reader.origin : 0, 9));
	RT_SET(about, "gaps", rt_json_lines(&export->reader.job->gaps));
	fputs("\n],\"otherData\":", export->out);
	rt_json_write(export->out, about, false);
	fputs("}\n", export->out);
	rt_print_gaps(&export->reader);
	return rt_close_output(export->out, path) && whole;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		RT_PROCESS_OPTIONS,
		RT_TIME_OPTIONS,
		{ 0 },
	};
	struct rt_export export = { .reader = RT_NEW_READER };
	const char *path = "-";
	int option;
	bool done;

	while ((option = rt_next_option(argc, argv, "o:", options)) != -1) {
		if (option == 'o')
			path = optarg;
		rt_take_selection_option(&export.reader.selection, option);
	}
	rt_need_folders(argc);
	rt_end_quietly_on_closed_pipe();
	export.reader.whole = true;
	done = rt_reader_open(&export.reader, argv + optind, argc - optind) &&
	       write_timeline(&export, path);
	rt_reader_close(&export.reader);
	return done ? 0 : RT_EXIT_TROUBLE;
}

// clang-format off
const struct rt_command rt_export_command = {
	.name = "export",
	.purpose = "write a timeline for Perfetto",
	.help = "usage: rdmatrace export [-o FILE] [OPTION...] DIR...\n"
		"\n"
		"Writes Chrome trace JSON, with a track per thread and per QP, arrows between the\n"
		"ends of each connection, and the findings marked. Open it in Perfetto.\n"
		"\n"
		"  -o, --output FILE\n"
		"                   write here, and not to standard output\n"
		RT_TIME_HELP
		RT_PROCESS_HELP
		"\n"
		"examples:\n"
		"  rdmatrace export -o timeline.json trace\n"
		"  rdmatrace export --rank 3,9 --from 40 trace | gzip >timeline.json.gz\n",
	.run = run,
};
