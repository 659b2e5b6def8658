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

static void expect_unset(struct end *end, const char *flaw)
{
	EXPECT_ERROR("call.invalid-argument");
	expect("both", "%s", flaw);
	give_up_unless_fixed(end);
}

SCENARIO(cq_of_no_size, RXE, ALONE)
{
	open_device(end);
	NOT_MADE(end, ibv_create_cq(end->context, end->fixed, NULL, NULL, 0));
	expect_unset(end, "cqe is 0");
}

SCENARIO(empty_region, RXE, ALONE)
{
	create_resources(end);
	NOT_MADE(end, ibv_reg_mr(end->pd, end->buffer, end->fixed, FULL_ACCESS));
	expect_unset(end, "length is 0");
}

SCENARIO(qp_type_unset, RXE, ALONE)
{
	struct ibv_qp_init_attr attr = usual_qp(end);

	attr.qp_type *= end->fixed;
	NOT_MADE(end, ibv_create_qp(end->pd, &attr));
	expect_unset(end, "qp_type is 0");
}

SCENARIO(no_receive_queue, SIW, ALONE)
{
	struct ibv_qp_init_attr attr = usual_qp(end);

	attr.cap.max_recv_wr = end->fixed;
	NOT_MADE(end, ibv_create_qp(end->pd, &attr));
	expect_unset(end, "max_recv_wr is 0");
}

/* libibverbs crashes, so the finding has to come before the call. */
SCENARIO(recv_cq_unset, RXE, ALONE)
{
	struct ibv_qp_init_attr attr = usual_qp(end);

	attr.recv_cq = end->fixed ? end->cq : NULL;
	EXPECT_ERROR("call.invalid-argument");
	expect("both", "recv_cq is NULL");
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
	expect("both", "recv_cq is on context %p of rxe0", (void *)other.context);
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
	expect("both", "the id is on context %p", (void *)end->id->verbs);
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
		expect("both", "siw0 is an iWARP device");
		give_up_unless_fixed(end);
	}
}
