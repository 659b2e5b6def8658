/*
 * The baseline for the `full` level: one LTTng tracepoint per request and per completion, and
 * nothing else. It has the tracer's provider name and run id, so that `rdmatrace record` gives it
 * the same channel and filter.
 */
#include <dlfcn.h>

#include "bench.h"
#include "tracepoints/launcher.h"

static struct ibv_context_ops real;
static uint64_t process, run;

#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "tests/bench/bare_probes.h"

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
	for (const struct ibv_send_wr *wr = first; wr; wr = wr->next)
		lttng_ust_tracepoint(rdmatrace_data, bare_send_wr, qp, wr,
				     __builtin_return_address(0));
	return real.post_send(qp, first, bad);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *first, struct ibv_recv_wr **bad)
{
	for (const struct ibv_recv_wr *wr = first; wr; wr = wr->next)
		lttng_ust_tracepoint(rdmatrace_data, bare_recv_wr, qp, wr,
				     __builtin_return_address(0));
	return real.post_recv(qp, first, bad);
}

static int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	int result = real.poll_cq(cq, count, wc);

	for (int i = 0; i < result; i++)
		lttng_ust_tracepoint(rdmatrace_data, bare_wc, cq, &wc[i]);
	return result;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	__typeof__(ibv_open_device) *open_device = dlsym(RTLD_NEXT, "ibv_open_device");
	struct ibv_context *context = open_device(device);

	process = getpid();
	run = strtoull(getenv(RT_RUN_VARIABLE) ?: "0", NULL, 16);
	real = context->ops;
	context->ops.post_send = post_send;
	context->ops.post_recv = post_recv;
	context->ops.poll_cq = poll_cq;
	return context;
}
