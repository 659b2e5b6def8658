/* Arguments that were left unset, or that come from another device context. */
#include "alone.h"

static struct ibv_qp_init_attr usual_qp(struct end *end)
{
	create_resources(end);
	return (struct ibv_qp_init_attr){ .send_cq = end->cq,
					  .recv_cq = end->cq,
					  .cap = { 4, 4, 1, 1, 0 },
					  .qp_type = IBV_QPT_RC };
}

static void expect_unset(struct end *end, const char *field)
{
	EXPECT_ERROR("call.invalid-argument");
	expect("value", "field=%s", field);
	expect("value", "%s=0", field);
	give_up_unless_fixed(end);
}

SCENARIO(cq_of_no_size, RXE, ALONE)
{
	open_device(end);
	NOT_MADE(end, ibv_create_cq(end->context, end->fixed, NULL, NULL, 0));
	expect_unset(end, "cqe");
}

SCENARIO(empty_region, RXE, ALONE)
{
	create_resources(end);
	NOT_MADE(end, ibv_reg_mr(end->pd, end->buffer, end->fixed, FULL_ACCESS));
	expect_unset(end, "length");
}

SCENARIO(qp_type_unset, RXE, ALONE)
{
	struct ibv_qp_init_attr attr = usual_qp(end);

	attr.qp_type *= end->fixed;
	NOT_MADE(end, ibv_create_qp(end->pd, &attr));
	expect_unset(end, "qp_type");
}

SCENARIO(no_receive_queue, SIW, ALONE)
{
	struct ibv_qp_init_attr attr = usual_qp(end);

	attr.cap.max_recv_wr = end->fixed;
	NOT_MADE(end, ibv_create_qp(end->pd, &attr));
	expect_unset(end, "max_recv_wr");
}

/* libibverbs crashes, so the finding has to come before the call. */
SCENARIO(recv_cq_unset, RXE, ALONE)
{
	struct ibv_qp_init_attr attr = usual_qp(end);

	attr.recv_cq = end->fixed ? end->cq : NULL;
	EXPECT_ERROR("call.invalid-argument");
	expect("value", "field=recv_cq");
	expect("value", "recv_cq=0");
	MUST(HERE(ibv_create_qp(end->pd, &attr)));
}

SCENARIO(cq_of_another_context, RXE, ALONE)
{
	struct end other = *end;
	struct ibv_qp_init_attr attr = usual_qp(end);

	/* The kernel looks a handle up in the QP's context, where the first few would name its own.
	 */
	open_device(&other);
	for (int i = 0; i < 8; i++)
		attr.recv_cq =
			ibv_create_cq(end->fixed ? end->context : other.context, 4, NULL, NULL, 0);
	NOT_MADE(end, ibv_create_qp(end->pd, &attr));
	EXPECT_ERROR("create.context-mismatch");
	expect("value", "field=recv_cq");
	expect("value", "other_context=%p", (void *)other.context);
	expect("value", "device=rxe0");
}

SCENARIO(pd_not_from_the_id, BOTH, ALONE)
{
	struct ibv_qp_init_attr attr;

	if (!end->fixed)
		create_resources(end);
	resolve(end, end->self, end->port);
	attr = usual_qp(end);
	REFUSED(end, -1, rdma_create_qp(end->id, end->pd, &attr));
	EXPECT_ERROR("create.context-mismatch");
	expect("value", "field=id");
	expect("value", "other_context=%p", (void *)end->id->verbs);
}

SCENARIO(iwarp_connected_by_hand, SIW)
{
	if (end->fixed) {
		connect_cm(end);
	} else if (end->client) {
		create_qp(end);
		aim_at(end, end->peer, 1);
		MUST(!move_to(end, IBV_QPS_INIT, init_mask));
		MUST(move_to(end, IBV_QPS_RTR, rtr_mask) || move_to(end, IBV_QPS_RTS, rts_mask));
		EXPECT_ERROR("qp.iwarp-needs-cm");
		expect("value", "device=siw0");
		give_up_unless_fixed(end);
	}
}
