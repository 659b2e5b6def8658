/* Reads the doorbell record and the send queue of a QP that the program drives itself. */
#include "preload/queues/direct.h"

#include <endian.h>
#include <stdlib.h>
#include <sys/uio.h>

#include "base/syscall.h"
#include "preload/runtime/record.h"

#define BLOCKS_AT_ONCE 256

/*
 * The kernel does the copying, so memory that has been unmapped, or that is a GPU's, gives an error
 * and is not touched.
 */
bool rt_read_ring(struct rt_memory_ring *ring, uint64_t first, uint32_t count, void *out)
{
	uint64_t start, before_end, size = ring->entry_size;
	struct iovec to = { out, count * size }, from[2];

	if (!ring->address || (ring->registered && !*ring->registered)) {
		ring->address = 0;
		return false;
	}
	start = first % ring->entries;
	before_end = ring->entries - start < count ? ring->entries - start : count;
	from[0] = (struct iovec){ (void *)(ring->address + start * size), before_end * size };
	from[1] = (struct iovec){ (void *)ring->address, (count - before_end) * size };
	if (RT_SYSCALL(process_vm_readv, RT_SYSCALL(gettid, 0), (long)&to, 1, (long)from, 2) ==
	    (long)to.iov_len)
		return true;
	ring->address = 0;
	rt_note_blind_spot(RT_BLIND_DIRECT_QUEUES, "");
	return false;
}

static const struct rt_direct_qp *of_sends(const struct rt_source *source)
{
	return (const void *)((const char *)source - offsetof(struct rt_direct_qp, sends));
}

/* Each count is a lower bound by itself, so a completion also proves a post. */
static struct rt_queue_counts at_least_completed(struct rt_queue_counts counts)
{
	struct rt_progress *progress = &counts.progress;

	if (progress->signaled < progress->completed)
		progress->signaled = progress->completed;
	if (progress->posted < progress->signaled)
		progress->posted = progress->signaled;
	counts.oldest = counts.retired = progress->posted;
	return counts;
}

static struct rt_queue_counts count_sends(const struct rt_source *source)
{
	return at_least_completed(of_sends(source)->seen.sends);
}

static struct rt_queue_counts count_receives(const struct rt_source *source)
{
	struct rt_queue_counts counts = of_sends(source - 1)->seen.receives;

	/* Receives that are posted to an SRQ are not the QP's. */
	return of_sends(source - 1)->qp->made.srq ? counts : at_least_completed(counts);
}

static struct rt_progress send_progress(const struct rt_source *source)
{
	return count_sends(source).progress;
}

static struct rt_progress receive_progress(const struct rt_source *source)
{
	return count_receives(source).progress;
}

/* The program may have reused the place of any other request, so only the copy is given out. */
static bool read_send(const struct rt_source *source, uint64_t index, struct rt_posted *out)
{
	*out = of_sends(source)->seen.guilty;
	return of_sends(source)->seen.has_guilty && out->request.index == index;
}

static bool read_receive(const struct rt_source *source, uint64_t index, struct rt_posted *out)
{
	(void)source, (void)index, (void)out;
	return false;
}

void rt_read_qp_directly(struct rt_tracked_qp *qp, struct rt_memory_ring ring,
			 struct rt_memory_ring doorbell)
{
	static const struct rt_source_ops send_ops = { send_progress, count_sends, read_send };
	static const struct rt_source_ops receive_ops = { receive_progress, count_receives,
							  read_receive };
	const struct rt_tracked_context *context = rt_context_of(qp->entry.key);
	bool addressed = qp->made.qp_type == IBV_QPT_UD || qp->transport == RT_TRANSPORT_DCI;

	qp->inexact = true;
	if (qp->direct || !context)
		return;
	/* A QP that also posts through verbs keeps the tracer's ring, which has more detail. */
	if (RT_READ(qp->send.posted) || !(qp->direct = malloc(sizeof(*qp->direct)))) {
		rt_note_blind_spot(RT_BLIND_DIRECT_QUEUES, "");
		return;
	}
	*qp->direct =
		(struct rt_direct_qp){ .sends.ops = &send_ops,
				       .receives.ops = &receive_ops,
				       .qp = qp,
				       .ring = ring,
				       .doorbell = doorbell,
				       .addressing = !addressed	     ? RT_MLX5_CONNECTED
						     : context->roce ? RT_MLX5_BY_GID
								     : RT_MLX5_BY_LID_OR_GID };
	qp->sends = &qp->direct->sends;
	qp->receives = &qp->direct->receives;
	RT_RECORD(direct_queue, qp->made.qp);
	if (ring.entries && (!ring.address || !doorbell.address))
		rt_note_blind_spot(RT_BLIND_DIRECT_QUEUES, "");
}

static void count_request(struct rt_queue_counts *counts, const struct rt_ev_request *request)
{
	bool signaled = request->send_flags & IBV_SEND_SIGNALED;

	counts->progress.posted++;
	counts->progress.signaled += signaled;
	counts->bytes += request->length;
	counts->opcodes |= 1U << request->opcode;
}

/* Counts the requests in the blocks before `end`, as far back as the ring still has them. */
static void count_posts(struct rt_direct_qp *direct, uint16_t end)
{
	static char blocks[BLOCKS_AT_ONCE + RT_MLX5_LARGEST_WQE_BLOCKS][RT_MLX5_BLOCK_SIZE]
		__attribute__((aligned(8)));
	uint32_t most =
		direct->ring.entries < BLOCKS_AT_ONCE ? direct->ring.entries : BLOCKS_AT_ONCE;
	uint32_t all = (uint16_t)(end - direct->seen.send_doorbell),
		 count = all < most ? all : most;
	uint16_t first = end - count;
	struct rt_mlx5_wqe wqe;

	direct->seen.send_doorbell = end;
	if (!count || !rt_read_ring(&direct->ring, first, count, blocks))
		return;
	direct->seen.sends.progress.posted += (all - count) / RT_MLX5_LARGEST_WQE_BLOCKS;
	for (uint32_t i = 0; i < count;) {
		bool found = rt_mlx5_read_wqe(blocks[i], first + i, direct->qp->entry.number,
					      direct->addressing, &wqe) &&
			     i + wqe.blocks <= count;

		if (found && wqe.is_request)
			count_request(&direct->seen.sends, &wqe.request);
		i += found ? wqe.blocks : 1;
	}
}

/* The record has two counters, of receives and of send blocks. Each counts modulo 65,536. */
void rt_look_at_doorbells(struct rt_direct_qp *direct)
{
	struct rt_direct_counts *seen = &direct->seen;
	const struct rt_tracked_cq *cq = rt_tracked_cq(direct->qp->made.send_cq);
	uint32_t record[2] = { 0 };

	if (!rt_read_ring(&direct->doorbell, 0, 1, record))
		return;
	/* After a reset, a record can keep its old values until the program posts again. */
	if (direct->stale[0] != record[0] + 1ULL && direct->qp->made.max_recv_wr &&
	    !direct->qp->made.srq) {
		direct->stale[0] = 0;
		seen->receives.progress.posted +=
			(uint16_t)(be32toh(record[0]) - seen->recv_doorbell);
		seen->receives.progress.signaled = seen->receives.progress.posted;
		seen->recv_doorbell = be32toh(record[0]);
	}
	if (direct->stale[1] == record[1] + 1ULL ||
	    (uint16_t)be32toh(record[1]) == seen->send_doorbell)
		return;
	direct->stale[1] = 0;
	count_posts(direct, be32toh(record[1]));
	if (!cq || !cq->direct || !cq->direct->ring.address)
		rt_note_blind_spot(RT_BLIND_DIRECT_QUEUES, "");
}

void rt_reset_direct_qp(struct rt_direct_qp *direct)
{
	uint32_t record[2] = { 0 };

	rt_read_ring(&direct->doorbell, 0, 1, record);
	direct->seen = (struct rt_direct_counts){ 0 };
	direct->stale[0] = record[0] + 1ULL;
	direct->stale[1] = record[1] + 1ULL;
}

bool rt_keep_guilty_request(struct rt_direct_qp *direct, uint16_t block, uint64_t *index)
{
	static char blocks[RT_MLX5_LARGEST_WQE_BLOCKS][RT_MLX5_BLOCK_SIZE]
		__attribute__((aligned(8)));
	uint32_t count = direct->ring.entries < RT_MLX5_LARGEST_WQE_BLOCKS
				 ? direct->ring.entries
				 : RT_MLX5_LARGEST_WQE_BLOCKS;
	struct rt_mlx5_wqe wqe;

	rt_look_at_doorbells(direct);
	if (!count || !rt_read_ring(&direct->ring, block, count, blocks) ||
	    !rt_mlx5_read_wqe(blocks, block, direct->qp->entry.number, direct->addressing, &wqe) ||
	    !wqe.is_request || wqe.blocks > count)
		return false;
	/* Its true place is not known, but every completed request came before it. */
	*index = wqe.request.index = direct->seen.sends.progress.completed;
	direct->seen.guilty =
		(struct rt_posted){ .request = wqe.request,
				    .has_destination = direct->addressing != RT_MLX5_CONNECTED,
				    .destination = wqe.destination };
	direct->seen.has_guilty = true;
	return true;
}
