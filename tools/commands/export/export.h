/* `rdmatrace export`: Chrome's Trace Event Format, which Perfetto reads in any order. */
#pragma once

#include "tools/render/event.h"

struct rt_export {
	struct rt_reader reader;
	FILE *out;
	uint64_t written, last_id;
	GHashTable *qp_tracks; /* from the model's QP */
};

/* Process ids repeat between hosts, so a process is numbered by its place. NULL is the job. */
struct rt_track {
	const struct rt_traced_process *process;
	uint32_t tid;
};

/* writer.c. Make an entry, add to it, and write it, which frees it. */
json_object *rt_timeline_entry(const char *phase, const char *category, const char *name,
			       struct rt_track track, int64_t time);
json_object *rt_timeline_slice(const char *category, const char *name, struct rt_track track,
			       int64_t begin, int64_t end);
json_object *rt_timeline_instant(const char *category, const char *name, struct rt_track track,
				 int64_t time);
/* Takes the arguments, which can be NULL. */
void rt_timeline_write(struct rt_export *export, json_object *entry, json_object *arguments);
void rt_timeline_name_process(struct rt_export *export, const struct rt_traced_process *process,
			      const char *name);
void rt_timeline_name_track(struct rt_export *export, struct rt_track track, const char *name);
/* True if the span touches the times that were asked for. */
bool rt_timeline_wants(const struct rt_export *export, int64_t begin, int64_t end);

/* tracks.c */
bool rt_export_tracks(struct rt_export *export);

/* counters.c. The first moves `before` on. */
void rt_export_totals(struct rt_export *export, const struct rt_traced_process *process,
		      struct rt_ev_throughput *before, const struct rt_ev_throughput *now,
		      int64_t time);
void rt_export_counter(struct rt_export *export, const struct rt_traced_process *process,
		       const struct rt_ev_counter *counter, int64_t time);

/* marks.c. These come after the tracks. */
void rt_export_arrows(struct rt_export *export);
void rt_export_findings(struct rt_export *export);
