/*
 * A call is recorded when it returns, so one that crashes would leave no trace. A call on a null or
 * destroyed object is therefore also recorded before it is made.
 */
#include "preload/monitor/monitor.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/record.h"
#include "base/compiler.h"

#define SLOTS 256

/* Some recently destroyed handles, so that a sound call need not take the lock to ask the model. */
static uint64_t destroyed[SLOTS];

static uint64_t *slot_of(uint64_t handle)
{
	return &destroyed[handle / sizeof(void *) / 2 % SLOTS];
}

void rt_remember_destroyed(const struct rt_event *event)
{
	if (!event->error &&
	    (rt_event_destroys(event->type) || event->type == RT_EV_rdma_destroy_id))
		RT_WRITE(*slot_of(event->subject), event->subject);
}

static bool takes_an_object_first(enum rt_event_type call)
{
	switch (call) {
	case RT_EV_ibv_get_device_list:
	case RT_EV_ibv_free_device_list:
	case RT_EV_ibv_fork_init:
	case RT_EV_ibv_import_device:
	case RT_EV_ibv_ack_async_event:
	case RT_EV_rdma_get_devices:
	case RT_EV_rdma_free_devices:
	case RT_EV_rdma_create_event_channel:
	case RT_EV_rdma_create_id:
	case RT_EV_rdma_create_ep:
	case RT_EV_rdma_ack_cm_event:
	case RT_EV_rdma_getaddrinfo:
	case RT_EV_rdma_freeaddrinfo:
		return false;
	default:
		return true;
	}
}

void rt_check_argument(enum rt_event_type call, uint64_t object, uint64_t caller)
{
	if ((object && RT_READ(*slot_of(object)) != object) || !takes_an_object_first(call) ||
	    !rt_lock())
		return;
	if (!object || rt_destroyed_with(&rt_live.process, object))
		rt_record(&(struct rt_event){
			.type = RT_EV_bad_argument,
			.site.caller = caller,
			.bad_argument = { rt_name_of(rt_event_name(call)), object } });
	else
		RT_WRITE(*slot_of(object), 0);
	rt_unlock();
}
