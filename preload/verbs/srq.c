/* Shared receive queues. */
#include "preload/queues/snapshots.h"
#include "preload/queues/tracking.h"
#include "preload/runtime/lock.h"
#include "preload/verbs/verbs.h"

static struct rt_ev_create_srq created(const struct ibv_context *context, const struct ibv_pd *pd,
				       const struct ibv_srq_attr *attr, uint32_t type,
				       struct ibv_srq *srq)
{
	if (srq) {
		rt_see_context(srq->context);
		rt_track_srq(srq, attr);
	}
	return (struct rt_ev_create_srq){ RT_HANDLE(pd), RT_HANDLE(context),
					  attr->max_wr,	 attr->max_sge,
					  type,		 RT_HANDLE(srq) };
}

RT_WRAP_POINTER(struct ibv_srq *, ibv_create_srq,
		(struct ibv_pd * pd, struct ibv_srq_init_attr *attr), (pd, attr),
		.create_srq = created(pd->context, pd, &attr->attr, IBV_SRQT_BASIC, result))
RT_HOOK_POINTER(struct ibv_srq *, ibv_create_srq_ex, create_srq_ex, context,
		(struct ibv_context * context, struct ibv_srq_init_attr_ex *attr), (context, attr),
		.create_srq = created(context,
				      attr->comp_mask &IBV_SRQ_INIT_ATTR_PD ? attr->pd : NULL,
				      &attr->attr,
				      attr->comp_mask &IBV_SRQ_INIT_ATTR_TYPE ? attr->srq_type
									      : IBV_SRQT_BASIC,
				      result))

RT_WRAP_VERB(ibv_modify_srq, (struct ibv_srq * srq, struct ibv_srq_attr *attr, int mask),
	     (srq, attr, mask), RT_ON(srq))
RT_WRAP_VERB(ibv_query_srq, (struct ibv_srq * srq, struct ibv_srq_attr *attr), (srq, attr),
	     RT_ON(srq))
RT_HOOK_VERB(ibv_get_srq_num, get_srq_num, srq->context, (struct ibv_srq * srq, uint32_t *number),
	     (srq, number), RT_ON(srq))

/* Tag matching posts through this for every message, so only a failure is recorded. */
static int hook_post_srq_ops(struct ibv_srq *srq, struct ibv_ops_wr *op, struct ibv_ops_wr **bad)
{
	RT_REAL_EX(srq->context, post_srq_ops);
	int result = RT_UNLESS_INJECTED(RT_EV_ibv_post_srq_ops, real(srq, op, bad));

	if (rt_was_injected())
		*bad = op;
	if (result != ENOMEM || rt_was_injected())
		RT_IF_FAILED(ibv_post_srq_ops, rt_status(result), srq);
	return result;
}

RT_API int ibv_destroy_srq(struct ibv_srq *srq)
{
	RT_FIND_REAL(ibv_destroy_srq, ENOSYS);
	RT_BEGIN(ibv_destroy_srq, srq);
	struct rt_tracked_srq *tracked = rt_table_find(&rt_srqs, srq, 0);
	int result;

	if (tracked && rt_lock()) {
		rt_snapshot_srq(tracked, RT_SNAPSHOT_DESTROY);
		rt_unlock();
	}
	RT_ENTRY(ibv_destroy_srq, RT_ON(srq));
	result = RT_REAL(srq);
	if (!result)
		rt_untrack_srq(tracked);
	RT_END(rt_status(result), RT_ON(srq));
	return result;
}

void rt_hook_srq_verbs(const struct rt_hooking *hooking)
{
	RT_SET_EX(hooking, create_srq_ex);
	RT_SET_EX(hooking, get_srq_num);
	RT_SET_EX(hooking, post_srq_ops);
}
