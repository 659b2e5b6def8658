/* Slowness whose evidence a real run gives only by chance. */
#include "adapter.h"

#define RUN_MS 3000
#define TIMEOUT_MS 67

/* The port counts 25 time-outs, and every request that was sampled took 10 ms. */
static void stream(uint64_t requests, uint64_t longest_wait_ms)
{
	connect_qp(3, "::ffff:192.0.2.2");
	CALL(ibv_modify_qp, 0, modify_qp, .qp = QP, .qp_num = 0x11, .attr_mask = IBV_QP_TIMEOUT,
	     .timeout = 14);
	FACT(counter, { "mlx5_0" }, 1, { "local_ack_timeout_err" }, RT_COUNTER_LOSS, 25, 25,
	     RUN_MS);
	FACT(qp_snapshot, .qp = QP, .qp_num = 0x11, .send_posted = requests,
	     .send_signaled = requests, .send_completed = requests, .exact = 1, .busy_ms = RUN_MS,
	     .depth_ms = 4 * RUN_MS, .latency_count = 10, .latency_sum = 100 * RT_NS_PER_MS,
	     .latency_min = 10 * RT_NS_PER_MS, .latency_max = 10 * RT_NS_PER_MS);
	FACT(throughput, .span_ms = RUN_MS, .send_requests = requests,
	     .longest_wait_ms = longest_wait_ms);
	rt_find_slowness(&engine, NULL);
}

TEST(time_outs_that_no_sample_met)
{
	stream(500, TIMEOUT_MS);
	assert_finding(RT_CAUSE_SLOW_LOSS, RT_LIKELY, "timeouts=25");
}

TEST(another_jobs_time_outs_beside_an_idle_poller)
{
	stream(1200, RUN_MS);
	assert_no_finding();
}

TEST(another_jobs_time_outs_beside_bursts)
{
	stream(500, 10);
	assert_no_finding();
}

static void register_for_each_request(uint64_t requests)
{
	CALL(ibv_reg_mr, 0, reg_mr, .pd = PD, .length = 4096, .kind = RT_MR_MEMORY, .mr = MR);
	CALL(ibv_dereg_mr, 0, on_mr, MR);
	FACT(throughput, .span_ms = 600, .send_requests = requests, .deregistered = requests,
	     .registration_ms = 240);
	rt_find_slowness(&engine, NULL);
}

TEST(many_registrations_in_a_short_run)
{
	register_for_each_request(3200);
	assert_finding(RT_CAUSE_SLOW_REGISTRATION, RT_CONFIRMED, "cost_percent=40");
}

TEST(a_short_run_that_is_mostly_set_up)
{
	register_for_each_request(64);
	assert_no_finding();
}

TEST(a_pool_from_before_the_traffic_is_no_cost_of_the_run)
{
	connect_qp(3, "::ffff:192.0.2.2");
	for (unsigned int i = 0; i < 2; i++) {
		CALL(ibv_reg_mr, 0, reg_mr, .pd = PD, .length = 4096, .kind = RT_MR_MEMORY,
		     .mr = MR);
		FACT(qp_snapshot, .qp = QP, .qp_num = 0x11, .send_posted = i + 1);
		CALL(ibv_dereg_mr, 0, on_mr, MR);
		assert_int_equal(engine.process.pace.deregistered, i);
	}
}

int run_slowness_tests(void)
{
	const struct CMUnitTest tests[] = {
		ON_ADAPTER(time_outs_that_no_sample_met),
		ON_ADAPTER(another_jobs_time_outs_beside_an_idle_poller),
		ON_ADAPTER(another_jobs_time_outs_beside_bursts),
		ON_ADAPTER(many_registrations_in_a_short_run),
		ON_ADAPTER(a_short_run_that_is_mostly_set_up),
		ON_ADAPTER(a_pool_from_before_the_traffic_is_no_cost_of_the_run),
	};

	return cmocka_run_group_tests_name("slowness", tests, NULL, NULL);
}
