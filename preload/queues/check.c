#include "preload/queues/checked.h"

#include <stdlib.h>

#include "preload/check/news.h"
#include "preload/runtime/config.h"
#include "preload/runtime/record.h"

#define FIRST_CAPACITY 8

struct rt_checked_queue *rt_checked_queues;
struct rt_checked_totals rt_checked_totals;

static void begin_checking(struct rt_ring *ring, struct rt_checked_queue fresh)
{
	struct rt_checked_queue *queue;

	if (!rt_config.check || !ring->depth || !rt_lock_checker())
		return;
	queue = malloc(sizeof(*queue));
	ring->stacks = calloc(rt_ring_reach(ring), sizeof(*ring->stacks));
	if (queue && ring->stacks) {
		*queue = fresh;
		queue->depth = ring->depth;
		queue->next = rt_checked_queues;
		if (queue->next)
			queue->next->previous = queue;
		ring->checked = rt_checked_queues = queue;
	} else {
		free(queue);
		rt_note_out_of_memory();
	}
	rt_unlock_checker();
}

void rt_begin_checking_qp(struct rt_tracked_qp *qp)
{
	struct rt_checked_queue queue = { .handle = qp->made.qp,
					  .context = qp->made.context,
					  .pd = qp->made.pd,
					  .kind = RT_QUEUE_RECV,
					  .is_datagram = qp->made.qp_type == IBV_QPT_UD,
					  .cq = rt_tracked_cq(qp->made.recv_cq) };

	begin_checking(&qp->recv, queue);
	queue.kind = RT_QUEUE_SEND;
	queue.cq = rt_tracked_cq(qp->made.send_cq);
	queue.is_lost = qp->transport == RT_TRANSPORT_SRD; /* it completes out of order */
	begin_checking(&qp->send, queue);
}

void rt_begin_checking_srq(struct rt_tracked_srq *srq, const struct ibv_srq *handle)
{
	begin_checking(&srq->recv, (struct rt_checked_queue){ .handle = RT_HANDLE(handle),
							      .context = RT_HANDLE(handle->context),
							      .pd = RT_HANDLE(handle->pd),
							      .kind = RT_QUEUE_SRQ });
}

static void add_due(struct rt_checked_queue *queue, int64_t change)
{
	queue->due += change;
	if (queue->cq)
		queue->cq->due += change;
}

static void drop_requests(struct rt_checked_queue *queue, bool is_lost)
{
	if (!queue)
		return;
	add_due(queue, -queue->due);
	queue->head = queue->accepted = queue->compared = queue->tail;
	queue->unsignaled = queue->filled_count = 0;
	queue->is_lost = is_lost;
}

void rt_restart_checking(struct rt_ring *ring)
{
	if (!ring->checked || !rt_lock_checker())
		return;
	drop_requests(ring->checked, false);
	rt_unlock_checker();
}

void rt_end_checking(struct rt_ring *ring)
{
	struct rt_checked_queue *queue = ring->checked;

	if (!queue || !rt_lock_checker())
		return;
	drop_requests(queue, true);
	*(queue->previous ? &queue->previous->next : &rt_checked_queues) = queue->next;
	if (queue->next)
		queue->next->previous = queue->previous;
	ring->checked = NULL;
	free(queue->requests);
	free(queue->filled);
	free(queue->variety);
	free(queue);
	rt_unlock_checker();
}

void rt_forget_checked_queues(void)
{
	rt_checked_queues = NULL;
}

/* Returns NULL if there is no room. Beyond twice its depth, a queue's completions are not seen. */
static struct rt_checked *add_request(struct rt_checked_queue *queue)
{
	uint64_t count = queue->tail - queue->head,
		 capacity = 2 * queue->capacity ?: FIRST_CAPACITY;
	struct rt_checked *larger;

	if (count == queue->capacity) {
		larger = count < 2ULL * queue->depth + RT_CHAIN_PAST_DEPTH
				 ? reallocarray(NULL, capacity, sizeof(*larger))
				 : NULL;
		if (!larger)
			return NULL;
		for (uint64_t place = queue->head; place < queue->tail; place++)
			larger[place & (capacity - 1)] = *rt_checked_at(queue, place);
		free(queue->requests);
		queue->requests = larger;
		queue->capacity = capacity;
	}
	return rt_checked_at(queue, queue->tail++);
}

static bool allows(const struct rt_checked_queue *queue, const struct rt_region *region,
		   const struct rt_ev_request *request, const struct ibv_sge *sge)
{
	const struct rt_ev_reg_mr *made = &region->made;

	return made->pd == queue->pd && sge->addr >= made->iova && sge->length <= made->length &&
	       sge->addr - made->iova <= made->length - sge->length &&
	       (!rt_fills(request) || made->access & IBV_ACCESS_LOCAL_WRITE);
}

/* The rules decide whether a buffer that fails here is wrong: they know of more kinds of key. */
static void check_buffer(struct rt_checked_queue *queue, const struct rt_posted *posted,
			 const struct ibv_sge *sge, struct rt_checked *checked)
{
	const struct rt_region *region = rt_region_with_key(queue->context, sge->lkey);
	uint64_t address = region ? rt_address_in(region, sge->addr) : 0, gone;

	if (!region || !allows(queue, region, &posted->request, sge))
		rt_tell(queue, (struct rt_ev_check){ .kind = RT_CHECK_BAD_BUFFER }, posted, NULL);
	if (!region || !region->is_pinned || address - region->made.addr >= region->made.length)
		return;
	gone = rt_first_gone(region, (struct rt_range){ address, address + sge->length });
	if (gone)
		rt_tell(queue,
			(struct rt_ev_check){
				.kind = RT_CHECK_STALE, .amount = gone, .limit = sge->lkey },
			posted, NULL);
	else if (checked->piece_count < RT_DIGESTED_PIECES)
		checked->pieces[checked->piece_count++] =
			(struct iovec){ (void *)address, sge->length };
}

static void check_request(struct rt_checked_queue *queue, const struct rt_posted *posted)
{
	const struct rt_ev_request *request = &posted->request;
	struct ibv_sge only = { request->addr, (uint32_t)request->length, request->lkey };
	bool is_inline = request->send_flags & IBV_SEND_INLINE && !rt_fills(request);
	struct rt_checked spare, *checked = queue->is_lost ? NULL : add_request(queue);

	if (!checked && !queue->is_lost)
		drop_requests(queue, true);
	checked = checked ?: &spare;
	*checked = (struct rt_checked){ .request = *request,
					.site = posted->site,
					.receives_then = rt_checked_totals.receives };
	for (uint32_t i = 0; i < (posted->sge_count ?: request->num_sge == 1); i++) {
		const struct ibv_sge *sge = posted->sge_count ? &posted->sges[i] : &only;

		if (is_inline && checked->piece_count < RT_DIGESTED_PIECES)
			checked->pieces[checked->piece_count++] =
				(struct iovec){ (void *)sge->addr, sge->length };
		else if (!is_inline && sge->length)
			check_buffer(queue, posted, sge, checked);
	}
	if (queue->kind != RT_QUEUE_SEND)
		return;
	rt_checked_totals.sends++;
	if (request->rkey && !queue->is_datagram)
		rt_note_access(queue, checked);
	if (!rt_fills(request) && !queue->is_lost)
		rt_digest_source(queue, checked);
}

void rt_check_post(struct rt_ring *ring, uint64_t first, uint32_t stack)
{
	struct rt_posted posted;

	if (!rt_lock_checker())
		return;
	for (uint64_t i = first; i < ring->posted; i++) {
		RT_WRITE(ring->stacks[i % rt_ring_reach(ring)], stack);
		if (rt_read_request(&ring->source, i, &posted))
			check_request(ring->checked, &posted);
	}
	ring->checked->posted = ring->posted;
	rt_unlock_checker();
}

static bool is_signaled(const struct rt_checked *checked)
{
	return checked->request.opcode == RT_WR_RECV ||
	       checked->request.send_flags & IBV_SEND_SIGNALED;
}

/* Counts the requests before this place, which the provider is known to have taken. */
static void accept_up_to(struct rt_checked_queue *queue, uint64_t end)
{
	for (; queue->accepted < end; queue->accepted++) {
		const struct rt_checked *checked = rt_checked_at(queue, queue->accepted);
		const struct rt_tracked_cq *cq = queue->cq;
		int64_t room = cq && cq->made.cq ? ((const struct ibv_cq *)cq->entry.key)->cqe : 0;

		queue->unsignaled = is_signaled(checked) ? 0 : queue->unsignaled + 1;
		add_due(queue, is_signaled(checked));
		if (queue->unsignaled == queue->depth + 1ULL)
			rt_tell_of(queue,
				   (struct rt_ev_check){ .kind = RT_CHECK_UNSIGNALED,
							 .amount = queue->unsignaled,
							 .limit = queue->depth,
							 .certain = true },
				   checked, NULL);
		if (room && is_signaled(checked) && cq->due == room + 1 &&
		    !RT_READ(cq->anonymous) && !cq->direct)
			rt_tell_of(queue,
				   (struct rt_ev_check){ .kind = RT_CHECK_CQ_SIZE,
							 .amount = cq->due,
							 .limit = room,
							 .certain = true },
				   checked, NULL);
	}
}

void rt_check_accepted(struct rt_ring *ring)
{
	struct rt_checked_queue *queue = ring->checked;

	if (!rt_lock_checker())
		return;
	while (queue->tail > queue->accepted &&
	       rt_checked_at(queue, queue->tail - 1)->request.index >= ring->posted)
		queue->tail--;
	if (queue->compared > queue->tail)
		queue->compared = queue->tail;
	queue->posted = ring->posted;
	accept_up_to(queue, queue->tail);
	rt_unlock_checker();
}

/* An SRQ's receives can be taken in any order, so the one that completed is moved to the front. */
static uint64_t place_of_completion(struct rt_checked_queue *queue, uint64_t wr_id)
{
	uint64_t place = queue->head;

	while (place < queue->tail &&
	       (queue->kind == RT_QUEUE_SRQ ? rt_checked_at(queue, place)->request.wr_id != wr_id
					    : !is_signaled(rt_checked_at(queue, place))))
		place++;
	if (place == queue->tail || rt_checked_at(queue, place)->request.wr_id != wr_id)
		return queue->tail;
	if (queue->kind == RT_QUEUE_SRQ && place != queue->head) {
		struct rt_checked found = *rt_checked_at(queue, place);

		*rt_checked_at(queue, place) = *rt_checked_at(queue, queue->head);
		*rt_checked_at(queue, place = queue->head) = found;
	}
	return place;
}

static void retire(struct rt_checked_queue *queue, const struct rt_tracked_cq *cq,
		   const struct ibv_wc *wc, uint64_t poll)
{
	uint64_t place;

	if (!queue || queue->is_lost)
		return;
	place = place_of_completion(queue, wc->wr_id);
	if (place == queue->tail) {
		drop_requests(queue, true);
		return;
	}
	accept_up_to(queue, place + 1); /* its poster may not be back from the provider yet */
	if (queue->kind == RT_QUEUE_SEND)
		rt_compare_sources(queue, place + 1);
	for (; queue->head <= place; queue->head++) {
		const struct rt_checked *checked = rt_checked_at(queue, queue->head);

		if (checked->request.opcode == IBV_WR_RDMA_READ)
			rt_check_filled(queue, checked, checked->request.length, cq, poll);
		else if (wc->opcode == IBV_WC_RECV)
			rt_check_filled(queue, checked, wc->byte_len, cq, poll);
	}
	add_due(queue, -1);
}

void rt_check_completion(const struct rt_tracked_cq *cq, const struct rt_tracked_qp *qp,
			 const struct ibv_wc *wc, bool begins_poll)
{
	static RT_THREAD_LOCAL uint64_t poll;
	static uint64_t polls;
	const struct rt_tracked_srq *srq = rt_table_find(&rt_srqs, (void *)qp->made.srq, 0);
	struct rt_checked_queue *receives = srq ? srq->recv.checked : qp->recv.checked;

	if (!rt_lock_checker())
		return;
	poll = begins_poll ? ++polls : poll;
	if (wc->status != IBV_WC_SUCCESS) {
		drop_requests(qp->send.checked, true);
		drop_requests(receives, true);
	} else if (rt_is_receive(wc->opcode)) {
		/* This can be an answer, which shows the program that its requests have arrived. */
		if (qp->send.checked)
			rt_compare_sources(qp->send.checked, qp->send.checked->tail);
		if (receives)
			receives->is_datagram |= qp->made.qp_type == IBV_QPT_UD;
		rt_checked_totals.receives++;
		retire(receives, cq, wc, poll);
	} else {
		retire(qp->send.checked, cq, wc, poll);
	}
	rt_unlock_checker();
}
