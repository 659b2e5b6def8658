/* The page, its verdict and its findings. */
#include "tools/render/html/page.h"

static const char style[] = {
#include "report_style.inc"
#include "diagnosis/engine/stack.h"
	0
};

void rt_html(struct rt_page *page, const char *format, ...)
{
	g_autofree char *markup = NULL, *safe = NULL;
	va_list args;

	va_start(args, format);
	markup = g_markup_vprintf_escaped(format, args);
	va_end(args);
	safe = rt_safe_copy(markup);
	fputs(safe, page->out);
}

static const char *severity_of(const struct rt_failure *failure)
{
	return rt_constant_name(rt_severity_names, failure->finding.severity);
}

static void write_part(struct rt_page *page, const char *label, char *const *lines, size_t count)
{
	if (!count || !lines[0])
		return;
	rt_html(page, "<dt>%s</dt>", label);
	for (size_t i = 0; i < count; i++)
		rt_html(page, "<dd>%s</dd>", lines[i] ?: "");
}

/* Causes begin in lower case. This capitalises one, unless it begins with an identifier. */
static void write_sentence(struct rt_page *page, const char *text)
{
	bool starts_with_name = text[strspn(text, "abcdefghijklmnopqrstuvwxyz-")] != ' ';

	if (*text)
		rt_html(page, "%c%s", starts_with_name ? *text : g_ascii_toupper(*text), text + 1);
}

static void write_finding(struct rt_page *page, guint index)
{
	const struct rt_failure *failure = page->findings->pdata[index];
	const struct rt_finding *finding = &failure->finding;
	rt_lines stacks = rt_stack_lines(finding);

	rt_html(page,
		"<section class='finding %s' id='finding-%u'><h2><span class='badge'>%s</span> %s "
		"<code>%s</code></h2><dl>",
		severity_of(failure), index + 1, severity_of(failure), finding->summary ?: "",
		rt_causes[finding->id].id);
	write_part(page, "Where", &finding->where, 1);
	rt_html(page, "<dt>Cause</dt><dd><b>%s</b> <span class='confidence'>%s</span></dd>",
		finding->cause ?: "", rt_constant_name(rt_confidence_names, finding->confidence));
	write_part(page, "Evidence", finding->evidence.item, finding->evidence.count);
	write_part(page, "Candidates", finding->alternatives.item, finding->alternatives.count);
	write_part(page, "Fix", &finding->fix, 1);
	write_part(page, "Then", finding->consequences.item, finding->consequences.count);
	write_part(page, "Stack", stacks.item, stacks.count);
	rt_free_lines(&stacks);
	if (failure->count > 1)
		rt_html(page, "<dt>Count</dt><dd>%u</dd>", failure->count);
	rt_html(page, "</dl>");
	rt_html_waits(page, failure);
	rt_html_region(page, failure);
	if (failure->event.type != RT_EV_throughput)
		rt_html_sequence(page, index);
	fputs("</section>\n", page->out);
}

static void write_verdict(struct rt_page *page, bool with_info)
{
	const struct rt_job *job = page->reader->job;
	const struct rt_failure *worst = page->findings->len ? page->findings->pdata[0] : NULL;
	bool failed = worst && worst->finding.severity == RT_ERROR;

	rt_html(page, "<header class='%s'><p>rdmatrace: %s</p><h1>",
		failed	? "error"
		: worst ? severity_of(worst)
			: "healthy",
		rt_headline(job, with_info).text);
	/* A guess must not read as the verdict. */
	if (failed && worst->finding.confidence == RT_LIKELY)
		rt_html(page, "Likely cause: %s", worst->finding.cause ?: "");
	else if (failed && worst->finding.confidence == RT_CONFIRMED)
		write_sentence(page, worst->finding.cause ?: "");
	else if (failed)
		write_sentence(page, worst->finding.summary ?: "");
	else
		write_sentence(page, rt_no_errors_text(job).text);
	rt_html(page, "</h1>");
	if (page->findings->len > 1) {
		rt_html(page, "<ol>");
		for (guint i = 0; i < page->findings->len; i++) {
			const struct rt_failure *failure = page->findings->pdata[i];

			rt_html(page, "<li><a href='#finding-%u'>%s: %s</a> <code>%s</code></li>",
				i + 1, severity_of(failure), failure->finding.summary ?: "",
				rt_causes[failure->finding.id].id);
		}
		rt_html(page, "</ol>");
	}
	fputs("</header>\n", page->out);
}

static void write_gaps(struct rt_page *page)
{
	const rt_lines *gaps = &page->reader->job->gaps;

	if (!gaps->count)
		return;
	rt_html(page, "<section id='gaps'><h2>Gaps in the traces</h2><ul>");
	for (size_t i = 0; i < gaps->count; i++)
		rt_html(page, "<li>%s</li>", gaps->item[i] ?: "");
	fputs("</ul></section>\n", page->out);
}

static void write_page(struct rt_page *page, bool with_info)
{
	rt_html(page,
		"<!DOCTYPE html><html lang='en'><head><meta charset='utf-8'><meta name='viewport' "
		"content='width=device-width, initial-scale=1'><meta "
		"http-equiv='Content-Security-Policy' content=\"default-src 'none'; style-src "
		"'unsafe-inline'\"><title>rdmatrace: %s</title>",
		rt_headline(page->reader->job, with_info).text);
	fprintf(page->out, "\n<style>\n%s</style></head><body>\n", style);
	write_verdict(page, with_info);
	for (guint i = 0; i < page->findings->len; i++)
		write_finding(page, i);
	write_gaps(page);
	rt_html_plots(page);
	rt_html_links(page);
	rt_html_hosts(page);
	rt_html_processes(page);
	fputs("<footer>Made by rdmatrace " RT_VERSION ".</footer></body></html>\n", page->out);
}

bool rt_write_html(struct rt_reader *reader, const char *path, bool with_info)
{
	struct rt_page page = { .reader = reader, .findings = g_ptr_array_new() };
	const struct rt_job *job = reader->job;
	bool written;

	for (size_t i = 0; i < job->findings.count; i++)
		if (with_info || job->findings.item[i]->finding.severity != RT_INFO)
			g_ptr_array_add(page.findings, job->findings.item[i]);
	written = rt_gather_sequences(&page) && (page.out = rt_create_output(path));
	if (written) {
		write_page(&page, with_info);
		written = rt_close_output(page.out, path);
	}
	g_clear_pointer(&page.sequences, g_ptr_array_unref);
	g_ptr_array_unref(page.findings);
	return written;
}
