/* Requests whose own buffers are not registered as they need to be, and legal ones that look so. */
#include "alone.h"

/* The client reads or writes the server's buffer; iWARP cannot connect a QP to itself. */
static struct ibv_send_wr *begin(struct end *end, enum ibv_wr_opcode opcode)
{
	connect_cm(end);
	return request(end, opcode, 64, share(end, end->mr));
}

static void conclude(struct end *end, struct ibv_send_wr *wr, const char *id)
{
	if (!end->client)
		return;
	MUST(!HERE(ibv_post_send(end->qp, wr, &bad_request)));
	MUST((await(end) == IBV_WC_SUCCESS) == end->fixed);
	EXPECT_ERROR(id);
}

#define CLIENT_FINDS(end, ...) ((end)->client ? expect("value", __VA_ARGS__) : (void)0)

SCENARIO(lkey_unknown, BOTH)
{
	struct ibv_send_wr *wr = begin(end, IBV_WR_RDMA_WRITE);

	wr->sg_list->lkey = end->fixed ? end->mr->lkey : 0x7abc00;
	conclude(end, wr, "local.lkey-unknown");
	CLIENT_FINDS(end, "lkey=0x7abc00");
	CLIENT_FINDS(end, "usable_lkey=%u", end->mr->lkey);
}

SCENARIO(local_mr_deregistered, BOTH)
{
	struct ibv_send_wr *wr = begin(end, IBV_WR_RDMA_WRITE);
	struct ibv_mr *mr = ibv_reg_mr(end->pd, end->buffer, 64, 0);

	wr->sg_list->lkey = mr->lkey;
	MUST(end->fixed || !HERE(ibv_dereg_mr(mr)));
	conclude(end, wr, "local.mr-deregistered");
	CLIENT_FINDS(end, "lkey=%u", wr->sg_list->lkey);
}

SCENARIO(local_pd_mismatch, BOTH)
{
	struct ibv_send_wr *wr = begin(end, IBV_WR_RDMA_WRITE);
	struct ibv_pd *pd = end->fixed ? end->pd : ibv_alloc_pd(end->context);

	wr->sg_list->lkey = ibv_reg_mr(pd, end->buffer, 64, 0)->lkey;
	conclude(end, wr, "local.pd-mismatch");
	CLIENT_FINDS(end, "mr_pd=%p", (void *)pd);
	CLIENT_FINDS(end, "qp_pd=%p", (void *)end->pd);
}

SCENARIO(second_sge_out_of_bounds, BOTH)
{
	struct ibv_send_wr *wr = begin(end, IBV_WR_RDMA_WRITE);

	wr->num_sge = 2;
	wr->sg_list[1] = wr->sg_list[0];
	wr->sg_list[1].addr += BUFFER_SIZE - (end->fixed ? 64 : 40);
	conclude(end, wr, "local.out-of-bounds");
	CLIENT_FINDS(end, "bytes_past=24");
	CLIENT_FINDS(end, "sge_index=1");
}

SCENARIO(read_without_local_write, RXE)
{
	struct ibv_send_wr *wr = begin(end, IBV_WR_RDMA_READ);

	wr->sg_list->lkey =
		ibv_reg_mr(end->pd, end->buffer, 64, end->fixed ? IBV_ACCESS_LOCAL_WRITE : 0)->lkey;
	conclude(end, wr, "local.no-write-access");
	CLIENT_FINDS(end, "mr_access=0");
}

/* Soft-RoCE flushes the sound request too, and it comes first. */
SCENARIO(bad_lkey_behind_sound_request, RXE)
{
	struct ibv_send_wr *wr = begin(end, IBV_WR_RDMA_WRITE);

	if (!end->client)
		return;
	wr->next = request(end, IBV_WR_RDMA_WRITE, 32,
			   (struct remote){ wr->wr.rdma.remote_addr, wr->wr.rdma.rkey });
	wr->next->wr_id = 8;
	wr->next->sg_list->lkey += end->fixed ? 0 : 0x7700;
	MUST(!ibv_post_send(end->qp, wr, &bad_request));
	await(end);
	MUST((await(end) == IBV_WC_SUCCESS) == end->fixed);
	EXPECT_ERROR("local.lkey-unknown");
	expect("value", "opcode=IBV_WR_RDMA_WRITE");
	expect("value", "length=32");
}

static void succeed(struct end *end, struct ibv_send_wr *wr)
{
	MUST(!ibv_post_send(end->qp, wr, &bad_request) && await(end) == IBV_WC_SUCCESS);
}

static void post_legal_oddities(struct end *end)
{
	const uint64_t iova = 0x10000000;
	struct ibv_mr *moved =
		ibv_reg_mr_iova(end->pd, end->buffer, BUFFER_SIZE, iova, FULL_ACCESS);
	struct ibv_send_wr *wr = request(end, IBV_WR_RDMA_WRITE, 16, own_buffer(end));
	char unregistered[16] = "";

	*wr->sg_list = (struct ibv_sge){ (uintptr_t)unregistered, sizeof(unregistered), 0 };
	wr->send_flags |= IBV_SEND_INLINE;
	succeed(end, wr);

	wr = request(end, IBV_WR_RDMA_WRITE, 0, (struct remote){ 0 });
	wr->num_sge = 0;
	succeed(end, wr);

	MUST(moved);
	wr = request(end, IBV_WR_RDMA_READ, 64, (struct remote){ iova + 128, moved->rkey });
	*wr->sg_list = (struct ibv_sge){ iova, 64, moved->lkey };
	succeed(end, wr);
}

static void write_through_window(struct end *end)
{
	struct ibv_mr *mr = ibv_reg_mr(end->pd, end->buffer, BUFFER_SIZE,
				       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	struct ibv_mw *window = ibv_alloc_mw(end->pd, IBV_MW_TYPE_1);

	MUST(mr && window);
	MUST(!ibv_bind_mw(end->qp, window,
			  &(struct ibv_mw_bind){
				  1,
				  IBV_SEND_SIGNALED,
				  { mr, (uintptr_t)end->buffer, 256, IBV_ACCESS_REMOTE_WRITE } }));
	MUST(await(end) == IBV_WC_SUCCESS);
	succeed(end, request(end, IBV_WR_RDMA_WRITE, 64,
			     (struct remote){ (uintptr_t)end->buffer, window->rkey }));
}

/* The oddities come first and are still in the ring, so a wrong rule would blame one of them. */
SCENARIO(legal_oddities_then_a_fault, RXE, ALONE)
{
	struct ibv_send_wr *wr;

	connect_verbs(end);
	post_legal_oddities(end);
	write_through_window(end);
	wr = request(end, IBV_WR_RDMA_WRITE, 64, own_buffer(end));
	wr->sg_list->addr -= !end->fixed;
	conclude(end, wr, "local.out-of-bounds");
	expect("value", "bytes_before=1");
}

SCENARIO(keys_pointers_and_numbers_reused, RXE, ALONE)
{
	for (int round = 0; round < (end->fixed ? 1 : 20); round++) {
		connect_verbs(end);
		succeed(end, request(end, IBV_WR_RDMA_WRITE, 64, own_buffer(end)));
		MUST(!move_to(end, IBV_QPS_RESET, IBV_QP_STATE) && !ibv_dereg_mr(end->mr));
		end->mr = ibv_reg_mr(end->pd, end->buffer, BUFFER_SIZE, FULL_ACCESS);
		if (round % 2) {
			MUST(!ibv_destroy_qp(end->qp));
			end->qp = NULL;
		}
	}
	expect("finding", "none");
}
