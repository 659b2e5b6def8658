/* Loads libibverbs, and opens and probes every adapter. */
#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>

#include "tests/mlx5/programs/allreduce/allreduce.h"
#include "tests/mlx5/programs/check.h"

struct verbs verbs;

static void load_verbs(void)
{
	void *library = dlopen("libibverbs.so", RTLD_NOW) ?: dlopen("libibverbs.so.1", RTLD_NOW);

	CHECK(library);
#define LOAD(name, version) CHECK(verbs.name = dlvsym(library, "ibv_" #name, version));
	VERBS(LOAD)
}

static void *report_events(void *context)
{
	struct ibv_async_event event;

	while (!verbs.get_async_event(context, &event)) {
		warnx("%s: got async event: %s",
		      verbs.get_device_name(((struct ibv_context *)context)->device),
		      verbs.event_type_str(event.event_type));
		verbs.ack_async_event(&event);
	}
	return NULL;
}

/* Both calls must fail. An error other than "not supported" means that dma-buf works. */
static void probe_dmabuf(struct ibv_context *context)
{
	void *mlx5 = dlopen("libmlx5.so", RTLD_NOW) ?: dlopen("libmlx5.so.1", RTLD_NOW);
	struct ibv_mr *(*direct)(struct ibv_pd *, uint64_t, size_t, uint64_t, int, int, int) =
		mlx5 ? dlvsym(mlx5, "mlx5dv_reg_dmabuf_mr", "MLX5_1.25") : NULL;
	struct ibv_pd *pd = verbs.alloc_pd(context);

	CHECK(pd && !verbs.reg_dmabuf_mr(pd, 0, 0, 0, -1, 0) && errno == EBADF);
	CHECK(!direct || !direct(pd, 0, 0, 0, -1, 0, 0));
	CHECK(!verbs.dealloc_pd(pd));
}

/* The whole table is read. Its last GID is the one for RoCE v2 over IPv4. */
static void choose_gid(struct adapter *adapter)
{
	for (int i = 0; i < adapter->port.gid_tbl_len; i++) {
		union ibv_gid gid;

		CHECK(!verbs.query_gid(adapter->context, 1, i, &gid));
		if (gid.global.interface_id) {
			adapter->gid = gid;
			adapter->gid_index = i;
		}
	}
}

/* Keeps the adapters whose port is active, and returns their number. */
int open_adapters(struct adapter adapters[MAX_ADAPTERS])
{
	struct ibv_device **devices;
	int count = 0;

	load_verbs();
	CHECK(!verbs.fork_init() && (devices = verbs.get_device_list(NULL)));
	for (int i = 0; devices[i] && count < MAX_ADAPTERS; i++) {
		struct adapter *adapter = &adapters[count];
		struct ibv_context *context = verbs.open_device(devices[i]);
		struct ibv_device_attr limits;
		struct verbs_context *extended;
		pthread_t thread;

		CHECK(context && !verbs.query_device(context, &limits));
		CHECK(extended = verbs_get_ctx_op(context, query_port));
		CHECK(!extended->query_port(context, 1, &adapter->port, sizeof(adapter->port)));
		if (adapter->port.state != IBV_PORT_ACTIVE) {
			CHECK(!verbs.close_device(context));
			continue;
		}
		adapter->context = context;
		probe_dmabuf(context);
		choose_gid(adapter);
		CHECK(!pthread_create(&thread, NULL, report_events, context) &&
		      !pthread_detach(thread));
		CHECK(adapter->pd = verbs.alloc_pd(context));
		count++;
	}
	verbs.free_device_list(devices);
	return count;
}

struct ibv_mr *register_memory(struct adapter *adapter, void *address, size_t size)
{
	struct ibv_mr *mr = verbs.reg_mr_iova2(
		adapter->pd, address, size, (uintptr_t)address,
		IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
			IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_RELAXED_ORDERING);

	CHECK(mr);
	return mr;
}
