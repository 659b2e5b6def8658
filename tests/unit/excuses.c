/* Failures and waits that what comes next makes harmless, and those that it does not. */
#include "adapter.h"

static void stall(int reason, uint64_t waited_ms, uint64_t completed)
{
	FACT(qp_snapshot, .qp = QP, .reason = reason, .send_posted = 1, .send_signaled = 1,
	     .send_completed = completed, .waited_ms = waited_ms, .exact = 1);
}

static void stall_for_two_seconds(void)
{
	connect_qp(3, "::ffff:192.0.2.2");
	stall(RT_SNAPSHOT_STALLED, 1000, 0);
	assert_no_finding();
	stall(RT_SNAPSHOT_STALLED, 2000, 0);
	assert_finding(RT_CAUSE_HANG_NO_PROGRESS, RT_POSSIBLE, "waited_ms=2000");
}

TEST(stall_that_ends)
{
	stall_for_two_seconds();
	stall(RT_SNAPSHOT_RESUMED, 0, 1);
	assert_no_finding();
	assert_int_equal(engine.failures->finding.id, RT_CAUSE_CALL_PROBE);
}

TEST(stall_that_the_program_leaves_for_other_work)
{
	stall_for_two_seconds();
	stall(RT_SNAPSHOT_ABANDONED, 0, 0);
	pass_seconds(4);
	assert_no_finding();
}

TEST(stall_that_the_program_gives_up_on)
{
	stall_for_two_seconds();
	stall(RT_SNAPSHOT_ABANDONED, 0, 0);
	FACT(process_exit, 1);
	assert_finding(RT_CAUSE_HANG_NO_PROGRESS, RT_POSSIBLE, "waited_ms=2000");
}

TEST(destroy_that_another_thread_unblocks)
{
	FACT(cq_snapshot, .cq = CQ, .reason = RT_SNAPSHOT_DESTROY, .events = 1);
	CALL(ibv_destroy_cq_entry, 0, on_cq, CQ);
	FACT(blocked, { "ibv_destroy_cq" }, CQ, 100, 2);
	assert_finding(RT_CAUSE_UNACKED_CQ_EVENTS, RT_CONFIRMED, "events=1");
	CALL(ibv_destroy_cq, 0, on_cq, CQ);
	assert_no_finding();
}

TEST(no_device_is_a_warning_when_the_job_runs_without)
{
	FACT(host_scan, 0);
	CALL(ibv_get_device_list, 0, device_list, 0x10, 0);
	assert_int_equal(engine.failures->finding.severity, RT_ERROR);
	pass_seconds(6);
	assert_finding(RT_CAUSE_NO_DEVICE, RT_CONFIRMED, "call=ibv_get_device_list");
	assert_int_equal(only_finding()->severity, RT_WARNING);
}

TEST(unused_port_going_down)
{
	CALL(ibv_get_async_event, 0, async_event, CONTEXT, IBV_EVENT_PORT_ERR, 1);
	assert_no_finding();
	connect_qp(3, "::ffff:192.0.2.2");
	CALL(ibv_get_async_event, 0, async_event, CONTEXT, IBV_EVENT_PORT_ERR, 1);
	assert_finding(RT_CAUSE_PORT_DOWN, RT_CONFIRMED, "event=IBV_EVENT_PORT_ERR");
	assert_int_equal(only_finding()->severity, RT_WARNING);
}

static void reject_fails(uint32_t private_data_len)
{
	CALL(rdma_get_cm_event, 0, cm_event, .id = 0x600, .event = RDMA_CM_EVENT_CONNECT_REQUEST,
	     .ps = RDMA_PS_TCP, .verbs = CONTEXT);
	CALL(rdma_reject, EINVAL, reject, .id = 0x600, .private_data_len = private_data_len);
}

TEST(rejecting_a_withdrawn_request)
{
	reject_fails(3);
	assert_no_finding();
	assert_int_equal(engine.failures->finding.id, RT_CAUSE_CALL_PROBE);
}

TEST(rejecting_with_too_much_data)
{
	reject_fails(200);
	assert_finding(RT_CAUSE_CM_PRIVATE_DATA, RT_CONFIRMED, "limit=148");
}

int run_excuse_tests(void)
{
	const struct CMUnitTest tests[] = {
		ON_ADAPTER(stall_that_ends),
		ON_ADAPTER(stall_that_the_program_leaves_for_other_work),
		ON_ADAPTER(stall_that_the_program_gives_up_on),
		ON_ADAPTER(destroy_that_another_thread_unblocks),
		ON_ADAPTER(no_device_is_a_warning_when_the_job_runs_without),
		ON_ADAPTER(unused_port_going_down),
		ON_ADAPTER(rejecting_a_withdrawn_request),
		ON_ADAPTER(rejecting_with_too_much_data),
	};

	return cmocka_run_group_tests_name("excuses", tests, NULL, NULL);
}
