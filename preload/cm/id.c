/* Channels and ids, and the queues that librdmacm makes for them. */
#include <rdma/rdma_verbs.h>

#include "preload/cm/cm.h"

RT_API struct rdma_event_channel *rdma_create_event_channel(void)
{
	RT_FIND_REAL(rdma_create_event_channel, NULL);
	RT_BEGIN(rdma_create_event_channel, 0);
	struct rdma_event_channel *channel = RT_REAL();

	RT_END(rt_pointer(channel), RT_ON(channel));
	return channel;
}

RT_WRAP_VOID(rdma_destroy_event_channel, (struct rdma_event_channel * channel), (channel),
	     RT_ON(channel))

static struct rt_ev_device_list devices(struct ibv_context **list)
{
	struct rt_ev_device_list facts = { .list = RT_HANDLE(list) };

	while (list && list[facts.num_devices])
		facts.num_devices++;
	return facts;
}

RT_WRAP_POINTER(struct ibv_context **, rdma_get_devices, (int *count), (count),
		.device_list = devices(result))
RT_WRAP_VOID(rdma_free_devices, (struct ibv_context * *list), (list), RT_ON(list))

RT_WRAP_CM(rdma_create_id,
	   (struct rdma_event_channel * channel, struct rdma_cm_id **id, void *context,
	    enum rdma_port_space ps),
	   (channel, id, context, ps),
	   .create_id = { result ? 0 : RT_HANDLE(*id), RT_HANDLE(channel), ps })
RT_WRAP_CM(rdma_migrate_id, (struct rdma_cm_id * id, struct rdma_event_channel *channel),
	   (id, channel), .create_id = { .id = RT_HANDLE(id), .channel = RT_HANDLE(channel) })
RT_WRAP_CM(rdma_set_option, (struct rdma_cm_id * id, int level, int name, void *value, size_t size),
	   (id, level, name, value, size), .set_option = { RT_HANDLE(id), level, name })

RT_WRAP_WITH_ENTRY(rdma_destroy_id, (struct rdma_cm_id * id), (id), subject, RT_HANDLE(id))
RT_WRAP_VOID(rdma_destroy_ep, (struct rdma_cm_id * id), (id), RT_ON(id))

RT_WRAP_CM(rdma_create_qp,
	   (struct rdma_cm_id * id, struct ibv_pd *pd, struct ibv_qp_init_attr *attr),
	   (id, pd, attr),
	   .id_qp = { RT_HANDLE(id), result ? 0 : RT_HANDLE(id->qp), RT_HANDLE(pd) })
RT_WRAP_CM(rdma_create_qp_ex, (struct rdma_cm_id * id, struct ibv_qp_init_attr_ex *attr),
	   (id, attr),
	   .id_qp = { RT_HANDLE(id), result ? 0 : RT_HANDLE(id->qp),
		      attr && attr->comp_mask &IBV_QP_INIT_ATTR_PD ? RT_HANDLE(attr->pd) : 0 })
RT_WRAP_VOID(rdma_destroy_qp, (struct rdma_cm_id * id), (id), RT_ON(id))

RT_WRAP_CM(rdma_create_srq,
	   (struct rdma_cm_id * id, struct ibv_pd *pd, struct ibv_srq_init_attr *attr),
	   (id, pd, attr), RT_ON(id))
RT_WRAP_CM(rdma_create_srq_ex, (struct rdma_cm_id * id, struct ibv_srq_init_attr_ex *attr),
	   (id, attr), RT_ON(id))
RT_WRAP_VOID(rdma_destroy_srq, (struct rdma_cm_id * id), (id), RT_ON(id))
RT_WRAP_CM(rdma_init_qp_attr, (struct rdma_cm_id * id, struct ibv_qp_attr *attr, int *mask),
	   (id, attr, mask), RT_ON(id))
