/* Raw packet steering: flows, their actions and counters, and receive work queues. */
#include "preload/runtime/config.h"
#include "preload/verbs/verbs.h"

RT_HOOK_POINTER(struct ibv_flow *, ibv_create_flow, ibv_create_flow, qp->context,
		(struct ibv_qp * qp, struct ibv_flow_attr *attr), (qp, attr), RT_MADE(qp))
RT_HOOK_VERB(ibv_destroy_flow, ibv_destroy_flow, flow->context, (struct ibv_flow * flow), (flow),
	     RT_ON(flow))

RT_HOOK_POINTER(struct ibv_flow_action *, ibv_create_flow_action_esp, create_flow_action_esp,
		context, (struct ibv_context * context, struct ibv_flow_action_esp_attr *attr),
		(context, attr), RT_MADE(context))
RT_HOOK_VERB(ibv_modify_flow_action_esp, modify_flow_action_esp, action->context,
	     (struct ibv_flow_action * action, struct ibv_flow_action_esp_attr *attr),
	     (action, attr), RT_ON(action))
RT_HOOK_VERB(ibv_destroy_flow_action, destroy_flow_action, action->context,
	     (struct ibv_flow_action * action), (action), RT_ON(action))

RT_HOOK_POINTER(struct ibv_counters *, ibv_create_counters, create_counters, context,
		(struct ibv_context * context, struct ibv_counters_init_attr *attr),
		(context, attr), RT_MADE(context))
RT_HOOK_VERB(ibv_attach_counters_point_flow, attach_counters_point_flow, counters->context,
	     (struct ibv_counters * counters, struct ibv_counter_attach_attr *attr,
	      struct ibv_flow *flow),
	     (counters, attr, flow), RT_ON(counters))
RT_HOOK_VERB(ibv_read_counters, read_counters, counters->context,
	     (struct ibv_counters * counters, uint64_t *values, uint32_t count, uint32_t flags),
	     (counters, values, count, flags), RT_ON(counters))
RT_HOOK_VERB(ibv_destroy_counters, destroy_counters, counters->context,
	     (struct ibv_counters * counters), (counters), RT_ON(counters))

RT_HOOK_POINTER(struct ibv_rwq_ind_table *, ibv_create_rwq_ind_table, create_rwq_ind_table, context,
		(struct ibv_context * context, struct ibv_rwq_ind_table_init_attr *attr),
		(context, attr), RT_MADE(context))
RT_HOOK_VERB(ibv_destroy_rwq_ind_table, destroy_rwq_ind_table, table->context,
	     (struct ibv_rwq_ind_table * table), (table), RT_ON(table))

/* A work queue has no peer to blame, so it has no ring: only a refusal is recorded. */
static int post_wq_recv(struct ibv_wq *wq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	const struct rt_tracked_object *tracked = rt_table_find(&rt_objects, wq, 0);
	int result =
		RT_UNLESS_INJECTED(RT_EV_ibv_post_wq_recv, tracked->real.wq.post_recv(wq, wr, bad));

	if (rt_was_injected())
		*bad = wr;
	if (result != ENOMEM || rt_was_injected())
		RT_IF_FAILED(ibv_post_wq_recv, rt_status(result), wq);
	return result;
}

static struct rt_ev_create_object work_queue(const struct ibv_pd *pd, struct ibv_wq *wq)
{
	if (wq && wq->post_recv && rt_config.level >= RT_LEVEL_ERRORS &&
	    rt_track_object(wq, offsetof(struct ibv_wq, mutex)))
		wq->post_recv = post_wq_recv;
	return (struct rt_ev_create_object){ RT_HANDLE(pd), RT_HANDLE(wq) };
}

RT_HOOK_POINTER(struct ibv_wq *, ibv_create_wq, create_wq, context,
		(struct ibv_context * context, struct ibv_wq_init_attr *attr), (context, attr),
		.create_object = work_queue(attr->pd, result))
RT_HOOK_VERB(ibv_modify_wq, modify_wq, wq->context, (struct ibv_wq * wq, struct ibv_wq_attr *attr),
	     (wq, attr), RT_ON(wq))

static int hook_destroy_wq(struct ibv_wq *wq)
{
	RT_REAL_EX(wq->context, destroy_wq);
	RT_FORWARD_DESTROY(ibv_destroy_wq, &rt_objects, wq);
}

void rt_hook_steering_verbs(const struct rt_hooking *hooking)
{
	RT_SET_EX(hooking, ibv_create_flow);
	RT_SET_EX(hooking, ibv_destroy_flow);
	RT_SET_EX(hooking, create_flow_action_esp);
	RT_SET_EX(hooking, modify_flow_action_esp);
	RT_SET_EX(hooking, destroy_flow_action);
	RT_SET_EX(hooking, create_counters);
	RT_SET_EX(hooking, attach_counters_point_flow);
	RT_SET_EX(hooking, read_counters);
	RT_SET_EX(hooking, destroy_counters);
	RT_SET_EX(hooking, create_rwq_ind_table);
	RT_SET_EX(hooking, destroy_rwq_ind_table);
	RT_SET_EX(hooking, create_wq);
	RT_SET_EX(hooking, modify_wq);
	RT_SET_EX(hooking, destroy_wq);
}
