/* The store of a process's objects: the live ones by handle, and a history of the others. */
#include "diagnosis/model/objects.h"

#include <stdlib.h>

#include "diagnosis/model/apply.h"

/* The map finds a live object by its kind and handle, and any object by this and its serial. */
#define BY_SERIAL RT_KIND_COUNT
#define LAST_DESTROYED (BY_SERIAL + 1) /* by handle */
/* Programs that register for each request destroy millions. */
#define OLD_REGIONS_KEPT 32768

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
	return rt_map_get(&process->objects, kind, handle);
}

void *rt_find_any(const struct rt_process *process, uint64_t handle)
{
	void *object = NULL;

	for (int kind = 0; kind < RT_KIND_COUNT && !object; kind++)
		object = rt_find(process, kind, handle);
	return object;
}

const struct rt_object *rt_destroyed_with(const struct rt_process *process, uint64_t handle)
{
	return handle && !rt_find_any(process, handle)
		       ? rt_map_get(&process->objects, LAST_DESTROYED, handle)
		       : NULL;
}

void *rt_by_serial(const struct rt_process *process, uint64_t serial)
{
	return rt_map_get(&process->objects, BY_SERIAL, serial);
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
	rt_map_remove(&process->objects, BY_SERIAL, object->serial);
	if (rt_map_get(&process->objects, LAST_DESTROYED, object->handle) == object)
		rt_map_remove(&process->objects, LAST_DESTROYED, object->handle);
	if (object->kind == RT_KIND_QP) {
		struct rt_qp *qp = (struct rt_qp *)object;

		free(qp->remote_requests.item);
		free(qp->longest_send.item);
		free(qp->last_send.item);
		free(qp->datagrams.item);
		free(qp->last_accesses.item);
	}
	if (object->kind == RT_KIND_MR)
		free(((struct rt_mr *)object)->gone.item);
	free(object);
}

static bool is_needed_as_evidence(const struct rt_process *process, const struct rt_mr *mr)
{
	return mr->cited ||
	       (process->named_keys && rt_map_get(process->named_keys, 0, mr->region.rkey));
}

static void add_to_history(struct rt_process *process, struct rt_object *object)
{
	size_t limit = process->history_limit ?: OLD_REGIONS_KEPT;

	*(process->first_destroyed ? &process->last_destroyed->next_destroyed
				   : &process->first_destroyed) = object;
	process->last_destroyed = object;
	for (process->destroyed_count++; process->destroyed_count > limit;
	     process->destroyed_count--) {
		struct rt_object *oldest = process->first_destroyed;

		process->first_destroyed = oldest->next_destroyed;
		process->forgot_objects = true;
		if (process->history_limit ||
		    !is_needed_as_evidence(process, (struct rt_mr *)oldest))
			forget(process, oldest);
	}
}

/* Marks the object as destroyed. It stays in the history until the limit pushes it out. */
static void retire(struct rt_process *process, struct rt_object *object,
		   const struct rt_event *event)
{
	if (object->kind == RT_KIND_QP)
		rt_add_load(process, (struct rt_qp *)object, -1);
	object->destroyed = rt_stamp_of(event);
	if (object->kind == RT_KIND_QP)
		rt_add_load(process, (struct rt_qp *)object, 1); /* now as a destroyed one */
	rt_map_remove(&process->objects, object->kind, object->handle);
	if (!rt_map_put(&process->objects, LAST_DESTROYED, object->handle, object))
		process->blind_spots |= 1U << RT_BLIND_OUT_OF_MEMORY;
	if (process->history_limit || object->kind == RT_KIND_MR)
		add_to_history(process, object);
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
	if (rt_map_put(&process->objects, BY_SERIAL, object->serial, object) &&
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

	/*
	 * The freed pointer has already been reused: another thread created an object at it, and
	 * that call was recorded first. This call destroyed an earlier owner of the pointer.
	 */
	while (object && object->created.seq > event->begin_seq)
		object = rt_by_serial(process, object->predecessor);
	if (object)
		object->destroyed = rt_stamp_of(event);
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
			if (!wanted || !wanted(object, data))
				forget(process, object);
			else if (!rt_map_put(&smaller, BY_SERIAL, object->serial, object) ||
				 !rt_map_put(&smaller, rt_alive(object) ? kind : LAST_DESTROYED,
					     object->handle, object))
				process->blind_spots |= 1U << RT_BLIND_OUT_OF_MEMORY;
		}
	}
	rt_map_free(&process->objects);
	process->objects = smaller;
	process->first_destroyed = process->last_destroyed = NULL;
}

const struct rt_ev_device *rt_device_of(const struct rt_process *process,
					const struct rt_object *object)
{
	static const struct rt_ev_device unknown = { .transport_type = IBV_TRANSPORT_UNKNOWN };
	const struct rt_device *device = object ? rt_by_serial(process, object->device) : NULL;

	return device ? &device->facts : &unknown;
}

const struct rt_adapter *rt_adapter_for(const struct rt_process *process,
					const struct rt_object *object)
{
	return rt_adapter_of(rt_device_of(process, object));
}

uint64_t rt_domain_of(const struct rt_process *process, const struct rt_object *object)
{
	const struct rt_pd *pd = rt_by_serial(process, object->owner);

	return pd && pd->object.kind == RT_KIND_PD ? pd->domain : 0;
}

uint32_t rt_port_number(const struct rt_process *process, const struct rt_qp *qp)
{
	const struct rt_id *id = rt_by_serial(process, qp->id);

	return rt_path_of(&qp->attr).port_num ?: id && id->port_num ? id->port_num : 1;
}

uint64_t rt_shared_page(const struct rt_process *process, const struct rt_mr *mr)
{
	uint64_t page = process->host.limits.page_size, end = mr->region.addr + mr->region.length;

	if (!page || mr->region.kind != RT_MR_MEMORY || mr->region.access & IBV_ACCESS_ON_DEMAND)
		return 0;
	return mr->region.addr % page ? mr->region.addr : end % page ? end : 0;
}
