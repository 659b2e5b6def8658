/* Objects that the device will not make, and objects that belong to the parent. */
#include <fcntl.h>
#include <sys/wait.h>

#include "alone.h"

static struct ibv_device_attr limits_of(struct end *end)
{
	struct ibv_device_attr limits;

	create_resources(end);
	MUST(!ibv_query_device(end->context, &limits));
	return limits;
}

static struct ibv_qp *qp_with(struct end *end, struct ibv_qp_cap cap)
{
	return ibv_create_qp(end->pd, &(struct ibv_qp_init_attr){ .send_cq = end->cq,
								  .recv_cq = end->cq,
								  .cap = cap,
								  .qp_type = IBV_QPT_RC });
}

SCENARIO(too_many_sges_asked, BOTH, ALONE)
{
	int most = limits_of(end).max_sge;

	MUST(!qp_with(end, (struct ibv_qp_cap){ 4, 4, most + !end->fixed, 1, 0 }) != end->fixed);
	EXPECT_ERROR("create.over-device-limit");
	expect("value", "max_send_sge=%d", most + 1);
	expect("value", "limit=%d", most);
}

SCENARIO(cq_too_large, RXE, ALONE)
{
	int most = limits_of(end).max_cqe;

	NOT_MADE(end, ibv_create_cq(end->context, most + !end->fixed, NULL, NULL, 0));
	EXPECT_ERROR("create.over-device-limit");
	expect("value", "cqe=%d", most + 1);
	expect("value", "limit=%d", most);
}

/* The twin takes the limit that the finding names, and so proves it. */
SCENARIO(inline_too_large, BOTH, ALONE)
{
	uint32_t most;

	create_resources(end);
	most = is_iwarp(end) ? 80 : 512;
	MUST(!qp_with(end, (struct ibv_qp_cap){ 4, 4, 1, 1, most + !end->fixed }) != end->fixed);
	EXPECT_ERROR("create.over-device-limit");
	expect("value", "max_inline_data=%u", most + 1);
	expect("value", "limit=%u", most);
}

SCENARIO(search_for_largest_inline, BOTH, ALONE)
{
	uint32_t size = end->fixed ? 64 : 8192;

	create_resources(end);
	while (!qp_with(end, (struct ibv_qp_cap){ 4, 4, 1, 1, size }))
		MUST(size /= 2);
	expect("finding", "none");
	expect("routine", "call.probe");
}

static bool register_on_demand(struct end *end, bool on_demand)
{
	create_resources(end);
	return ibv_reg_mr(end->pd, end->buffer, BUFFER_SIZE,
			  FULL_ACCESS | (on_demand ? IBV_ACCESS_ON_DEMAND : 0));
}

SCENARIO(unsupported, RXE, ALONE)
{
	MUST(register_on_demand(end, !end->fixed) == end->fixed);
	EXPECT_ERROR("call.unsupported");
	expect("value", "provider=rxe");
	expect("value", "device=rxe0");
	expect("value", "call=ibv_reg_mr*");
	give_up_unless_fixed(end);
}

SCENARIO(unsupported_but_optional, RXE, ALONE)
{
	MUST(register_on_demand(end, !end->fixed) || register_on_demand(end, false));
	expect("finding", "none");
}

SCENARIO(channel_from_parent, RXE, ALONE)
{
	struct rdma_event_channel *channel = HERE(rdma_create_event_channel());
	struct rdma_cm_id *id;
	pid_t child = fork();
	int status;

	if (!child) {
		REFUSED(end, -1,
			rdma_create_id(end->fixed ? rdma_create_event_channel() : channel, &id,
				       NULL, RDMA_PS_TCP));
		exit(0);
	}
	MUST(waitpid(child, &status, 0) == child && !status);
	EXPECT_ERROR("fork.inherited-object");
	expect("value", "pid=%d", child);
	expect("value", "parent_pid=%d", getpid());
}

/* As in an event thread that lives on. */
static bool wait_after_teardown(struct end *end)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_event *event;

	MUST(channel && !fcntl(channel->fd, F_SETFL, O_NONBLOCK));
	if (!end->fixed)
		HERE(rdma_destroy_event_channel(channel));
	MUST(rdma_get_cm_event(channel, &event)); // NOLINT(clang-analyzer-unix.Malloc)
	return errno == EAGAIN;
}

SCENARIO(channel_destroyed, RXE, ALONE)
{
	MUST(wait_after_teardown(end) == end->fixed);
	EXPECT_ERROR("call.object-destroyed");
	expect("value", "destroyed_by=rdma_destroy_event_channel");
	give_up_unless_fixed(end);
}

SCENARIO(qp_from_parent, RXE, ALONE)
{
	pid_t child;
	int status;

	if (!end->fixed)
		connect_verbs(end);
	child = fork();
	if (!child) {
		if (end->fixed)
			connect_verbs(end);
		MUST(!ibv_post_send(end->qp, request(end, IBV_WR_RDMA_WRITE, 8, own_buffer(end)),
				    &bad_request) == end->fixed);
		exit(0);
	}
	MUST(waitpid(child, &status, 0) == child && !status);
	EXPECT_ERROR("fork.inherited-object");
	expect("value", "made_by=ibv_create_qp");
}
