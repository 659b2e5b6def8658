/* What a destroy waits for: the events that have been taken and not yet acknowledged. */
#include "diagnosis/model/apply.h"

static void count_unacked(struct rt_process *process, uint64_t handle, int change)
{
	struct rt_object *object = rt_find_any(process, handle);

	/* An ack is recorded after it happens, by when another object can have the address. */
	if (object && object->unacked + change >= 0)
		object->unacked += change;
}

/* The id whose destruction waits for this event's ack. For a request, that is the listener. */
static uint64_t charged(int event, uint64_t id, uint64_t listen_id)
{
	return event == RDMA_CM_EVENT_CONNECT_REQUEST ? listen_id : id;
}

static void end_wait(struct rt_process *process, uint32_t tid)
{
	struct rt_wait *wait = RT_FIND(process->waits, open, open->tid == tid);

	if (wait)
		*wait = process->waits.item[--process->waits.count];
}

void rt_apply_to_waits(struct rt_process *process, const struct rt_event *event)
{
	const struct rt_ev_ack_cm_event *acked = &event->ack_cm_event;
	const struct rt_ev_cm_event *got = &event->cm_event;

	if (event->type == RT_EV_rdma_get_cm_event && !event->error)
		process->held = (struct rt_event_held){ true, true, got->event };
	else if (event->type == RT_EV_ibv_get_async_event && !event->error)
		process->held =
			(struct rt_event_held){ true, false, event->async_event.event_type };
	else if (event->type == RT_EV_rdma_ack_cm_event || event->type == RT_EV_ibv_ack_async_event)
		process->held.is_held = false;
	switch (event->type) {
	case RT_EV_ibv_get_async_event:
	case RT_EV_ibv_ack_async_event:
		count_unacked(process, event->async_event.element,
			      event->type == RT_EV_ibv_get_async_event ? 1 : -1);
		break;
	case RT_EV_rdma_get_cm_event:
		count_unacked(process, charged(got->event, got->id, got->listen_id), 1);
		break;
	case RT_EV_rdma_ack_cm_event:
		count_unacked(process, charged(acked->event, acked->id, acked->listen_id), -1);
		break;
	case RT_EV_ibv_destroy_cq_entry:
	case RT_EV_ibv_destroy_qp_entry:
	case RT_EV_ibv_destroy_srq_entry:
	case RT_EV_rdma_destroy_id_entry:
		end_wait(process, event->tid);
		if (!RT_APPEND(process->waits,
			       (struct rt_wait){ event->tid, event->subject, rt_stamp_of(event) }))
			process->blind_spots |= 1U << RT_BLIND_OUT_OF_MEMORY;
		break;
	case RT_EV_ibv_destroy_cq:
	case RT_EV_ibv_destroy_qp:
	case RT_EV_ibv_destroy_srq:
	case RT_EV_rdma_destroy_id:
		end_wait(process, event->tid);
		break;
	default:
		break;
	}
}
