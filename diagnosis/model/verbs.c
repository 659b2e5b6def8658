/* Applies the verbs that make, change and destroy objects. */
#include "diagnosis/model/apply.h"
#include "tracepoints/address.h"

/* One object can be made by nested calls, as ibv_reg_mr is by ibv_reg_mr_iova2. */
static void *create_once(struct rt_process *process, enum rt_kind kind, uint64_t handle,
			 const struct rt_object *owner, const struct rt_event *event)
{
	struct rt_object *inner = rt_find(process, kind, handle);

	if (!inner || inner->created.seq <= event->begin_seq)
		return rt_create(process, kind, handle, owner, event);
	inner->created.call = event->type;
	return inner;
}

static const struct rt_object *pd_or_device(const struct rt_process *process, uint64_t pd,
					    uint64_t context)
{
	return rt_find(process, RT_KIND_PD, pd) ?: rt_find(process, RT_KIND_DEVICE, context);
}

static void open_device(struct rt_process *process, const struct rt_event *event)
{
	struct rt_device *device =
		rt_create(process, RT_KIND_DEVICE, event->device.context, NULL, event);

	if (device) {
		device->facts = event->device;
		device->object.device = device->object.serial;
	}
}

static void alloc_pd(struct rt_process *process, const struct rt_event *event)
{
	const struct rt_ev_alloc_pd *call = &event->alloc_pd;
	struct rt_pd *pd = rt_create(process, RT_KIND_PD, call->pd,
				     pd_or_device(process, call->base_pd, call->context), event);

	/* An imported PD is shared with a process whose regions are not seen here. */
	if (pd && event->type != RT_EV_ibv_import_pd)
		pd->domain = call->base_pd ? rt_domain_of(process, &pd->object) : pd->object.serial;
}

static void reg_mr(struct rt_process *process, const struct rt_event *event)
{
	const struct rt_ev_reg_mr *call = &event->reg_mr;
	struct rt_mr *mr = create_once(process, RT_KIND_MR, call->mr,
				       pd_or_device(process, call->pd, 0), event);

	if (mr)
		mr->region = *call;
}

static void rereg_mr(struct rt_process *process, const struct rt_event *event)
{
	const struct rt_ev_rereg_mr *call = &event->rereg_mr;
	struct rt_mr *mr = rt_find(process, RT_KIND_MR, call->mr);
	struct rt_ev_reg_mr region;

	if (!mr)
		return;
	region = mr->region;
	if (call->flags & IBV_REREG_MR_CHANGE_TRANSLATION) {
		region.addr = region.iova = call->addr;
		region.length = call->length;
	}
	if (call->flags & IBV_REREG_MR_CHANGE_PD)
		region.pd = call->pd;
	if (call->flags & IBV_REREG_MR_CHANGE_ACCESS)
		region.access = call->access;
	region.lkey = call->lkey;
	region.rkey = call->rkey;
	mr = rt_create(process, RT_KIND_MR, call->mr, pd_or_device(process, region.pd, 0), event);
	if (mr)
		mr->region = region;
}

static void create_cq(struct rt_process *process, const struct rt_event *event)
{
	const struct rt_ev_create_cq *call = &event->create_cq;
	struct rt_cq *cq = create_once(process, RT_KIND_CQ, call->cq,
				       pd_or_device(process, 0, call->context), event);

	if (cq) {
		cq->made = *call;
		cq->channel = rt_serial_of(process, RT_KIND_OTHER, call->channel);
	}
}

static void create_srq(struct rt_process *process, const struct rt_event *event)
{
	const struct rt_ev_create_srq *call = &event->create_srq;
	struct rt_srq *srq = create_once(process, RT_KIND_SRQ, call->srq,
					 pd_or_device(process, call->pd, call->context), event);

	if (srq)
		srq->made = *call;
}

static struct rt_qp *create_qp(struct rt_process *process, struct rt_ev_create_qp made,
			       const struct rt_event *event)
{
	struct rt_qp *qp = rt_create(process, RT_KIND_QP, made.qp,
				     pd_or_device(process, made.pd, made.context), event);

	if (qp) {
		qp->made = made;
		qp->send_cq = rt_serial_of(process, RT_KIND_CQ, made.send_cq);
		qp->recv_cq = rt_serial_of(process, RT_KIND_CQ, made.recv_cq);
		qp->srq = rt_serial_of(process, RT_KIND_SRQ, made.srq);
		rt_add_load(process, qp, 1);
	}
	return qp;
}

static void merge_attributes(struct rt_ev_modify_qp *attr, const struct rt_ev_modify_qp *set)
{
#define MERGE(bit, field) (attr->field = set->attr_mask & (bit) ? set->field : attr->field)
	MERGE(IBV_QP_STATE, qp_state);
	MERGE(IBV_QP_ACCESS_FLAGS, qp_access_flags);
	MERGE(IBV_QP_PKEY_INDEX, pkey_index);
	MERGE(IBV_QP_PORT, port_num);
	MERGE(IBV_QP_QKEY, qkey);
	MERGE(IBV_QP_PATH_MTU, path_mtu);
	MERGE(IBV_QP_DEST_QPN, dest_qp_num);
	MERGE(IBV_QP_RQ_PSN, rq_psn);
	MERGE(IBV_QP_SQ_PSN, sq_psn);
	MERGE(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
	MERGE(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
	MERGE(IBV_QP_MIN_RNR_TIMER, min_rnr_timer);
	MERGE(IBV_QP_TIMEOUT, timeout);
	MERGE(IBV_QP_RETRY_CNT, retry_cnt);
	MERGE(IBV_QP_RNR_RETRY, rnr_retry);
	MERGE(IBV_QP_AV, is_global);
	MERGE(IBV_QP_AV, dgid);
	MERGE(IBV_QP_AV, sgid_index);
	MERGE(IBV_QP_AV, dlid);
	MERGE(IBV_QP_AV, hop_limit);
	MERGE(IBV_QP_AV, ah_port_num);
#undef MERGE
	attr->attr_mask |= set->attr_mask;
}

static void modify_qp(struct rt_process *process, const struct rt_event *event)
{
	const struct rt_ev_modify_qp *call = &event->modify_qp;
	struct rt_qp *qp = rt_find(process, RT_KIND_QP, call->qp);
	int state = call->attr_mask & IBV_QP_STATE ? call->qp_state : IBV_QPS_UNKNOWN;

	if (!qp)
		return;
	if (state == IBV_QPS_RESET) {
		struct rt_qp before = *qp;

		qp = create_qp(process, before.made, event);
		if (qp) {
			qp->object.created = before.object.created;
			qp->transport = before.transport;
			qp->direct = before.direct;
			qp->receives_dropped = before.snapshot.recv_posted -
					       before.snapshot.recv_completed -
					       before.snapshot.recv_failed;
		}
		return;
	}
	merge_attributes(&qp->attr, call);
	qp->made.qp_num = call->qp_num; /* a DC target gets its number only at RTR */
	/* Whatever was taken for its close, a QP that becomes ready is in use. */
	if (state == IBV_QPS_RTR || state == IBV_QPS_RTS)
		qp->closed = (struct rt_stamp){ 0 };
	if (state == IBV_QPS_RTR)
		rt_stamp_once(&qp->ready_to_receive, event);
	if (state == IBV_QPS_RTS)
		rt_stamp_once(&qp->ready_to_send, event);
	if (state == IBV_QPS_ERR)
		rt_stamp_once(&qp->closed, event);
}

/* Another thread can poll the flushes before the closing call has returned. */
static void begin_closing(struct rt_process *process, const struct rt_event *event)
{
	struct rt_qp *qp = rt_find(process, RT_KIND_QP, event->subject);
	bool pauses = rt_verb_of(event->type) == RT_EV_ibv_modify_qp_entry &&
		      event->modify_qp.qp_state == IBV_QPS_SQD;

	if (qp && (!pauses || rt_adapter_for(process, &qp->object)->cm_moves_qps))
		rt_stamp_once(&qp->closed, event);
}

static struct rt_other *create_other(struct rt_process *process, uint64_t handle, uint32_t rkey,
				     const struct rt_event *event)
{
	struct rt_other *other = create_once(process, RT_KIND_OTHER, handle,
					     rt_find_any(process, event->subject), event);

	if (other)
		other->rkey = rkey;
	return other;
}

static void create_ah(struct rt_process *process, const struct rt_event *event)
{
	struct rt_other *ah = create_other(process, event->create_ah.ah, 0, event);

	if (ah)
		rt_path_in(event, &ah->path);
}

/* These events follow the creation of an object, and say more about it. */
static void add_detail(struct rt_process *process, const struct rt_event *event)
{
	struct rt_srq *srq = rt_find(process, RT_KIND_SRQ, event->subject);
	struct rt_qp *qp = rt_find(process, RT_KIND_QP, event->subject);
	struct rt_mr *mr = rt_find(process, RT_KIND_MR, event->subject);

	if (mr && event->type == RT_EV_key_entry)
		mr->inner = event->key_entry;
	else if (qp && event->type == RT_EV_qp_transport)
		qp->transport = event->qp_transport.transport;
	else if (qp)
		qp->direct = true;
	else if (srq)
		srq->direct = true;
}

struct rt_path rt_path_of(const struct rt_ev_modify_qp *attr)
{
	return (struct rt_path){ attr->ah_port_num ?: attr->port_num, attr->is_global,
				 attr->sgid_index, attr->dlid, attr->dgid };
}

bool rt_path_in(const struct rt_event *event, struct rt_path *path)
{
	const struct rt_ev_create_ah *ah = &event->create_ah;

	if (event->type == RT_EV_ibv_create_ah)
		*path = (struct rt_path){ ah->port_num, ah->is_global, ah->sgid_index, ah->dlid,
					  ah->dgid };
	else if (rt_verb_of(event->type) == RT_EV_ibv_modify_qp &&
		 event->modify_qp.attr_mask & IBV_QP_AV)
		*path = rt_path_of(&event->modify_qp);
	else
		return false;
	return true;
}

/* The program's own query can be newer than the last scan of the host. */
static void query_port(struct rt_process *process, const struct rt_event *event)
{
	const struct rt_ev_query_port *query = &event->query_port;
	const char *device =
		rt_device_of(process, rt_find(process, RT_KIND_DEVICE, query->context))->name.text;

	process->last_port_query = *query;
	if (query->state == IBV_PORT_ACTIVE)
		rt_note_port_active(&process->host, device, query->port_num, event->time);
}

static enum rt_kind kind_destroyed_by(enum rt_event_type type)
{
	switch (rt_verb_of(type)) {
	case RT_EV_ibv_close_device:
		return RT_KIND_DEVICE;
	case RT_EV_ibv_dealloc_pd:
	case RT_EV_ibv_unimport_pd:
		return RT_KIND_PD;
	case RT_EV_ibv_dereg_mr:
	case RT_EV_ibv_unimport_mr:
		return RT_KIND_MR;
	case RT_EV_ibv_destroy_cq:
		return RT_KIND_CQ;
	case RT_EV_ibv_destroy_qp:
		return RT_KIND_QP;
	case RT_EV_ibv_destroy_srq:
		return RT_KIND_SRQ;
	case RT_EV_ibv_destroy_comp_channel:
	case RT_EV_ibv_destroy_ah:
	case RT_EV_rdma_destroy_event_channel:
		return RT_KIND_OTHER;
	default:
		return rt_event_layout(type) == RT_LAYOUT_destroy_object ? RT_KIND_OTHER
									 : RT_KIND_COUNT;
	}
}

void rt_apply_to_verbs(struct rt_process *process, const struct rt_event *event)
{
	enum rt_event_type verb = rt_verb_of(event->type);
	struct rt_cq *cq;

	if (rt_event_layout(event->type) == RT_LAYOUT_query_gid && !event->depth) {
		process->last_gid_query = event->query_gid;
		process->has_read_a_gid |=
			!event->error && !rt_address_is_wildcard(&event->query_gid.gid);
	}
	if (event->error || event->type == RT_EV_ibv_create_qp_entry)
		return;
	if (verb == RT_EV_ibv_modify_qp_entry || verb == RT_EV_ibv_destroy_qp_entry)
		begin_closing(process, event);
	if (event->type == RT_EV_rdma_create_event_channel)
		rt_create(process, RT_KIND_OTHER, event->subject, NULL, event);
	if (event->type == RT_EV_ibv_query_port && !event->depth)
		query_port(process, event);
	if (verb == RT_EV_ibv_modify_qp)
		modify_qp(process, event);
	if (kind_destroyed_by(event->type) != RT_KIND_COUNT)
		rt_destroy(process, kind_destroyed_by(event->type), event);

	switch (rt_event_layout(event->type)) {
	case RT_LAYOUT_device:
		open_device(process, event);
		break;
	case RT_LAYOUT_alloc_pd:
		alloc_pd(process, event);
		break;
	case RT_LAYOUT_reg_mr:
		reg_mr(process, event);
		break;
	case RT_LAYOUT_rereg_mr:
		rereg_mr(process, event);
		break;
	case RT_LAYOUT_create_cq:
		create_cq(process, event);
		break;
	case RT_LAYOUT_resize_cq:
		cq = rt_find(process, RT_KIND_CQ, event->resize_cq.cq);
		if (cq)
			cq->made.granted_cqe = event->resize_cq.granted_cqe;
		break;
	case RT_LAYOUT_create_srq:
		create_srq(process, event);
		break;
	case RT_LAYOUT_create_qp:
		create_qp(process, event->create_qp, event);
		break;
	case RT_LAYOUT_qp_transport:
	case RT_LAYOUT_direct_queue:
	case RT_LAYOUT_key_entry:
		add_detail(process, event);
		break;
	case RT_LAYOUT_create_channel:
		create_other(process, event->create_channel.channel, 0, event);
		break;
	case RT_LAYOUT_alloc_mw:
		create_other(process, event->alloc_mw.mw, event->alloc_mw.rkey, event);
		break;
	case RT_LAYOUT_create_ah:
		create_ah(process, event);
		break;
	case RT_LAYOUT_create_object:
		create_other(process, event->create_object.object, 0, event);
		break;
	default:
		break;
	}
}

bool rt_event_destroys(enum rt_event_type type)
{
	return kind_destroyed_by(type) != RT_KIND_COUNT;
}

int rt_qp_state(const struct rt_process *process, const struct rt_qp *qp)
{
	enum rt_event_type made_by = qp ? qp->object.created.call : RT_EV_NONE;

	/* The state is unknown if another process, a provider or the kernel can also change it. */
	if (!qp || made_by == RT_EV_qp_adopted || made_by == RT_EV_ibv_open_qp ||
	    !rt_sequence_unbroken(process) || process->blind_spots & 1U << RT_BLIND_DEVX ||
	    rt_adapter_for(process, &qp->object)->cm_moves_qps)
		return IBV_QPS_UNKNOWN;
	if (rt_happened(&qp->broken) && qp->broken.call != RT_EV_rdma_get_cm_event &&
	    qp->made.qp_type == IBV_QPT_RC)
		return IBV_QPS_ERR;
	return qp->attr.attr_mask & IBV_QP_STATE ? qp->attr.qp_state : IBV_QPS_RESET;
}

uint32_t rt_read_depth(const struct rt_process *process, const struct rt_qp *qp)
{
	const struct rt_id *id = rt_by_serial(process, qp->id);

	if (id && id->negotiated.known)
		return id->negotiated.initiator_depth ?: 1;
	return qp->attr.attr_mask & IBV_QP_MAX_QP_RD_ATOMIC ? qp->attr.max_rd_atomic ?: 1
							    : UINT16_MAX;
}
