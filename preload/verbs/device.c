/* Devices: listing, opening, querying, and their asynchronous events. */
#include <arpa/inet.h>

#include "preload/queues/snapshots.h"
#include "preload/verbs/verbs.h"
#include "preload/queues/direct.h"

struct rt_name rt_gid_text(const union ibv_gid *gid)
{
	struct rt_name name = { "" };

	if (gid)
		inet_ntop(AF_INET6, gid->raw, name.text, sizeof(name.text));
	return name;
}

RT_API struct ibv_device **ibv_get_device_list(int *num_devices)
{
	RT_FIND_REAL(ibv_get_device_list, NULL);
	RT_BEGIN(ibv_get_device_list, 0);
	struct ibv_device **list = RT_REAL(num_devices);
	int count = 0;

	while (list && list[count])
		count++;
	RT_END(rt_pointer(list), .device_list = { RT_HANDLE(list), count });
	return list;
}

RT_WRAP_VOID(ibv_free_device_list, (struct ibv_device * *list), (list), RT_ON(list))

struct rt_ev_open_device rt_opened(struct ibv_context *context, const struct ibv_device *device)
{
	rt_see_context(context);
	device = context ? context->device : device;
	return (struct rt_ev_open_device){ RT_HANDLE(context),
					   rt_name_of(device ? device->name : NULL) };
}

RT_WRAP_POINTER(struct ibv_context *, ibv_open_device, (struct ibv_device * device), (device),
		.open_device = rt_opened(result, device))
RT_WRAP_POINTER(struct ibv_context *, ibv_import_device, (int cmd_fd), (cmd_fd),
		.open_device = rt_opened(result, NULL))

RT_API int ibv_close_device(struct ibv_context *context)
{
	RT_FIND_REAL(ibv_close_device, -1);
	rt_look_before_closing(context);
	RT_FORWARD_DESTROY(ibv_close_device, &rt_contexts, context);
}

RT_API int ibv_fork_init(void)
{
	RT_FIND_REAL(ibv_fork_init, ENOSYS);
	RT_BEGIN(ibv_fork_init, 0);
	int result = RT_REAL();

	RT_END(rt_status(result), RT_ON(0));
	return result;
}

RT_WRAP_VERB(ibv_query_device, (struct ibv_context * context, struct ibv_device_attr *attr),
	     (context, attr), RT_ON(context))

/* These fields are in the short, compatible form of the structure too. */
static struct rt_ev_query_port port_of(const struct ibv_context *context, uint8_t port_num,
				       const void *filled)
{
	const struct ibv_port_attr *attr = filled;

	if (!attr)
		return (struct rt_ev_query_port){ .context = RT_HANDLE(context),
						  .port_num = port_num };
	return (struct rt_ev_query_port){ RT_HANDLE(context), port_num, attr->state,
					  attr->active_mtu, attr->lid };
}

RT_WRAP_VERB(ibv_query_port,
	     (struct ibv_context * context, uint8_t port_num, struct _compat_ibv_port_attr *attr),
	     (context, port_num, attr),
	     .query_port = port_of(context, port_num, result ? NULL : attr))

RT_WRAP_INT(ibv_query_gid, rt_status, -1,
	    (struct ibv_context * context, uint8_t port_num, int index, union ibv_gid *gid),
	    (context, port_num, index, gid),
	    .query_gid = { RT_HANDLE(context), port_num, index, rt_gid_text(result ? NULL : gid) })

RT_API int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t index,
			     struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
	RT_FIND_REAL(_ibv_query_gid_ex, ENOSYS);
	RT_FORWARD(int, ibv_query_gid_ex, rt_status,
		   (context, port_num, index, entry, flags, entry_size),
		   .query_gid = { RT_HANDLE(context), port_num, (int)index,
				  rt_gid_text(result ? NULL : &entry->gid) });
}

RT_API ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
				    size_t max_entries, uint32_t flags, size_t entry_size)
{
	RT_FIND_REAL(_ibv_query_gid_table, -ENOSYS);
	RT_FORWARD(ssize_t, ibv_query_gid_table, rt_count,
		   (context, entries, max_entries, flags, entry_size), RT_ON(context));
}

RT_WRAP_INT(ibv_query_pkey, rt_status, -1,
	    (struct ibv_context * context, uint8_t port_num, int index, __be16 *pkey),
	    (context, port_num, index, pkey),
	    .query_pkey = { RT_HANDLE(context), port_num, index, result ? 0 : be16toh(*pkey) })
RT_WRAP_INT(ibv_get_pkey_index, rt_count, -1,
	    (struct ibv_context * context, uint8_t port_num, __be16 pkey),
	    (context, port_num, pkey),
	    .query_pkey = { RT_HANDLE(context), port_num, result, be16toh(pkey) })

static struct rt_ev_async_event describe_event(const struct ibv_context *context,
					       const struct ibv_async_event *event)
{
	struct rt_ev_async_event facts = { RT_HANDLE(context), event->event_type, 0 };

	switch (event->event_type) {
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_SQ_DRAINED:
	case IBV_EVENT_PATH_MIG:
	case IBV_EVENT_PATH_MIG_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
	case IBV_EVENT_WQ_FATAL:
		facts.element = RT_HANDLE(event->element.qp);
		break;
	default:
		facts.element = (uint32_t)event->element.port_num;
	}
	return facts;
}

RT_API int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	RT_FIND_REAL(ibv_get_async_event, -1);
	RT_BEGIN(ibv_get_async_event, context);
	int result = RT_REAL(context, event);
	struct rt_ev_async_event facts = { .context = RT_HANDLE(context) };

	if (!result) {
		facts = describe_event(context, event);
		rt_snapshot_pointer((const struct ibv_qp *)(uintptr_t)facts.element,
				    RT_SNAPSHOT_ASYNC_EVENT);
		if (event->event_type == IBV_EVENT_CQ_ERR)
			rt_snapshot_overrun(event->element.cq);
	}
	RT_END(rt_status(result), .async_event = facts);
	return result;
}

RT_WRAP_VOID(ibv_ack_async_event, (struct ibv_async_event * event), (event),
	     .async_event = describe_event(NULL, event))

RT_HOOK_VERB(ibv_query_port, query_port, context,
	     (struct ibv_context * context, uint8_t port_num, struct ibv_port_attr *attr,
	      size_t size),
	     (context, port_num, attr, size),
	     .query_port = port_of(context, port_num, result ? NULL : attr))
RT_HOOK_VERB(ibv_query_device_ex, query_device_ex, context,
	     (struct ibv_context * context, const struct ibv_query_device_ex_input *input,
	      struct ibv_device_attr_ex *attr, size_t size),
	     (context, input, attr, size), RT_ON(context))
RT_HOOK_VERB(ibv_query_rt_values_ex, query_rt_values, context,
	     (struct ibv_context * context, struct ibv_values_ex *values), (context, values),
	     RT_ON(context))
RT_HOOK_POINTER(struct ibv_td *, ibv_alloc_td, alloc_td, context,
		(struct ibv_context * context, struct ibv_td_init_attr *attr), (context, attr),
		RT_MADE(context))
RT_HOOK_VERB(ibv_dealloc_td, dealloc_td, td->context, (struct ibv_td * td), (td), RT_ON(td))
RT_HOOK_POINTER(struct ibv_xrcd *, ibv_open_xrcd, open_xrcd, context,
		(struct ibv_context * context, struct ibv_xrcd_init_attr *attr), (context, attr),
		RT_MADE(context))
RT_HOOK_VERB(ibv_close_xrcd, close_xrcd, xrcd->context, (struct ibv_xrcd * xrcd), (xrcd),
	     RT_ON(xrcd))

void rt_hook_device_verbs(const struct rt_hooking *hooking)
{
	RT_SET_EX(hooking, query_port);
	RT_SET_EX(hooking, query_device_ex);
	RT_SET_EX(hooking, query_rt_values);
	RT_SET_EX(hooking, alloc_td);
	RT_SET_EX(hooking, dealloc_td);
	RT_SET_EX(hooking, open_xrcd);
	RT_SET_EX(hooking, close_xrcd);
}
