#include "tools/common/schema.h"

#include <glib.h>
#include <string.h>

#include "diagnosis/model/process.h"

static const char *const made_fields[RT_LAYOUT_COUNT + 1] = {
	[RT_LAYOUT_open_device] = "context", [RT_LAYOUT_alloc_pd] = "pd",
	[RT_LAYOUT_reg_mr] = "mr",	     [RT_LAYOUT_create_channel] = "channel",
	[RT_LAYOUT_create_cq] = "cq",	     [RT_LAYOUT_create_qp] = "qp",
	[RT_LAYOUT_create_srq] = "srq",	     [RT_LAYOUT_alloc_mw] = "mw",
	[RT_LAYOUT_create_ah] = "ah",	     [RT_LAYOUT_create_object] = "object",
	[RT_LAYOUT_get_request] = "id",	     [RT_LAYOUT_getaddrinfo] = "res",
};

static const char *made_field_name(enum rt_event_type type)
{
	switch (type) {
	case RT_EV_ibv_get_device_list:
	case RT_EV_rdma_get_devices:
		return "list";
	case RT_EV_rdma_create_event_channel:
		return "channel";
	case RT_EV_rdma_create_id:
	case RT_EV_rdma_create_ep:
		return "id";
	default:
		return made_fields[rt_event_layout(type)];
	}
}

/* "xrcd" from ibv_open_xrcd, and "ah" from ibv_create_ah_from_wc. */
static const char *kind_made_by(enum rt_event_type type)
{
	g_auto(GStrv) words = g_strsplit(rt_event_name(type), "_", 3);

	return g_intern_string(type == RT_EV_ibv_create_ah_from_wc ? "ah"
			       : g_strv_length(words) == 3	   ? words[2]
								   : "object");
}

const struct rt_field *rt_made_field(enum rt_event_type type)
{
	const char *name = made_field_name(type);

	for (const struct rt_field *field = rt_payload_fields(type); name && field->name; field++)
		if (!strcmp(field->name, name))
			return field;
	return NULL;
}

const char *rt_kind_of(enum rt_event_type type, const struct rt_field *field)
{
	return field->object && !*field->object && field == rt_made_field(type) ? kind_made_by(type)
										: field->object;
}

bool rt_field_is_made(const struct rt_event *event, const struct rt_field *field)
{
	if (event->type == RT_EV_rdma_get_cm_event &&
	    event->cm_event.event == RDMA_CM_EVENT_CONNECT_REQUEST)
		return field == rt_payload_fields(event->type);
	return !event->error && field == rt_made_field(event->type);
}

bool rt_destroys_subject(enum rt_event_type type)
{
	return rt_event_destroys(type) || type == RT_EV_rdma_destroy_id ||
	       type == RT_EV_rdma_destroy_ep || type == RT_EV_rdma_destroy_event_channel ||
	       type == RT_EV_ibv_free_device_list || type == RT_EV_rdma_free_devices ||
	       type == RT_EV_rdma_freeaddrinfo;
}

#define ONE_OF(...) g_strv_contains((const char *const[]){ __VA_ARGS__, NULL }, field->name)

static bool request_field_applies(const struct rt_field *field, int opcode)
{
	bool remote =
		rt_remote_access_needed(&(struct rt_ev_request){ .opcode = opcode, .length = 1 });

	return (remote || !ONE_OF("remote_addr", "rkey")) &&
	       (opcode != RT_WR_RECV || !ONE_OF("send_flags"));
}

static bool cm_event_field_applies(const struct rt_field *field, const struct rt_ev_cm_event *got)
{
	bool has_parameters = got->event == RDMA_CM_EVENT_CONNECT_REQUEST ||
			      got->event == RDMA_CM_EVENT_CONNECT_RESPONSE ||
			      got->event == RDMA_CM_EVENT_ESTABLISHED;

	if (ONE_OF("reject_reason"))
		return got->reject_reason;
	if (ONE_OF("private_data_len"))
		return got->private_data_len;
	return has_parameters || !ONE_OF("initiator_depth", "responder_resources", "qp_num");
}

bool rt_field_applies(const struct rt_event *event, const struct rt_field *field)
{
	int bit;

	switch (rt_event_layout(event->type)) {
	case RT_LAYOUT_modify_qp:
		return (!rt_constant_value(rt_qp_attribute_names, field->name, &bit) ||
			event->modify_qp.attr_mask & bit) &&
		       (event->modify_qp.is_global ||
			!ONE_OF("sgid_index", "hop_limit", "traffic_class"));
	case RT_LAYOUT_connect:
		return event->connect.has_param
			       ? !ONE_OF("has_param")
			       : !ONE_OF("initiator_depth", "responder_resources", "retry_count",
					 "rnr_retry_count", "private_data_len");
	case RT_LAYOUT_cm_event:
		return cm_event_field_applies(field, &event->cm_event);
	case RT_LAYOUT_reg_mr:
		return !event->error || !ONE_OF("lkey", "rkey");
	case RT_LAYOUT_create_qp:
		return !event->error || !ONE_OF("qp_num");
	case RT_LAYOUT_create_cq:
		return !event->error || !ONE_OF("granted_cqe");
	case RT_LAYOUT_request:
		return request_field_applies(field, event->request.opcode);
	case RT_LAYOUT_send_wr:
		return request_field_applies(field, event->send_wr.opcode);
	case RT_LAYOUT_wc:
		return event->wc.status == IBV_WC_SUCCESS || !ONE_OF("opcode", "byte_len");
	default:
		return true;
	}
}

bool rt_is_traffic(enum rt_event_type type)
{
	return type == RT_EV_send_wr || type == RT_EV_recv_wr || type == RT_EV_wc;
}

bool rt_is_incident(enum rt_event_type type)
{
	return type == RT_EV_process_start || type == RT_EV_process_exit || type == RT_EV_blocked ||
	       type == RT_EV_process_stall || type == RT_EV_coverage ||
	       type == RT_EV_completion_error || type == RT_EV_bad_argument ||
	       type == RT_EV_child_crashed;
}
