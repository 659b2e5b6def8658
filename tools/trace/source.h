/*
 * A Babeltrace graph over one CTF folder, read a stream at a time. It has no muxer, with which an
 * error in one stream would end them all, and every message would cost a scan of every stream.
 */
#ifndef RT_SOURCE_H
#define RT_SOURCE_H

#include <babeltrace2/babeltrace.h>
#include <glib.h>
#include <stdbool.h>

struct rt_source;

/* Returns NULL with *error. */
struct rt_source *rt_source_open(const char *folder, char **error);
guint rt_source_stream_count(const struct rt_source *source);
/* The message lasts until the stream's next. Returns NULL at its end, which may be a failure. */
const bt_message *rt_source_next(struct rt_source *source, guint stream, bool *failed);
void rt_source_close(struct rt_source *source);

#endif
