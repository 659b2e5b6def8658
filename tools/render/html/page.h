/* The HTML report: one file, with no script and nothing to fetch. */
#pragma once

#include "tools/render/event.h"
#include "tools/render/report.h"

struct rt_page {
	struct rt_reader *reader;
	FILE *out;
	GPtrArray *findings;  /* those that are shown */
	GPtrArray *sequences; /* for the first of them */
};

/* Returns false after saying what is wrong. */
bool rt_write_html(struct rt_reader *reader, const char *path, bool with_info);

/* The format is markup. Its arguments are escaped, so anything from a trace must be one. */
RT_PRINTF(2) void rt_html(struct rt_page *page, const char *format, ...);

/* sequence.c. One pass over the traces gathers every diagram's events. */
bool rt_gather_sequences(struct rt_page *page);
void rt_html_sequence(struct rt_page *page, guint finding);

/* region.c. Draws nothing unless one request was checked against one region. */
void rt_html_region(struct rt_page *page, const struct rt_failure *failure);

/* waits.c. Draws nothing unless the finding ends a chain of waits. */
void rt_html_waits(struct rt_page *page, const struct rt_failure *root);

/* plots.c. Draws nothing for a run of less than a second. */
void rt_html_plots(struct rt_page *page);

/* links.c */
void rt_html_links(struct rt_page *page);

/* hosts.c */
void rt_html_hosts(struct rt_page *page);
void rt_html_processes(struct rt_page *page);
