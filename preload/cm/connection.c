/* Listening, connecting, and the events that follow. */
#include "preload/cm/cm.h"
#include "preload/queues/snapshots.h"

RT_WRAP_CM(rdma_listen, (struct rdma_cm_id * id, int backlog), (id, backlog),
	   .listen = { RT_HANDLE(id), rt_address_of(&id->route.addr.src_addr), id->ps, backlog })
RT_WRAP_CM(rdma_get_request, (struct rdma_cm_id * listener, struct rdma_cm_id **id), (listener, id),
	   .get_request = { RT_HANDLE(listener), result ? 0 : RT_HANDLE(*id) })

static struct rt_ev_connect asked_for(const struct rdma_cm_id *id,
				      const struct rdma_conn_param *param)
{
	struct rt_ev_address where = rt_id_addresses(id, NULL, NULL);
	struct rt_ev_connect asked = {
		.id = where.id, .src = where.src, .dst = where.dst, .verbs = where.verbs
	};

	if (param) {
		asked.has_param = true;
		asked.initiator_depth = param->initiator_depth;
		asked.responder_resources = param->responder_resources;
		asked.retry_count = param->retry_count;
		asked.rnr_retry_count = param->rnr_retry_count;
		asked.private_data_len = param->private_data ? param->private_data_len : 0;
		asked.qp_num = param->qp_num;
	}
	if (id->qp)
		asked.qp_num = id->qp->qp_num;
	return asked;
}

RT_WRAP_WITH_ENTRY(rdma_connect, (struct rdma_cm_id * id, struct rdma_conn_param *param),
		   (id, param), connect, asked_for(id, param))
RT_WRAP_WITH_ENTRY(rdma_accept, (struct rdma_cm_id * id, struct rdma_conn_param *param),
		   (id, param), connect, asked_for(id, param))
RT_WRAP_WITH_ENTRY(rdma_disconnect, (struct rdma_cm_id * id), (id), subject, RT_HANDLE(id))
RT_WRAP_CM(rdma_reject, (struct rdma_cm_id * id, const void *data, uint8_t length),
	   (id, data, length), .reject = { RT_HANDLE(id), data ? length : 0 })
RT_WRAP_CM(rdma_reject_ece, (struct rdma_cm_id * id, const void *data, uint8_t length),
	   (id, data, length), .reject = { RT_HANDLE(id), data ? length : 0 })
RT_WRAP_CM(rdma_establish, (struct rdma_cm_id * id), (id), RT_ON(id))
RT_WRAP_CM(rdma_notify, (struct rdma_cm_id * id, enum ibv_event_type event), (id, event), RT_ON(id))
RT_WRAP_CM(rdma_set_local_ece, (struct rdma_cm_id * id, struct ibv_ece *ece), (id, ece), RT_ON(id))
RT_WRAP_CM(rdma_get_remote_ece, (struct rdma_cm_id * id, struct ibv_ece *ece), (id, ece), RT_ON(id))

/* Until the event is acknowledged, its id cannot be destroyed. */
static struct rt_ev_cm_event describe(const struct rdma_event_channel *channel,
				      const struct rdma_cm_event *event)
{
	struct rt_ev_cm_event facts = { .channel = RT_HANDLE(channel), .event = RT_CM_EVENT_NONE };
	struct rt_ev_address where;

	if (!event)
		return facts;
	where = rt_id_addresses(event->id, NULL, NULL);
	facts = (struct rt_ev_cm_event){ .id = where.id,
					 .channel = facts.channel,
					 .event = event->event,
					 .status = event->status,
					 .src = where.src,
					 .dst = where.dst,
					 .ps = where.ps,
					 .verbs = where.verbs,
					 .port_num = where.port_num };
	if (event->event == RDMA_CM_EVENT_REJECTED && event->status > 0)
		facts.reject_reason = event->status;
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		facts.listen_id = RT_HANDLE(event->listen_id);
	if (!event->id || event->event > RDMA_CM_EVENT_DISCONNECTED)
		return facts;

	facts.private_data_len = event->param.conn.private_data_len;
	if (event->id->qp_type == IBV_QPT_UD) {
		facts.qp_num = event->param.ud.qp_num;
	} else {
		facts.initiator_depth = event->param.conn.initiator_depth;
		facts.responder_resources = event->param.conn.responder_resources;
		facts.qp_num = event->param.conn.qp_num;
	}
	return facts;
}

RT_API int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	RT_FIND_REAL(rdma_get_cm_event, -1);
	RT_BEGIN(rdma_get_cm_event, channel);
	int result = RT_REAL(channel, event);

	if (!result && (*event)->event == RDMA_CM_EVENT_DISCONNECTED)
		rt_snapshot_pointer((*event)->id->qp, RT_SNAPSHOT_DISCONNECT);
	RT_END(rt_status(result), .cm_event = describe(channel, result ? NULL : *event));
	return result;
}

RT_API int rdma_ack_cm_event(struct rdma_cm_event *event)
{
	RT_FIND_REAL(rdma_ack_cm_event, -1);
	struct rt_ev_ack_cm_event acked = { .event = RT_CM_EVENT_NONE };

	if (event)
		acked = (struct rt_ev_ack_cm_event){ RT_HANDLE(event->id), event->event,
						     RT_HANDLE(event->listen_id) };
	RT_FORWARD(int, rdma_ack_cm_event, rt_status, (event), .ack_cm_event = acked);
}
