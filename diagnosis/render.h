/* A finding as text, the same live and in the report. */
#ifndef RT_RENDER_H
#define RT_RENDER_H

#include "diagnosis/finding.h"

/* The caller frees the result, which is NULL when out of memory. */
char *rt_render(const struct rt_finding *finding, const char *prefix, bool colour);

/* Replaces control characters, which names from a trace must not send to a terminal. */
char *rt_make_printable(char *text);

#endif
