/* Hooks each context's tables, once, and records the device behind it. */
#include <stdlib.h>
#include <string.h>

#include "preload/queues/hooks.h"
#include "preload/runtime/config.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/process.h"
#include "preload/runtime/record.h"
#include "preload/verbs/verbs.h"

struct rt_table rt_objects;

static void hook(struct ibv_context *context, const struct rt_adapter *adapter, bool roce)
{
	struct rt_hooking hooking = { context, verbs_get_ctx(context),
				      rt_table_allocate(&rt_contexts, sizeof(*hooking.saved)) };

	if (!hooking.saved)
		return;
	hooking.saved->device = context->device;
	hooking.saved->adapter = adapter;
	hooking.saved->roce = roce;
	hooking.saved->ops = context->ops;
	hooking.saved->async_fd = context->async_fd;
	rt_table_insert(&rt_contexts, &hooking.saved->entry, context, 0);

	rt_hook_device_verbs(&hooking);
	rt_hook_memory_verbs(&hooking);
	rt_hook_cq_verbs(&hooking);
	rt_hook_qp_verbs(&hooking);
	rt_hook_srq_verbs(&hooking);
	rt_hook_steering_verbs(&hooking);
	if (rt_config.level < RT_LEVEL_ERRORS)
		return;
	RT_SET_OP(&hooking, post_send, rt_post_send);
	RT_SET_OP(&hooking, post_recv, rt_post_recv);
	RT_SET_OP(&hooking, post_srq_recv, rt_post_srq_recv);
	RT_SET_OP(&hooking, bind_mw, rt_bind_mw);
	RT_SET_OP(&hooking, poll_cq, rt_poll_cq);
	RT_SET_OP(&hooking, req_notify_cq, rt_req_notify_cq);
}

static struct rt_ev_device describe_device(struct ibv_context *context)
{
	__typeof__(ibv_query_device) *query = rt_real(RT_SYMBOL_ibv_query_device);
	struct ibv_device_attr attr = { 0 };

	if (query && query(context, &attr))
		memset(&attr, 0, sizeof(attr));
	attr.fw_ver[sizeof(attr.fw_ver) - 1] = '\0';
	return (struct rt_ev_device){ .context = RT_HANDLE(context),
				      .name = rt_name_of(context->device->name),
				      .transport_type = context->device->transport_type,
				      .fw_ver = rt_name_of(attr.fw_ver),
				      .vendor_id = attr.vendor_id,
				      .vendor_part_id = attr.vendor_part_id,
				      .max_mr_size = attr.max_mr_size,
				      .max_qp = attr.max_qp,
				      .max_qp_wr = attr.max_qp_wr,
				      .max_sge = attr.max_sge,
				      .max_cqe = attr.max_cqe,
				      .max_qp_rd_atom = attr.max_qp_rd_atom,
				      .max_qp_init_rd_atom = attr.max_qp_init_rd_atom,
				      .max_srq_wr = attr.max_srq_wr,
				      .max_srq_sge = attr.max_srq_sge,
				      .phys_port_cnt = attr.phys_port_cnt,
				      .num_comp_vectors = context->num_comp_vectors };
}

typedef RT_LIST(struct rt_ev_port_limits) port_list;

static port_list describe_ports(struct ibv_context *context, const struct rt_ev_device *device,
				bool *roce)
{
	int (*query)(struct ibv_context * context, uint8_t port_num, struct ibv_port_attr * attr) =
		rt_real(RT_SYMBOL_ibv_query_port);
	port_list ports = { 0 };

	for (unsigned int number = 1; query && number <= device->phys_port_cnt; number++) {
		struct ibv_port_attr attr = { 0 };

		if (!query(context, number, &attr) &&
		    !RT_APPEND(ports,
			       (struct rt_ev_port_limits){ device->name, number, attr.active_mtu,
							   attr.max_mtu, attr.max_msg_sz,
							   attr.gid_tbl_len, attr.pkey_tbl_len }))
			rt_note_out_of_memory();
		*roce |= attr.link_layer == IBV_LINK_LAYER_ETHERNET;
	}
	return ports;
}

/*
 * A new context can have the address of one that another thread has closed but not yet untracked.
 * It is told by its table, which is as the provider made it. A table that differs has our hooks,
 * perhaps under another library's, and to hook it again would make the two call each other for
 * ever.
 */
static bool is_hooked(const struct ibv_context *context, const struct rt_tracked_context *tracked)
{
	return tracked && tracked->device == context->device &&
	       (!tracked->ops.alloc_mw || RT_READ(context->ops.alloc_mw) != tracked->ops.alloc_mw ||
		RT_READ(context->ops.dealloc_mw) != tracked->ops.dealloc_mw ||
		RT_READ(context->ops.post_send) != tracked->ops.post_send);
}

static bool is_recorded(const struct ibv_context *context, const struct rt_tracked_context *tracked)
{
	return is_hooked(context, tracked) && RT_READ(tracked->entry.epoch) == rt_epoch;
}

void rt_see_context(struct ibv_context *context)
{
	struct rt_event event = { .type = RT_EV_device };
	struct rt_tracked_context *tracked;
	bool roce = false;
	port_list ports;

	if (!context || !rt_active() || is_recorded(context, rt_context_of(context)))
		return;
	/* The provider's queries may call anything, so they come before the lock. */
	rt_enter();
	event.device = describe_device(context);
	ports = describe_ports(context, &event.device, &roce);
	rt_leave();
	if (!rt_lock_for(&event, 0))
		return;
	tracked = rt_context_of(context);
	if (!is_recorded(context, tracked)) {
		if (is_hooked(context, tracked))
			RT_WRITE(tracked->entry.epoch, rt_epoch);
		else
			hook(context, rt_adapter_of(&event.device), roce);
		rt_record(&event);
		RT_EACH_ITEM(port, ports)
			rt_record(&(struct rt_event){ .type = RT_EV_port_limits,
						      .port_limits = *port });
	}
	free(ports.item);
	rt_unlock();
}

struct rt_tracked_object *rt_track_object(const void *object, size_t size)
{
	struct rt_tracked_object *tracked;

	if (!object || !rt_lock())
		return NULL;
	tracked = rt_table_allocate(&rt_objects, sizeof(*tracked));
	if (tracked) {
		memcpy(&tracked->real, object, size);
		rt_table_insert(&rt_objects, &tracked->entry, object, 0);
	}
	rt_unlock();
	return tracked;
}
