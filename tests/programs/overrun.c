/*
 * Makes one correct RDMA write and then one that ends 96 bytes past its target. The arguments say
 * how the target is registered, and whether to use ibv_wr_* and an extended CQ.
 *
 *   overrun plain|iova|window|mr_ex|buffer classic|extended
 *
 * mr_ex and buffer need rdma-core 65's headers, and -DRDMA_CORE_65.
 */
#include <stdbool.h>
#include <string.h>

#include "loop.h"

#define IOVA 0x70000

struct target {
	uint64_t address;
	uint32_t rkey;
};

static char memory[2 * SIZE] __attribute__((aligned(SIZE)));
static struct ibv_pd *pd;
static struct ibv_cq_ex *cq;
static struct ibv_qp *requester, *responder;
static struct ibv_mr *source;
static bool extended;

static void open_queues(void)
{
	struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
	struct ibv_qp_init_attr_ex init = { .qp_type = IBV_QPT_RC,
					    .cap = { 4, 4, 1, 1, 0 },
					    .comp_mask = IBV_QP_INIT_ATTR_PD };

	MUST(context && (pd = ibv_alloc_pd(context)));
	if (extended) {
		/* With no optional field, a completion does not even name its QP. */
		cq = ibv_create_cq_ex(context, &(struct ibv_cq_init_attr_ex){ .cqe = 8 });
		init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		init.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_BIND_MW;
	} else {
		cq = (struct ibv_cq_ex *)ibv_create_cq(context, 8, NULL, NULL, 0);
	}
	init.pd = pd;
	init.send_cq = init.recv_cq = ibv_cq_ex_to_cq(cq);
	MUST(cq);
	requester = ibv_create_qp_ex(context, &init);
	responder = ibv_create_qp_ex(context, &init);
	connect_pair(requester, responder);
}

static enum ibv_wc_status completion(void)
{
	struct ibv_wc wc;

	if (!extended) {
		while (!ibv_poll_cq(ibv_cq_ex_to_cq(cq), 1, &wc))
			;
		return wc.status;
	}
	while (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }))
		;
	wc.status = cq->status;
	ibv_end_poll(cq);
	return wc.status;
}

static enum ibv_wc_status perform(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;
	struct ibv_qp_ex *builder;

	wr->send_flags = IBV_SEND_SIGNALED;
	if (!extended) {
		MUST(!ibv_post_send(qp, wr, &bad));
		return completion();
	}
	builder = ibv_qp_to_qp_ex(qp);
	ibv_wr_start(builder);
	builder->wr_id = wr->wr_id;
	builder->wr_flags = wr->send_flags;
	if (wr->opcode == IBV_WR_BIND_MW) {
		ibv_wr_bind_mw(builder, wr->bind_mw.mw, wr->bind_mw.rkey, &wr->bind_mw.bind_info);
	} else {
		ibv_wr_rdma_write(builder, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		ibv_wr_set_sge(builder, wr->sg_list->lkey, wr->sg_list->addr, wr->sg_list->length);
	}
	MUST(!ibv_wr_complete(builder));
	return completion();
}

static enum ibv_wc_status write_to(struct target target, uint64_t offset)
{
	struct ibv_sge sge = { (uintptr_t)memory, SIZE, source->lkey };

	return perform(requester, &(struct ibv_send_wr){
					  .opcode = IBV_WR_RDMA_WRITE,
					  .sg_list = &sge,
					  .num_sge = 1,
					  .wr.rdma = { target.address + offset, target.rkey } });
}

static struct target region(uint64_t address, const struct ibv_mr *mr)
{
	MUST(mr);
	return (struct target){ address, mr->rkey };
}

/* The window is at the end of its region, because rxe checks only the region's bounds. */
static struct target window(void)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, memory, sizeof(memory), ACCESS | IBV_ACCESS_MW_BIND);
	struct ibv_mw *mw = ibv_alloc_mw(pd, IBV_MW_TYPE_2);
	struct ibv_send_wr bind = { .wr_id = 1, .opcode = IBV_WR_BIND_MW };
	uint64_t start = (uintptr_t)memory + SIZE;

	MUST(mr && mw);
	bind.bind_mw.mw = mw;
	bind.bind_mw.rkey = ibv_inc_rkey(mw->rkey);
	bind.bind_mw.bind_info =
		(struct ibv_mw_bind_info){ mr, start, SIZE, IBV_ACCESS_REMOTE_WRITE };
	MUST(perform(responder, &bind) == IBV_WC_SUCCESS);
	return (struct target){ start, bind.bind_mw.rkey };
}

static struct target make_target(const char *how)
{
	if (!strcmp(how, "iova"))
		return region(IOVA, ibv_reg_mr_iova(pd, memory, SIZE, IOVA, ACCESS));
	if (!strcmp(how, "window"))
		return window();
#ifdef RDMA_CORE_65
	if (!strcmp(how, "mr_ex")) {
		struct ibv_mr_init_attr attr = { .addr = memory,
						 .length = SIZE,
						 .iova = IOVA,
						 .access = ACCESS,
						 .comp_mask = IBV_REG_MR_MASK_ADDR |
							      IBV_REG_MR_MASK_IOVA };

		return region(IOVA, ibv_reg_mr_ex(pd, &attr));
	}
	if (!strcmp(how, "buffer")) {
		struct ibv_buf *buffer;
		void *address = ibv_alloc_buf(pd, SIZE, &buffer);

		MUST(address);
		return region((uintptr_t)address,
			      ibv_reg_buf_mr(pd, buffer, address, SIZE, ACCESS));
	}
#endif
	MUST(!strcmp(how, "plain"));
	return region((uintptr_t)memory, ibv_reg_mr(pd, memory, SIZE, ACCESS));
}

int main(int argc, char **argv)
{
	struct target target;

	MUST(argc == 3);
	extended = !strcmp(argv[2], "extended");
	open_queues();
	source = ibv_reg_mr(pd, memory, SIZE, 0);
	MUST(source);
	target = make_target(argv[1]);
	MUST(write_to(target, 0) == IBV_WC_SUCCESS);
	printf("status %d\n", write_to(target, 96));
	return 0;
}
