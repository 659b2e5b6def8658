/* An event with its fields decoded, for people and as JSON. */
#pragma once

#include "tools/reader/reader.h"

/*
 * "qp#1, attr_mask=IBV_QP_STATE, qp_state=IBV_QPS_RTS": all but the object that a call made.
 * `only` is NULL, or lists the fields that are wanted.
 */
void rt_append_arguments(GString *out, const struct rt_traced_process *process,
			 const struct rt_event *event, const char *const *only);
/* The short form, for a diagram: "ibv_modify_qp to RTR", and the few arguments that matter. */
struct rt_text rt_event_title(const struct rt_event *event);
void rt_append_key_arguments(GString *out, const struct rt_traced_process *process,
			     const struct rt_event *event);
/* "0", "qp#1" or "-1 ENODEV (No such device)" */
struct rt_text rt_result_text(const struct rt_traced_process *process,
			      const struct rt_event *event);
json_object *rt_json_arguments(const struct rt_traced_process *process,
			       const struct rt_event *event);
/* Where the call was made or the request posted, or NULL. */
const char *rt_event_site(struct rt_traced_process *process, const struct rt_event *event);
/* The thread that the event is about. The tracer's thread records `blocked` for another. */
uint32_t rt_thread_of(const struct rt_event *event);
/* True for a failed call, even a routine one, and for an event that reports a failure. */
bool rt_shows_failure(const struct rt_event *event);
/* "198.51.100.1:7174" or "[fe80::1]:7174" */
struct rt_text rt_address_text(const struct rt_address *address);
