/* The HTML report: one file, with no script and nothing to fetch. */
#ifndef RT_HTML_H
#define RT_HTML_H

#include "tools/report/report.h"
#include "tools/view/describe.h"

struct rt_page {
	struct rt_view view;
	FILE *out;
	GPtrArray *findings;  /* those that are shown */
	GPtrArray *sequences; /* for the first of them */
};

/* The format is markup. Its arguments are escaped, so anything from a trace must be one. */
RT_PRINTF(2) void rt_html(struct rt_page *page, const char *format, ...);

/* html_sequence.c. One pass over the traces gathers every diagram's events. */
bool rt_gather_sequences(struct rt_page *page);
void rt_html_sequence(struct rt_page *page, guint finding);

/* html_region.c. Draws nothing unless one request was checked against one region. */
void rt_html_region(struct rt_page *page, const struct rt_failure *failure);

/* html_links.c */
void rt_html_links(struct rt_page *page);

/* html_hosts.c */
void rt_html_hosts(struct rt_page *page);
void rt_html_processes(struct rt_page *page);

#endif
