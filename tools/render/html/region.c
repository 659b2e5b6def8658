/* A picture of a request against the memory region that it was checked against. */
#include "tools/render/html/page.h"

#define LEFT 90
#define WIDTH 880
#define NARROWEST 110 /* wide enough for a label, however few bytes it stands for */
#define REGION_Y 26
#define REQUEST_Y 64
#define HEIGHT 30

/* A wrong address and length can pass the end of the address space. */
typedef unsigned __int128 address;

/* The four ends of the two ranges, in order, and where each is drawn. */
struct scale {
	address edges[4];
	int x[4];
};

static int by_address(const void *a, const void *b)
{
	return RT_COMPARE(*(const address *)a, *(const address *)b);
}

static struct scale make_scale(address a, address b, address c, address d)
{
	struct scale scale = { { a, b, c, d }, { LEFT } };
	address span;
	int spare = WIDTH;

	qsort(scale.edges, 4, sizeof(address), by_address);
	span = scale.edges[3] - scale.edges[0];
	for (int i = 1; i < 4; i++)
		spare -= scale.edges[i] > scale.edges[i - 1] ? NARROWEST : 0;
	for (int i = 1; i < 4; i++) {
		address length = scale.edges[i] - scale.edges[i - 1];

		scale.x[i] =
			scale.x[i - 1] + (length ? NARROWEST + (int)(length * spare / span) : 0);
	}
	return scale;
}

static int x_of(const struct scale *scale, address edge)
{
	int i = 0;

	while (i < 3 && scale->edges[i] != edge)
		i++;
	return scale->x[i];
}

static void draw_bar(struct rt_page *page, const struct scale *scale, const char *class, int y,
		     address from, address to)
{
	int left = x_of(scale, from), right = x_of(scale, to);
	struct rt_text size = rt_counted((uint64_t)(to - from), "byte");

	if (to <= from)
		return;
	if (to - from > 99999999)
		size = rt_size_text((uint64_t)(to - from));
	rt_html(page,
		"<g class='%s'><rect x='%d' y='%d' width='%d' height='%d'/>"
		"<text x='%d' y='%d' text-anchor='middle'>%s</text></g>",
		class, left, y, right - left, HEIGHT, (left + right) / 2, y + 20, size.text);
}

/* Narrow ranges get both addresses in one label. */
static void draw_ends(struct rt_page *page, const struct scale *scale, int y, address from,
		      address to)
{
	int left = x_of(scale, from), right = x_of(scale, to);
	const char *label = "address";

	if (right - left >= 3 * NARROWEST)
		rt_html(page,
			"<text class='%s' x='%d' y='%d'>0x%" PRIx64 "</text>"
			"<text class='%s' x='%d' y='%d' text-anchor='end'>0x%" PRIx64 "</text>",
			label, left, y, (uint64_t)from, label, right, y, (uint64_t)to);
	else
		rt_html(page,
			"<text class='%s' x='%d' y='%d' text-anchor='%s'>0x%" PRIx64
			" to 0x%" PRIx64 "</text>",
			label, left < LEFT + WIDTH / 2 ? left : right, y,
			left < LEFT + WIDTH / 2 ? "start" : "end", (uint64_t)from, (uint64_t)to);
}

static void write_caption(struct rt_page *page, const struct rt_failure *failure, bool remote)
{
	const struct rt_mr *mr = failure->region;
	const struct rt_ev_request *wr = &failure->requests.item[0].wr;

	rt_html(page, "<figcaption>Region: %s 0x%x of %s, with %s%s. Request: %s with %s 0x%x",
		remote ? "rkey" : "lkey", remote ? mr->region.rkey : mr->region.lkey,
		rt_who(&failure->region_engine->process).text,
		mr->region.access ? rt_flags(rt_access_names, mr->region.access).text
				  : "no access flags",
		g_str_has_suffix(rt_causes[failure->finding.id].id, "deregistered")
			? ", and deregistered"
			: "",
		rt_operation(wr->opcode), remote ? "rkey" : "lkey", remote ? wr->rkey : wr->lkey);
	if (remote)
		rt_html(page, ", which needs %s",
			rt_flags(rt_access_names, rt_remote_access_needed(wr)).text);
	rt_html(page, ". Small parts are drawn larger than they are.</figcaption>");
}

void rt_html_region(struct rt_page *page, const struct rt_failure *failure)
{
	const struct rt_ev_request *wr =
		failure->requests.count == 1 ? &failure->requests.item[0].wr : NULL;
	bool remote = g_str_has_prefix(rt_causes[failure->finding.id].id, "remote.");
	const struct rt_mr *mr = failure->region;
	address start, end, from, to;
	struct scale scale;

	/* Of a request's own buffers, only the first is kept. */
	if (!wr || !mr || (!remote && wr->num_sge != 1))
		return;
	start = mr->region.iova;
	end = start + mr->region.length;
	from = remote ? wr->remote_addr : wr->addr;
	to = from + wr->length;
	scale = make_scale(start, end, from, to);

	rt_html(page,
		"<h3>The request against the region</h3><figure class='wide'>"
		"<svg class='region' viewBox='0 0 980 118' role='img' "
		"aria-label='The request against the region'>"
		"<text y='%d'>region</text><text y='%d'>request</text>",
		REGION_Y + 20, REQUEST_Y + 20);
	draw_ends(page, &scale, REGION_Y - 8, start, end);
	draw_bar(page, &scale, "registered", REGION_Y, start, end);
	draw_bar(page, &scale, "outside", REQUEST_Y, from, MIN(to, start));
	/* A request that fits was refused as a whole, for its key or its rights. */
	draw_bar(page, &scale, from >= start && to <= end ? "refused" : "inside", REQUEST_Y,
		 MAX(from, start), MIN(to, end));
	draw_bar(page, &scale, "outside", REQUEST_Y, MAX(from, end), to);
	draw_ends(page, &scale, REQUEST_Y + HEIGHT + 18, from, to);
	rt_html(page, "</svg>");
	write_caption(page, failure, remote);
	rt_html(page, "</figure>");
}
