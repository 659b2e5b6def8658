#include "tools/reader/hops.h"

struct rt_end rt_other_end(const struct rt_job *job, struct rt_end end)
{
	struct rt_peer peer = { 0 };

	if (end.qp || end.id)
		peer = rt_find_peer(job, end.engine, end.qp, end.id);
	return (struct rt_end){ peer.engine, peer.qp, peer.id };
}

struct rt_end rt_end_of_qp(const struct rt_engine *engine, const struct rt_qp *qp)
{
	return (struct rt_end){ engine, qp, rt_by_serial(&engine->process, qp->id) };
}

struct rt_end rt_end_of_failure(const struct rt_failure *failure)
{
	struct rt_end end = { failure->engine, rt_failed_qp(failure), rt_failed_id(failure) };

	if (end.id && !end.qp)
		end.qp = rt_by_serial(&end.engine->process, end.id->qp);
	return end.qp && !end.id ? rt_end_of_qp(end.engine, end.qp) : end;
}

static size_t add(struct rt_hop *hop, const char *what, const struct rt_stamp *sent,
		  const struct rt_stamp *received)
{
	*hop = (struct rt_hop){ what, sent, received };
	return rt_happened(sent) && rt_happened(received);
}

size_t rt_list_hops(struct rt_end from, struct rt_end to, struct rt_hop hops[RT_MOST_HOPS])
{
	enum rt_event_type closed_by;
	size_t count = 0;

	if (!from.id || !to.id) {
		/* Without rdma_cm, programs exchange QP numbers in a way that is not traced. */
		if (from.qp && to.qp && from.qp != to.qp)
			count += add(hops, "QP number", &from.qp->object.created,
				     &to.qp->ready_to_receive);
		return count;
	}
	if (from.id->passive)
		count += add(&hops[count], "accept", &from.id->asked, &to.id->established);
	else
		count += add(&hops[count], "connect request", &from.id->asked,
			     &to.id->object.created);
	closed_by = from.id->closed.call;
	if (!to.qp || to.qp->broken.call != RT_EV_rdma_get_cm_event)
		return count;
	if (closed_by == RT_EV_rdma_reject || closed_by == RT_EV_rdma_reject_ece)
		count += add(&hops[count], "reject", &from.id->closed, &to.qp->broken);
	/* If its QP had already broken, this side was only answering the peer's disconnect. */
	else if (closed_by == RT_EV_rdma_disconnect_entry &&
		 !(from.qp && rt_happened(&from.qp->broken)))
		count += add(&hops[count], "disconnect", &from.id->closed, &to.qp->broken);
	return count;
}
