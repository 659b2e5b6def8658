/* Throughput and counters over time, and the ranks side by side. */
#include "tools/render/html/page.h"

#define COLUMNS 60
#define LEFT 150 /* the labels' room, in the drawing's units */
#define WIDTH 780
#define HEIGHT 90
#define ROW 16
#define MOST_ROWS 48
#define SHORTEST_NS RT_NS_PER_SECOND

struct plot {
	struct rt_page *page;
	int64_t from, to;
};

typedef uint64_t measure(const struct rt_pace_point *point, int kind);

static uint64_t bytes_at(const struct rt_pace_point *point, G_GNUC_UNUSED int kind)
{
	return point->bytes;
}

static uint64_t waited_at(const struct rt_pace_point *point, G_GNUC_UNUSED int kind)
{
	return point->waited_ms;
}

static uint64_t counted_at(const struct rt_pace_point *point, int kind)
{
	return point->counted[kind];
}

static double column_ns(const struct plot *plot)
{
	return (double)(plot->to - plot->from) / COLUMNS;
}

/* Spreads each rise over the columns of its interval, as a rate a second. */
static void add_rates(const struct plot *plot, const struct rt_traced_process *process,
		      measure *value, int kind, double rates[COLUMNS])
{
	const struct rt_pace_point *points = process->model->pace.points.item;

	for (size_t i = 1; i < process->model->pace.points.count; i++) {
		double begin = (double)(rt_job_time(plot->page->reader, process->engine,
						    points[i - 1].time) -
					plot->from) /
			       column_ns(plot);
		double length = (double)(points[i].time - points[i - 1].time) / column_ns(plot);
		double rise = (double)value(&points[i], kind) - (double)value(&points[i - 1], kind);

		for (int column = 0; length > 0 && rise > 0 && column < COLUMNS; column++)
			rates[column] +=
				MAX(0, MIN(begin + length, column + 1) - MAX(begin, column)) /
				length * rise * RT_NS_PER_SECOND / column_ns(plot);
	}
}

static void draw_axis(const struct plot *plot, int y)
{
	for (int i = 0; i <= 4; i++)
		rt_html(plot->page, "<text x='%d' y='%d' text-anchor='middle'>%s</text>",
			LEFT + WIDTH * i / 4, y + 14,
			rt_seconds(plot->from + (plot->to - plot->from) / 4 * i).text);
}

static void draw_total(const struct plot *plot, const char *title, measure *value, int kind)
{
	struct rt_page *page = plot->page;
	double rates[COLUMNS] = { 0 }, most = 0;
	const char *host = NULL;

	/* A host's processes read the same counters, so its first stands for it. */
	RT_EACH_ITEM(process, page->reader->processes) {
		if (!process->model->pace.points.count ||
		    (value == counted_at && !g_strcmp0(host, process->model->start.host.text)))
			continue;
		host = process->model->start.host.text;
		add_rates(plot, process, value, kind, rates);
	}
	for (int i = 0; i < COLUMNS; i++)
		most = MAX(most, rates[i]);
	if (most <= 0)
		return;
	rt_html(page, "<h3>%s</h3><svg class='plot %s' viewBox='0 0 1060 %d'>", title,
		value == counted_at ? "warning" : "info", HEIGHT + 26);
	rt_html(page, "<text x='%d' y='14' text-anchor='end'>%s a second</text>", LEFT - 8,
		value == counted_at ? rt_format("%.0f", most).text
				    : rt_size_text((uint64_t)MIN(most, 1e18)).text);
	rt_html(page, "<text x='%d' y='%d' text-anchor='end'>0</text><path d='M%d %d", LEFT - 8,
		HEIGHT + 6, LEFT, HEIGHT + 6);
	for (int i = 0; i < COLUMNS; i++)
		rt_html(page, "V%.1fh%d", HEIGHT + 6 - rates[i] / most * HEIGHT, WIDTH / COLUMNS);
	rt_html(page, "V%dz'/>", HEIGHT + 6);
	draw_axis(plot, HEIGHT + 6);
	rt_html(page, "</svg>");
}

static unsigned int waiting_share(const struct rt_traced_process *process)
{
	return rt_share_of_run(&process->model->pace, process->model->pace.totals.waited_ms);
}

static int by_waiting(const void *first, const void *second)
{
	return RT_COMPARE(waiting_share(*(void *const *)first),
			  waiting_share(*(void *const *)second));
}

static int by_rank(const void *first, const void *second)
{
	const struct rt_traced_process *a = *(void *const *)first, *b = *(void *const *)second;

	return RT_COMPARE(a->model->start.rank, b->model->start.rank)
		       ?: RT_COMPARE(a->index, b->index);
}

static void draw_rank(const struct plot *plot, const struct rt_traced_process *process, int y)
{
	bool straggles =
		RT_FIND_FAILURE(each, process->engine, each->finding.id == RT_CAUSE_SLOW_STRAGGLER);
	double ms[COLUMNS] = { 0 };

	add_rates(plot, process, waited_at, 0, ms);
	rt_html(plot->page, "<g class='%s'><text x='%d' y='%d' text-anchor='end'>%.20s</text>",
		straggles ? "straggler" : "", LEFT - 8, y + 11, rt_process_name(process).text);
	rt_html(plot->page, "<rect class='frame' x='%d' y='%d' width='%d' height='%d'/>", LEFT, y,
		WIDTH, ROW - 2);
	for (int i = 0; i < COLUMNS; i++)
		if (ms[i] >= 10)
			rt_html(plot->page,
				"<rect x='%d' y='%d' width='%d' height='%d' opacity='%.2f'/>",
				LEFT + i * WIDTH / COLUMNS, y, WIDTH / COLUMNS, ROW - 2,
				MIN(ms[i] / 1000, 1));
	rt_html(plot->page, "<text x='%d' y='%d'>%u%%%s</text></g>", LEFT + WIDTH + 8, y + 11,
		waiting_share(process), straggles ? " straggler" : "");
}

static void draw_ranks(const struct plot *plot)
{
	g_autoptr(GPtrArray) rows = g_ptr_array_new();
	struct rt_page *page = plot->page;
	guint all;

	RT_EACH_ITEM(process, page->reader->processes)
		if (process->model->pace.points.count && !process->model->activity.polls_unseen)
			g_ptr_array_add(rows, process);
	all = rows->len;
	if (all < 2)
		return;
	/* Of too many, both extremes are shown. */
	g_ptr_array_sort(rows, by_waiting);
	if (all > MOST_ROWS)
		g_ptr_array_remove_range(rows, MOST_ROWS / 2, all - MOST_ROWS);
	g_ptr_array_sort(rows, by_rank);
	rt_html(page, "<h3>Time spent waiting</h3><svg class='plot info' viewBox='0 0 1060 %u'>",
		rows->len * ROW + 20);
	for (guint i = 0; i < rows->len; i++)
		draw_rank(plot, rows->pdata[i], (int)i * ROW);
	draw_axis(plot, (int)rows->len * ROW);
	rt_html(page,
		"</svg><p class='note'>The stronger the colour, the more a process waited. The "
		"others wait for one that is pale.%s</p>",
		all > MOST_ROWS ? " Only those that waited least and most are shown." : "");
}

void rt_html_plots(struct rt_page *page)
{
	struct plot plot = { page, INT64_MAX, INT64_MIN };

	RT_EACH_ITEM(process, page->reader->processes) {
		if (!process->model->pace.points.count)
			continue;
		plot.from =
			MIN(plot.from, MAX(0, rt_job_time(page->reader, process->engine,
							  process->model->pace.points.item->time)));
		plot.to = MAX(plot.to, rt_job_time(page->reader, process->engine,
						   process->model->last_time));
	}
	if (plot.to < plot.from || plot.to - plot.from < SHORTEST_NS)
		return;
	rt_html(page, "<section id='pace'><h2>Over time</h2>");
	draw_total(&plot, "Bytes sent and received by all processes", bytes_at, 0);
	draw_ranks(&plot);
	for (int kind = RT_COUNTER_LOSS; kind < RT_COUNTER_TRAFFIC; kind++)
		draw_total(&plot,
			   rt_format("The ports' %s counters", RT_NAME_OF(counter_kind, kind)).text,
			   counted_at, kind);
	fputs("</section>\n", page->out);
}
