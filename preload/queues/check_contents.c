/* The checks that look at a request's data. */
#include <stdlib.h>
#include <sys/param.h>

#include "preload/queues/checked.h"

#define COMPANY_SOUGHT 64 /* among this many requests behind one that has been filled */
#define LARGEST_FLUSH 8	  /* NCCL and others read a few bytes only to flush earlier writes */
#define CHANGES_OF_REAL_DATA 16

static struct rt_range range_of(const struct iovec *piece)
{
	return (struct rt_range){ RT_HANDLE(piece->iov_base),
				  RT_HANDLE(piece->iov_base) + piece->iov_len };
}

static uint64_t shared_bytes(struct rt_range a, struct rt_range b)
{
	return MIN(a.end, b.end) - MIN(MIN(a.end, b.end), MAX(a.start, b.start));
}

static bool share_bytes(const struct rt_checked *a, const struct rt_checked *b)
{
	for (uint32_t i = 0; i < a->piece_count; i++)
		for (uint32_t k = 0; k < b->piece_count; k++)
			if (shared_bytes(range_of(&a->pieces[i]), range_of(&b->pieces[k])))
				return true;
	return false;
}

/* With `runs_repeat`, the same contents twice in a row count as a repeat. */
static const struct rt_variety *add_to_variety(struct rt_checked_queue *queue, uint64_t digest,
					       bool runs_repeat)
{
	struct rt_variety *variety = queue->variety = queue->variety ?: calloc(1, sizeof(*variety));
	uint64_t *seen = variety ? &variety->seen[(digest >> 32) % RT_DIGESTS_KEPT] : NULL;

	if (!variety || !digest || (digest == variety->last && !runs_repeat))
		return variety;
	variety->repeats |= *seen == digest;
	variety->changes += variety->last && variety->changes < UINT32_MAX;
	variety->last = *seen = digest;
	return variety;
}

void rt_digest_source(struct rt_checked_queue *queue, struct rt_checked *checked)
{
	int opcode = checked->request.opcode;
	bool is_inline = checked->request.send_flags & IBV_SEND_INLINE;
	bool is_telling = (opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
			   opcode == IBV_WR_SEND_WITH_INV) &&
			  !(queue->variety && queue->variety->repeats);
	uint64_t digest =
		is_telling || !is_inline ? rt_digest(checked->pieces, checked->piece_count) : 0;
	const struct rt_variety *variety =
		is_telling && digest ? add_to_variety(queue, digest, true) : NULL;

	checked->digest = is_inline ? 0 : digest;
	if (variety && (variety->repeats || variety->changes == 1))
		rt_tell(queue,
			(struct rt_ev_check){ .kind = variety->repeats ? RT_CHECK_SENDS_REPEAT
								       : RT_CHECK_SENDS_VARY },
			NULL, NULL);
}

/* Benchmarks use one buffer for everything, and the adapter then changes it at any time. */
static bool is_also_filled(const struct rt_checked *checked, const struct rt_checked_queue *except)
{
	for (const struct rt_checked_queue *queue = rt_checked_queues; queue; queue = queue->next)
		for (uint64_t place = queue->head; queue != except && place < queue->tail; place++)
			if (rt_fills(&rt_checked_at(queue, place)->request) &&
			    share_bytes(checked, rt_checked_at(queue, place)))
				return true;
	return false;
}

/*
 * A program can learn that an unsignaled request has arrived from an answer on another QP, or from
 * one that is written into its memory. It may then use the buffer again.
 */
void rt_compare_sources(struct rt_checked_queue *queue, uint64_t end)
{
	for (; queue->compared < end; queue->compared++) {
		const struct rt_checked *checked = rt_checked_at(queue, queue->compared);
		bool is_signaled = checked->request.send_flags & IBV_SEND_SIGNALED;
		uint64_t now;

		if (!checked->digest ||
		    (!is_signaled && checked->receives_then != rt_checked_totals.receives))
			continue;
		now = rt_digest(checked->pieces, checked->piece_count);
		if (now && now != checked->digest && !is_also_filled(checked, NULL))
			rt_tell_of(queue,
				   (struct rt_ev_check){ .kind = RT_CHECK_CHANGED,
							 .certain = is_signaled ||
								    !rt_peers_can_write() },
				   checked, NULL);
	}
}

/* How many of the requests behind it share its bytes, and whether all of those that fill do. */
static uint64_t count_company(const struct rt_checked_queue *queue,
			      const struct rt_checked *checked, bool *all)
{
	uint64_t count = 0;

	*all = true;
	for (uint64_t place = queue->head + 1;
	     place < MIN(queue->tail, queue->head + COMPANY_SOUGHT); place++) {
		const struct rt_checked *other = rt_checked_at(queue, place);
		bool shares = rt_fills(&other->request) && share_bytes(checked, other);

		count += shares;
		*all &= shares || !rt_fills(&other->request);
	}
	return count;
}

/* Otherwise the program may have used the first one's data before the second's came. */
static bool were_filled_together(const struct rt_filled *first, const struct rt_filled *second)
{
	if (first->poll == second->poll)
		return true;
	return first->empty_polls_then == second->empty_polls_then &&
	       first->sends_then == second->sends_then &&
	       (first->bytes.start != second->bytes.start ||
		first->checked.digest == second->checked.digest);
}

/*
 * Several senders can each repeat one message, and a buffer that is read while they fill it is a
 * different mixture every time. So only a lone sender's variety counts.
 */
static bool receives_real_data(const struct rt_checked_queue *queue,
			       const struct rt_checked *checked)
{
	return queue->cq && !queue->is_datagram && queue->variety && !queue->variety->repeats &&
	       queue->variety->changes >= CHANGES_OF_REAL_DATA && !is_also_filled(checked, queue);
}

/* A benchmark fills the same bytes with the same data, on purpose. */
static bool lost_data(const struct rt_checked_queue *queue, const struct rt_filled *first,
		      const struct rt_filled *second)
{
	const struct rt_ev_request *a = &first->checked.request, *b = &second->checked.request;

	if (a->opcode == IBV_WR_RDMA_READ)
		return a->remote_addr - a->addr != b->remote_addr - b->addr;
	return first->bytes.start != second->bytes.start ||
	       receives_real_data(queue, &second->checked);
}

static bool follows(const struct rt_filled *earlier, const struct rt_filled *filled)
{
	return filled->checked.request.index < earlier->posted_then &&
	       shared_bytes(earlier->bytes, filled->bytes);
}

void rt_check_filled(struct rt_checked_queue *queue, const struct rt_checked *checked,
		     uint32_t length, const struct rt_tracked_cq *cq, uint64_t poll)
{
	struct rt_filled filled = { *checked, range_of(checked->pieces), queue->posted,
				    poll,     RT_READ(cq->empty_polls),	 rt_checked_totals.sends };
	bool is_read = checked->request.opcode == IBV_WR_RDMA_READ, all, has_company;
	const struct rt_filled *earlier = NULL;

	if (checked->request.num_sge != 1 || !checked->piece_count ||
	    (is_read && length <= LARGEST_FLUSH))
		return;
	filled.bytes.end = MIN(filled.bytes.end, filled.bytes.start + length);
	/* Programs let the headers of datagrams overlap, as they never read them. */
	if (queue->is_datagram)
		filled.bytes.start = MIN(filled.bytes.start + RT_GRH_BYTES, filled.bytes.end);
	has_company = count_company(queue, checked, &all);
	for (uint64_t i = 1; !earlier && i <= MIN(queue->filled_count, RT_FILLED_KEPT); i++)
		if (follows(&queue->filled[(queue->filled_count - i) % RT_FILLED_KEPT], &filled))
			earlier = &queue->filled[(queue->filled_count - i) % RT_FILLED_KEPT];
	if (!has_company && !earlier)
		return;
	filled.checked.digest = rt_digest(&(struct iovec){ (void *)filled.bytes.start,
							   filled.bytes.end - filled.bytes.start },
					  1);
	if (all && !is_read)
		add_to_variety(queue, filled.checked.digest, false);
	if (earlier && were_filled_together(earlier, &filled) &&
	    (!is_read || lost_data(queue, earlier, &filled)))
		rt_tell_of(
			queue,
			(struct rt_ev_check){ .kind = RT_CHECK_OVERLAP,
					      .amount = shared_bytes(earlier->bytes, filled.bytes),
					      .certain = lost_data(queue, earlier, &filled) },
			&earlier->checked, checked);
	queue->filled = queue->filled ?: calloc(RT_FILLED_KEPT, sizeof(*queue->filled));
	if (has_company && queue->filled)
		queue->filled[queue->filled_count++ % RT_FILLED_KEPT] = filled;
}
