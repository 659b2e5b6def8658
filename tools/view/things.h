/*
 * Names a process's objects while its events go by: qp#3 is the third QP that it made. Unlike the
 * model, this forgets what is destroyed, so that a long trace needs no more memory than a short.
 */
#ifndef RT_THINGS_H
#define RT_THINGS_H

#include <glib.h>

#include "diagnosis/words.h"
#include "tools/view/roles.h"

struct rt_thing {
	const char *kind; /* interned: "qp", "mr", ... */
	uint32_t number;
	uint64_t handle;
	struct rt_stamp made; /* its call is RT_EV_NONE if that was not seen */
	uint64_t first_seq, gone_seq;
	uint32_t depth; /* of the call that made it */
	uint32_t qp_num;
	uint64_t cqs[2]; /* a QP's, for sends and for receives */
	uint64_t pinned; /* bytes, for a memory region */

	/* Its counterparts in the model, where the loader kept them. */
	const struct rt_qp *qp; /* the current connection: a move to RESET starts another */
	const struct rt_id *id;

	void *data;		      /* the view's own; freed with g_free() */
	struct rt_thing *predecessor; /* had this handle, and its end is not yet recorded */
};

struct rt_things {
	GHashTable *by_handle, *by_qp_num, *last_numbers, *modelled;
	GQueue gone;
	uint64_t pinned, pinned_regions;
};

void rt_things_start(struct rt_things *things, const struct rt_process *model);
void rt_things_follow(struct rt_things *things, const struct rt_event *event);
void rt_things_release(struct rt_things *things);

/* The object that a field of the event names, or NULL. */
struct rt_thing *rt_thing_in(const struct rt_things *things, const struct rt_event *event,
			     const struct rt_field *field);
struct rt_thing *rt_thing_at(const struct rt_things *things, uint64_t handle);
/* The QP that the event is about, or NULL. A completion names it only by number. */
struct rt_thing *rt_qp_in(const struct rt_things *things, const struct rt_event *event);
struct rt_thing *rt_id_in(const struct rt_things *things, const struct rt_event *event);
struct rt_text rt_thing_name(const struct rt_thing *thing);

#endif
