/* Applies librdmacm's calls and events to the state of each id. */
#include <string.h>

#include "diagnosis/model/apply.h"

/* rdma_create_ep makes its id without a call that we see, so the first use of one creates it. */
static struct rt_id *use_id(struct rt_process *process, const struct rt_event *event)
{
	if (!event->subject)
		return NULL;
	return rt_find(process, RT_KIND_ID, event->subject)
		       ?: rt_create(process, RT_KIND_ID, event->subject, NULL, event);
}

static void set_addresses(struct rt_process *process, struct rt_id *id,
			  const struct rt_address *src, const struct rt_address *dst,
			  uint64_t verbs)
{
	if (src->addr.text[0])
		id->src = *src;
	if (dst && dst->addr.text[0])
		id->dst = *dst;
	if (verbs)
		id->object.device = rt_serial_of(process, RT_KIND_DEVICE, verbs);
}

static void attach(struct rt_id *id, struct rt_qp *qp)
{
	if (qp) {
		id->qp = qp->object.serial;
		qp->id = id->object.serial;
	}
}

/* A program that manages its own QP names it only by number. */
static struct rt_qp *numbered_qp(const struct rt_process *process, const struct rt_id *id,
				 uint32_t qp_num)
{
	RT_EACH_NEWEST(struct rt_qp, qp, process, RT_KIND_QP)
		if (rt_alive(&qp->object) && qp->made.qp_num == qp_num &&
		    !strcmp(rt_device_name(process, qp), rt_device_name(process, id)))
			return qp;
	return NULL;
}

static void begin_handshake(struct rt_process *process, struct rt_id *id,
			    const struct rt_event *event)
{
	const struct rt_ev_connect *call = &event->connect;
	const struct rt_qp *own = rt_by_serial(process, id->qp);

	set_addresses(process, id, &call->src, &call->dst, call->verbs);
	id->params = (struct rt_depths){ call->has_param, call->initiator_depth,
					 call->responder_resources };
	id->connect_failed = false;
	id->asked = rt_stamp_of(event);
	/* Programs also move a QP from one id to another. */
	if (!own || own->made.qp_num != call->qp_num)
		attach(id, numbered_qp(process, id, call->qp_num));
}

/* librdmacm swaps an event's depths to the reader's point of view. This swaps them back. */
static struct rt_depths swapped(const struct rt_ev_cm_event *event)
{
	return (struct rt_depths){ .known = true,
				   .initiator_depth = event->responder_resources,
				   .responder_resources = event->initiator_depth };
}

static void establish(struct rt_process *process, struct rt_id *id, const struct rt_event *event)
{
	const struct rt_ev_device *device = rt_device_of(process, &id->object);

	rt_stamp_once(&id->established, event);
	if (rt_adapter_of(device)->reports_negotiated_depths)
		id->negotiated = swapped(&event->cm_event);
	else if (device->transport_type == IBV_TRANSPORT_IB && !id->passive && !id->peer.known)
		id->peer = swapped(&event->cm_event);
}

static void apply_cm_event(struct rt_process *process, const struct rt_event *event)
{
	const struct rt_ev_cm_event *got = &event->cm_event;
	struct rt_id *id = use_id(process, event);

	if (!id)
		return;
	set_addresses(process, id, &got->src, &got->dst, got->verbs);
	id->ps = got->ps;
	id->port_num = got->port_num;

	switch (got->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		id->address_resolved = true;
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		id->route_resolved = true;
		break;
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		id->passive = true;
		id->listener = rt_serial_of(process, RT_KIND_ID, got->listen_id);
		id->peer = swapped(got);
		id->object.created = rt_stamp_of(event);
		break;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
	case RDMA_CM_EVENT_ESTABLISHED:
		establish(process, id, event);
		break;
	case RDMA_CM_EVENT_UNREACHABLE:
		/* On a connected id it says only that the peer's link address has changed. */
		if (rt_happened(&id->established))
			break;
		__attribute__((fallthrough));
	case RDMA_CM_EVENT_DISCONNECTED:
	case RDMA_CM_EVENT_REJECTED:
	case RDMA_CM_EVENT_CONNECT_ERROR:
		id->disconnected = true;
		rt_mark_broken(rt_by_serial(process, id->qp), event);
		break;
	default:
		break;
	}
}

static void close_id(struct rt_process *process, struct rt_id *id, const struct rt_event *event)
{
	struct rt_qp *qp = rt_by_serial(process, id->qp);

	rt_stamp_once(&id->closed, event);
	/* An id that never began a handshake has no hold on its QP. */
	if (qp && qp->id == id->object.serial && (rt_happened(&id->asked) || id->passive))
		rt_stamp_once(&qp->closed, event);
}

static void apply_id_call(struct rt_process *process, const struct rt_event *event)
{
	struct rt_id *id = use_id(process, event);

	if (!id)
		return;
	switch (rt_event_layout(event->type)) {
	case RT_LAYOUT_address:
		set_addresses(process, id, &event->address.src, &event->address.dst,
			      event->address.verbs);
		if (event->type == RT_EV_rdma_resolve_addr_entry)
			id->wanted = event->address.dst.addr;
		id->ps = event->address.ps;
		id->port_num = event->address.port_num;
		break;
	case RT_LAYOUT_listen:
		set_addresses(process, id, &event->listen.src, NULL, 0);
		id->ps = event->listen.ps;
		id->backlog = event->listen.backlog;
		id->listening = rt_stamp_of(event);
		break;
	case RT_LAYOUT_id_qp:
		attach(id, rt_find(process, RT_KIND_QP, event->id_qp.qp));
		break;
	case RT_LAYOUT_connect:
		begin_handshake(process, id, event);
		break;
	default:
		break;
	}
}

/* rdma_get_request waits on the listener itself, and rdma_get_cm_event on its channel. */
static void note_awaited(struct rt_process *process, const struct rt_event *event)
{
	uint64_t object = event->blocked.object;

	if (!strncmp(event->blocked.call.text, "ibv_", strlen("ibv_")))
		return;
	RT_EACH_OBJECT(struct rt_id, id, process, RT_KIND_ID)
		if (rt_alive(&id->object) &&
		    (rt_happened(&id->listening) || rt_awaits_disconnect(id)) &&
		    (id->object.handle == object || id->channel == object))
			id->awaited_at = event->time;
}

void rt_apply_to_cm(struct rt_process *process, const struct rt_event *event)
{
	struct rt_id *id = rt_find(process, RT_KIND_ID, event->subject);

	if (id && event->type == RT_EV_rdma_connect)
		id->connect_failed =
			event->error && event->error != EAGAIN && event->error != EINPROGRESS;
	if (event->error)
		return;
	switch (event->type) {
	case RT_EV_rdma_create_id:
		id = rt_create(process, RT_KIND_ID, event->subject, NULL, event);
		if (id) {
			id->ps = event->create_id.ps;
			id->channel = event->create_id.channel;
		}
		break;
	case RT_EV_rdma_migrate_id:
		if (id)
			id->channel = event->create_id.channel;
		break;
	case RT_EV_blocked:
		note_awaited(process, event);
		break;
	case RT_EV_rdma_create_ep:
	case RT_EV_rdma_bind_addr:
	case RT_EV_rdma_resolve_addr_entry:
	case RT_EV_rdma_resolve_route_entry:
	case RT_EV_rdma_listen:
	case RT_EV_rdma_create_qp:
	case RT_EV_rdma_create_qp_ex:
	case RT_EV_rdma_connect_entry:
	case RT_EV_rdma_accept_entry:
		apply_id_call(process, event);
		break;
	case RT_EV_rdma_get_cm_event:
		apply_cm_event(process, event);
		break;
	case RT_EV_rdma_disconnect_entry:
	case RT_EV_rdma_destroy_id_entry:
	case RT_EV_rdma_reject:
	case RT_EV_rdma_reject_ece:
		if (id)
			close_id(process, id, event);
		break;
	case RT_EV_rdma_destroy_id:
		rt_destroy(process, RT_KIND_ID, event);
		break;
	default:
		break;
	}
}

const struct rt_id *rt_awaited_id(const struct rt_process *process,
				  const struct rt_ev_blocked *blocked)
{
	if ((strcmp(blocked->call.text, "rdma_get_cm_event") != 0 &&
	     strcmp(blocked->call.text, "rdma_connect") != 0) ||
	    !rt_sequence_unbroken(process))
		return NULL;
	RT_EACH_OBJECT(const struct rt_id, id, process, RT_KIND_ID)
		if (rt_awaits_answer(id) &&
		    (id->channel == blocked->object || id->object.handle == blocked->object))
			return id;
	return NULL;
}
