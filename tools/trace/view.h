/*
 * Babeltrace reads a whole folder or nothing. A view is a private temporary folder that shows it
 * only sound packets of wanted streams: links to whole files, and mended copies of the others.
 */
#ifndef RT_VIEW_H
#define RT_VIEW_H

#include "tools/trace/survey.h"

struct rt_view;

/* Returns NULL with errno. */
struct rt_view *rt_view_new(const struct rt_survey *survey);
/* Shows the stream, from its packet at this position. Returns false with errno. */
bool rt_view_add(struct rt_view *view, const struct rt_stream *stream, uint64_t first_packet);
/* Shows a file unchecked. */
bool rt_view_link(struct rt_view *view, const char *name);
const char *rt_view_folder(const struct rt_view *view);
void rt_view_remove(struct rt_view *view);

#endif
