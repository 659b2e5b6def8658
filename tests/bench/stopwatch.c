/*
 * The baseline for the default level: the least that a timing profiler does. It reads the clock
 * before and after each verb. It knows of one provider only, so it looks nothing up.
 */
#include <dlfcn.h>

#include "bench.h"

static __thread __attribute__((tls_model("initial-exec"))) volatile int64_t spent;
static struct ibv_context_ops real_ops;
static struct verbs_context real_verbs;
static struct ibv_qp_ex real_qp;
static struct ibv_cq_ex real_cq;

#define TIMED_INT(real, name, params, args)  \
	static int name params               \
	{                                    \
		int64_t began = now_ns();    \
		int result = real.name args; \
		spent += now_ns() - began;   \
		return result;               \
	}
#define TIMED_VOID(real, name, params, args) \
	static void name params              \
	{                                    \
		int64_t began = now_ns();    \
		real.name args;              \
		spent += now_ns() - began;   \
	}
#define HOOK(real, table, name) ((real).name = (table)->name, (table)->name = (name))

// clang-format off
TIMED_INT(real_ops, post_send, (struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad), (qp, wr, bad))
TIMED_INT(real_ops, post_recv, (struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad), (qp, wr, bad))
TIMED_INT(real_ops, post_srq_recv, (struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad), (srq, wr, bad))
TIMED_INT(real_ops, poll_cq, (struct ibv_cq *cq, int count, struct ibv_wc *wc), (cq, count, wc))
TIMED_VOID(real_qp, wr_start, (struct ibv_qp_ex *qp), (qp))
TIMED_VOID(real_qp, wr_rdma_write, (struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr), (qp, rkey, addr))
TIMED_VOID(real_qp, wr_set_sge, (struct ibv_qp_ex *qp, uint32_t lkey, uint64_t addr, uint32_t length), (qp, lkey, addr, length))
TIMED_INT(real_qp, wr_complete, (struct ibv_qp_ex *qp), (qp))
TIMED_INT(real_cq, start_poll, (struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr), (cq, attr))
TIMED_VOID(real_cq, end_poll, (struct ibv_cq_ex *cq), (cq))

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
// clang-format on
{
	struct ibv_cq_ex *cq = real_verbs.create_cq_ex(context, attr);

	HOOK(real_cq, cq, start_poll);
	HOOK(real_cq, cq, end_poll);
	return cq;
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *public)
{
	struct ibv_qp_ex *qp = (struct ibv_qp_ex *)public;

	if (qp->wr_start != wr_start) {
		HOOK(real_qp, qp, wr_start);
		HOOK(real_qp, qp, wr_rdma_write);
		HOOK(real_qp, qp, wr_set_sge);
		HOOK(real_qp, qp, wr_complete);
	}
	return qp;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	__typeof__(ibv_open_device) *open_device = dlsym(RTLD_NEXT, "ibv_open_device");
	struct ibv_context *context = open_device(device);

	HOOK(real_ops, &context->ops, post_send);
	HOOK(real_ops, &context->ops, post_recv);
	HOOK(real_ops, &context->ops, post_srq_recv);
	HOOK(real_ops, &context->ops, poll_cq);
	HOOK(real_verbs, verbs_get_ctx(context), create_cq_ex);
	return context;
}
