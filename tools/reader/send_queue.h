/* The requests that are outstanding on a send queue, from the `full` level's events. */
#pragma once

#include <glib.h>

#include "tracepoints/event.h"

struct rt_in_flight {
	int64_t posted;
	uint64_t wr_id, length;
	int32_t opcode;
	bool signaled;
};

struct rt_send_queue {
	GArray *requests;
	guint retired;
	uint32_t capacity; /* the queue's size, or 0 if it is not known */

	/* A post is recorded when it returns, so another thread can record its completion first. */
	uint64_t early, early_wr_id;
};

void rt_send_queue_post(struct rt_send_queue *queue, const struct rt_ev_send_wr *wr, int64_t time);
/*
 * Retires the request that completed, and the unsignaled ones before it. Returns it, until the next
 * post, or NULL if the completion is a receive's or its post was not seen.
 */
const struct rt_in_flight *rt_send_queue_complete(struct rt_send_queue *queue,
						  const struct rt_ev_wc *wc);
uint64_t rt_send_queue_depth(const struct rt_send_queue *queue);
/* Forgets the requests. */
void rt_send_queue_clear(struct rt_send_queue *queue);
