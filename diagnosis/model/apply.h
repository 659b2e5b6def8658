/* How the files of this folder change the model. Other folders only read it. */
#pragma once

#include "diagnosis/model/process.h"

void rt_stamp_once(struct rt_stamp *stamp, const struct rt_event *event);
void *rt_create(struct rt_process *process, enum rt_kind kind, uint64_t handle,
		const struct rt_object *owner, const struct rt_event *event);
void rt_destroy(struct rt_process *process, enum rt_kind kind, const struct rt_event *event);
void rt_mark_broken(struct rt_qp *qp, const struct rt_event *event);
/* Adds the QP's counts to the load of its CQs, or with a sign of -1 takes them out again. */
void rt_add_load(struct rt_process *process, const struct rt_qp *qp, int sign);

/* Each of these ignores the events that are not its own. */
void rt_apply_to_verbs(struct rt_process *process, const struct rt_event *event);
void rt_apply_to_cm(struct rt_process *process, const struct rt_event *event);
void rt_apply_to_queues(struct rt_process *process, const struct rt_event *event);
void rt_apply_to_waits(struct rt_process *process, const struct rt_event *event);
/* It comes first, as it compares a snapshot with the one before. */
void rt_apply_to_activity(struct rt_process *process, const struct rt_event *event);
void rt_release_activity(struct rt_activity_log *log);
/* It comes before the verbs, as it looks at a region that is about to go. */
void rt_apply_to_pace(struct rt_process *process, const struct rt_event *event);
void rt_release_pace(struct rt_pace *pace);
