#include "tools/commands/explain/explain.h"

#include <string.h>
#include <sys/stat.h>

#include "tools/common/command.h"

/* Returns false if it has no known message. */
static bool explain_stream(FILE *in, const char *name, bool json)
{
	struct rt_log log;
	bool knows;

	rt_read_log(in, &log);
	if (ferror(in)) {
		rt_message("cannot read %s: %s", name, strerror(errno));
		exit(RT_EXIT_TROUBLE);
	}
	knows = log.known;
	if (knows)
		(json ? rt_print_log_json : rt_print_log)(&log);
	rt_release_log(&log);
	return knows;
}

static int explain_file(const char *path, bool json)
{
	const char *name = strcmp(path, "-") ? path : "standard input";
	FILE *in = strcmp(path, "-") ? fopen(path, "r") : stdin;
	bool knows = in && explain_stream(in, name, json);

	if (!in)
		rt_message("cannot read %s: %s", name, strerror(errno));
	else if (!knows)
		rt_message("%s holds no RDMA error message that is known. A compressed log needs "
			   "`zcat LOG | rdmatrace explain -`",
			   name);
	if (in)
		fclose(in);
	return knows ? 0 : RT_EXIT_TROUBLE;
}

static int explain_text(char *text, bool json)
{
	FILE *in = *text ? fmemopen(text, strlen(text), "r") : NULL;
	g_autoptr(GArray) readings = rt_readings_of(text);
	/* A finding that is pasted whole has its id, which says more than its status. */
	bool has_id = readings->len &&
		      g_array_index(readings, struct rt_reading, 0).kind == RT_READING_CAUSE;
	bool is_message =
		in && !has_id && strchr(text, ' ') && explain_stream(in, "the text", json);

	if (in)
		fclose(in);
	if (is_message)
		return 0;
	if (!readings->len)
		rt_usage_error("\"%.200s\" holds no status, errno, event, reject reason, call or "
			       "finding id that is known, and is no file",
			       text);
	if (json)
		rt_print_readings_json(readings);
	for (guint i = 0; !json && i < readings->len; i++) {
		const struct rt_reading *reading = &g_array_index(readings, struct rt_reading, i);

		if (i)
			putchar('\n');
		if (reading->kind == RT_READING_CAUSE)
			rt_print_cause(reading->value);
		else
			rt_print_reading(reading);
	}
	return 0;
}

/* `explain 12` means the number, even beside a file with that name. */
static bool names_a_log(const char *word)
{
	g_autoptr(GArray) readings = strpbrk(word, "./") ? NULL : rt_readings_of(word);
	struct stat info;

	return !strcmp(word, "-") || (!stat(word, &info) && !(readings && readings->len));
}

static int run(int argc, char **argv)
{
	static const struct option options[] = { { "all", no_argument, NULL, 'a' },
						 { "json", no_argument, NULL, 'j' },
						 { 0 } };
	g_autofree char *text = NULL;
	bool json = argc > 2 && !strcmp(argv[argc - 1], "--json");
	int option;

	if (json)
		argv[--argc] = NULL;
	/* A status such as -110 is not an option. */
	while (optind < argc &&
	       !(argv[optind][0] == '-' &&
		 (g_ascii_isdigit(argv[optind][1]) || argv[optind][1] == 'E')) &&
	       (option = rt_next_option(argc, argv, "+", options)) != -1) {
		if (option == 'a') {
			rt_print_catalogue();
			return 0;
		}
		json = true;
	}
	if (optind == argc)
		rt_usage_error("explain needs a log, an error line, a status, an errno, an event, "
			       "a reject reason or a finding id");
	if (optind + 1 == argc && names_a_log(argv[optind]))
		return explain_file(argv[optind], json);
	if (optind + 1 < argc && names_a_log(argv[optind]) && names_a_log(argv[optind + 1]))
		rt_usage_error("explain reads one log. For several, use `cat LOG... | rdmatrace "
			       "explain -`");
	text = g_strjoinv(" ", argv + optind);
	return explain_text(text, json);
}

// clang-format off
const struct rt_command rt_explain_command = {
	.name = "explain",
	.purpose = "say what a log, an error line, a status or a finding id means",
	.help = "usage: rdmatrace explain [--json] LOG|-|WHAT...\n"
		"\n"
		"Reads a job's log, from a file or with - from standard input. It groups the\n"
		"messages of NCCL, PyTorch, UCX, libfabric, Open MPI and others, and puts the\n"
		"likely first cause ahead of what follows from it.\n"
		"\n"
		"WHAT is an error line, a completion status, an errno with or without its call,\n"
		"an event, a reject reason or a finding id. It prints what that means, its causes,\n"
		"and how to tell them apart. A bare number gets each of its readings.\n"
		"\n"
		"  --json  print one JSON object\n"
		"  --all   print every cause, as a Markdown table\n"
		"\n"
		"Exits 0, or 2 if it recognizes nothing.\n"
		"\n"
		"example: rdmatrace explain slurm-4711.out\n"
		"example: rdmatrace explain wc 12\n"
		"example: rdmatrace explain rdma_resolve_route ENODEV\n",
	.run = run,
};
