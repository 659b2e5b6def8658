/* Hooks each context's tables, once, and records the device behind it. */
#include <string.h>

#include "preload/verbs/verbs.h"

struct rt_table rt_contexts, rt_objects;

struct rt_tracked_context *rt_context_of(const struct ibv_context *context)
{
	return rt_table_find(&rt_contexts, context, 0);
}

static void hook(struct ibv_context *context)
{
	struct rt_hooking hooking = { context, verbs_get_ctx(context),
				      rt_table_allocate(&rt_contexts, sizeof(*hooking.saved)) };

	if (!hooking.saved)
		return;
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

struct queries {
	__typeof__(ibv_query_device) *device;
	int (*port)(struct ibv_context *context, uint8_t port_num, struct ibv_port_attr *attr);
};

static void announce_port(struct ibv_context *context, uint8_t port_num, struct queries query)
{
	struct ibv_port_attr attr = { 0 };

	if (query.port && !query.port(context, port_num, &attr))
		RT_RECORD(port_limits, rt_name_of(context->device->name), port_num, attr.active_mtu,
			  attr.max_mtu, attr.max_msg_sz, attr.gid_tbl_len, attr.pkey_tbl_len);
}

static void announce(struct ibv_context *context, struct queries query)
{
	struct ibv_device_attr attr = { 0 };

	rt_scan_host();
	if (query.device && query.device(context, &attr))
		memset(&attr, 0, sizeof(attr));
	attr.fw_ver[sizeof(attr.fw_ver) - 1] = '\0';
	RT_RECORD(device, .context = RT_HANDLE(context), .name = rt_name_of(context->device->name),
		  .transport_type = context->device->transport_type,
		  .fw_ver = rt_name_of(attr.fw_ver), .vendor_id = attr.vendor_id,
		  .vendor_part_id = attr.vendor_part_id, .max_mr_size = attr.max_mr_size,
		  .max_qp = attr.max_qp, .max_qp_wr = attr.max_qp_wr, .max_sge = attr.max_sge,
		  .max_cqe = attr.max_cqe, .max_qp_rd_atom = attr.max_qp_rd_atom,
		  .max_qp_init_rd_atom = attr.max_qp_init_rd_atom, .max_srq_wr = attr.max_srq_wr,
		  .max_srq_sge = attr.max_srq_sge, .phys_port_cnt = attr.phys_port_cnt,
		  .num_comp_vectors = context->num_comp_vectors);
	for (unsigned int port_num = 1; port_num <= attr.phys_port_cnt; port_num++)
		announce_port(context, port_num, query);
}

/*
 * A new context can have the address of one that another thread has closed but not yet untracked,
 * so look at a slot that is hooked at every level.
 */
static bool is_hooked(const struct ibv_context *context, const struct rt_tracked_context *tracked)
{
	return tracked &&
	       (!RT_READ(context->ops.alloc_mw) || RT_READ(context->ops.alloc_mw) == rt_alloc_mw);
}

void rt_see_context(struct ibv_context *context)
{
	struct rt_tracked_context *tracked = context ? rt_context_of(context) : NULL;
	struct queries query;

	if (!context || !rt_active() ||
	    (is_hooked(context, tracked) && RT_READ(tracked->entry.epoch) == rt_epoch))
		return;
	query = (struct queries){ rt_real(RT_SYMBOL_ibv_query_device),
				  rt_real(RT_SYMBOL_ibv_query_port) };
	if (!rt_lock())
		return;
	tracked = rt_context_of(context);
	if (!is_hooked(context, tracked)) {
		hook(context);
		announce(context, query);
	} else if (tracked->entry.epoch != rt_epoch) {
		RT_WRITE(tracked->entry.epoch, rt_epoch);
		announce(context, query);
	}
	rt_unlock();
}

static void untrack(struct rt_table *table, struct rt_entry *entry)
{
	if (!entry || !rt_lock())
		return;
	rt_table_remove(table, entry);
	rt_unlock();
}

void rt_untrack_context(struct rt_tracked_context *context)
{
	untrack(&rt_contexts, (struct rt_entry *)context);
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

void rt_untrack_object(struct rt_tracked_object *object)
{
	untrack(&rt_objects, (struct rt_entry *)object);
}
