/* The hooks for ibv_wr_*, which builds requests one call at a time between start and complete. */
#include <stdlib.h>

#include "preload/queues/hooks.h"
#include "preload/queues/post.h"
#include "preload/queues/tracking.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/record.h"

#define WITH_FLUSH (1 << 11)
#define WITH_ATOMIC_WRITE (1 << 12)

typedef int complete_function(struct ibv_qp_ex *qp);

// clang-format off
#define EACH_FIXED_SLOT(DO) \
	DO(wr_send) DO(wr_send_imm) DO(wr_send_inv) DO(wr_send_tso) DO(wr_rdma_read) \
	DO(wr_rdma_write) DO(wr_rdma_write_imm) DO(wr_atomic_cmp_swp) DO(wr_atomic_fetch_add) \
	DO(wr_bind_mw) DO(wr_local_inv) DO(wr_set_inline_data) DO(wr_set_inline_data_list) \
	DO(wr_set_sge) DO(wr_set_sge_list) DO(wr_set_ud_addr) DO(wr_abort) DO(wr_start)
// clang-format on

#define SLOT(name) __typeof__(((struct ibv_qp_ex *)NULL)->name) name;
struct fixed_slots {
	EACH_FIXED_SLOT(SLOT)
	complete_function *wr_complete;
};

/* These follow wr_abort in an extended QP. Older headers lack them. */
struct newer_slots {
	void (*atomic_write)(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr,
			     const void *value);
	void (*flush)(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr, size_t length,
		      uint8_t type, uint8_t level);
};

/* From ibv_wr_start to ibv_wr_complete, all of it is under the send ring's guard. */
struct rt_batch {
	struct rt_post post;
	struct rt_slot *slot;		     /* the request being built, if the hooks began it */
	struct rt_datagram_address to;	     /* its destination, if it names one */
	complete_function *earlier_complete; /* what real.wr_complete replaced */
	bool completing;
	struct fixed_slots real; /* the provider's functions */
	struct newer_slots newer;
};

/* A QP that shares its number with a newer one, as XRC's can, is not found by that number. */
static RT_COLD struct rt_tracked_qp *find_by_handle(const struct ibv_qp_ex *qp)
{
	bool locked = rt_lock_in_guard();
	struct rt_tracked_qp *tracked = rt_qp_with_handle(RT_HANDLE(qp));

	if (locked)
		rt_unlock_in_guard();
	return tracked;
}

/* A hooked QP is tracked until it is destroyed. */
RT_INLINE struct rt_batch *batch_of(const struct ibv_qp_ex *qp)
{
	return (rt_tracked_qp(&qp->qp_base) ?: find_by_handle(qp))->batch;
}

/* A request is whole only when the next begins or the batch ends: its parts come in any order. */
RT_INLINE void end_request(struct rt_batch *batch)
{
	if (!batch->slot)
		return;
	if (RT_UNLIKELY(batch->post.qp->destinations))
		rt_see_datagram(batch->post.qp, batch->slot, batch->to);
	rt_ring_commit(batch->post.ring, batch->slot);
	batch->slot = NULL;
}

RT_INLINE struct rt_batch *begin_request(struct ibv_qp_ex *qp, unsigned int opcode, uint32_t rkey,
					 uint64_t remote_addr, struct rt_caller caller)
{
	struct rt_batch *batch = batch_of(qp);

	end_request(batch);
	rt_find_origin(&batch->post.origin, caller);
	batch->slot = rt_begin_request(&batch->post, qp->wr_id, opcode, qp->wr_flags);
	rt_slot_set_target(batch->slot, remote_addr, rkey);
	rt_slot_set_data(batch->slot, 0, (struct ibv_sge){ 0 });
	return batch;
}

#define BEGIN(opcode, rkey, remote_addr) begin_request(qp, opcode, rkey, remote_addr, RT_CALLER())
#define LIST(...) __VA_ARGS__
/* The hook for a function that begins a request. Its parameters after the QP are in parentheses. */
#define BUILDER(name, opcode, rkey, remote_addr, params, args)              \
	static void name(struct ibv_qp_ex *qp, LIST params)                 \
	{                                                                   \
		BEGIN(opcode, rkey, remote_addr)->real.name(qp, LIST args); \
	}
#define REMOTE uint32_t rkey, uint64_t addr

// clang-format off
BUILDER(wr_send_imm, IBV_WR_SEND_WITH_IMM, 0, 0, (__be32 imm), (imm))
BUILDER(wr_send_inv, IBV_WR_SEND_WITH_INV, rkey, 0, (uint32_t rkey), (rkey))
BUILDER(wr_local_inv, IBV_WR_LOCAL_INV, rkey, 0, (uint32_t rkey), (rkey))
BUILDER(wr_send_tso, IBV_WR_TSO, 0, 0, (void *hdr, uint16_t size, uint16_t mss), (hdr, size, mss))
BUILDER(wr_rdma_read, IBV_WR_RDMA_READ, rkey, addr, (REMOTE), (rkey, addr))
BUILDER(wr_rdma_write, IBV_WR_RDMA_WRITE, rkey, addr, (REMOTE), (rkey, addr))
BUILDER(wr_rdma_write_imm, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, addr, (REMOTE, __be32 imm),
	(rkey, addr, imm))
BUILDER(wr_atomic_cmp_swp, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, addr,
	(REMOTE, uint64_t compare, uint64_t swap), (rkey, addr, compare, swap))
BUILDER(wr_atomic_fetch_add, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, addr, (REMOTE, uint64_t add),
	(rkey, addr, add))
BUILDER(wr_bind_mw, IBV_WR_BIND_MW, rkey, 0,
	(struct ibv_mw *mw, uint32_t rkey, const struct ibv_mw_bind_info *info), (mw, rkey, info))
// clang-format on

static void wr_send(struct ibv_qp_ex *qp)
{
	BEGIN(IBV_WR_SEND, 0, 0)->real.wr_send(qp);
}

static void wr_flush(struct ibv_qp_ex *qp, REMOTE, size_t length, uint8_t type, uint8_t level)
{
	BEGIN(RT_WR_FLUSH, rkey, addr)->newer.flush(qp, rkey, addr, length, type, level);
}

/* Without a slot, it was a provider's own call that began this request. */
RT_INLINE struct rt_batch *set_sges(struct ibv_qp_ex *qp, const struct ibv_sge *sges, int count)
{
	struct rt_batch *batch = batch_of(qp);

	if (batch->slot)
		rt_ring_set_sges(batch->post.ring, batch->slot, sges, count);
	return batch;
}

/* Inline data needs no key, so only its length matters. */
static struct rt_batch *set_inline(struct ibv_qp_ex *qp, const void *address, uint64_t length)
{
	struct rt_batch *batch =
		set_sges(qp, &(struct ibv_sge){ RT_HANDLE(address), (uint32_t)length, 0 }, 1);

	if (batch->slot)
		RT_WRITE(batch->slot->flags, batch->slot->flags | IBV_SEND_INLINE);
	return batch;
}

static void wr_atomic_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr,
			    const void *value)
{
	BEGIN(RT_WR_ATOMIC_WRITE, rkey, remote_addr);
	set_inline(qp, value, sizeof(uint64_t))->newer.atomic_write(qp, rkey, remote_addr, value);
}

static void wr_set_inline_data(struct ibv_qp_ex *qp, void *address, size_t length)
{
	set_inline(qp, address, length)->real.wr_set_inline_data(qp, address, length);
}

static void wr_set_inline_data_list(struct ibv_qp_ex *qp, size_t count,
				    const struct ibv_data_buf *buffers)
{
	uint64_t length = 0;

	for (size_t i = 0; i < count; i++)
		length += buffers[i].length;
	set_inline(qp, count ? buffers[0].addr : NULL, length)
		->real.wr_set_inline_data_list(qp, count, buffers);
}

static void wr_set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t address, uint32_t length)
{
	set_sges(qp, &(struct ibv_sge){ address, length, lkey }, 1)
		->real.wr_set_sge(qp, lkey, address, length);
}

static void wr_set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *sges)
{
	set_sges(qp, sges, (int)count)->real.wr_set_sge_list(qp, count, sges);
}

static void wr_set_ud_addr(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t remote_qpn,
			   uint32_t remote_qkey)
{
	struct rt_batch *batch = batch_of(qp);

	batch->to = (struct rt_datagram_address){ ah, remote_qpn, remote_qkey };
	batch->real.wr_set_ud_addr(qp, ah, remote_qpn, remote_qkey);
}

void rt_set_request_destination(const struct ibv_qp_ex *qp, const struct ibv_ah *ah,
				uint32_t remote_qpn)
{
	const struct rt_tracked_qp *tracked = rt_tracked_qp(&qp->qp_base);

	if (tracked && tracked->batch)
		tracked->batch->to = (struct rt_datagram_address){ ah, remote_qpn, 0 };
}

static int wr_complete(struct ibv_qp_ex *qp)
{
	struct rt_batch *batch = batch_of(qp);
	struct rt_post post;
	int result;

	/* wr_start took another library's hook over ours for the provider's new function. */
	if (RT_UNLIKELY(batch->completing))
		return batch->earlier_complete(qp);
	end_request(batch);
	/* A copy, since another thread can start a batch as soon as the guard has been left. */
	post = batch->post;
	rt_find_origin(&post.origin, RT_CALLER());
	result = rt_before_provider(&post);
	batch->completing = true;
	if (RT_LIKELY(!result))
		result = batch->real.wr_complete(qp);
	else
		batch->real.wr_abort(qp);
	batch->completing = false;
	return rt_after_provider(&post, result, 0, RT_CALLER());
}

static void wr_abort(struct ibv_qp_ex *qp)
{
	struct rt_batch *batch = batch_of(qp);

	batch->real.wr_abort(qp);
	rt_ring_take_back(batch->post.ring, batch->post.first);
	rt_guard_leave(&batch->post.ring->guard);
}

static void wr_start(struct ibv_qp_ex *qp)
{
	struct rt_batch *batch = batch_of(qp);

	rt_begin_post(batch->post.ring, RT_EV_ibv_wr_complete, RT_CALLER());
	/* mlx5 replaces this one at every move to RESET or RTS, also those made through DEVX. */
	if (RT_UNLIKELY(qp->wr_complete != wr_complete) && qp->wr_complete) {
		if (qp->wr_complete != batch->real.wr_complete)
			batch->earlier_complete = batch->real.wr_complete;
		batch->real.wr_complete = qp->wr_complete;
		qp->wr_complete = wr_complete;
	}
	batch->post.first = batch->post.ring->posted;
	batch->post.opcodes = 0;
	batch->slot = NULL;
	batch->completing = false;
	batch->real.wr_start(qp);
}

static void hook(struct ibv_qp_ex *qp, struct rt_batch *batch, uint64_t send_ops)
{
	struct newer_slots *newer = (void *)(&qp->wr_abort + 1);

#define HOOK(slot)                         \
	if ((batch->real.slot = qp->slot)) \
		qp->slot = slot;
	EACH_FIXED_SLOT(HOOK)
	HOOK(wr_complete)
	/* Older libraries lack these slots, but then they would not have granted the flags. */
	if (send_ops & WITH_ATOMIC_WRITE && (batch->newer.atomic_write = newer->atomic_write))
		newer->atomic_write = wr_atomic_write;
	if (send_ops & WITH_FLUSH && (batch->newer.flush = newer->flush))
		newer->flush = wr_flush;
}

void rt_hook_qp_ex(struct ibv_qp_ex *qp)
{
	struct rt_tracked_qp *tracked = rt_adopt_qp(&qp->qp_base);
	struct rt_batch *batch;

	if (!tracked || !qp->wr_start || !qp->wr_complete || !rt_lock())
		return;
	if (!tracked->batch && (batch = calloc(1, sizeof(*batch)))) {
		batch->post = (struct rt_post){ .ring = &tracked->send,
						.qp = tracked,
						.call = RT_EV_ibv_wr_complete };
		RT_RELEASE(tracked->batch, batch);
		hook(qp, batch, tracked->made.send_ops_flags);
	} else if (!tracked->batch) {
		tracked->inexact = true;
		rt_note_out_of_memory();
	}
	rt_unlock();
}
