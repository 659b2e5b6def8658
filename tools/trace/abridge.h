/* Babeltrace takes longer over LTTng's metadata than over most traces' events. This halves that. */
#ifndef RT_ABRIDGE_H
#define RT_ABRIDGE_H

#include <glib.h>

/* The same declarations, with each integer type of the events named once. The caller frees it. */
GString *rt_abridge_metadata(const char *text);

#endif
