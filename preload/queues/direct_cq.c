/*
 * Reads the CQs that the program polls itself. It does not say how far it has polled, but it leaves
 * the entries in place, so they can be read until the adapter comes round again.
 */
#include "preload/queues/direct.h"

#include <stdlib.h>
#include <string.h>

#include "preload/queues/failures.h"
#include "preload/queues/tracking.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/process.h"
#include "preload/runtime/record.h"

#define ENTRIES_AT_ONCE 128
#define FIRST_ENTRIES 4 /* most looks find few, so the first read is short */
#define LARGEST_ENTRY 128

static bool any_direct_cq;

/* Found, and not yet recorded. Whichever thread next reports failures records them in order. */
static rt_failed_completions unreported;
static uint64_t reported;

static bool read_entry(struct rt_direct_cq *direct, uint64_t index, char out[RT_MLX5_CQE_SIZE])
{
	char entry[LARGEST_ENTRY];

	if (!rt_read_ring(&direct->ring, index, 1, entry))
		return false;
	memcpy(out, entry + direct->ring.entry_size - RT_MLX5_CQE_SIZE, RT_MLX5_CQE_SIZE);
	return true;
}

static struct rt_mlx5_cqe cqe_at(struct rt_direct_cq *direct, uint64_t index)
{
	char entry[RT_MLX5_CQE_SIZE] __attribute__((aligned(8))) = { 0 };

	read_entry(direct, index, entry);
	return rt_mlx5_read_cqe(entry);
}

/* Puts the cursor at the oldest entry. The owner bit flips at the place where the adapter writes.
 */
static void find_oldest(struct rt_direct_cq *direct)
{
	uint32_t entries = direct->ring.entries, low = 0, high = entries;
	struct rt_mlx5_cqe last = cqe_at(direct, entries - 1);

	if (last.kind == RT_CQE_EMPTY)
		return; /* it has not been round once, so the cursor is still right */
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (cqe_at(direct, middle).owner != last.owner)
			low = middle + 1;
		else
			high = middle;
	}
	direct->cursor = low + (last.owner ? entries : 0);
}

/*
 * A lap changes the entry before the cursor. So does a program that takes a QP's entries out of its
 * CQ, but that keeps the owner bits, and leaves the far side of the ring alone.
 */
static bool was_lapped(struct rt_direct_cq *direct)
{
	char now[RT_MLX5_CQE_SIZE] __attribute__((aligned(8)));
	uint32_t entries = direct->ring.entries;

	if (!read_entry(direct, direct->cursor + entries - 1, now) ||
	    !memcmp(now, direct->previous, sizeof(now)))
		return false;
	if (rt_mlx5_read_cqe(now).owner != rt_mlx5_read_cqe(direct->previous).owner)
		return true;
	return read_entry(direct, direct->cursor + entries / 2, now) &&
	       memcmp(now, direct->opposite, sizeof(now)) != 0;
}

void rt_read_cq_directly(struct rt_tracked_cq *cq, struct rt_memory_ring ring)
{
	RT_WRITE(cq->anonymous, true);
	if (!ring.address || RT_READ(cq->compressed) ||
	    (ring.entry_size != RT_MLX5_CQE_SIZE && ring.entry_size != LARGEST_ENTRY) ||
	    !(cq->direct = cq->direct ?: calloc(1, sizeof(*cq->direct)))) {
		rt_note_blind_spot(RT_BLIND_DIRECT_QUEUES, "");
		return;
	}
	/* Programs ask for the same ring several times. */
	if (cq->direct->ring.address == ring.address)
		return;
	*cq->direct = (struct rt_direct_cq){ .ring = ring };
	RT_RECORD(direct_queue, cq->made.cq);
	RT_WRITE(any_direct_cq, true);
}

static void take_failure(struct rt_tracked_cq *cq, struct rt_tracked_qp *qp,
			 const struct rt_mlx5_cqe *cqe)
{
	enum rt_queue receives = qp->made.srq ? RT_QUEUE_SRQ : RT_QUEUE_RECV;
	struct rt_failed_completion failed = {
		.error = { .qp = qp->made.qp,
			   .cq = cq->made.cq,
			   .qp_num = cqe->qp_num,
			   .queue = cqe->kind == RT_CQE_SEND ? RT_QUEUE_SEND : receives,
			   .status = cqe->status,
			   .vendor_err = cqe->vendor_err }
	};

	/* Flushes that the program asked for, or that are left from before a reset, are no news. */
	if (cqe->status == IBV_WC_WR_FLUSH_ERR && !qp->connection.send_failed &&
	    (qp->connection.closing || qp->was_reset))
		return;
	if (!rt_count_failure(qp, &failed))
		return;
	if (cqe->kind == RT_CQE_SEND && qp->connection.send_failed == 1 &&
	    rt_keep_guilty_request(qp->direct, cqe->block, &failed.first))
		failed.end = failed.first + 1;
	if (!RT_APPEND(unreported, failed))
		rt_note_out_of_memory();
}

static void take(struct rt_tracked_cq *cq, const struct rt_mlx5_cqe *cqe)
{
	struct rt_tracked_qp *qp = rt_table_find(&rt_qps, cq->context, cqe->qp_num);

	/* What the program polls through verbs is counted and reported there. */
	if (cqe->kind == RT_CQE_OTHER || RT_READ(cq->completions))
		return;
	cq->direct->completions++;
	if (!qp || !qp->direct)
		return;
	if (cqe->status != IBV_WC_SUCCESS) {
		take_failure(cq, qp, cqe);
	} else if (cqe->kind == RT_CQE_SEND) {
		qp->direct->seen.sends.progress.completed++;
	} else {
		qp->direct->seen.receives.progress.completed++;
		RT_ADD(qp->recv_bytes, cqe->byte_len);
	}
}

/* Returns how many of these entries were new. */
static uint32_t take_entries(struct rt_tracked_cq *cq, uint32_t count)
{
	static char entries[ENTRIES_AT_ONCE * LARGEST_ENTRY] __attribute__((aligned(8)));
	struct rt_direct_cq *direct = cq->direct;
	uint32_t size = direct->ring.entry_size, taken = 0;

	count = count < direct->ring.entries ? count : direct->ring.entries;
	if (!rt_read_ring(&direct->ring, direct->cursor, count, entries))
		return 0;
	for (const char *entry = entries + size - RT_MLX5_CQE_SIZE; taken < count; entry += size) {
		struct rt_mlx5_cqe cqe = rt_mlx5_read_cqe(entry);

		if (cqe.kind == RT_CQE_EMPTY ||
		    cqe.owner != (direct->cursor / direct->ring.entries & 1))
			break;
		if (cqe.kind == RT_CQE_COMPRESSED) {
			direct->ring.address = 0;
			rt_note_blind_spot(RT_BLIND_DIRECT_QUEUES, "");
			return 0;
		}
		/* The copy could have been made while the adapter wrote, so an error is read again.
		 */
		if (cqe.status != IBV_WC_SUCCESS)
			cqe = cqe_at(direct, direct->cursor);
		take(cq, &cqe);
		memcpy(direct->previous, entry, RT_MLX5_CQE_SIZE);
		direct->cursor++;
		taken++;
	}
	return taken;
}

bool rt_look_at_some_cqes(struct rt_tracked_cq *cq)
{
	struct rt_direct_cq *direct = cq->direct;
	uint32_t taken;

	if (!direct || !direct->ring.address || cq->entry.epoch != rt_epoch)
		return false;
	if (was_lapped(direct))
		find_oldest(direct);
	taken = take_entries(cq, FIRST_ENTRIES);
	if (taken == FIRST_ENTRIES)
		taken += take_entries(cq, ENTRIES_AT_ONCE);
	if (taken)
		read_entry(direct, direct->cursor + direct->ring.entries / 2, direct->opposite);
	return taken == FIRST_ENTRIES + ENTRIES_AT_ONCE;
}

/* A ring's worth is all that there was when this began, however fast the adapter adds more. */
static void look_at_cq(struct rt_tracked_cq *cq, bool forget)
{
	for (uint32_t done = 0; cq && rt_look_at_some_cqes(cq) && done < cq->direct->ring.entries;)
		done += ENTRIES_AT_ONCE;
	if (cq && cq->direct && forget)
		cq->direct->ring.address = 0;
}

static void look_at_qp(struct rt_tracked_qp *qp, bool forget)
{
	if (!qp->direct || qp->entry.epoch != rt_epoch)
		return;
	rt_look_at_doorbells(qp->direct);
	if (forget)
		qp->direct->ring.address = qp->direct->doorbell.address = 0;
}

void rt_look_at_direct_queues(const struct ibv_context *context, bool forget)
{
	RT_EACH_TRACKED(struct rt_tracked_cq, cq, &rt_cqs)
		if (!context || cq->context == context)
			look_at_cq(cq, forget);
	RT_EACH_TRACKED(struct rt_tracked_qp, qp, &rt_qps)
		if (!context || qp->entry.key == context)
			look_at_qp(qp, forget);
}

bool rt_has_direct_failures(void)
{
	return reported < unreported.count;
}

bool rt_has_direct_queues(void)
{
	return RT_READ(any_direct_cq);
}

/*
 * A failure stays in the list while a thread reads the host for it. If another thread is meanwhile
 * about to destroy the QP or to abort, it finds the failure there and records it first.
 */
void rt_report_direct_failures(void)
{
	while (rt_lock()) {
		uint64_t turn = reported;
		bool found = rt_has_direct_failures();
		struct rt_failed_completion failed =
			found ? unreported.item[turn] : (struct rt_failed_completion){ 0 };

		rt_unlock();
		if (!found || !rt_lock_for_failed_completion(&failed))
			return;
		if (turn == reported) {
			reported++;
			rt_record_failed_completion(&failed, (struct rt_site){ 0 });
		}
		rt_unlock();
	}
}

static void unlock_and_report(void)
{
	bool failed = rt_has_direct_failures();

	rt_unlock();
	if (failed)
		rt_report_direct_failures();
}

void rt_look_before_call(uint64_t handle, bool forget)
{
	struct rt_tracked_qp *qp;

	if (!rt_has_direct_queues() || !rt_lock())
		return;
	qp = rt_qp_with_handle(handle);
	if (qp && qp->direct) {
		look_at_cq(rt_tracked_cq(qp->made.send_cq), false);
		look_at_cq(rt_tracked_cq(qp->made.recv_cq), false);
		look_at_qp(qp, forget);
	} else {
		look_at_cq(rt_tracked_cq(handle), forget);
	}
	unlock_and_report();
}

void rt_look_before_closing(const struct ibv_context *context)
{
	if (!rt_has_direct_queues() || !rt_lock())
		return;
	rt_look_at_direct_queues(context, context);
	unlock_and_report();
}
