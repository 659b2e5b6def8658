/* The floor for a chain: a wrapper that copies each request into one array, and does no more. */
#include <dlfcn.h>

#include "bench.h"

static __typeof__(((struct ibv_context_ops *)0)->post_send) real_post_send;

/* Not static, so that the compiler keeps the stores. */
struct copy {
	struct ibv_sge sge;
	__typeof__(((struct ibv_send_wr *)0)->wr.rdma) target;
	uint64_t wr_id;
	uint32_t opcode, flags;
} copies[CHAIN];

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
	struct copy *copy = copies;

	for (const struct ibv_send_wr *wr = first; wr && copy < copies + CHAIN; wr = wr->next)
		*copy++ = (struct copy){ *wr->sg_list, wr->wr.rdma, wr->wr_id, wr->opcode,
					 wr->send_flags };
	return real_post_send(qp, first, bad);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	__typeof__(ibv_open_device) *open_device = dlsym(RTLD_NEXT, "ibv_open_device");
	struct ibv_context *context = open_device(device);

	real_post_send = context->ops.post_send;
	context->ops.post_send = post_send;
	return context;
}
