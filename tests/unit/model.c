/* The model's running sums and its size, and the tables that rules consult. */
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>

#include "adapter.h"

#define QPS 50

_Static_assert(sizeof(struct rt_qp) <= 1800, "with the preload's part, a QP must fit in 4 KiB");

static void create_another_qp(uint64_t handle)
{
	CALL(ibv_create_qp, 0, create_qp, .pd = PD, .qp_type = IBV_QPT_RC, .send_cq = CQ,
	     .recv_cq = CQ, .max_send_wr = 16, .max_recv_wr = 8, .qp = handle);
}

static void assert_load_matches_qps(const struct rt_cq_load *load, bool with_destroyed)
{
	struct rt_cq_load sum = { .most_due = load->most_due };

	RT_EACH_OBJECT(const struct rt_qp, qp, &engine.process, RT_KIND_QP) {
		if (!with_destroyed && !rt_alive(&qp->object))
			continue;
		sum.queues += 2;
		sum.capacity += 16 + 8;
		sum.due += qp->snapshot.send_signaled - qp->snapshot.send_completed;
		sum.most_receives += qp->snapshot.recv_posted ? 8 : 0;
		sum.receives += qp->snapshot.recv_posted;
		sum.uncertain += qp->snapshot_time && !qp->snapshot.exact ? 2 : 0;
		sum.unsignaled += qp->snapshot.last_unsignaled > 0;
	}
	assert_memory_equal(load, &sum, sizeof(sum));
}

TEST(cq_load_follows_its_qps)
{
	const struct rt_cq *cq = rt_find(&engine.process, RT_KIND_CQ, CQ);
	unsigned int seed = 1;

	for (int step = 0; step < 2000; step++) {
		uint64_t qp = QP + 0x1000 * (rand_r(&seed) % QPS);
		int choice = rand_r(&seed) % 8;

		if (choice == 0)
			create_another_qp(qp);
		else if (choice == 1)
			CALL(ibv_destroy_qp, 0, on_qp, qp);
		else if (choice == 2)
			CALL(ibv_modify_qp, 0, modify_qp, .qp = qp, .attr_mask = IBV_QP_STATE,
			     .qp_state = IBV_QPS_RESET);
		else
			FACT(qp_snapshot, .qp = qp, .reason = RT_SNAPSHOT_BUSY,
			     .send_signaled = step + choice, .send_completed = step,
			     .recv_posted = step % 7, .last_unsignaled = step % 3,
			     .exact = step % 5);
		assert_load_matches_qps(&cq->of_live_qps, false);
		assert_load_matches_qps(&cq->of_all_qps, true);
	}
}

/* The tracer's lock is held for these. AddressSanitizer stops the test if they read another QP. */
TEST(periodic_events_touch_only_their_own_qp)
{
	void *other;

	create_another_qp(QP + 1);
	connect_qp(3, "::ffff:192.0.2.2");
	other = rt_find(&engine.process, RT_KIND_QP, QP + 1);
	ASAN_POISON_MEMORY_REGION(other, sizeof(struct rt_qp));
	FACT(cq_snapshot, .cq = CQ, .reason = RT_SNAPSHOT_STALLED, .polled = 1, .empty_polls = 9,
	     .drained = 1, .async_pending = 1, .completions = 100);
	FACT(process_stall, 2000, RT_SNAPSHOT_STALLED);
	FACT(qp_snapshot, .qp = QP, .reason = RT_SNAPSHOT_STALLED, .send_posted = 1,
	     .send_signaled = 1, .waited_ms = 2000, .exact = 1);
	pass_seconds(1);
	ASAN_UNPOISON_MEMORY_REGION(other, sizeof(struct rt_qp));
	assert_finding(RT_CAUSE_HANG_NO_PROGRESS, RT_POSSIBLE, "waited_ms=2000");
}

TEST(values_of_the_symptom_outlast_a_new_conclusion)
{
	struct rt_ev_request request = sound_request();
	struct rt_finding *finding;

	connect_qp(3, "::ffff:192.0.2.2");
	request.addr += BUFFER_SIZE;
	complete(request, IBV_WC_LOC_PROT_ERR);
	assert_finding(RT_CAUSE_LOCAL_OUT_OF_BOUNDS, RT_CONFIRMED, "bytes_past=64");
	finding = &engine.failures->finding;
	rt_conclude(finding, RT_CAUSE_UNEXPLAINED, RT_POSSIBLE, "another cause");
	assert_null(RT_FIND(finding->values, value, !strcmp(value->name, "bytes_past")));
	assert_finding(RT_CAUSE_UNEXPLAINED, RT_POSSIBLE, "wr_id=1");
	assert_finding(RT_CAUSE_UNEXPLAINED, RT_POSSIBLE, "lkey=%d", LKEY);
}

TEST(iwarp_hardware_has_none_of_siws_quirks)
{
	const struct rt_adapter *adapter = rt_adapter_of(&(struct rt_ev_device){
		.transport_type = IBV_TRANSPORT_IWARP, .vendor_id = 0x1425 });

	assert_true(adapter->cm_moves_qps);
	assert_false(adapter->reject_resets_connection);
	assert_int_equal(adapter->max_inline_data, 0);
}

int run_model_tests(void)
{
	const struct CMUnitTest tests[] = {
		ON_ADAPTER(cq_load_follows_its_qps),
		ON_ADAPTER(periodic_events_touch_only_their_own_qp),
		ON_ADAPTER(values_of_the_symptom_outlast_a_new_conclusion),
		cmocka_unit_test(iwarp_hardware_has_none_of_siws_quirks),
	};

	return cmocka_run_group_tests_name("model", tests, NULL, NULL);
}
