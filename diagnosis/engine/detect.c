/* Tells the events that report a failure from those that do not. */
#include <string.h>

#include "diagnosis/engine/failure.h"

static bool is_error_event(int type)
{
	const char *name = rt_constant_name(rt_async_event_names, type);

	return name && (strstr(name, "_ERR") || strstr(name, "_FATAL"));
}

static bool is_error_cm_event(const struct rt_ev_cm_event *event)
{
	const char *name = rt_constant_name(rt_cm_event_names, event->event);

	return event->event == RDMA_CM_EVENT_REJECTED ||
	       event->event == RDMA_CM_EVENT_UNREACHABLE ||
	       event->event == RDMA_CM_EVENT_DEVICE_REMOVAL || (name && strstr(name, "_ERROR"));
}

bool rt_makes_object(const struct rt_event *event)
{
	switch (rt_event_layout(event->type)) {
	case RT_LAYOUT_open_device:
	case RT_LAYOUT_alloc_pd:
	case RT_LAYOUT_reg_mr:
	case RT_LAYOUT_create_cq:
	case RT_LAYOUT_create_qp:
	case RT_LAYOUT_id_qp:
	case RT_LAYOUT_create_srq:
	case RT_LAYOUT_create_ah:
	case RT_LAYOUT_alloc_mw:
	case RT_LAYOUT_create_object:
	case RT_LAYOUT_umem:
		return true;
	default:
		return event->type == RT_EV_mlx5dv_devx_obj_create ||
		       event->type == RT_EV_mlx5dv_devx_alloc_uar ||
		       event->type == RT_EV_mlx5dv_create_mkey;
	}
}

/* Errors that are part of normal use. */
static bool is_routine(const struct rt_event *event)
{
	enum rt_layout layout = rt_event_layout(event->type);

	/* From a call that makes an object, EAGAIN means that there is no room for it. */
	if (event->error == EAGAIN || event->error == EINTR || event->error == EINPROGRESS)
		return !rt_makes_object(event) && layout != RT_LAYOUT_post;
	/* Table scans run into empty slots, and find the table's end by failing. */
	if (layout == RT_LAYOUT_query_gid || layout == RT_LAYOUT_query_pkey)
		return true;
	/* librdmacm tests for AF_IB when it starts, and ignores these two answers. */
	return event->depth &&
	       (event->type == RT_EV_ibv_query_ece || event->type == RT_EV_rdma_getaddrinfo ||
		(event->type == RT_EV_rdma_bind_addr &&
		 !strncmp(event->address.src.addr.text, "ib:", 3)));
}

bool rt_will_crash(const struct rt_event *event)
{
	return event->type == RT_EV_ibv_create_qp_entry ||
	       (event->type == RT_EV_rdma_resolve_route_entry && event->address.id &&
		!event->address.verbs) ||
	       (event->type == RT_EV_rdma_accept_entry && !event->connect.has_param &&
		!event->connect.qp_num);
}

bool rt_is_failure(const struct rt_event *event)
{
	if (event->error)
		return !is_routine(event);
	return event->type == RT_EV_completion_error || rt_will_crash(event) ||
	       (event->type == RT_EV_ibv_get_device_list && !event->device_list.num_devices) ||
	       (event->type == RT_EV_rdma_get_cm_event && is_error_cm_event(&event->cm_event)) ||
	       (event->type == RT_EV_ibv_get_async_event &&
		is_error_event(event->async_event.event_type));
}
