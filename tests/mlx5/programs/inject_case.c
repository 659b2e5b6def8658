/* Prints what calls and completions give, for a test to compare with the faults that it injects. */
#include <unistd.h>

#include "tests/mlx5/programs/cases.h"
#include "tests/mlx5/programs/endpoint.h"

static struct endpoint end;

static void connect_to_itself(void)
{
	endpoint_open(&end, "mlx5_0");
	endpoint_connect(&end, &end.card);
}

CASE(completions)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	connect_to_itself();
	for (int i = 0; i < 4; i++)
		CHECK(!endpoint_post(&end, IBV_WR_RDMA_WRITE, &end.card));
	endpoint_post_receive(&end);
	for (int i = 0; i < 6; i++) {
		CHECK(i != 5 || !endpoint_post(&end, IBV_WR_RDMA_WRITE, &end.card));
		printf("status %d\n", endpoint_poll(&end).status);
	}
	CHECK(!ibv_query_qp(end.qp, &attr, IBV_QP_STATE, &init));
	printf("state %d\n", attr.qp_state);
}

CASE(calls)
{
	struct ibv_recv_wr *bad = NULL, receive = { .sg_list = &end.sge, .num_sge = 1 };
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;
	int errors[5], result;

	connect_to_itself();
	for (int i = 0; i < 5; i++) {
		struct ibv_mr *mr = ibv_reg_mr(end.pd, end.buffer, 1, 0);

		errors[i] = mr ? ibv_dereg_mr(mr) : errno;
	}
	printf("ibv_reg_mr %d %d %d %d %d\n", errors[0], errors[1], errors[2], errors[3],
	       errors[4]);
	result = ibv_query_gid(end.context, 1, 0, &end.card.gid);
	printf("ibv_query_gid %d %d\n", result, errno);
	printf("ibv_query_qp %d\n", ibv_query_qp(end.qp, &attr, IBV_QP_STATE, &init));
	result = ibv_post_recv(end.qp, &receive, &bad);
	printf("ibv_post_recv %d bad_wr %d\n", result, bad == &receive);
	endpoint_post_receive(&end);
	endpoint_close(&end);
}

int main(int argc, char **argv)
{
	return run_case(argc, argv);
}
