/* The matrix of links between hosts: from the row's host to the column's. */
#include <string.h>

#include "tools/render/html/page.h"
#include "tracepoints/address.h"

#define MOST_HOSTS 32

struct link {
	guint connections;
	guint failures, consequences;
	guint finding; /* the number of the first that it has */
};

struct matrix {
	struct rt_page *page;
	GPtrArray *hosts; /* interned */
	GHashTable *left_out;
	struct link links[MOST_HOSTS][MOST_HOSTS];
	bool any;
};

static const char *host_of(const struct rt_engine *engine)
{
	return g_intern_string(engine->process.start.host.text);
}

static bool has_address(const struct rt_host *host, const struct rt_name *address)
{
	for (size_t i = 0; i < host->gids.count; i++)
		if (rt_address_equal(&host->gids.item[i].gid, address))
			return true;
	return rt_own_address(host, address);
}

static bool has_lid(const struct rt_host *host, uint32_t lid)
{
	for (size_t i = 0; i < host->ports.count; i++)
		if (host->ports.item[i].lid == lid)
			return true;
	return false;
}

/* Without a peer, the host that has the address, or else the address itself. */
static const char *destination_of(const struct matrix *matrix, struct rt_end end)
{
	const struct rt_job *job = matrix->page->reader->job;
	struct rt_end peer = rt_other_end(job, end);
	bool aimed = end.qp && end.qp->attr.attr_mask & IBV_QP_AV;
	const struct rt_name *address = end.id && end.id->dst.addr.text[0] ? &end.id->dst.addr
					: aimed && end.qp->attr.is_global  ? &end.qp->attr.dgid
									   : NULL;

	if (peer.engine)
		return host_of(peer.engine);
	if (address ? rt_address_is_wildcard(address) : !aimed)
		return NULL;
	if (address && rt_address_is_loopback(address))
		return host_of(end.engine);
	RT_EACH_PROCESS(engine, job)
		if (address ? has_address(&engine->process.host, address)
			    : has_lid(&engine->process.host, end.qp->attr.dlid))
			return host_of(engine);
	return g_intern_string(address ? rt_address_plain(address).text
				       : rt_format("LID %u", end.qp->attr.dlid).text);
}

static void add_host(struct matrix *matrix, const char *host)
{
	if (!host || g_ptr_array_find(matrix->hosts, host, NULL))
		return;
	if (matrix->hosts->len < MOST_HOSTS)
		g_ptr_array_add(matrix->hosts, (char *)host);
	else
		g_hash_table_add(matrix->left_out, (char *)host);
}

static struct link *link_from(struct matrix *matrix, struct rt_end end)
{
	guint from, to;

	if (!g_ptr_array_find(matrix->hosts, host_of(end.engine), &from) ||
	    !g_ptr_array_find(matrix->hosts, destination_of(matrix, end), &to))
		return NULL;
	matrix->any = true;
	return &matrix->links[from][to];
}

static bool is_error(const struct rt_failure *failure)
{
	return !rt_is_routine(failure) && rt_root_of(failure)->finding.severity == RT_ERROR;
}

static int by_name(const void *a, const void *b)
{
	return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

/* Where there are too many hosts, the root causes' come first, and then the consequences'. */
static void choose_hosts(struct matrix *matrix, const GPtrArray *failures)
{
	for (int consequences = 0; consequences <= 1; consequences++) {
		for (guint i = 0; i < failures->len && matrix->hosts->len < MOST_HOSTS; i++) {
			const struct rt_failure *failure = failures->pdata[i];

			if (!is_error(failure) || (rt_root_of(failure) != failure) != consequences)
				continue;
			add_host(matrix, host_of(failure->engine));
			add_host(matrix, destination_of(matrix, rt_end_of_failure(failure)));
		}
	}
	RT_EACH_ITEM(process, matrix->page->reader->processes)
		add_host(matrix, host_of(process->engine));
	g_ptr_array_sort(matrix->hosts, by_name);
}

/* The number of the finding on the page that covers this failure, or else one with its id. */
static guint number_of(const struct rt_page *page, const struct rt_failure *root)
{
	guint index;

	if (g_ptr_array_find(page->findings, root, &index))
		return index + 1;
	for (index = 0; index < page->findings->len; index++)
		if (((const struct rt_failure *)page->findings->pdata[index])->finding.id ==
		    root->finding.id)
			return index + 1;
	return 1;
}

static void fill(struct matrix *matrix, const GPtrArray *failures)
{
	struct link *link;

	RT_EACH_ITEM(process, matrix->page->reader->processes) {
		if (!g_ptr_array_find(matrix->hosts, host_of(process->engine), NULL))
			continue;
		RT_EACH_OBJECT(const struct rt_qp, qp, process->model, RT_KIND_QP)
			if ((link = link_from(matrix, rt_end_of_qp(process->engine, qp))))
				link->connections++;
	}
	for (guint i = 0; i < failures->len; i++) {
		const struct rt_failure *failure = failures->pdata[i], *root = rt_root_of(failure);

		if (!is_error(failure) || !(link = link_from(matrix, rt_end_of_failure(failure))))
			continue;
		if (!link->finding || (root == failure && !link->failures))
			link->finding = number_of(matrix->page, root);
		link->failures += root == failure;
		link->consequences += root != failure;
	}
}

static void write_cell(struct matrix *matrix, guint from, guint to)
{
	const struct link *link = &matrix->links[from][to];
	struct rt_page *page = matrix->page;

	rt_html(page, "<td class='%s' title='%s to %s'>",
		link->failures	     ? "failed"
		: link->consequences ? "followed"
		: link->connections  ? "sound"
				     : "none",
		(char *)matrix->hosts->pdata[from], (char *)matrix->hosts->pdata[to]);
	if (link->finding)
		rt_html(page,
			link->failures ? "<a href='#finding-%u'>&#x2715; %u</a>"
				       : "<a href='#finding-%u'>! %u</a>",
			link->finding, link->connections);
	else if (link->connections)
		rt_html(page, "%u", link->connections);
	rt_html(page, "</td>");
}

static void write_matrix(struct matrix *matrix)
{
	struct rt_page *page = matrix->page;
	const GPtrArray *hosts = matrix->hosts;

	rt_html(page,
		"<section id='links'><h2>Links between hosts</h2><div class='wide'><table "
		"class='matrix%s'><tr><th>from \\ to</th>",
		hosts->len > 6 ? " many" : "");
	for (guint to = 0; to < hosts->len; to++)
		rt_html(page, "<th scope='col'><span>%s</span></th>", (char *)hosts->pdata[to]);
	for (guint from = 0; from < hosts->len; from++) {
		rt_html(page, "</tr><tr><th scope='row'>%s</th>", (char *)hosts->pdata[from]);
		for (guint to = 0; to < hosts->len; to++)
			write_cell(matrix, from, to);
	}
	rt_html(page, "</tr></table></div><p class='note'>Each cell counts QPs. &#x2715; marks a "
		      "root cause, and ! a failure that followed from one.");
	if (g_hash_table_size(matrix->left_out))
		rt_html(page, " Not shown: %s.",
			rt_counted(g_hash_table_size(matrix->left_out), "more host").text);
	if (!page->reader->job->whole)
		rt_html(page, " In a job this large, healthy QPs are only sampled, so the counts "
			      "are too low.");
	fputs("</p></section>\n", page->out);
}

void rt_html_links(struct rt_page *page)
{
	g_autoptr(GPtrArray) failures = rt_all_failures(page->reader), hosts = g_ptr_array_new();
	g_autoptr(GHashTable) left_out = g_hash_table_new(NULL, NULL);
	struct matrix matrix = { .page = page, .hosts = hosts, .left_out = left_out };

	choose_hosts(&matrix, failures);
	fill(&matrix, failures);
	if (matrix.any)
		write_matrix(&matrix);
}
