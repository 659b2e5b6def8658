/* The fields of send_wr, recv_wr and wc, taken straight from the verbs' arguments. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER rdmatrace_data
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "tests/bench/bare_probes.h"

#if !defined(BARE_PROBES_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define BARE_PROBES_H

#include <lttng/tracepoint.h>

#define U32(name, value) lttng_ust_field_integer(uint32_t, name, value)
#define U64(name, value) lttng_ust_field_integer(uint64_t, name, (uint64_t)(value))
#define IDENTITY U32(tid, process) U64(process, process) U64(run, run)

// clang-format off
LTTNG_UST_TRACEPOINT_EVENT(rdmatrace_data, bare_send_wr,
	LTTNG_UST_TP_ARGS(const struct ibv_qp *, qp, const struct ibv_send_wr *, wr, const void *, caller),
	LTTNG_UST_TP_FIELDS(
		U32(qp_num, qp->qp_num) U64(qp, qp) U32(opcode, wr->opcode)
		U32(send_flags, wr->send_flags) U64(wr_id, wr->wr_id) U32(num_sge, wr->num_sge)
		U64(addr, wr->sg_list->addr) U64(length, wr->sg_list->length)
		U32(lkey, wr->sg_list->lkey) U64(remote_addr, wr->wr.rdma.remote_addr)
		U32(rkey, wr->wr.rdma.rkey) U64(posted_at, caller) IDENTITY))

LTTNG_UST_TRACEPOINT_EVENT(rdmatrace_data, bare_recv_wr,
	LTTNG_UST_TP_ARGS(const struct ibv_qp *, qp, const struct ibv_recv_wr *, wr, const void *, caller),
	LTTNG_UST_TP_FIELDS(
		U32(qp_num, qp->qp_num) U64(qp, qp) U64(wr_id, wr->wr_id) U32(num_sge, wr->num_sge)
		U64(addr, wr->sg_list->addr) U64(length, wr->sg_list->length)
		U32(lkey, wr->sg_list->lkey) U64(posted_at, caller) IDENTITY))

LTTNG_UST_TRACEPOINT_EVENT(rdmatrace_data, bare_wc,
	LTTNG_UST_TP_ARGS(const struct ibv_cq *, cq, const struct ibv_wc *, wc),
	LTTNG_UST_TP_FIELDS(
		U32(qp_num, wc->qp_num) U64(cq, cq) U32(status, wc->status) U32(opcode, wc->opcode)
		U64(wr_id, wc->wr_id) U32(byte_len, wc->byte_len) IDENTITY))
// clang-format on

#endif

#include <lttng/tracepoint-event.h>
