/* Prints the tables, as aligned text or as JSON. */
#include "tools/commands/stats/stats.h"
#include "tools/render/report.h"

#define JSON_FORMAT 1
#define MOST_COLUMNS 16

struct marks {
	bool inexact, shallow;
};

static bool flag(json_object *row, const char *key)
{
	return json_object_get_boolean(json_object_object_get(row, key));
}

static struct rt_text process_text(json_object *process)
{
	json_object *rank = json_object_object_get(process, "rank");

	return rt_process_text(json_object_get_string(json_object_object_get(process, "host")),
			       json_object_get_int(json_object_object_get(process, "pid")),
			       rank ? json_object_get_int(rank) : -1);
}

static struct rt_text cell_text(json_object *row, const struct rt_column *column,
				struct marks *marks)
{
	json_object *value = column->key ? json_object_object_get(row, column->key) : row;
	uint64_t number = json_object_get_uint64(value);
	bool bound;

	if (!value)
		return rt_format("-");
	switch (column->format) {
	case RT_AS_COUNT:
	case RT_AS_BYTES:
		bound = !flag(row, "exact");
		marks->inexact |= bound;
		return rt_format("%s%s", bound ? ">=" : "",
				 column->format == RT_AS_BYTES ? rt_size_text(number).text
							       : json_object_get_string(value));
	case RT_AS_DEPTH:
		bound = !flag(row, "depth_exact");
		marks->shallow |= bound;
		return bound && !number ? rt_format("-")
					: rt_format("%s%" PRIu64, bound ? ">=" : "", number);
	case RT_AS_SIZE:
		return rt_size_text(number);
	case RT_AS_DURATION:
		return rt_duration_text((int64_t)number);
	case RT_AS_SECONDS:
		return rt_format("%s s", json_object_get_string(value));
	case RT_AS_HEX:
		return rt_format("0x%" PRIx64, number);
	case RT_AS_PROCESS:
		return process_text(value);
	default:
		return rt_safe(json_object_get_string(value));
	}
}

static void print_cells(const struct rt_column *columns, char **cells, const int *widths)
{
	g_autoptr(GString) line = g_string_new("");

	for (int i = 0; columns[i].heading; i++) {
		int padding = widths[i] - (int)g_utf8_strlen(cells[i], -1);
		bool left = columns[i].format == RT_AS_TEXT || columns[i].format == RT_AS_PROCESS;

		g_string_append_printf(line, "  %*s%s%*s", left ? 0 : padding, "", cells[i],
				       left ? padding : 0, "");
	}
	puts(g_strchomp(line->str));
}

/* With no row, the headings. */
static char **make_cells(const struct rt_column *columns, json_object *row, int *widths,
			 struct marks *marks)
{
	char **cells = g_new0(char *, MOST_COLUMNS + 1);

	for (int i = 0; columns[i].heading; i++) {
		cells[i] = g_strdup(row ? cell_text(row, &columns[i], marks).text
					: columns[i].heading);
		widths[i] = MAX(widths[i], (int)g_utf8_strlen(cells[i], -1));
	}
	json_object_put(row);
	return cells;
}

static void print_table(struct rt_stats *stats, const struct rt_table *table, guint most_rows,
			struct marks *marks)
{
	g_autoptr(GPtrArray) items = table->items(stats);
	g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
	guint shown = table->never_cut ? items->len : MIN(items->len, most_rows);
	int widths[MOST_COLUMNS] = { 0 };

	if (!items->len)
		return;
	g_ptr_array_add(lines, make_cells(table->columns, NULL, widths, marks));
	for (guint i = 0; i < shown; i++)
		g_ptr_array_add(lines,
				make_cells(table->columns, table->row(stats, items->pdata[i]),
					   widths, marks));
	printf("\n%s\n", table->title);
	for (guint i = 0; i < lines->len; i++)
		print_cells(table->columns, lines->pdata[i], widths);
	if (shown < items->len)
		printf("  and %u more; see --all\n", items->len - shown);
}

static void print_totals(json_object *totals, struct marks *marks)
{
#define TOTAL(key, format) cell_text(totals, &(struct rt_column){ "", key, format }, marks).text
	printf("\nTraffic\n  sends %s (%s), receives %s (%s received), completions %s (%s failed, "
	       "%s flushed), empty polls %s\n",
	       TOTAL("send_requests", RT_AS_COUNT), TOTAL("send_bytes", RT_AS_BYTES),
	       TOTAL("recv_requests", RT_AS_COUNT), TOTAL("recv_bytes", RT_AS_BYTES),
	       TOTAL("completions", RT_AS_COUNT), TOTAL("failed_completions", RT_AS_COUNT),
	       TOTAL("flushed_completions", RT_AS_COUNT), TOTAL("empty_polls", RT_AS_COUNT));
#undef TOTAL
}

static void print_notes(const struct rt_stats *stats, const struct marks *marks)
{
	bool control = false, full = false;

	RT_EACH_ITEM(process, stats->reader.processes) {
		control |= process->selected && process->model->start.level == RT_LEVEL_CONTROL;
		full |= process->selected && process->model->start.level == RT_LEVEL_FULL;
	}
	if (marks->inexact || marks->shallow)
		putchar('\n');
	if (marks->inexact)
		puts(control ? "Counts with >= are lower bounds: the `control` level counts no "
			       "traffic."
			     : "Counts with >= are lower bounds: the process did not exit "
			       "normally, it drives its queues without verbs, or its completions "
			       "name no QP.");
	if (marks->shallow)
		puts(full ? "Depths with >= are lower bounds, and latencies can be wrong: the "
			    "trace lacks some requests or completions."
			  : "Depths with >= are lower bounds. For exact ones, record with --level "
			    "full.");
}

void rt_print_stats_text(struct rt_stats *stats, guint most_rows)
{
	json_object *totals = rt_stats_totals(stats);
	struct marks marks = { 0 };
	guint selected = 0;

	RT_EACH_ITEM(process, stats->reader.processes)
		selected += process->selected;
	if (selected < stats->reader.processes.count)
		printf("%u of ", selected);
	puts(rt_describe_job(stats->reader.job).text);
	print_totals(totals, &marks);
	json_object_put(totals);
	for (const struct rt_table *table = rt_stats_tables; table->key; table++)
		print_table(stats, table, most_rows, &marks);
	print_notes(stats, &marks);
	rt_print_gaps(&stats->reader);
}

/* A row at a time, since a job can have millions of QPs. */
void rt_print_stats_json(struct rt_stats *stats)
{
	printf("{\"format\":%d,\n\"totals\":", JSON_FORMAT);
	rt_json_write(stdout, rt_stats_totals(stats), false);
	for (const struct rt_table *table = rt_stats_tables; table->key; table++) {
		g_autoptr(GPtrArray) items = table->items(stats);

		printf(",\n\"%s\":[", table->key);
		for (guint i = 0; i < items->len; i++) {
			fputs(i ? ",\n" : "\n", stdout);
			rt_json_write(stdout, table->row(stats, items->pdata[i]), false);
		}
		putchar(']');
	}
	fputs(",\n\"gaps\":", stdout);
	rt_json_write(stdout, rt_json_lines(&stats->reader.job->gaps), false);
	puts("}");
}
