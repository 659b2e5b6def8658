/* The hooks for ibv_wr_*, which builds requests one call at a time between start and complete. */
#include <stdlib.h>
#include <string.h>

#include "preload/queues/queues.h"

#define WITH_FLUSH (1 << 11)
#define WITH_ATOMIC_WRITE (1 << 12)

/* A hooked QP is in the table until it is destroyed. */
RT_INLINE struct rt_tracked_qp *tracked_of(const struct ibv_qp_ex *qp)
{
	struct rt_tracked_qp *tracked;

	do
		tracked = rt_try_qp(&qp->qp_base);
	while (RT_UNLIKELY(!tracked));
	return tracked;
}

RT_INLINE struct rt_batch *begin_request(struct ibv_qp_ex *qp, unsigned int opcode, uint32_t rkey,
					 uint64_t remote_addr, struct rt_caller caller)
{
	struct rt_tracked_qp *tracked = tracked_of(qp);
	struct rt_slot *slot = rt_ring_take(&tracked->send, tracked->batch.mark.posted);

	RT_WRITE(slot->wr_id, qp->wr_id);
	rt_slot_set_caller(slot, caller);
	rt_ring_set_send(&tracked->send, slot, opcode, qp->wr_flags);
	RT_WRITE(slot->remote_addr, remote_addr);
	RT_WRITE(slot->rkey, rkey);
	RT_WRITE(slot->num_sge, 0);
	RT_WRITE(slot->addr, 0);
	RT_WRITE(slot->length, 0);
	RT_WRITE(slot->lkey, 0);
	rt_ring_commit(&tracked->send);
	tracked->batch.opcodes |= rt_opcode_bit(opcode);
	tracked->batch.slot = slot;
	return &tracked->batch;
}

#define BEGIN(opcode, rkey, remote_addr) \
	(begin_request(qp, opcode, rkey, remote_addr, RT_CALLER())->real)

static void wr_send(struct ibv_qp_ex *qp)
{
	BEGIN(IBV_WR_SEND, 0, 0)->qp.wr_send(qp);
}

static void wr_send_imm(struct ibv_qp_ex *qp, __be32 imm_data)
{
	BEGIN(IBV_WR_SEND_WITH_IMM, 0, 0)->qp.wr_send_imm(qp, imm_data);
}

static void wr_send_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
	BEGIN(IBV_WR_SEND_WITH_INV, rkey, 0)->qp.wr_send_inv(qp, rkey);
}

static void wr_send_tso(struct ibv_qp_ex *qp, void *header, uint16_t header_size, uint16_t mss)
{
	BEGIN(IBV_WR_TSO, 0, 0)->qp.wr_send_tso(qp, header, header_size, mss);
}

static void wr_rdma_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr)
{
	BEGIN(IBV_WR_RDMA_READ, rkey, remote_addr)->qp.wr_rdma_read(qp, rkey, remote_addr);
}

static void wr_rdma_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr)
{
	BEGIN(IBV_WR_RDMA_WRITE, rkey, remote_addr)->qp.wr_rdma_write(qp, rkey, remote_addr);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr,
			      __be32 imm_data)
{
	BEGIN(IBV_WR_RDMA_WRITE_WITH_IMM, rkey, remote_addr)
		->qp.wr_rdma_write_imm(qp, rkey, remote_addr, imm_data);
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr,
			      uint64_t compare, uint64_t swap)
{
	BEGIN(IBV_WR_ATOMIC_CMP_AND_SWP, rkey, remote_addr)
		->qp.wr_atomic_cmp_swp(qp, rkey, remote_addr, compare, swap);
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr,
				uint64_t add)
{
	BEGIN(IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, remote_addr)
		->qp.wr_atomic_fetch_add(qp, rkey, remote_addr, add);
}

static void wr_bind_mw(struct ibv_qp_ex *qp, struct ibv_mw *mw, uint32_t rkey,
		       const struct ibv_mw_bind_info *info)
{
	BEGIN(IBV_WR_BIND_MW, rkey, 0)->qp.wr_bind_mw(qp, mw, rkey, info);
}

static void wr_local_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
	BEGIN(IBV_WR_LOCAL_INV, rkey, 0)->qp.wr_local_inv(qp, rkey);
}

static void wr_flush(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr, size_t length,
		     uint8_t type, uint8_t level)
{
	BEGIN(RT_WR_FLUSH, rkey, remote_addr)->wr_flush(qp, rkey, remote_addr, length, type, level);
}

/* A datagram's destination and its data can be set in either order. */
RT_INLINE void count_data(struct rt_tracked_qp *qp, struct rt_slot *slot, uint64_t length)
{
	rt_count_sent_bytes(qp, length);
	if (RT_UNLIKELY(qp->datagram) && RT_READ(slot->remote_addr))
		rt_see_datagram(qp, qp->batch.ah, slot, length);
}

/* Inline data needs no key, so only its length matters. */
static struct rt_batch *set_inline(struct ibv_qp_ex *qp, const void *address, uint64_t length)
{
	struct rt_tracked_qp *tracked = tracked_of(qp);
	struct rt_slot *slot = tracked->batch.slot;
	struct ibv_sge sge = { RT_HANDLE(address), (uint32_t)length, 0 };

	if (slot) {
		RT_WRITE(slot->flags, RT_READ(slot->flags) | IBV_SEND_INLINE);
		count_data(tracked, slot, rt_ring_set_sges(&tracked->send, slot, &sge, 1));
	}
	return &tracked->batch;
}

static void wr_atomic_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr,
			    const void *value)
{
	const struct rt_qp_ex *real = BEGIN(RT_WR_ATOMIC_WRITE, rkey, remote_addr);

	set_inline(qp, value, sizeof(uint64_t));
	real->qp.wr_atomic_write(qp, rkey, remote_addr, value);
}

static void wr_set_inline_data(struct ibv_qp_ex *qp, void *address, size_t length)
{
	set_inline(qp, address, length)->real->qp.wr_set_inline_data(qp, address, length);
}

static void wr_set_inline_data_list(struct ibv_qp_ex *qp, size_t count,
				    const struct ibv_data_buf *buffers)
{
	uint64_t length = 0;

	for (size_t i = 0; i < count; i++)
		length += buffers[i].length;
	set_inline(qp, count ? buffers[0].addr : NULL, length)
		->real->qp.wr_set_inline_data_list(qp, count, buffers);
}

RT_INLINE struct rt_batch *set_sges(struct ibv_qp_ex *qp, const struct ibv_sge *sges, int count)
{
	struct rt_tracked_qp *tracked = tracked_of(qp);

	/* No slot means that a provider's own builder began this request. */
	if (tracked->batch.slot)
		count_data(tracked, tracked->batch.slot,
			   rt_ring_set_sges(&tracked->send, tracked->batch.slot, sges, count));
	return &tracked->batch;
}

RT_LONG_PATH void set_any_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t address,
			      uint32_t length)
{
	set_sges(qp, &(struct ibv_sge){ address, length, lkey }, 1)
		->real->qp.wr_set_sge(qp, lkey, address, length);
}

static void wr_set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t address, uint32_t length)
{
	struct rt_tracked_qp *tracked = tracked_of(qp);
	struct rt_batch *batch = &tracked->batch;

	if (RT_UNLIKELY(!batch->slot) || RT_UNLIKELY(tracked->datagram)) {
		set_any_sge(qp, lkey, address, length);
		return;
	}
	rt_slot_set_sge(batch->slot, &(struct ibv_sge){ address, length, lkey });
	rt_count_sent_bytes(tracked, length);
	batch->real->qp.wr_set_sge(qp, lkey, address, length);
}

static void wr_set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *sges)
{
	set_sges(qp, sges, (int)count)->real->qp.wr_set_sge_list(qp, count, sges);
}

static void wr_set_ud_addr(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t remote_qpn,
			   uint32_t remote_qkey)
{
	struct rt_tracked_qp *tracked = tracked_of(qp);
	struct rt_slot *slot = tracked->batch.slot;

	/* EFA addresses its RDMA requests this way too, and those keep their key. */
	if (slot && tracked->datagram) {
		RT_WRITE(slot->remote_addr, remote_qpn);
		RT_WRITE(slot->rkey, remote_qkey);
		tracked->batch.ah = ah;
		if (RT_READ(slot->num_sge))
			rt_see_datagram(tracked, ah, slot, RT_READ(slot->length));
	}
	tracked->batch.real->qp.wr_set_ud_addr(qp, ah, remote_qpn, remote_qkey);
}

RT_LONG_PATH int after_batch(struct rt_tracked_qp *qp, int result, RT_CALLER_PARAMETERS)
{
	struct rt_post post = { RT_EV_ibv_wr_complete, qp, NULL, &qp->send, qp->batch.mark,
				RT_PASSED_ORIGIN(),    0 };

	if (result)
		rt_after_refusal(&post, result, post.mark);
	else
		rt_after_post(&post);
	rt_guard_leave(&qp->send.guard, qp->batch.hold);
	return result;
}

static int wr_complete(struct ibv_qp_ex *qp)
{
	struct rt_tracked_qp *tracked = tracked_of(qp);
	int result = tracked->batch.wr_complete(qp);

	if (RT_LIKELY(!result))
		rt_watch_send_depth(tracked);
	if (RT_UNLIKELY(result) ||
	    RT_UNLIKELY(tracked->batch.opcodes & ~tracked->send.quiet_opcodes))
		return after_batch(tracked, result, RT_PASS_CALLER());
	rt_guard_leave(&tracked->send.guard, tracked->batch.hold);
	return 0;
}

static void wr_abort(struct ibv_qp_ex *qp)
{
	struct rt_tracked_qp *tracked = tracked_of(qp);

	tracked->batch.real->qp.wr_abort(qp);
	rt_ring_roll_back(&tracked->send, tracked->batch.mark);
	rt_guard_leave(&tracked->send.guard, tracked->batch.hold);
}

/* mlx5 replaces this one at every move to RESET or RTS, also those made through DEVX. */
RT_INLINE void hook_complete(struct ibv_qp_ex *qp, struct rt_batch *batch)
{
	if (RT_UNLIKELY(qp->wr_complete != wr_complete) && qp->wr_complete) {
		batch->wr_complete = qp->wr_complete;
		qp->wr_complete = wr_complete;
	}
}

RT_INLINE void start_batch(struct ibv_qp_ex *qp, struct rt_tracked_qp *tracked, enum rt_hold hold)
{
	struct rt_batch *batch = &tracked->batch;

	hook_complete(qp, batch);
	batch->hold = hold;
	batch->opcodes = 0;
	batch->slot = NULL;
	batch->mark = rt_ring_mark(&tracked->send);
	batch->real->qp.wr_start(qp);
}

RT_LONG_PATH void start_locked(struct ibv_qp_ex *qp, struct rt_tracked_qp *tracked)
{
	start_batch(qp, tracked, rt_guard_lock(&tracked->send.guard));
}

static void wr_start(struct ibv_qp_ex *qp)
{
	struct rt_tracked_qp *tracked = tracked_of(qp);

	if (rt_guard_try(&tracked->send.guard))
		start_batch(qp, tracked, RT_HOLD_OWNED);
	else
		start_locked(qp, tracked);
}

// clang-format off
#define EACH_FIXED_SLOT(DO) \
	DO(wr_send) DO(wr_send_imm) DO(wr_send_inv) DO(wr_send_tso) DO(wr_rdma_read) \
	DO(wr_rdma_write) DO(wr_rdma_write_imm) DO(wr_atomic_cmp_swp) DO(wr_atomic_fetch_add) \
	DO(wr_bind_mw) DO(wr_local_inv) DO(wr_set_inline_data) DO(wr_set_inline_data_list) \
	DO(wr_set_sge) DO(wr_set_sge_list) DO(wr_set_ud_addr) DO(wr_abort) DO(wr_start)
// clang-format on

static __typeof__(wr_flush) **flush_slot(struct ibv_qp_ex *qp)
{
	return (void *)(&qp->wr_atomic_write + 1);
}

struct known {
	struct rt_qp_ex real;
	struct known *next;
};

/* A provider has a few sets of functions, and each is kept once, for good. */
static const struct rt_qp_ex *functions_of(struct ibv_qp_ex *qp, uint64_t send_ops)
{
	static struct known *all;
	struct known *known = all;
	struct rt_qp_ex real;

	memset(&real, 0, sizeof(real)); /* the padding too, as it is compared */
#define COPY(slot) real.qp.slot = qp->slot;
	EACH_FIXED_SLOT(COPY)
	/* Older libraries lack these slots, but then they would not have granted the flags. */
	if (send_ops & WITH_ATOMIC_WRITE)
		COPY(wr_atomic_write)
	if (send_ops & WITH_FLUSH)
		real.wr_flush = *flush_slot(qp);

	while (known && memcmp((const char *)&known->real, (const char *)&real, sizeof(real)) != 0)
		known = known->next;
	if (!known && (known = malloc(sizeof(*known)))) {
		memcpy(&known->real, &real, sizeof(real));
		known->next = all;
		all = known;
	}
	return known ? &known->real : NULL;
}

static void hook(struct ibv_qp_ex *qp, struct rt_batch *batch)
{
#define HOOK(slot)                \
	if (batch->real->qp.slot) \
		qp->slot = slot;
	hook_complete(qp, batch);
	EACH_FIXED_SLOT(HOOK)
	HOOK(wr_atomic_write)
	if (batch->real->wr_flush)
		*flush_slot(qp) = wr_flush;
}

void rt_hook_qp_ex(struct ibv_qp_ex *qp)
{
	struct rt_tracked_qp *tracked = rt_adopt_qp(&qp->qp_base);

	if (!tracked || !rt_lock())
		return;
	if (!tracked->batch.real && qp->wr_start && qp->wr_complete) {
		tracked->batch.real = functions_of(qp, tracked->made.send_ops_flags);
		if (tracked->batch.real) {
			hook(qp, &tracked->batch);
		} else {
			tracked->inexact = true;
			rt_note_blind_spot(RT_BLIND_OUT_OF_MEMORY, "");
		}
	}
	rt_unlock();
}
