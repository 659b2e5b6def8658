/* The store of a process's objects: the live ones by handle, and a history of the others. */
#include <stdlib.h>

#include "diagnosis/model/model.h"

static const size_t sizes[RT_KIND_COUNT] = {
	[RT_KIND_DEVICE] = sizeof(struct rt_device), [RT_KIND_PD] = sizeof(struct rt_pd),
	[RT_KIND_MR] = sizeof(struct rt_mr),	     [RT_KIND_CQ] = sizeof(struct rt_cq),
	[RT_KIND_QP] = sizeof(struct rt_qp),	     [RT_KIND_SRQ] = sizeof(struct rt_srq),
	[RT_KIND_ID] = sizeof(struct rt_id),	     [RT_KIND_OTHER] = sizeof(struct rt_other),
};

struct rt_stamp rt_stamp_of(const struct rt_event *event)
{
	return (struct rt_stamp){ .call = event->type,
				  .began = event->time - (int64_t)event->duration,
				  .time = event->time,
				  .seq = event->seq,
				  .site = event->site };
}

void rt_stamp_once(struct rt_stamp *stamp, const struct rt_event *event)
{
	if (!rt_happened(stamp))
		*stamp = rt_stamp_of(event);
}

void *rt_find(const struct rt_process *process, enum rt_kind kind, uint64_t handle)
{
	return rt_whole(process, rt_map_get(&process->objects, kind, handle));
}

void *rt_find_any(const struct rt_process *process, uint64_t handle)
{
	void *object = NULL;

	for (int kind = 0; kind < RT_KIND_COUNT && !object; kind++)
		object = rt_find(process, kind, handle);
	return object;
}

void *rt_by_serial(const struct rt_process *process, uint64_t serial)
{
	return rt_whole(process, rt_map_get(&process->objects, RT_BY_SERIAL, serial));
}

uint64_t rt_serial_of(const struct rt_process *process, enum rt_kind kind, uint64_t handle)
{
	const struct rt_object *object = rt_find(process, kind, handle);

	return object ? object->serial : 0;
}

static void forget(struct rt_process *process, struct rt_object *object)
{
	*(object->older ? &object->older->newer : &process->oldest[object->kind]) = object->newer;
	*(object->newer ? &object->newer->older : &process->newest[object->kind]) = object->older;
	rt_map_remove(&process->objects, RT_BY_SERIAL, object->serial);
	if (object->kind == RT_KIND_QP && !object->packed) {
		struct rt_qp *qp = (struct rt_qp *)object;

		free(qp->remote_requests.item);
		free(qp->longest_send.item);
		free(qp->datagrams.item);
	}
	free(object);
}

static void retire(struct rt_process *process, struct rt_object *object,
		   const struct rt_event *event)
{
	struct rt_object *oldest = process->first_destroyed;

	object->destroyed = rt_stamp_of(event);
	rt_map_remove(&process->objects, object->kind, object->handle);
	*(oldest ? &process->last_destroyed->next_destroyed : &process->first_destroyed) = object;
	process->last_destroyed = object;

	if (oldest && process->destroyed_count == process->history_limit) {
		process->first_destroyed = oldest->next_destroyed;
		forget(process, oldest);
	} else {
		process->destroyed_count++;
	}
}

void *rt_create(struct rt_process *process, enum rt_kind kind, uint64_t handle,
		const struct rt_object *owner, const struct rt_event *event)
{
	struct rt_object *previous = rt_find(process, kind, handle);
	struct rt_object *object = calloc(1, sizes[kind]);

	if (!object)
		goto out_of_memory;
	*object = (struct rt_object){ .kind = kind,
				      .handle = handle,
				      .serial = ++process->last_serial,
				      .owner = owner ? owner->serial : 0,
				      .device = owner ? owner->device : 0,
				      .predecessor = previous ? previous->serial : 0,
				      .created = rt_stamp_of(event),
				      .older = process->newest[kind] };
	*(object->older ? &object->older->newer : &process->oldest[kind]) = object;
	process->newest[kind] = object;
	if (previous)
		retire(process, previous, event);
	rt_pack_later(process, object);
	if (rt_map_put(&process->objects, RT_BY_SERIAL, object->serial, object) &&
	    rt_map_put(&process->objects, kind, handle, object))
		return object;
	forget(process, object);
out_of_memory:
	process->blind_spots |= 1U << RT_BLIND_OUT_OF_MEMORY;
	return NULL;
}

void rt_destroy(struct rt_process *process, enum rt_kind kind, const struct rt_event *event)
{
	struct rt_object *object = rt_find(process, kind, event->subject);

	if (!object)
		return;
	if (object->created.seq <= event->begin_seq) {
		retire(process, object, event);
		return;
	}

	/* Another thread was given the freed pointer, and its call was recorded first. */
	while (object && object->created.seq > event->begin_seq)
		object = rt_by_serial(process, object->predecessor);
	if (object)
		object->destroyed = rt_stamp_of(event);
}

void rt_replace(struct rt_process *process, struct rt_object *original, struct rt_object *copy)
{
	*(copy->older ? &copy->older->newer : &process->oldest[copy->kind]) = copy;
	*(copy->newer ? &copy->newer->older : &process->newest[copy->kind]) = copy;
	rt_map_replace(&process->objects, RT_BY_SERIAL, copy->serial, original, copy);
	rt_map_replace(&process->objects, copy->kind, copy->handle, original, copy);
	free(original);
}

void rt_keep_objects(struct rt_process *process,
		     bool (*wanted)(const struct rt_object *object, const void *data),
		     const void *data)
{
	struct rt_map smaller = { 0 };

	for (int kind = 0; kind < RT_KIND_COUNT; kind++) {
		for (struct rt_object *object = process->oldest[kind], *next; object;
		     object = next) {
			next = object->newer;
			if (!wanted(object, data))
				forget(process, object);
			else if (!rt_map_put(&smaller, RT_BY_SERIAL, object->serial, object) ||
				 (rt_alive(object) &&
				  !rt_map_put(&smaller, kind, object->handle, object)))
				process->blind_spots |= 1U << RT_BLIND_OUT_OF_MEMORY;
		}
	}
	rt_map_free(&process->objects);
	process->objects = smaller;
	process->first_destroyed = process->last_destroyed = NULL;
}

void rt_free_objects(struct rt_process *process)
{
	for (int kind = 0; kind < RT_KIND_COUNT; kind++) {
		for (struct rt_object *object = process->oldest[kind], *next; object;
		     object = next) {
			next = object->newer;
			forget(process, object);
		}
	}
	rt_map_free(&process->objects);
	free(process->unpacked_qps.item);
	free(process->typical_qps[0]);
	free(process->typical_qps[1]);
}

const struct rt_ev_device *rt_device_of(const struct rt_process *process,
					const struct rt_object *object)
{
	static const struct rt_ev_device unknown = { .transport_type = IBV_TRANSPORT_UNKNOWN };
	const struct rt_device *device = object ? rt_by_serial(process, object->device) : NULL;

	return device ? &device->facts : &unknown;
}

uint64_t rt_domain_of(const struct rt_process *process, const struct rt_object *object)
{
	const struct rt_pd *pd = rt_by_serial(process, object->owner);

	return pd && pd->object.kind == RT_KIND_PD ? pd->domain : 0;
}
