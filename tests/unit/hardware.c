/* Causes and codes that only adapters have. */
#include "adapter.h"

#define GPU_BUFFER 0x7e0000000000ULL
#define PEER "::ffff:192.0.2.2"
#define RTR_MASK                                                                        \
	(IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | \
	 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)

static void map_gpu_buffer(uint64_t length)
{
	FACT(software, 0, { "libcuda" }, { "550.54" });
	FACT(memory_range, GPU_BUFFER, length, length);
	FACT(mapping, GPU_BUFFER, GPU_BUFFER + (1 << 21), { "---p" }, { "" });
}

static void register_gpu_buffer(int error, int kind)
{
	map_gpu_buffer(BUFFER_SIZE);
	CALL(ibv_reg_mr, error, reg_mr, PD, GPU_BUFFER, BUFFER_SIZE, GPU_BUFFER,
	     IBV_ACCESS_LOCAL_WRITE, kind, MR + 1, LKEY + 1, LKEY + 1);
}

TEST(gpu_memory_without_peermem)
{
	register_gpu_buffer(EFAULT, RT_MR_MEMORY);
	assert_finding(RT_CAUSE_DEVICE_MEMORY, RT_LIKELY, "nvidia_peermem module is not loaded");
	register_gpu_buffer(0, RT_MR_DMABUF);
	assert_no_finding();
}

TEST(gpu_out_of_reach)
{
	struct rt_ev_request request = sound_request();

	connect_qp(3, PEER);
	register_gpu_buffer(0, RT_MR_MEMORY);
	assert_no_finding();
	request.addr = GPU_BUFFER;
	request.lkey = LKEY + 1;
	complete(request, IBV_WC_LOC_PROT_ERR);
	assert_finding(RT_CAUSE_DEVICE_PATH, RT_LIKELY, "ACS");
}

TEST(sound_host_buffer_is_not_blamed)
{
	connect_qp(3, PEER);
	complete(sound_request(), IBV_WC_LOC_PROT_ERR);
	assert_finding(RT_CAUSE_UNEXPLAINED, RT_POSSIBLE, "IBV_WC_LOC_PROT_ERR");
}

TEST(bad_lkey_is_status_4)
{
	struct rt_ev_request request = sound_request();

	connect_qp(3, PEER);
	request.lkey = 0x777;
	complete(request, IBV_WC_LOC_PROT_ERR);
	assert_finding(RT_CAUSE_LKEY_UNKNOWN, RT_CONFIRMED, "use lkey 0x1234");
}

TEST(flush_is_no_verdict_on_the_key)
{
	struct rt_ev_request request = sound_request();

	connect_qp(3, PEER);
	request.lkey = 0x777;
	complete(request, IBV_WC_WR_FLUSH_ERR);
	assert_finding(RT_CAUSE_FLUSH_UNEXPECTED, RT_POSSIBLE, "error state");
}

TEST(flush_at_teardown)
{
	connect_qp(3, PEER);
	CALL(ibv_modify_qp_entry, 0, modify_qp, .qp = QP, .attr_mask = IBV_QP_STATE,
	     .qp_state = IBV_QPS_ERR);
	complete(sound_request(), IBV_WC_WR_FLUSH_ERR);
	assert_no_finding();
	assert_int_equal(engine.failures->finding.id, RT_CAUSE_FLUSH_TEARDOWN);
}

TEST(keys_made_outside_verbs_are_not_unknown)
{
	struct rt_ev_request request = sound_request();

	connect_qp(3, PEER);
	FACT(coverage, RT_BLIND_DEVX, { "" });
	request.lkey = 0x777;
	complete(request, IBV_WC_LOC_PROT_ERR);
	assert_finding(RT_CAUSE_UNEXPLAINED, RT_POSSIBLE, "");
}

TEST(implicit_odp_covers_everything)
{
	struct rt_ev_request request = sound_request();

	connect_qp(3, PEER);
	CALL(ibv_reg_mr, 0, reg_mr, PD, 0, UINT64_MAX, 0, IBV_ACCESS_ON_DEMAND, RT_MR_MEMORY,
	     MR + 1, LKEY + 1, LKEY + 1);
	request.lkey = LKEY + 1;
	complete(request, IBV_WC_LOC_PROT_ERR);
	assert_finding(RT_CAUSE_UNEXPLAINED, RT_POSSIBLE, "");
}

TEST(reused_key_names_the_region_that_went)
{
	connect_qp(3, PEER);
	CALL(ibv_dereg_mr, 0, on_mr, MR);
	CALL(ibv_reg_mr, 0, reg_mr, PD, GPU_BUFFER, BUFFER_SIZE, GPU_BUFFER, 0, RT_MR_MEMORY, MR,
	     LKEY, LKEY);
	complete(sound_request(), IBV_WC_LOC_PROT_ERR);
	assert_finding(RT_CAUSE_LOCAL_DEREGISTERED, RT_CONFIRMED, "lkey 0x1234");
}

TEST(early_post_looks_like_a_full_queue)
{
	create_qp(IBV_QPT_RC);
	feed((struct rt_event){ .type = RT_EV_request, .request = sound_request() });
	CALL(ibv_post_send, ENOMEM, post, .qp = QP);
	assert_finding(RT_CAUSE_POST_WRONG_STATE, RT_CONFIRMED, "IBV_QPS_INIT");
}

TEST(queues_count_against_memlock)
{
	FACT(limits, .memlock = 65536, .pinned = 61440, .page_size = 4096);
	CALL(ibv_create_cq, ENOMEM, create_cq, .context = CONTEXT, .cqe = 1024);
	assert_finding(RT_CAUSE_MEMLOCK, RT_LIKELY, "61440 bytes are pinned already");
}

TEST(memlock_under_slurm)
{
	FACT(system, .started_by = RT_STARTED_BY_SLURM);
	FACT(limits, .memlock = 0, .page_size = 4096);
	CALL(ibv_reg_mr, EPERM, reg_mr, .pd = PD, .addr = BUFFER, .length = 1);
	assert_finding(RT_CAUSE_MEMLOCK, RT_CONFIRMED, "PropagateResourceLimitsExcept=MEMLOCK");
}

TEST(enomem_within_the_limit_is_not_memlock)
{
	FACT(limits, .memlock = 65536, .pinned = 4096, .page_size = 4096);
	CALL(ibv_reg_mr, ENOMEM, reg_mr, .pd = PD, .addr = BUFFER, .length = 61440);
	assert_finding(RT_CAUSE_UNEXPLAINED, RT_POSSIBLE, "ENOMEM");
}

static void refuse_rtr(int error, uint32_t sgid_index)
{
	create_qp(IBV_QPT_RC);
	CALL(ibv_modify_qp, error, modify_qp, .qp = QP, .attr_mask = RTR_MASK,
	     .qp_state = IBV_QPS_RTR, .path_mtu = IBV_MTU_1024, .is_global = 1, .dgid = { PEER },
	     .sgid_index = sgid_index, .ah_port_num = 1);
}

TEST(gid_advice_names_roce_v2_and_the_middleware)
{
	FACT(software, 0, { "libuct" }, { "0.0.0" });
	refuse_rtr(EINVAL, 0);
	assert_finding(RT_CAUSE_GID_INDEX, RT_CONFIRMED,
		       "index 3 (192.0.2.1, RoCE v2, eth2): set UCX_IB_GID_INDEX=3");
}

TEST(gid_gone_before_rtr)
{
	scan_host(IBV_PORT_ACTIVE, false);
	refuse_rtr(ENODATA, 3);
	assert_finding(RT_CAUSE_GID_INDEX, RT_CONFIRMED, "it held 192.0.2.1 earlier");
}

TEST(gid_gone_under_traffic)
{
	connect_qp(3, PEER);
	scan_host(IBV_PORT_ACTIVE, false);
	assert_no_finding();
	complete(sound_request(), IBV_WC_RETRY_EXC_ERR);
	assert_finding(RT_CAUSE_GID_INDEX, RT_LIKELY, "has since been emptied");
}

TEST(silence_from_a_roce_v1_gid)
{
	connect_qp(2, PEER);
	complete(sound_request(), IBV_WC_RETRY_EXC_ERR);
	assert_finding(RT_CAUSE_PEER_NO_RESPONSE, RT_POSSIBLE, "does not cross routers; index 3");
}

TEST(own_link_lost)
{
	connect_qp(3, PEER);
	FACT(qp_snapshot, .qp = QP, .reason = RT_SNAPSHOT_BUSY, .send_posted = 1,
	     .send_signaled = 1, .send_completed = 1, .opcodes = 1, .exact = 1);
	scan_host(IBV_PORT_DOWN, true);
	assert_no_finding();
	complete(sound_request(), IBV_WC_RETRY_EXC_ERR);
	assert_finding(RT_CAUSE_LINK_LOST, RT_LIKELY, "until mlx5_0 port 1 went down");
}

TEST(datagram_over_mtu_is_status_1)
{
	struct rt_ev_request request = sound_request();

	create_qp(IBV_QPT_UD);
	request.opcode = IBV_WR_SEND;
	request.length = 2000;
	complete(request, IBV_WC_LOC_LEN_ERR);
	assert_finding(RT_CAUSE_UD_OVER_MTU, RT_CONFIRMED, "MTU of 1024");
}

TEST(invalid_request_without_the_peer)
{
	connect_qp(3, PEER);
	complete(sound_request(), IBV_WC_REM_INV_REQ_ERR);
	assert_finding(RT_CAUSE_REMOTE_INVALID_REQUEST, RT_POSSIBLE, "remote.qp-permission");
}

TEST(operation_error_without_the_peer)
{
	connect_qp(3, PEER);
	complete(sound_request(), IBV_WC_REM_OP_ERR);
	assert_finding(RT_CAUSE_REMOTE_OPERATION, RT_POSSIBLE, "the peer is QP 0x22 at 192.0.2.2");
}

TEST(access_error_without_the_peer)
{
	connect_qp(3, PEER);
	complete(sound_request(), IBV_WC_REM_ACCESS_ERR);
	assert_finding(RT_CAUSE_REMOTE_ACCESS, RT_POSSIBLE, "rkey 0x99");
}

int run_hardware_tests(void)
{
	const struct CMUnitTest tests[] = {
		ON_ADAPTER(gpu_memory_without_peermem),
		ON_ADAPTER(gpu_out_of_reach),
		ON_ADAPTER(sound_host_buffer_is_not_blamed),
		ON_ADAPTER(bad_lkey_is_status_4),
		ON_ADAPTER(flush_is_no_verdict_on_the_key),
		ON_ADAPTER(flush_at_teardown),
		ON_ADAPTER(keys_made_outside_verbs_are_not_unknown),
		ON_ADAPTER(implicit_odp_covers_everything),
		ON_ADAPTER(reused_key_names_the_region_that_went),
		ON_ADAPTER(early_post_looks_like_a_full_queue),
		ON_ADAPTER(queues_count_against_memlock),
		ON_ADAPTER(memlock_under_slurm),
		ON_ADAPTER(enomem_within_the_limit_is_not_memlock),
		ON_ADAPTER(gid_advice_names_roce_v2_and_the_middleware),
		ON_ADAPTER(gid_gone_before_rtr),
		ON_ADAPTER(gid_gone_under_traffic),
		ON_ADAPTER(silence_from_a_roce_v1_gid),
		ON_ADAPTER(own_link_lost),
		ON_ADAPTER(datagram_over_mtu_is_status_1),
		ON_ADAPTER(invalid_request_without_the_peer),
		ON_ADAPTER(operation_error_without_the_peer),
		ON_ADAPTER(access_error_without_the_peer),
	};

	return cmocka_run_group_tests_name("hardware", tests, NULL, NULL);
}
