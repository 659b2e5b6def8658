/* Completion queues and their channels. */
#include "preload/queues/hooks.h"
#include "preload/queues/direct.h"
#include "preload/queues/tracking.h"
#include "preload/verbs/verbs.h"
#include "preload/queues/timing.h"

RT_WRAP_POINTER(struct ibv_comp_channel *, ibv_create_comp_channel, (struct ibv_context * context),
		(context), .create_channel = { RT_HANDLE(context), RT_HANDLE(result) })
RT_WRAP_VERB(ibv_destroy_comp_channel, (struct ibv_comp_channel * channel), (channel),
	     RT_ON(channel))

static void end_create(struct rt_call *call, struct rt_ev_create_cq made, struct ibv_cq *cq,
		       bool extended)
{
	if (!rt_call_returned(call, rt_pointer(cq)))
		return;
	made.cq = RT_HANDLE(cq);
	made.granted_cqe = cq ? cq->cqe : 0;
	rt_call_record(call, &(struct rt_event){ .type = call->type, .create_cq = made });
	if (cq && extended)
		rt_hook_cq_ex(rt_track_cq(cq, &made), (struct ibv_cq_ex *)cq);
	else if (cq)
		rt_track_cq(cq, &made);
}

RT_API struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
				    struct ibv_comp_channel *channel, int comp_vector)
{
	RT_FIND_REAL(ibv_create_cq, NULL);
	rt_see_context(context);
	RT_BEGIN(ibv_create_cq, context);
	struct ibv_cq *cq = RT_REAL(context, cqe, cq_context, channel, comp_vector);

	end_create(&call,
		   (struct rt_ev_create_cq){ .context = RT_HANDLE(context),
					     .cqe = cqe,
					     .channel = RT_HANDLE(channel),
					     .comp_vector = comp_vector },
		   cq, false);
	return cq;
}

void rt_end_create_cq_ex(struct rt_call *call, struct ibv_context *context,
			 const struct ibv_cq_init_attr_ex *attr, struct ibv_cq_ex *cq)
{
	end_create(call,
		   (struct rt_ev_create_cq){ .context = RT_HANDLE(context),
					     .cqe = (int)attr->cqe,
					     .channel = RT_HANDLE(attr->channel),
					     .comp_vector = (int)attr->comp_vector,
					     .wc_flags = attr->wc_flags },
		   (struct ibv_cq *)cq, true);
}

static struct ibv_cq_ex *hook_create_cq_ex(struct ibv_context *context,
					   struct ibv_cq_init_attr_ex *attr)
{
	RT_REAL_EX(context, create_cq_ex);
	RT_BEGIN(ibv_create_cq_ex, context);
	struct ibv_cq_ex *cq = RT_REAL(context, attr);

	rt_end_create_cq_ex(&call, context, attr, cq);
	return cq;
}

/* A CQ that is resized moves to other memory. */
RT_API int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
	RT_FIND_REAL(ibv_resize_cq, ENOSYS);
	rt_look_before_call(RT_HANDLE(cq), true);
	RT_FORWARD(int, ibv_resize_cq, rt_status, (cq, cqe),
		   .resize_cq = { RT_HANDLE(cq), cqe, cq->cqe });
}

RT_HOOK_VERB(ibv_modify_cq, modify_cq, cq->context,
	     (struct ibv_cq * cq, struct ibv_modify_cq_attr *attr), (cq, attr), RT_ON(cq))

RT_API int ibv_destroy_cq(struct ibv_cq *cq)
{
	RT_FIND_REAL(ibv_destroy_cq, ENOSYS);
	RT_BEGIN(ibv_destroy_cq, cq);
	struct rt_tracked_cq *tracked = rt_begin_cq_destroy(cq);
	int result;

	RT_ENTRY(ibv_destroy_cq, RT_ON(cq));
	result = RT_REAL(cq);
	if (!result)
		rt_untrack_cq(tracked);
	RT_END(rt_status(result), RT_ON(cq));
	return result;
}

/* These two run once per completion in event-driven programs, so success is only counted. */
RT_API int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	RT_FIND_REAL(ibv_get_cq_event, -1);
	RT_BEGIN(ibv_get_cq_event, channel);
	int result = RT_REAL(channel, cq, cq_context);
	struct rt_tracked_cq *tracked = result ? NULL : rt_table_find(&rt_cqs, *cq, 0);

	if (tracked && call.traced)
		rt_add_wait(rt_now() - call.began);
	if (tracked) {
		RT_WRITE(tracked->armed, false);
		__atomic_fetch_add(&tracked->events, 1, __ATOMIC_RELAXED);
	}
	if (rt_call_returned(&call, rt_status(result)) && result)
		rt_call_record(&call, &(struct rt_event){ .type = call.type, RT_ON(channel) });
	return result;
}

RT_API void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int count)
{
	RT_FIND_REAL(ibv_ack_cq_events);
	struct rt_tracked_cq *tracked = rt_table_find(&rt_cqs, cq, 0);

	if (tracked)
		__atomic_fetch_add(&tracked->events_acked, count, __ATOMIC_RELAXED);
	real(cq, count);
}

void rt_hook_cq_verbs(const struct rt_hooking *hooking)
{
	RT_SET_EX(hooking, create_cq_ex);
	RT_SET_EX(hooking, modify_cq);
}
