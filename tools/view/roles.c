#include "tools/view/roles.h"

#include <glib.h>
#include <string.h>

#include "diagnosis/model/model.h"

#define FLAG(symbol)            \
	{                       \
#symbol, symbol \
	}

static const struct rt_constant send_flags[] = {
	FLAG(IBV_SEND_FENCE),  FLAG(IBV_SEND_SIGNALED), FLAG(IBV_SEND_SOLICITED),
	FLAG(IBV_SEND_INLINE), FLAG(IBV_SEND_IP_CSUM),	{ 0 },
};

static const struct rt_constant wc_flags[] = {
	FLAG(IBV_WC_EX_WITH_BYTE_LEN),
	FLAG(IBV_WC_EX_WITH_IMM),
	FLAG(IBV_WC_EX_WITH_QP_NUM),
	FLAG(IBV_WC_EX_WITH_SRC_QP),
	FLAG(IBV_WC_EX_WITH_SLID),
	FLAG(IBV_WC_EX_WITH_SL),
	FLAG(IBV_WC_EX_WITH_DLID_PATH_BITS),
	FLAG(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP),
	FLAG(IBV_WC_EX_WITH_CVLAN),
	FLAG(IBV_WC_EX_WITH_FLOW_TAG),
	FLAG(IBV_WC_EX_WITH_TM_INFO),
	FLAG(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK),
	{ 0 },
};

static const struct rt_constant send_ops_flags[] = {
	FLAG(IBV_QP_EX_WITH_RDMA_WRITE),
	FLAG(IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM),
	FLAG(IBV_QP_EX_WITH_SEND),
	FLAG(IBV_QP_EX_WITH_SEND_WITH_IMM),
	FLAG(IBV_QP_EX_WITH_RDMA_READ),
	FLAG(IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP),
	FLAG(IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD),
	FLAG(IBV_QP_EX_WITH_LOCAL_INV),
	FLAG(IBV_QP_EX_WITH_BIND_MW),
	FLAG(IBV_QP_EX_WITH_SEND_WITH_INV),
	FLAG(IBV_QP_EX_WITH_TSO),
	{ 0 },
};

static const struct rt_constant rereg_flags[] = {
	FLAG(IBV_REREG_MR_CHANGE_TRANSLATION),
	FLAG(IBV_REREG_MR_CHANGE_PD),
	FLAG(IBV_REREG_MR_CHANGE_ACCESS),
	{ 0 },
};

static const struct meaning {
	const char *field, *kind;
	const struct rt_constant *flags;
	uint32_t attribute; /* its bit in ibv_modify_qp's mask */
} meanings[] = {
	{ "context", .kind = "dev" },
	{ "verbs", .kind = "dev" },
	{ "pd", .kind = "pd" },
	{ "base_pd", .kind = "pd" },
	{ "mr", .kind = "mr" },
	{ "mw", .kind = "mw" },
	{ "ah", .kind = "ah" },
	{ "cq", .kind = "cq" },
	{ "send_cq", .kind = "cq" },
	{ "recv_cq", .kind = "cq" },
	{ "qp", .kind = "qp" },
	{ "srq", .kind = "srq" },
	{ "id", .kind = "id" },
	{ "listen", .kind = "id" },
	{ "listen_id", .kind = "id" },
	{ "channel", .kind = "chan" },
	{ "list", .kind = "list" },
	{ "res", .kind = "addrinfo" },
	{ "object", .kind = "" },
	{ "owner", .kind = "" },
	{ "element", .kind = "" },
	{ "access", .flags = rt_access_names },
	{ "attr_mask", .flags = rt_qp_attr_mask_names },
	{ "send_flags", .flags = send_flags },
	{ "wc_flags", .flags = wc_flags },
	{ "send_ops_flags", .flags = send_ops_flags },
	{ "qp_access_flags", .flags = rt_access_names, .attribute = IBV_QP_ACCESS_FLAGS },
	{ "qp_state", .attribute = IBV_QP_STATE },
	{ "pkey_index", .attribute = IBV_QP_PKEY_INDEX },
	{ "port_num", .attribute = IBV_QP_PORT },
	{ "qkey", .attribute = IBV_QP_QKEY },
	{ "path_mtu", .attribute = IBV_QP_PATH_MTU },
	{ "dest_qp_num", .attribute = IBV_QP_DEST_QPN },
	{ "rq_psn", .attribute = IBV_QP_RQ_PSN },
	{ "sq_psn", .attribute = IBV_QP_SQ_PSN },
	{ "max_rd_atomic", .attribute = IBV_QP_MAX_QP_RD_ATOMIC },
	{ "max_dest_rd_atomic", .attribute = IBV_QP_MAX_DEST_RD_ATOMIC },
	{ "min_rnr_timer", .attribute = IBV_QP_MIN_RNR_TIMER },
	{ "timeout", .attribute = IBV_QP_TIMEOUT },
	{ "retry_cnt", .attribute = IBV_QP_RETRY_CNT },
	{ "rnr_retry", .attribute = IBV_QP_RNR_RETRY },
	{ "is_global", .attribute = IBV_QP_AV },
	{ "dgid", .attribute = IBV_QP_AV },
	{ "sgid_index", .attribute = IBV_QP_AV },
	{ "hop_limit", .attribute = IBV_QP_AV },
	{ "traffic_class", .attribute = IBV_QP_AV },
	{ "dlid", .attribute = IBV_QP_AV },
	{ "sl", .attribute = IBV_QP_AV },
	{ "ah_port_num", .attribute = IBV_QP_AV },
};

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

/* Looked up once per type, since this is asked for every field of every event. */
static const struct roles {
	const struct rt_field *fields, *made;
	struct meaning *meanings;
} * roles_of(enum rt_event_type type)
{
	static struct roles all[RT_EV_COUNT];
	struct roles *roles = &all[type];
	size_t count = 0;

	if (roles->fields)
		return roles;
	roles->fields = rt_payload_fields(type);
	while (roles->fields[count].name)
		count++;
	roles->meanings = g_new0(struct meaning, count + 1);
	for (size_t i = 0; i < count; i++) {
		const struct rt_field *field = &roles->fields[i];
		struct meaning *meaning = &roles->meanings[i];

		for (size_t j = 0; j < RT_COUNT(meanings); j++)
			if (!strcmp(meanings[j].field, field->name))
				*meaning = meanings[j];
		meaning->kind =
			field->kind == RT_FIELD_HEX64 ? g_intern_string(meaning->kind) : NULL;
		if (field->kind != RT_FIELD_HEX32 && field->kind != RT_FIELD_HEX64)
			meaning->flags = NULL;
		if (type == RT_EV_ibv_rereg_mr && !strcmp(field->name, "flags"))
			meaning->flags = rereg_flags;
		if (g_strcmp0(made_field_name(type), field->name) != 0)
			continue;
		roles->made = field;
		if (!meaning->kind || !*meaning->kind)
			meaning->kind = kind_made_by(type);
	}
	return roles;
}

static const struct meaning *meaning_of(enum rt_event_type type, const struct rt_field *field)
{
	const struct roles *roles = roles_of(type);

	return &roles->meanings[field - roles->fields];
}

const char *rt_kind_of(enum rt_event_type type, const struct rt_field *field)
{
	return meaning_of(type, field)->kind;
}

const struct rt_field *rt_made_field(enum rt_event_type type)
{
	return roles_of(type)->made;
}

const struct rt_constant *rt_flags_of(enum rt_event_type type, const struct rt_field *field)
{
	return meaning_of(type, field)->flags;
}

bool rt_ends_its_subject(enum rt_event_type type)
{
	return rt_event_destroys(type) || type == RT_EV_rdma_destroy_id ||
	       type == RT_EV_rdma_destroy_ep || type == RT_EV_rdma_destroy_event_channel ||
	       type == RT_EV_ibv_free_device_list || type == RT_EV_rdma_free_devices ||
	       type == RT_EV_rdma_freeaddrinfo;
}

static bool is_one_of(const struct rt_field *field, const char *const *names)
{
	return g_strv_contains(names, field->name);
}

#define ONE_OF(...) is_one_of(field, (const char *const[]){ __VA_ARGS__, NULL })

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
	uint32_t attribute = meaning_of(event->type, field)->attribute;

	switch (rt_event_layout(event->type)) {
	case RT_LAYOUT_modify_qp:
		return (!attribute || event->modify_qp.attr_mask & attribute) &&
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

bool rt_is_news(enum rt_event_type type)
{
	return type == RT_EV_process_start || type == RT_EV_process_exit || type == RT_EV_blocked ||
	       type == RT_EV_process_stall || type == RT_EV_coverage ||
	       type == RT_EV_completion_error;
}
