/* libefa's own calls. */
#include "preload/queues/tracking.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/record.h"
#include "preload/verbs/newer.h"

RT_WRAP_FAILURES(int, efadv_query_device, rt_status, ENOSYS,
		 (void *context, void *attr, uint32_t size), (context, attr, size))
RT_WRAP_FAILURES(int, efadv_query_ah, rt_status, ENOSYS, (void *ah, void *attr, uint32_t size),
		 (ah, attr, size))
RT_WRAP_FAILURES(int, efadv_query_mr, rt_status, ENOSYS, (void *mr, void *attr, uint32_t size),
		 (mr, attr, size))

RT_NEWER(struct ibv_cq_ex *, efadv_create_cq,
	 (struct ibv_context * context, struct ibv_cq_init_attr_ex *attr, void *own, uint32_t size))
{
	RT_FIND_NEWER(efadv_create_cq, NULL);
	RT_BEGIN(efadv_create_cq, context);
	struct ibv_cq_ex *cq = RT_REAL(context, attr, own, size);

	rt_end_create_cq_ex(&call, context, attr, cq);
	return cq;
}

/* SRD is the only type that is EFA's own. */
RT_NEWER(struct ibv_qp *, efadv_create_qp_ex,
	 (struct ibv_context * context, struct ibv_qp_init_attr_ex *attr, void *own, uint32_t size))
{
	RT_FIND_NEWER(efadv_create_qp_ex, NULL);
	RT_BEGIN(efadv_create_qp_ex, context);
	struct ibv_qp *qp = RT_REAL(context, attr, own, size);

	rt_end_create_qp_ex(&call, context, attr, qp,
			    attr->qp_type == IBV_QPT_DRIVER ? RT_TRANSPORT_SRD
							    : RT_TRANSPORT_STANDARD);
	return qp;
}

RT_NEWER(struct ibv_qp *, efadv_create_driver_qp,
	 (struct ibv_pd * pd, struct ibv_qp_init_attr *attr, uint32_t type))
{
	RT_FIND_NEWER(efadv_create_driver_qp, NULL);
	RT_BEGIN(efadv_create_driver_qp, pd);
	struct ibv_qp *qp = RT_REAL(pd, attr, type);

	rt_end_create_qp(&call, pd, attr, qp, RT_TRANSPORT_SRD);
	return qp;
}

/* With these two, libfabric learns where the queues are, to drive them itself. */
RT_NEWER(int, efadv_query_qp_wqs, (struct ibv_qp * qp, void *send, void *receive, uint32_t size))
{
	RT_FIND_NEWER(efadv_query_qp_wqs, ENOSYS);
	int result = RT_UNLESS_INJECTED(RT_EV_efadv_query_qp_wqs, real(qp, send, receive, size));
	struct rt_tracked_qp *tracked;

	RT_IF_FAILED(efadv_query_qp_wqs, rt_status(result), qp);
	if (result || !rt_lock())
		return result;
	rt_note_blind_spot(RT_BLIND_DIRECT_QUEUES, "efadv_query_qp_wqs");
	if ((tracked = rt_qp_with_handle(RT_HANDLE(qp))))
		tracked->inexact = true;
	rt_unlock();
	return 0;
}

RT_NEWER(int, efadv_query_cq, (struct ibv_cq * cq, void *attr, uint32_t size))
{
	RT_FIND_NEWER(efadv_query_cq, ENOSYS);
	int result = RT_UNLESS_INJECTED(RT_EV_efadv_query_cq, real(cq, attr, size));
	struct rt_tracked_cq *tracked;

	RT_IF_FAILED(efadv_query_cq, rt_status(result), cq);
	if (result || !rt_lock())
		return result;
	rt_note_blind_spot(RT_BLIND_DIRECT_QUEUES, "efadv_query_cq");
	if ((tracked = rt_tracked_cq(RT_HANDLE(cq))))
		RT_WRITE(tracked->anonymous, true);
	rt_unlock();
	return 0;
}
