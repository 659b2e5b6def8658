/* The options that choose processes and a span of time. */
#include <fnmatch.h>

#include "tools/reader/reader.h"

#define LONGEST_SECONDS 1e9

static char **split_list(const char *option, const char *list)
{
	char **items = g_strsplit(list, ",", -1);

	if (!items[0] || g_strv_contains((const char *const *)items, ""))
		rt_usage_error("%s has an empty value", option);
	return items;
}

void rt_add_patterns(GPtrArray **patterns, const char *option, const char *list)
{
	g_auto(GStrv) items = split_list(option, list);

	if (!*patterns)
		*patterns = g_ptr_array_new_with_free_func(g_free);
	for (char **item = items; *item; item++)
		g_ptr_array_add(*patterns, g_strdup(*item));
}

bool rt_matches_any(const GPtrArray *patterns, const char *text)
{
	for (guint i = 0; i < patterns->len; i++)
		if (!fnmatch(patterns->pdata[i], text, 0) || g_str_equal(patterns->pdata[i], text))
			return true;
	return false;
}

static void add_numbers(GArray **numbers, const char *option, const char *list)
{
	g_auto(GStrv) items = split_list(option, list);
	guint64 number;

	if (!*numbers)
		*numbers = g_array_new(FALSE, FALSE, sizeof(number));
	for (char **item = items; *item; item++) {
		if (!g_ascii_string_to_unsigned(*item, 10, 0, INT32_MAX, &number, NULL))
			rt_usage_error("%s %s is not a number from 0 up", option, *item);
		g_array_append_val(*numbers, number);
	}
}

static bool holds(const GArray *numbers, int64_t wanted)
{
	for (guint i = 0; i < numbers->len; i++)
		if ((int64_t)g_array_index(numbers, guint64, i) == wanted)
			return true;
	return false;
}

static int64_t parse_time(const char *option, const char *text)
{
	char *end;
	double seconds = g_ascii_strtod(text, &end);

	if (end == text || *end || !(seconds >= 0 && seconds <= LONGEST_SECONDS))
		rt_usage_error("%s %s is not a number of seconds, such as 1.5", option, text);
	return (int64_t)(seconds * RT_NS_PER_SECOND + 0.5);
}

void rt_take_selection_option(struct rt_selection *selection, int option)
{
	switch (option) {
	case RT_OPTION_HOST:
		rt_add_patterns(&selection->hosts, "--host", optarg);
		break;
	case RT_OPTION_PID:
		add_numbers(&selection->pids, "--pid", optarg);
		break;
	case RT_OPTION_RANK:
		add_numbers(&selection->ranks, "--rank", optarg);
		break;
	case RT_OPTION_JOB:
		selection->job_id = optarg;
		break;
	case RT_OPTION_BINARIES:
		if (!g_file_test(optarg, G_FILE_TEST_IS_DIR))
			rt_usage_error("--binaries: %s is not a folder", optarg);
		rt_look_for_binaries_in(optarg);
		break;
	case RT_OPTION_DEBUGINFOD:
		rt_allow_debuginfod();
		break;
	case RT_OPTION_FROM:
		selection->from = parse_time("--from", optarg);
		break;
	case RT_OPTION_TO:
		/* Printed times are cut to microseconds, so include the whole microsecond. */
		selection->to = parse_time("--to", optarg) + 999;
		break;
	default:
		break;
	}
	if (selection->from > selection->to)
		rt_usage_error("--from is later than --to");
}

bool rt_selects(const struct rt_selection *selection, const struct rt_process *process)
{
	return (!selection->hosts || rt_matches_any(selection->hosts, process->start.host.text)) &&
	       (!selection->pids || holds(selection->pids, process->pid)) &&
	       (!selection->ranks || holds(selection->ranks, process->start.rank));
}
