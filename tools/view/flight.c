#include "tools/view/flight.h"

#define LARGEST_QUEUE (1 << 20)

uint64_t rt_flight_depth(const struct rt_flight *flight)
{
	return flight->requests ? flight->requests->len - flight->retired : 0;
}

void rt_flight_post(struct rt_flight *flight, const struct rt_ev_send_wr *wr, int64_t time)
{
	struct rt_in_flight request = { time, wr->wr_id, wr->length, wr->opcode,
					wr->send_flags & IBV_SEND_SIGNALED };

	if (!flight->requests)
		flight->requests = g_array_new(FALSE, FALSE, sizeof(request));
	if (flight->retired > flight->requests->len / 2) {
		g_array_remove_range(flight->requests, 0, flight->retired);
		flight->retired = 0;
	}
	g_array_append_val(flight->requests, request);
	if (request.signaled && flight->early) {
		/* With another wr_id, the early completion's own post was lost. */
		bool completed = flight->early > 1 || flight->early_wr_id == wr->wr_id;

		flight->early--;
		if (completed)
			flight->retired = flight->requests->len;
	}
	/* The queue cannot hold more, so a completion was lost or is not yet recorded. */
	if (rt_flight_depth(flight) > 2 * (uint64_t)(flight->capacity ?: LARGEST_QUEUE))
		flight->retired++;
}

const struct rt_in_flight *rt_flight_complete(struct rt_flight *flight, const struct rt_ev_wc *wc)
{
	/* A failed completion has no opcode, and can be an unsignaled request's. */
	bool failed = wc->status != IBV_WC_SUCCESS, any_signaled = false;

	if (!failed && wc->opcode & IBV_WC_RECV)
		return NULL;
	for (guint i = flight->retired; flight->requests && i < flight->requests->len; i++) {
		const struct rt_in_flight *request =
			&g_array_index(flight->requests, struct rt_in_flight, i);

		if (request->wr_id == wc->wr_id && (request->signaled || failed)) {
			flight->retired = i + 1;
			return request;
		}
		any_signaled |= request->signaled;
	}
	if (!failed && !any_signaled) {
		flight->early++;
		flight->early_wr_id = wc->wr_id;
	}
	return NULL;
}

void rt_flight_clear(struct rt_flight *flight)
{
	g_clear_pointer(&flight->requests, g_array_unref);
	*flight = (struct rt_flight){ .capacity = flight->capacity };
}
