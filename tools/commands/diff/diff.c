#include "tools/commands/diff/diff.h"

#include "tools/render/report.h"

#define JSON_FORMAT 1
#define PROCESSES_NAMED 4
#define DIFFERENCES_SHOWN 40

static const struct {
	const char *key, *words;
} kinds[] = {
	[RT_DIFFERS_FINDING] = { "finding", "finding" },
	[RT_DIFFERS_HOST] = { "host", "host" },
	[RT_DIFFERS_VARIABLE] = { "variable", "variable" },
	[RT_DIFFERS_QP] = { "qp", "QP attribute" },
	[RT_DIFFERS_PROCESS] = { "process", "process" },
	[RT_DIFFERS_RATE] = { "rate", "rate" },
	[RT_DIFFERS_COUNTER] = { "counter", "counters" },
	[RT_DIFFERS_CALL] = { "call", "call" },
};

static void print_difference(const struct rt_difference *difference, guint all)
{
	const GPtrArray *processes = difference->processes;

	printf("\n%s: %s", kinds[difference->kind].words, rt_safe(difference->name).text);
	if (processes->len == all && all > 1)
		printf(", in all %u processes", all);
	else
		for (guint i = 0; i < processes->len && i < PROCESSES_NAMED; i++)
			printf(", %s%s", i ? "" : "in ", rt_safe(processes->pdata[i]).text);
	if (processes->len != all && processes->len > PROCESSES_NAMED)
		printf(" and %u more", processes->len - PROCESSES_NAMED);
	printf("\n  good: %s\n", rt_safe(difference->good ?: "none").text);
	printf("  bad:  %s\n", rt_safe(difference->bad ?: "none").text);
}

static void print_gaps(const char *which, const rt_lines *gaps)
{
	fflush(stdout);
	RT_EACH_ITEM(gap, *gaps)
		rt_message("gap in the %s run: %s", which, *gap);
}

static void print_text(const GPtrArray *differences, const struct rt_run_profile runs[2])
{
	printf("%s, then %u: %s\n", rt_counted(runs[0].processes->len, "process").text,
	       runs[1].processes->len,
	       differences->len ? rt_counted(differences->len, "difference").text
				: "no difference");
	for (guint i = 0; i < differences->len && i < DIFFERENCES_SHOWN; i++)
		print_difference(differences->pdata[i], runs[1].processes->len);
	if (differences->len > DIFFERENCES_SHOWN)
		printf("\nand %u more; see --json\n", differences->len - DIFFERENCES_SHOWN);
	print_gaps("good", &runs[0].gaps);
	print_gaps("bad", &runs[1].gaps);
}

static json_object *json_difference(const struct rt_difference *difference)
{
	json_object *object = json_object_new_object(), *processes = json_object_new_array();

	for (guint i = 0; i < difference->processes->len; i++)
		json_object_array_add(processes, rt_json_text(difference->processes->pdata[i]));
	RT_SET_TEXT(object, "kind", kinds[difference->kind].key);
	RT_SET_TEXT(object, "name", difference->name);
	RT_SET(object, "good", difference->good ? rt_json_text(difference->good) : NULL);
	RT_SET(object, "bad", difference->bad ? rt_json_text(difference->bad) : NULL);
	RT_SET(object, "processes", processes);
	return object;
}

static void print_json(const GPtrArray *differences, const struct rt_run_profile runs[2])
{
	json_object *object = json_object_new_object(), *list = json_object_new_array();

	for (guint i = 0; i < differences->len; i++)
		json_object_array_add(list, json_difference(differences->pdata[i]));
	RT_SET_NUMBER(object, "format", JSON_FORMAT);
	RT_SET(object, "differences", list);
	RT_SET(object, "good_gaps", rt_json_lines(&runs[0].gaps));
	RT_SET(object, "bad_gaps", rt_json_lines(&runs[1].gaps));
	rt_json_print(object);
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "binaries", required_argument, NULL, RT_OPTION_BINARIES },
		{ 0 },
	};
	struct rt_selection unused = { 0 };
	struct rt_run_profile runs[2] = { 0 };
	int option, status = RT_EXIT_TROUBLE;
	bool json = false;

	while ((option = rt_next_option(argc, argv, "", options)) != -1) {
		json |= option == 'j';
		rt_take_selection_option(&unused, option);
	}
	if (argc - optind != 2)
		rt_usage_error("diff needs two folders: the good run's, and then the bad one's");
	if (rt_profile_run(argv[optind], &runs[0]) && rt_profile_run(argv[optind + 1], &runs[1])) {
		g_autoptr(GPtrArray) differences = rt_compare_runs(&runs[0], &runs[1]);

		(json ? print_json : print_text)(differences, runs);
		status = differences->len ? RT_EXIT_FOUND : 0;
	}
	rt_release_run_profile(&runs[0]);
	rt_release_run_profile(&runs[1]);
	return status;
}

// clang-format off
const struct rt_command rt_diff_command = {
	.name = "diff",
	.purpose = "list what differs between a good run and a bad one",
	.help = "usage: rdmatrace diff [--json] [--binaries DIR] GOOD BAD\n"
		"\n"
		"Matches the processes of two runs by rank, or else by command, and lists what\n"
		"differs, most telling first: findings, host facts and versions, variables, QP\n"
		"attributes, rates and latencies, counters, and the call at which the runs part.\n"
		"\n"
		"  --json           print one JSON object\n"
		"  --binaries DIR   also look here for the traced programs, to give file:line\n"
		"\n"
		"Exits 0 if nothing differs, 1 if something does, and 2 if it cannot compare.\n"
		"\n"
		"example: rdmatrace diff trace-monday trace-tuesday\n",
	.run = run,
};
