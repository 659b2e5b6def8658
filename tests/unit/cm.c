/* Events of the connection manager that no software device gives. */
#include <string.h>

#include "adapter.h"

#define ID 0x600

static void arrive(enum rdma_cm_event_type type, int status)
{
	CALL(rdma_create_id, 0, create_id, .id = ID);
	CALL(rdma_get_cm_event, 0, cm_event, .id = ID, .event = type, .status = status,
	     .reject_reason = type == RDMA_CM_EVENT_REJECTED ? status : 0,
	     .dst = { { "192.0.2.2" }, 7471 });
}

static void every_reject_reason_has_its_own_advice(void **state)
{
	for (const struct rt_constant *reason = rt_reject_reason_names + 1; reason->name;
	     reason++) {
		arrive(RDMA_CM_EVENT_REJECTED, reason->value);
		assert_int_equal(strstr(only_finding()->fix, "look at what failed") != NULL,
				 reason->value == RT_REJECT_CONSUMER);
		close_adapter(state);
		open_adapter(state);
	}
}

TEST(connect_error)
{
	arrive(RDMA_CM_EVENT_CONNECT_ERROR, -EINVAL);
	assert_finding(RT_CAUSE_CM_HANDSHAKE_FAILED, RT_POSSIBLE, "errno=EINVAL");
	arrive(RDMA_CM_EVENT_ESTABLISHED, 0);
	assert_no_finding();
}

TEST(multicast_error)
{
	arrive(RDMA_CM_EVENT_MULTICAST_JOIN, 0);
	assert_no_finding();
	arrive(RDMA_CM_EVENT_MULTICAST_ERROR, -ENETRESET);
	assert_finding(RT_CAUSE_CM_MULTICAST_FAILED, RT_POSSIBLE, "errno=ENETRESET");
}

TEST(route_error)
{
	arrive(RDMA_CM_EVENT_ROUTE_ERROR, -EPROTO);
	assert_finding(RT_CAUSE_CM_PEER_UNRESOLVED, RT_POSSIBLE, "errno=EPROTO");
}

TEST(a_port_that_the_program_finds_active_is_not_down)
{
	connect_qp(3, "::ffff:192.0.2.2");
	scan_host(IBV_PORT_DOWN, true);
	CALL(ibv_query_port, 0, query_port, CONTEXT, 1, IBV_PORT_ACTIVE);
	complete(sound_request(), IBV_WC_RETRY_EXC_ERR);
	assert_finding(RT_CAUSE_PEER_NO_RESPONSE, RT_POSSIBLE, "status=IBV_WC_RETRY_EXC_ERR");
}

TEST(a_qp_that_carries_traffic_is_not_broken)
{
	const struct rt_qp *qp;

	connect_qp(3, "::ffff:192.0.2.2");
	qp = rt_find(&engine.process, RT_KIND_QP, QP);
	CALL(ibv_modify_qp_entry, 0, modify_qp, .qp = QP, .attr_mask = IBV_QP_STATE,
	     .qp_state = IBV_QPS_ERR);
	FACT(qp_snapshot, .qp = QP, .send_posted = 1, .send_signaled = 1, .send_completed = 1,
	     .exact = 1);
	assert_true(rt_happened(&qp->closed));
	FACT(qp_snapshot, .qp = QP, .send_posted = 2, .send_signaled = 2, .send_completed = 2,
	     .exact = 1);
	assert_false(rt_happened(&qp->closed));
}

int run_cm_tests(void)
{
	const struct CMUnitTest tests[] = {
		ON_ADAPTER(every_reject_reason_has_its_own_advice),
		ON_ADAPTER(connect_error),
		ON_ADAPTER(multicast_error),
		ON_ADAPTER(route_error),
		ON_ADAPTER(a_port_that_the_program_finds_active_is_not_down),
		ON_ADAPTER(a_qp_that_carries_traffic_is_not_broken),
	};

	return cmocka_run_group_tests_name("cm", tests, NULL, NULL);
}
