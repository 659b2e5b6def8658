/* A picture of who waits for whom. The processes that are equally far from the culprit share a box.
 */
#include "diagnosis/job/facts.h"
#include "tools/render/html/page.h"

#define BOXES_AT_EACH_END 5

struct box {
	rt_processes processes;
	uint64_t waited_ms;
};

static void add_to(GArray *boxes, guint index, const struct rt_failure *failure)
{
	struct box *box;

	if (index >= boxes->len)
		g_array_set_size(boxes, index + 1);
	box = &g_array_index(boxes, struct box, index);
	RT_KEEP(box->processes, &failure->engine->process);
	box->waited_ms = MAX(box->waited_ms, failure->waited_ms);
}

static void release(void *box)
{
	free(((struct box *)box)->processes.item);
}

static GArray *new_boxes(void)
{
	GArray *boxes = g_array_new(FALSE, TRUE, sizeof(struct box));

	g_array_set_clear_func(boxes, release);
	return boxes;
}

static void draw_box(struct rt_page *page, struct box *box, const char *class, const char *state)
{
	rt_html(page, "<li class='%s'><b>%s</b><span>%s%s</span></li>", class,
		rt_processes_text(&box->processes).text, state,
		box->waited_ms ? rt_format(" for %s",
					   rt_seconds((int64_t)box->waited_ms * RT_NS_PER_MS).text)
					 .text
			       : "");
}

/* In a long chain, the middle is left out. */
static void draw_chain(struct rt_page *page, GArray *boxes, bool backwards, const char *class)
{
	for (guint i = 0; i < boxes->len; i++) {
		struct box *box =
			&g_array_index(boxes, struct box, backwards ? boxes->len - 1 - i : i);

		if (i < BOXES_AT_EACH_END || i + BOXES_AT_EACH_END >= boxes->len)
			draw_box(page, box, class, "waits");
		else if (i == BOXES_AT_EACH_END)
			rt_html(page, "<li class='left-out'>%u more</li>",
				boxes->len - 2 * BOXES_AT_EACH_END);
	}
}

void rt_html_waits(struct rt_page *page, const struct rt_failure *root)
{
	g_autoptr(GArray) waiters = new_boxes(), culprits = new_boxes(), others = new_boxes();
	bool cycle = root->finding.id == RT_CAUSE_DEADLOCK;

	RT_EACH_IN_JOB(engine, failure, page->reader->job) {
		const struct rt_wait_place *place = &failure->place;

		if (failure->event.type != RT_EV_activity || rt_root_of(failure) != root)
			continue;
		if (place->is_culprit)
			add_to(culprits, cycle ? place->hops : 0, failure);
		else if (place->awaited)
			add_to(waiters, place->hops - 1, failure);
		else if (failure != root)
			add_to(others, 0, failure);
	}
	if (!culprits->len && !waiters->len)
		return;
	if (!culprits->len)
		add_to(culprits, 0, root);
	rt_html(page, "<h3>Who waits for whom</h3><ol class='waits'>");
	draw_chain(page, waiters, true, "waiter");
	if (cycle) {
		draw_chain(page, culprits, false, "culprit");
		rt_html(page, "<li class='left-out'>back to %s</li>",
			rt_who(&root->engine->process).text);
	} else {
		draw_box(page, (struct box *)culprits->data, "culprit",
			 root->finding.id == RT_CAUSE_ABSENT_PEER ? "away" : "gone");
	}
	rt_html(page, "</ol>");
	if (others->len)
		rt_html(page,
			"<p class='note'>Also held up, through no connection that was seen: "
			"%s.</p>",
			rt_processes_text(&((struct box *)others->data)->processes).text);
}
