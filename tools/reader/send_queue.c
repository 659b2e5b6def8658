#include "tools/reader/send_queue.h"

#define LARGEST_QUEUE (1 << 20)

uint64_t rt_send_queue_depth(const struct rt_send_queue *queue)
{
	return queue->requests ? queue->requests->len - queue->retired : 0;
}

void rt_send_queue_post(struct rt_send_queue *queue, const struct rt_ev_send_wr *wr, int64_t time)
{
	struct rt_in_flight request = { time, wr->wr_id, wr->length, wr->opcode,
					wr->send_flags & IBV_SEND_SIGNALED };

	if (!queue->requests)
		queue->requests = g_array_new(FALSE, FALSE, sizeof(request));
	if (queue->retired > queue->requests->len / 2) {
		g_array_remove_range(queue->requests, 0, queue->retired);
		queue->retired = 0;
	}
	g_array_append_val(queue->requests, request);
	if (request.signaled && queue->early) {
		/* If the wr_id differs, the early completion belongs to a post that was lost. */
		bool completed = queue->early > 1 || queue->early_wr_id == wr->wr_id;

		queue->early--;
		if (completed)
			queue->retired = queue->requests->len;
	}
	/* The queue cannot hold more, so a completion was lost or is not yet recorded. */
	if (rt_send_queue_depth(queue) > 2 * (uint64_t)(queue->capacity ?: LARGEST_QUEUE))
		queue->retired++;
}

const struct rt_in_flight *rt_send_queue_complete(struct rt_send_queue *queue,
						  const struct rt_ev_wc *wc)
{
	/* A failed completion has no opcode, and can be an unsignaled request's. */
	bool failed = wc->status != IBV_WC_SUCCESS, any_signaled = false;

	if (!failed && wc->opcode & IBV_WC_RECV)
		return NULL;
	for (guint i = queue->retired; queue->requests && i < queue->requests->len; i++) {
		const struct rt_in_flight *request =
			&g_array_index(queue->requests, struct rt_in_flight, i);

		if (request->wr_id == wc->wr_id && (request->signaled || failed)) {
			queue->retired = i + 1;
			return request;
		}
		any_signaled |= request->signaled;
	}
	if (!failed && !any_signaled) {
		queue->early++;
		queue->early_wr_id = wc->wr_id;
	}
	return NULL;
}

void rt_send_queue_clear(struct rt_send_queue *queue)
{
	g_clear_pointer(&queue->requests, g_array_unref);
	*queue = (struct rt_send_queue){ .capacity = queue->capacity };
}
