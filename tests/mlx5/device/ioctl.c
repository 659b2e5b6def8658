/* Decodes RDMA_VERBS_IOCTL, and runs the methods that have no write() command. */
#include <err.h>
#include <errno.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/mlx5/device/kernel.h"

#define MAX_ATTRIBUTES 32
#define MAX_EVENT_TYPES 16
#define LOOPBACK_INDEX 1

/* Page numbers in the file of PCI memory. libmlx5 computes the first, and is told the second. */
#define DEVICE_MEMORY_PAGE(slot) (8 << 8 | (slot) << 16)
#define UAR_PAGE(handle) ((1 << 24) + (handle))

struct method {
	struct call *call;
	uint64_t attributes_address;
	struct ib_uverbs_attr attributes[MAX_ATTRIBUTES], absent;
	unsigned count;
};

static struct ib_uverbs_attr *attribute(struct method *method, unsigned id)
{
	for (unsigned i = 0; i < method->count; i++)
		if (method->attributes[i].attr_id == id)
			return &method->attributes[i];
	return memset(&method->absent, 0, sizeof(method->absent));
}

#define CORE(name) attribute(method, UVERBS_ATTR_##name)
#define MLX5(name) attribute(method, MLX5_IB_ATTR_##name)

/* An input of up to 8 bytes is in the attribute itself. An output never is. */
static void get(struct method *method, const struct ib_uverbs_attr *from, void *to, size_t room)
{
	if (from->len <= sizeof(from->data))
		memcpy(to, &from->data, MIN(from->len, room));
	else
		dma_read(method->call->pid, from->data, to, MIN(from->len, room));
}

static void put(struct method *method, struct ib_uverbs_attr *to, const void *from, size_t size)
{
	dma_write(method->call->pid, to->data, from, MIN(to->len, size));
	to->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
}

static void put_number(struct method *method, struct ib_uverbs_attr *to, uint64_t number)
{
	put(method, to, &number, sizeof(number));
}

static int invoke_write(struct method *method)
{
	_Alignas(uint64_t) char in[COMMAND_SIZE] = "", out[COMMAND_SIZE] = "";
	_Alignas(uint64_t) char driver_in[COMMAND_SIZE] = "", driver_out[COMMAND_SIZE] = "";
	struct command command = { in, out, driver_in, driver_out, CORE(CORE_OUT)->data };
	uint32_t number = CORE(WRITE_CMD)->data;
	int error;

	if (method->count == 1)
		return ENOSPC; /* This tells libibverbs' probe that the method exists. */
	get(method, CORE(CORE_IN), in, sizeof(in));
	get(method, CORE(UHW_IN), driver_in, sizeof(driver_in));
	error = run_command(method->call, number, command);
	g_debug("write command %#x: %s", number, strerror(error));
	if (error)
		return error;
	put(method, CORE(CORE_OUT), out, sizeof(out));
	put(method, CORE(UHW_OUT), driver_out, sizeof(driver_out));
	return 0;
}

static struct ib_uverbs_gid_entry gid_entry(const struct adapter *adapter, unsigned index)
{
	struct ib_uverbs_gid_entry entry = { .gid_index = index,
					     .port_num = 1,
					     .gid_type = adapter->gids[index].type,
					     .netdev_ifindex = adapter->roce ? LOOPBACK_INDEX : 0 };

	memcpy(entry.gid, &adapter->gids[index].value, sizeof(entry.gid));
	return entry;
}

static int query_gid_entry(struct method *method)
{
	const struct adapter *adapter = method->call->adapter;
	uint32_t index = CORE(QUERY_GID_ENTRY_GID_INDEX)->data;
	struct ib_uverbs_gid_entry entry;

	if (CORE(QUERY_GID_ENTRY_PORT)->data != 1 || index >= gid_table_length(adapter))
		return EINVAL;
	if (!gid_at(adapter, index))
		return ENODATA;
	entry = gid_entry(adapter, index);
	put(method, CORE(QUERY_GID_ENTRY_RESP_ENTRY), &entry, sizeof(entry));
	return 0;
}

static int query_gid_table(struct method *method)
{
	struct ib_uverbs_gid_entry entries[MAX_GIDS];
	size_t count = 0;

	for (unsigned i = 0; i < MAX_GIDS; i++)
		if (gid_at(method->call->adapter, i))
			entries[count++] = gid_entry(method->call->adapter, i);
	if (count * sizeof(*entries) > CORE(QUERY_GID_TABLE_RESP_ENTRIES)->len)
		return EINVAL;
	put(method, CORE(QUERY_GID_TABLE_RESP_ENTRIES), entries, count * sizeof(*entries));
	put_number(method, CORE(QUERY_GID_TABLE_RESP_NUM_ENTRIES), count);
	return 0;
}

static void map_pci_memory(struct range *range, uint64_t page, uint64_t length)
{
	void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED,
			    range->object.context->pci_memory, page * getpagesize());

	if (memory == MAP_FAILED)
		err(1, "mmap");
	range->address = (uintptr_t)memory;
	range->length = length;
}

static int alloc_uar(struct method *method)
{
	struct range *uar = NEW_OBJECT(method->call, KIND_UAR, struct range);
	uint64_t page = UAR_PAGE(uar->object.handle);

	map_pci_memory(uar, page, getpagesize());
	MLX5(UAR_OBJ_ALLOC_HANDLE)->data = uar->object.handle;
	put_number(method, MLX5(UAR_OBJ_ALLOC_MMAP_OFFSET), page * getpagesize());
	put_number(method, MLX5(UAR_OBJ_ALLOC_MMAP_LENGTH), uar->length);
	put_number(method, MLX5(UAR_OBJ_ALLOC_PAGE_ID), uar->object.number);
	return 0;
}

static int alloc_dm(struct method *method)
{
	struct call *call = method->call;
	uint64_t length = CORE(ALLOC_DM_LENGTH)->data;
	unsigned slot = call->context->device_memory_allocations++;
	struct range *dm;

	if (!call->adapter->memory_size ||
	    MLX5(ALLOC_DM_REQ_TYPE)->data != MLX5_IB_UAPI_DM_TYPE_MEMIC)
		return EOPNOTSUPP;
	if (!length)
		return EINVAL;
	if (length > call->adapter->memory_size - call->adapter->memory_used)
		return ENOMEM;
	dm = NEW_OBJECT(call, KIND_DM, struct range);
	map_pci_memory(dm, DEVICE_MEMORY_PAGE(slot), length);
	call->adapter->memory_used += length;
	CORE(ALLOC_DM_HANDLE)->data = dm->object.handle;
	put_number(method, MLX5(ALLOC_DM_RESP_START_OFFSET), 0);
	put_number(method, MLX5(ALLOC_DM_RESP_PAGE_INDEX), slot << 8);
	return 0;
}

static int reg_dm_mr(struct method *method)
{
	struct context *context = method->call->context;
	struct object *pd = by_handle(context, KIND_PD, CORE(REG_DM_MR_PD_HANDLE)->data);
	struct range *dm = by_handle(context, KIND_DM, CORE(REG_DM_MR_DM_HANDLE)->data);
	uint64_t offset = CORE(REG_DM_MR_OFFSET)->data, length = CORE(REG_DM_MR_LENGTH)->data;
	struct mkey *mkey;

	if (!pd || !dm || offset > dm->length || length > dm->length - offset)
		return EINVAL;
	mkey = region_new(method->call, pd, CORE(REG_DM_MR_ACCESS_FLAGS)->data);
	object_use(&mkey->object, dm);
	mkey->object.pid = getpid();
	mkey->address = dm->address + offset;
	mkey->length = length;
	CORE(REG_DM_MR_HANDLE)->data = mkey->object.handle;
	put_number(method, CORE(REG_DM_MR_RESP_LKEY), mkey->key);
	put_number(method, CORE(REG_DM_MR_RESP_RKEY), mkey->key);
	return 0;
}

/* NCCL and UCX probe with the descriptor -1, and take EBADF to mean that dma-buf works. */
static int reg_dmabuf_mr(struct method *method)
{
	return (int)CORE(REG_DMABUF_MR_FD)->data < 0 ? EBADF : EINVAL;
}

static int reg_umem(struct method *method)
{
	uint64_t address = MLX5(DEVX_UMEM_REG_ADDR)->data, length = MLX5(DEVX_UMEM_REG_LEN)->data;
	struct range *umem;

	if (!method->call->context->devx || !length)
		return EINVAL;
	if (!can_pin(method->call->pid, address, length,
		     MLX5(DEVX_UMEM_REG_ACCESS)->data & IBV_ACCESS_LOCAL_WRITE))
		return EFAULT;
	umem = NEW_OBJECT(method->call, KIND_UMEM, struct range);
	umem->address = address;
	umem->length = length;
	MLX5(DEVX_UMEM_REG_HANDLE)->data = umem->object.handle;
	put_number(method, MLX5(DEVX_UMEM_REG_OUT_ID), umem->object.number);
	return 0;
}

static int destroy(struct method *method)
{
	struct object *object = by_handle(method->call->context, KINDS, method->attributes[0].data);

	return object ? object_destroy(object) : ENOENT;
}

static int devx_command(struct method *method, struct object **object,
			const struct ib_uverbs_attr *request, struct ib_uverbs_attr *response)
{
	g_autofree void *in = g_malloc0(request->len + FIRMWARE_PADDING);
	g_autofree void *out = g_malloc0(response->len + FIRMWARE_PADDING);
	int error;

	get(method, request, in, request->len);
	error = run_firmware(method->call, object, in, request->len, out);
	if (!error || error == EREMOTEIO)
		put(method, response, out, response->len);
	return error;
}

static int devx_other(struct method *method)
{
	struct object *none = NULL;

	return devx_command(method, &none, MLX5(DEVX_OTHER_CMD_IN), MLX5(DEVX_OTHER_CMD_OUT));
}

static int devx_create(struct method *method)
{
	struct object *object = NULL;
	int error = devx_command(method, &object, MLX5(DEVX_OBJ_CREATE_CMD_IN),
				 MLX5(DEVX_OBJ_CREATE_CMD_OUT));

	if (error || !object)
		return error ?: EINVAL;
	MLX5(DEVX_OBJ_CREATE_HANDLE)->data = object->handle;
	return 0;
}

/* A query has the same attributes. The object may also be one that verbs made. */
static int devx_modify(struct method *method)
{
	struct object *object =
		by_handle(method->call->context, KINDS, MLX5(DEVX_OBJ_MODIFY_HANDLE)->data);

	if (!object)
		return ENOENT;
	return devx_command(method, &object, MLX5(DEVX_OBJ_MODIFY_CMD_IN),
			    MLX5(DEVX_OBJ_MODIFY_CMD_OUT));
}

static int query_eqn(struct method *method)
{
	put_number(method, MLX5(DEVX_QUERY_EQN_DEV_EQN), 1);
	return 0;
}

static int alloc_event_channel(struct method *method)
{
	struct ib_uverbs_attr *handle = MLX5(DEVX_ASYNC_EVENT_FD_ALLOC_HANDLE);
	struct call *call = method->call;

	call->new_channel = channel_new(call->context);
	call->new_channel->omit_data = MLX5(DEVX_ASYNC_EVENT_FD_ALLOC_FLAGS)->data &
				       MLX5_IB_UAPI_DEVX_CR_EV_CH_FLAGS_OMIT_DATA;
	handle->data = 0;
	call->descriptor_address =
		method->attributes_address + ((char *)&handle->data - (char *)method->attributes);
	return 0;
}

/* An object has one subscription here, which is all that UCX makes. */
static int subscribe(struct method *method)
{
	const struct call *call = method->call;
	struct object *object =
		by_handle(call->context, KINDS, MLX5(DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE)->data);
	struct channel *channel =
		channel_of(call->context, call->pid, MLX5(DEVX_SUBSCRIBE_EVENT_FD_HANDLE)->data);
	const struct ib_uverbs_attr *list = MLX5(DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST);
	uint16_t types[MAX_EVENT_TYPES] = { 0 };

	if (!object || !channel || list->len > sizeof(types))
		return EINVAL;
	get(method, list, types, sizeof(types));
	for (size_t i = 0; i < list->len / sizeof(*types); i++)
		object->subscription.types |= 1ULL << types[i] % 64;
	object->subscription.channel = channel;
	object->subscription.cookie = MLX5(DEVX_SUBSCRIBE_EVENT_COOKIE)->data;
	return 0;
}

#define CORE_METHOD(object, name) UVERBS_OBJECT_##object, UVERBS_METHOD_##name
#define MLX5_METHOD(object, name) MLX5_IB_OBJECT_##object, MLX5_IB_METHOD_##name
#define NOTHING KINDS

static const struct {
	uint16_t object, method;
	enum kind creates;
	int (*run)(struct method *method);
} methods[] = {
	{ CORE_METHOD(DEVICE, INVOKE_WRITE), NOTHING, invoke_write },
	{ CORE_METHOD(DEVICE, QUERY_GID_ENTRY), NOTHING, query_gid_entry },
	{ CORE_METHOD(DEVICE, QUERY_GID_TABLE), NOTHING, query_gid_table },
	{ CORE_METHOD(DM, DM_ALLOC), KIND_DM, alloc_dm },
	{ CORE_METHOD(DM, DM_FREE), NOTHING, destroy },
	{ CORE_METHOD(MR, DM_MR_REG), KIND_MKEY, reg_dm_mr },
	{ CORE_METHOD(MR, REG_DMABUF_MR), NOTHING, reg_dmabuf_mr },
	{ MLX5_METHOD(UAR, UAR_OBJ_ALLOC), KIND_UAR, alloc_uar },
	{ MLX5_METHOD(UAR, UAR_OBJ_DESTROY), NOTHING, destroy },
	{ MLX5_METHOD(DEVX_UMEM, DEVX_UMEM_REG), KIND_UMEM, reg_umem },
	{ MLX5_METHOD(DEVX_UMEM, DEVX_UMEM_DEREG), NOTHING, destroy },
	{ MLX5_METHOD(DEVX, DEVX_OTHER), NOTHING, devx_other },
	{ MLX5_METHOD(DEVX, DEVX_QUERY_EQN), NOTHING, query_eqn },
	{ MLX5_METHOD(DEVX, DEVX_SUBSCRIBE_EVENT), NOTHING, subscribe },
	{ MLX5_METHOD(DEVX_OBJ, DEVX_OBJ_CREATE), NOTHING, devx_create },
	{ MLX5_METHOD(DEVX_OBJ, DEVX_OBJ_MODIFY), NOTHING, devx_modify },
	{ MLX5_METHOD(DEVX_OBJ, DEVX_OBJ_QUERY), NOTHING, devx_modify },
	{ MLX5_METHOD(DEVX_OBJ, DEVX_OBJ_DESTROY), NOTHING, destroy },
	{ MLX5_METHOD(DEVX_ASYNC_EVENT_FD, DEVX_ASYNC_EVENT_FD_ALLOC), NOTHING,
	  alloc_event_channel },
};

static int run_method(struct method *method, const struct ib_uverbs_ioctl_hdr *header)
{
	const struct adapter *adapter = method->call->adapter;

	for (size_t i = 0; i < G_N_ELEMENTS(methods); i++) {
		if (methods[i].object != header->object_id ||
		    methods[i].method != header->method_id)
			continue;
		if (methods[i].creates == NOTHING)
			return methods[i].run(method);
		if (adapter->dead)
			return EIO;
		return resource_error(adapter, methods[i].creates) ?: methods[i].run(method);
	}
	return EPROTONOSUPPORT; /* libibverbs then sends the write() command, if there is one. */
}

int run_ioctl(struct call *call, uint64_t header_address)
{
	struct ib_uverbs_ioctl_hdr header;
	struct method method = { .call = call,
				 .attributes_address = header_address + sizeof(header) };
	size_t size;
	int error;

	if (!dma_read(call->pid, header_address, &header, sizeof(header)))
		return EFAULT;
	if (header.num_attrs > MAX_ATTRIBUTES)
		return EINVAL;
	method.count = header.num_attrs;
	size = method.count * sizeof(*method.attributes);
	if (!dma_read(call->pid, method.attributes_address, method.attributes, size))
		return EFAULT;
	error = run_method(&method, &header);
	if (header.object_id || header.method_id)
		g_debug("method %#x.%#x: %s", header.object_id, header.method_id, strerror(error));
	dma_write(call->pid, method.attributes_address, method.attributes, size);
	return error;
}
