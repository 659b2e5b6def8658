/* The life of contexts and their objects. */
#include <err.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/mlx5/device/objects.h"
#include "tests/mlx5/device/prm.h"

#define PCI_MEMORY_SIZE (1LL << 44) /* Sparse: libmlx5 encodes commands in mmap's offset. */

GPtrArray *contexts;

struct context *context_open(struct adapter *adapter, int connection)
{
	struct context *context = g_new0(struct context, 1);

	context->adapter = adapter;
	context->connection = connection;
	context->pci_memory = memfd_create("uverbs", 0);
	if (context->pci_memory < 0 || ftruncate(context->pci_memory, PCI_MEMORY_SIZE))
		err(1, "memfd");
	context->handles = g_hash_table_new(NULL, NULL);
	context->channels = g_ptr_array_new_with_free_func(channel_free);
	g_ptr_array_add(contexts, context);
	return context;
}

void context_close(struct context *context)
{
	for (int kind = 0; kind < KINDS; kind++)
		while (!g_queue_is_empty(&context->objects[kind]))
			if (object_destroy(g_queue_peek_head(&context->objects[kind])))
				errx(1, "an object outlives what it uses");
	g_ptr_array_remove(contexts, context);
	g_ptr_array_unref(context->channels);
	g_hash_table_unref(context->handles);
	close(context->pci_memory);
	g_free(context);
}

/* The firmware's answer to a request for one more object. */
uint8_t resource_status(const struct adapter *adapter, enum kind kind)
{
	return g_hash_table_size(adapter->objects[kind]) < adapter->limits[kind].most
		       ? STAT_OK
		       : adapter->limits[kind].status;
}

/* The same, as the kernel passes it on. */
int resource_error(const struct adapter *adapter, enum kind kind)
{
	uint8_t status = resource_status(adapter, kind);

	return status == STAT_NO_RES_ERR ? EAGAIN : status == STAT_LIM_ERR ? ENOMEM : 0;
}

void *object_new(struct context *context, pid_t pid, enum kind kind, size_t size)
{
	struct object *object = g_malloc0(size);
	struct adapter *adapter = context->adapter;

	*object = (struct object){ .kind = kind,
				   .context = context,
				   .pid = pid,
				   .handle = ++context->last_handle,
				   .number = ++adapter->last_number[kind] };
	g_hash_table_insert(context->handles, GUINT_TO_POINTER(object->handle), object);
	g_hash_table_insert(adapter->objects[kind], GUINT_TO_POINTER(object->number), object);
	g_queue_push_tail(&context->objects[kind], object);
	return object;
}

/* Keeps `used`, which may be null, from being destroyed before `user`, and returns it. */
void *object_use(struct object *user, void *used)
{
	struct object **slot = user->uses;

	if (!used)
		return NULL;
	while (*slot)
		slot++;
	*slot = used;
	(*slot)->users++;
	return used;
}

int object_destroy(struct object *object)
{
	struct context *context = object->context;
	const struct range *range = (struct range *)object;

	if (object->users)
		return EBUSY;
	for (size_t i = 0; i < G_N_ELEMENTS(object->uses) && object->uses[i]; i++)
		object->uses[i]->users--;
	if (object->kind == KIND_UAR || object->kind == KIND_DM)
		munmap((void *)range->address, range->length);
	if (object->kind == KIND_DM)
		context->adapter->memory_used -= range->length;
	g_hash_table_remove(context->handles, GUINT_TO_POINTER(object->handle));
	g_hash_table_remove(context->adapter->objects[object->kind],
			    GUINT_TO_POINTER(object->number));
	g_queue_remove(&context->objects[object->kind], object);
	g_free(object);
	return 0;
}

/* KINDS stands for any kind. */
void *by_handle(const struct context *context, enum kind kind, uint32_t handle)
{
	struct object *object = g_hash_table_lookup(context->handles, GUINT_TO_POINTER(handle));

	return object && (kind == KINDS || object->kind == kind) ? object : NULL;
}

void *by_number(const struct adapter *adapter, enum kind kind, uint32_t number)
{
	return g_hash_table_lookup(adapter->objects[kind], GUINT_TO_POINTER(number));
}

void qp_set_state(struct qp *qp, enum ibv_qp_state state)
{
	if (state == qp->state)
		return;
	if (state == IBV_QPS_ERR && qp->srq)
		raise_event(&qp->object, IBV_EVENT_QP_LAST_WQE_REACHED);
	if (state == IBV_QPS_RESET) {
		qp->sq.next = qp->rq.ring.next = qp->posted = qp->released = 0;
		/* libmlx5 clears the record itself. UCX does not, and we would take it for posts.
		 */
		if (qp->object.devx)
			dma_write(qp->object.pid, qp->rq.doorbell, &(uint64_t){ 0 }, 8);
	}
	qp->state = state;
	qp->timeouts = qp->rnr_naks = 0;
	qp->awaiting_ack = false;
	qp->resume_at = 0;
}
