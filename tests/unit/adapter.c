#include "adapter.h"

#include <string.h>

struct rt_engine engine;
static int64_t now;
static size_t history_limit;

void feed(struct rt_event event)
{
	event.begin_seq = engine.process.last_seq;
	event.seq = event.begin_seq + 1;
	event.time = now += RT_NS_PER_MS;
	event.pid = event.tid = 100;
	rt_engine_feed(&engine, &event);
}

void pass_seconds(int seconds)
{
	while (seconds--) {
		now += RT_NS_PER_SECOND;
		FACT(heartbeat, .blocked = "", .stalled = "");
	}
}

void scan_host(int port_state, bool with_address)
{
	FACT(host_scan, 1);
	FACT(host_device, { "mlx5_0" }, { "mlx5_core" }, { "mlx5" }, { "28.39" });
	FACT(port, .device = { "mlx5_0" }, .port_num = 1, .state = port_state,
	     .link_layer = IBV_LINK_LAYER_ETHERNET, .netdev = { "eth2" });
	for (uint32_t index = 0; index < (with_address ? 4U : 2U); index++)
		FACT(gid, { "mlx5_0" }, 1, index,
		     rt_name_of(index < 2 ? "fe80::1" : "::ffff:192.0.2.1"),
		     rt_name_of(index % 2 ? "RoCE v2" : "IB/RoCE v1"), { "eth2" });
	if (with_address)
		FACT(netdev_address, { "eth2" }, { "192.0.2.1" }, 24);
}

int open_adapter(void **state)
{
	(void)state;
	engine.process.history_limit = history_limit;
	FACT(process_start, .host = { "a" }, .command = "app", .rank = -1);
	FACT(limits, .memlock = UINT64_MAX, .memlock_hard = UINT64_MAX, .page_size = 4096,
	     .nofile = 1024);
	scan_host(IBV_PORT_ACTIVE, true);
	FACT(device, .context = CONTEXT, .name = { "mlx5_0" }, .transport_type = IBV_TRANSPORT_IB,
	     .vendor_id = 0x2c9, .max_qp_wr = 32768, .max_sge = 30, .max_cqe = 1 << 22,
	     .max_qp_rd_atom = 16, .max_qp_init_rd_atom = 16, .phys_port_cnt = 1);
	FACT(port_limits, { "mlx5_0" }, 1, IBV_MTU_1024, IBV_MTU_4096, 1U << 30, 256, 1);
	CALL(ibv_alloc_pd, 0, alloc_pd, CONTEXT, PD, 0);
	CALL(ibv_create_cq, 0, create_cq, .context = CONTEXT, .cqe = 63, .cq = CQ,
	     .granted_cqe = 63);
	CALL(ibv_reg_mr, 0, reg_mr, PD, BUFFER, BUFFER_SIZE, BUFFER, IBV_ACCESS_LOCAL_WRITE,
	     RT_MR_MEMORY, MR, LKEY, LKEY);
	return 0;
}

int close_adapter(void **state)
{
	(void)state;
	rt_engine_release(&engine);
	engine = (struct rt_engine){ 0 };
	return 0;
}

void create_qp(int type)
{
	CALL(ibv_create_qp, 0, create_qp, .pd = PD, .qp_type = type, .send_cq = CQ, .recv_cq = CQ,
	     .max_send_wr = 16, .max_recv_wr = 16, .max_send_sge = 1, .max_recv_sge = 1, .qp = QP,
	     .qp_num = 0x11);
	CALL(ibv_modify_qp, 0, modify_qp, .qp = QP, .qp_num = 0x11,
	     .attr_mask = IBV_QP_STATE | IBV_QP_PORT, .qp_state = IBV_QPS_INIT, .port_num = 1);
}

void connect_qp(uint32_t sgid_index, const char *peer)
{
	create_qp(IBV_QPT_RC);
	for (int state = IBV_QPS_RTR; state <= IBV_QPS_RTS; state++)
		CALL(ibv_modify_qp, 0, modify_qp, .qp = QP, .qp_num = 0x11,
		     .attr_mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_DEST_QPN, .qp_state = state,
		     .dest_qp_num = 0x22, .is_global = 1, .dgid = rt_name_of(peer),
		     .sgid_index = sgid_index, .ah_port_num = 1);
}

struct rt_ev_request sound_request(void)
{
	return (struct rt_ev_request){ .qp = QP,
				       .queue = RT_QUEUE_SEND,
				       .opcode = IBV_WR_RDMA_WRITE,
				       .send_flags = IBV_SEND_SIGNALED,
				       .wr_id = 1,
				       .num_sge = 1,
				       .addr = BUFFER,
				       .length = 64,
				       .lkey = LKEY,
				       .remote_addr = 0x1000,
				       .rkey = 0x99 };
}

void complete(struct rt_ev_request request, int status)
{
	feed((struct rt_event){ .type = RT_EV_request, .request = request });
	FACT(completion_error, .qp = QP, .cq = CQ, .qp_num = 0x11, .queue = request.queue,
	     .status = status, .wr_id = request.wr_id);
}

const struct rt_finding *only_finding(void)
{
	const struct rt_finding *found = NULL;

	RT_EACH_FAILURE(failure, &engine) {
		if (failure->finding.severity == RT_INFO || failure->root)
			continue;
		assert_null(found);
		found = &failure->finding;
	}
	return found;
}

static struct rt_text value_text(const struct rt_value *value)
{
	if (value->text)
		return rt_format("%s=%s", value->name, value->text);
	return rt_format(value->is_signed ? "%s=%" PRId64 : "%s=%" PRIu64, value->name,
			 value->number);
}

void assert_formatted_finding(enum rt_cause id, enum rt_confidence confidence, const char *value)
{
	const struct rt_finding *finding = only_finding();

	if (!finding || finding->id != id || finding->confidence != confidence ||
	    !RT_FIND(finding->values, each, !strcmp(value_text(each).text, value)))
		fail_msg("wanted %s with %s, got:\n%s", rt_causes[id].id, value,
			 finding ? rt_render(finding, "", false) : "nothing");
}

void assert_advice(const char *text)
{
	assert_non_null(strstr(only_finding()->fix, text));
}

void assert_no_finding(void)
{
	const struct rt_finding *finding = only_finding();

	if (finding)
		fail_msg("wanted nothing, got:\n%s", rt_render(finding, "", false));
}

int main(void)
{
	int failed = run_hardware_tests() + run_excuse_tests() + run_model_tests() +
		     run_cm_tests() + run_slowness_tests();

	/* Again as the live engine, which keeps less than the analyzer does. */
	history_limit = 1024;
	return failed + run_hardware_tests() + run_excuse_tests();
}
