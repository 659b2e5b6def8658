/* The live model packs its QPs between events. It must say what the analyzer's does. */
#include <stdlib.h>
#include <string.h>

#include "adapter.h"

#define HANDLES 40
#define STEPS 6000

static struct rt_engine live;

static uint64_t below(uint64_t limit)
{
	static unsigned int seed = 1;

	return ((uint64_t)rand_r(&seed) << 31 | rand_r(&seed)) % limit;
}

static void scramble(void *bytes, size_t size)
{
	/* From all different to all equal, through every other one. */
	size_t step = 1 + below(3) * below(100);

	for (size_t at = below(step); at < size; at += step)
		((uint8_t *)bytes)[at] = below(256);
}

static struct rt_event random_event(void)
{
	static const int states[] = { IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_RESET };
	uint64_t qp = QP + 0x1000 * below(HANDLES), choice = below(20);
	struct rt_event event = { .subject = qp, .site.caller = below(UINT64_MAX) };

	if (choice < 3) {
		event.type = RT_EV_ibv_create_qp;
		scramble(&event.create_qp, sizeof(event.create_qp));
		event.create_qp.qp = qp;
	} else if (choice < 4) {
		event.type = RT_EV_ibv_destroy_qp;
	} else if (choice < 12) {
		event.type = RT_EV_ibv_modify_qp;
		scramble(&event.modify_qp, sizeof(event.modify_qp));
		event.modify_qp.qp = qp;
		event.modify_qp.attr_mask |= IBV_QP_STATE;
		event.modify_qp.qp_state = states[below(4)];
	} else {
		event.type = RT_EV_qp_snapshot;
		scramble(&event.qp_snapshot, sizeof(event.qp_snapshot));
		event.qp_snapshot.qp = qp;
	}
	return event;
}

static void fold_both(struct rt_event event)
{
	event.begin_seq = engine.process.last_seq;
	event.seq = event.begin_seq + 1;
	event.time = (int64_t)event.seq * 1234567;
	rt_fold(&engine.process, &event);
	rt_fold(&live.process, &event);
}

static size_t count_unpacked(void)
{
	size_t count = 0;

	for (const struct rt_object *at = live.process.oldest[RT_KIND_QP]; at; at = at->newer)
		count += !at->packed && rt_alive(at);
	return count;
}

static void assert_same(const struct rt_qp *packed, const struct rt_qp *plain)
{
	assert_non_null(packed);
	assert_int_equal(packed->object.serial, plain->object.serial);
	assert_int_equal(packed->object.handle, plain->object.handle);
	assert_int_equal(packed->object.predecessor, plain->object.predecessor);
	assert_int_equal(packed->object.created.site.caller, plain->object.created.site.caller);
	assert_int_equal(packed->object.destroyed.seq, plain->object.destroyed.seq);
	assert_memory_equal(&packed->attr, &plain->attr, sizeof(plain->attr));
	assert_memory_equal(&packed->snapshot, &plain->snapshot, sizeof(plain->snapshot));
	assert_memory_equal(packed->marks, plain->marks, sizeof(plain->marks));
	assert_int_equal(packed->made.send_cq, plain->made.send_cq);
	assert_int_equal(packed->ready_to_send.time, plain->ready_to_send.time);
}

static void compare_by_lookup(void)
{
	RT_EACH_OBJECT(const struct rt_qp, qp, &engine.process, RT_KIND_QP)
		assert_same(rt_alive(&qp->object)
				    ? rt_find(&live.process, RT_KIND_QP, qp->object.handle)
				    : rt_by_serial(&live.process, qp->object.serial),
			    qp);
}

static void compare_by_loop(void)
{
	const struct rt_object *plain = engine.process.newest[RT_KIND_QP];

	RT_EACH_NEWEST(const struct rt_qp, qp, &live.process, RT_KIND_QP) {
		assert_same(qp, (const struct rt_qp *)plain);
		plain = plain->older;
	}
	assert_null(plain);
}

TEST(packing_changes_nothing)
{
	live.process.history_limit = STEPS;
	for (int step = 1; step <= STEPS; step++) {
		fold_both(random_event());
		rt_pack_qps(&live.process, below(3));
		if (step % 100 == 0)
			(step % 200 ? compare_by_lookup : compare_by_loop)();
	}
}

TEST(a_heartbeat_packs_what_a_rule_unpacked)
{
	size_t seen = 0;

	live.process.history_limit = 1;
	for (uint64_t i = 1; i <= HANDLES; i++)
		rt_engine_feed(&live, &(struct rt_event){ .type = RT_EV_ibv_create_qp,
							  .create_qp.qp = i });
	assert_int_equal(count_unpacked(), 0);
	RT_EACH_OBJECT(const struct rt_qp, qp, &live.process, RT_KIND_QP)
		assert_int_equal(qp->made.qp, ++seen);
	assert_int_equal(count_unpacked(), HANDLES);
	rt_engine_feed(&live, &(struct rt_event){ .type = RT_EV_heartbeat });
	assert_int_equal(count_unpacked(), 0);
}

static int release_both(void **state)
{
	rt_engine_release(&live);
	live = (struct rt_engine){ 0 };
	return close_adapter(state);
}

int run_packing_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(packing_changes_nothing, release_both),
		cmocka_unit_test_teardown(a_heartbeat_packs_what_a_rule_unpacked, release_both),
	};

	return cmocka_run_group_tests_name("packing", tests, NULL, NULL);
}
