/* Causes and codes that only adapters have. */
#include <string.h>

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
	assert_finding(RT_CAUSE_DEVICE_MEMORY, RT_LIKELY, "peermem_loaded=0");
	register_gpu_buffer(0, RT_MR_DMABUF);
	assert_no_finding();
}

TEST(other_makers_gpus_need_no_nvidia_module)
{
	FACT(software, 0, { "libamdhip64" }, { "6.2" });
	FACT(memory_range, GPU_BUFFER, BUFFER_SIZE, BUFFER_SIZE);
	FACT(mapping, GPU_BUFFER, GPU_BUFFER + (1 << 21), { "rw-s" }, { "/dev/dri/renderD128" });
	CALL(ibv_reg_mr, EFAULT, reg_mr, PD, GPU_BUFFER, BUFFER_SIZE, GPU_BUFFER,
	     IBV_ACCESS_LOCAL_WRITE, RT_MR_MEMORY);
	assert_finding(RT_CAUSE_DEVICE_MEMORY, RT_LIKELY, "errno=EFAULT");
	assert_advice("NCCL_DMABUF_ENABLE");
	assert_null(strstr(only_finding()->fix, "nvidia"));
}

TEST(a_write_that_the_peer_could_not_carry_out_points_to_pcie)
{
	connect_qp(3, PEER);
	complete(sound_request(), IBV_WC_REM_OP_ERR);
	assert_non_null(strstr(only_finding()->alternatives.item[0], "ACS"));
}

TEST(a_long_write_on_efa_is_not_too_long)
{
	struct rt_ev_request request = sound_request();
	struct rt_device *device = rt_find(&engine.process, RT_KIND_DEVICE, CONTEXT);

	device->facts.vendor_id = 0x1d0f;
	FACT(port_limits, { "mlx5_0" }, 1, IBV_MTU_1024, IBV_MTU_4096, 1024, 256, 1);
	connect_qp(3, PEER);
	request.length = BUFFER_SIZE;
	request.lkey = 0x777;
	complete(request, IBV_WC_LOC_PROT_ERR);
	assert_finding(RT_CAUSE_LKEY_UNKNOWN, RT_CONFIRMED, "usable_lkey=%d", LKEY);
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
	assert_finding(RT_CAUSE_DEVICE_PATH, RT_LIKELY, "mapping_start=%llu", GPU_BUFFER);
	assert_advice("ACS");
}

TEST(sound_host_buffer_is_not_blamed)
{
	connect_qp(3, PEER);
	complete(sound_request(), IBV_WC_LOC_PROT_ERR);
	assert_finding(RT_CAUSE_UNEXPLAINED, RT_POSSIBLE, "status=IBV_WC_LOC_PROT_ERR");
}

TEST(bad_lkey_is_status_4)
{
	struct rt_ev_request request = sound_request();

	connect_qp(3, PEER);
	request.lkey = 0x777;
	complete(request, IBV_WC_LOC_PROT_ERR);
	assert_finding(RT_CAUSE_LKEY_UNKNOWN, RT_CONFIRMED, "usable_lkey=%d", LKEY);
}

TEST(flush_is_no_verdict_on_the_key)
{
	struct rt_ev_request request = sound_request();

	connect_qp(3, PEER);
	request.lkey = 0x777;
	complete(request, IBV_WC_WR_FLUSH_ERR);
	assert_finding(RT_CAUSE_FLUSH_UNEXPECTED, RT_POSSIBLE, "status=IBV_WC_WR_FLUSH_ERR");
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
	assert_finding(RT_CAUSE_UNEXPLAINED, RT_POSSIBLE, "status=IBV_WC_LOC_PROT_ERR");
}

TEST(implicit_odp_covers_everything)
{
	struct rt_ev_request request = sound_request();

	connect_qp(3, PEER);
	CALL(ibv_reg_mr, 0, reg_mr, PD, 0, UINT64_MAX, 0, IBV_ACCESS_ON_DEMAND, RT_MR_MEMORY,
	     MR + 1, LKEY + 1, LKEY + 1);
	request.lkey = LKEY + 1;
	complete(request, IBV_WC_LOC_PROT_ERR);
	assert_finding(RT_CAUSE_UNEXPLAINED, RT_POSSIBLE, "status=IBV_WC_LOC_PROT_ERR");
}

TEST(reused_key_names_the_region_that_went)
{
	connect_qp(3, PEER);
	CALL(ibv_dereg_mr, 0, on_mr, MR);
	CALL(ibv_reg_mr, 0, reg_mr, PD, GPU_BUFFER, BUFFER_SIZE, GPU_BUFFER, 0, RT_MR_MEMORY, MR,
	     LKEY, LKEY);
	complete(sound_request(), IBV_WC_LOC_PROT_ERR);
	assert_finding(RT_CAUSE_LOCAL_DEREGISTERED, RT_CONFIRMED, "lkey=%d", LKEY);
}

TEST(early_post_looks_like_a_full_queue)
{
	create_qp(IBV_QPT_RC);
	feed((struct rt_event){ .type = RT_EV_request, .request = sound_request() });
	CALL(ibv_post_send, ENOMEM, post, .qp = QP);
	assert_finding(RT_CAUSE_POST_WRONG_STATE, RT_CONFIRMED, "qp_state=IBV_QPS_INIT");
}

TEST(queues_count_against_memlock)
{
	FACT(limits, .memlock = 65536, .pinned = 61440, .page_size = 4096);
	CALL(ibv_create_cq, ENOMEM, create_cq, .context = CONTEXT, .cqe = 1024);
	assert_finding(RT_CAUSE_MEMLOCK, RT_LIKELY, "pinned=61440");
}

TEST(memlock_under_slurm)
{
	FACT(system, .started_by = RT_STARTED_BY_SLURM);
	FACT(limits, .memlock = 0, .page_size = 4096);
	CALL(ibv_reg_mr, EPERM, reg_mr, .pd = PD, .addr = BUFFER, .length = 1);
	assert_finding(RT_CAUSE_MEMLOCK, RT_CONFIRMED, "limit=0");
	assert_advice("PropagateResourceLimitsExcept=MEMLOCK");
}

TEST(enomem_within_the_limit_is_not_memlock)
{
	FACT(limits, .memlock = 65536, .pinned = 4096, .page_size = 4096);
	CALL(ibv_reg_mr, ENOMEM, reg_mr, .pd = PD, .addr = BUFFER, .length = 61440);
	assert_finding(RT_CAUSE_OUT_OF_RESOURCES, RT_POSSIBLE, "errno=ENOMEM");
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
	assert_finding(RT_CAUSE_GID_INDEX, RT_CONFIRMED, "usable_gid_index=3");
	assert_advice("set UCX_IB_GID_INDEX=3");
}

TEST(gid_gone_before_rtr)
{
	scan_host(IBV_PORT_ACTIVE, false);
	refuse_rtr(ENODATA, 3);
	assert_finding(RT_CAUSE_GID_INDEX, RT_CONFIRMED, "former_sgid=192.0.2.1");
}

TEST(gid_gone_under_traffic)
{
	connect_qp(3, PEER);
	scan_host(IBV_PORT_ACTIVE, false);
	assert_no_finding();
	complete(sound_request(), IBV_WC_RETRY_EXC_ERR);
	assert_finding(RT_CAUSE_GID_INDEX, RT_LIKELY, "former_sgid=192.0.2.1");
}

TEST(silence_from_a_roce_v1_gid)
{
	connect_qp(2, PEER);
	complete(sound_request(), IBV_WC_RETRY_EXC_ERR);
	assert_finding(RT_CAUSE_PEER_NO_RESPONSE, RT_POSSIBLE, "usable_gid_index=3");
}

TEST(own_link_lost)
{
	connect_qp(3, PEER);
	FACT(qp_snapshot, .qp = QP, .reason = RT_SNAPSHOT_BUSY, .send_posted = 1,
	     .send_signaled = 1, .send_completed = 1, .opcodes = 1, .exact = 1);
	scan_host(IBV_PORT_DOWN, true);
	assert_no_finding();
	complete(sound_request(), IBV_WC_RETRY_EXC_ERR);
	assert_finding(RT_CAUSE_LINK_LOST, RT_LIKELY, "state=IBV_PORT_DOWN");
	assert_string_equal(only_finding()->device.text, "mlx5_0");
	assert_int_equal(only_finding()->port, 1);
}

TEST(datagram_over_mtu_is_status_1)
{
	struct rt_ev_request request = sound_request();

	create_qp(IBV_QPT_UD);
	request.opcode = IBV_WR_SEND;
	request.length = 2000;
	complete(request, IBV_WC_LOC_LEN_ERR);
	assert_finding(RT_CAUSE_UD_OVER_MTU, RT_CONFIRMED, "mtu=1024");
}

TEST(invalid_request_without_the_peer)
{
	connect_qp(3, PEER);
	complete(sound_request(), IBV_WC_REM_INV_REQ_ERR);
	assert_finding(RT_CAUSE_REMOTE_INVALID_REQUEST, RT_POSSIBLE,
		       "status=IBV_WC_REM_INV_REQ_ERR");
	assert_non_null(strstr(only_finding()->alternatives.item[0], "remote.qp-permission"));
}

TEST(operation_error_without_the_peer)
{
	connect_qp(3, PEER);
	complete(sound_request(), IBV_WC_REM_OP_ERR);
	assert_finding(RT_CAUSE_REMOTE_OPERATION, RT_POSSIBLE, "status=IBV_WC_REM_OP_ERR");
	assert_int_equal(only_finding()->time, engine.process.last_time);
	assert_int_equal(only_finding()->qp, 0x11);
	assert_int_equal(only_finding()->peer.qp, 0x22);
	assert_string_equal(only_finding()->peer.address.text, "192.0.2.2");
}

TEST(access_error_without_the_peer)
{
	connect_qp(3, PEER);
	complete(sound_request(), IBV_WC_REM_ACCESS_ERR);
	assert_finding(RT_CAUSE_REMOTE_ACCESS, RT_POSSIBLE, "rkey=%d", 0x99);
}

int run_hardware_tests(void)
{
	const struct CMUnitTest tests[] = {
		ON_ADAPTER(gpu_memory_without_peermem),
		ON_ADAPTER(other_makers_gpus_need_no_nvidia_module),
		ON_ADAPTER(a_write_that_the_peer_could_not_carry_out_points_to_pcie),
		ON_ADAPTER(a_long_write_on_efa_is_not_too_long),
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
