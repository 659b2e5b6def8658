/*
 * The names that the output gives to objects: qp#3 is the third QP that a process made. A label
 * holds only the name, and where it began and ended. What an object is like comes from the
 * diagnosis model: a replay feeds a fresh instance of it, `now`, in which rt_find() gives the
 * object as it was at the current event.
 */
#pragma once

#include <glib.h>

#include "diagnosis/engine/words.h"
#include "tools/common/schema.h"

struct rt_label {
	const char *kind; /* "qp", "mr", ... */
	uint32_t number;
	uint64_t handle;
	uint64_t first_seq,
		destroyed_seq; /* a name outlives its object until the handle is reused */
	struct rt_stamp made; /* the outermost call that made it; RT_EV_NONE if that was not seen */
	bool made_by_library; /* that call was inside another */

	/* The same object in the judged job, where its peer is known, unless it was dropped. */
	const struct rt_qp *qp;
	const struct rt_id *id;

	void *data;		   /* for the command; freed with g_free() */
	struct rt_label *previous; /* had this handle, and its destruction is yet to be recorded */
};

struct rt_labels {
	struct rt_process *now; /* the model at this point of the replay */
	GHashTable *by_handle, *last_numbers, *judged_by_seq;
	struct rt_map qp_handles; /* by QP number and CQ, since each device numbers its own QPs */
	uint64_t pinned, pinned_regions;
};

void rt_labels_start(struct rt_labels *labels, const struct rt_process *judged);
void rt_labels_follow(struct rt_labels *labels, const struct rt_event *event);
/* Frees the model after the last event. Only by_handle and its labels remain. */
void rt_labels_finish(struct rt_labels *labels);
void rt_labels_release(struct rt_labels *labels);

/* These return NULL if there is no such object. */
struct rt_label *rt_label_at(const struct rt_labels *labels, uint64_t handle);
struct rt_label *rt_label_in(const struct rt_labels *labels, const struct rt_event *event,
			     const struct rt_field *field);
struct rt_label *rt_qp_in(const struct rt_labels *labels, const struct rt_event *event);
struct rt_label *rt_id_in(const struct rt_labels *labels, const struct rt_event *event);

/* 0 for NULL, and for a region that pins no host memory. */
uint64_t rt_pinned_by(const struct rt_mr *mr);
struct rt_text rt_label_text(const struct rt_label *label);
