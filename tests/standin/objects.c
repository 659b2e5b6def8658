/* The stand-in's set-up verbs. */
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "standin.h"

#define MAX_REGIONS 4096
#define CQ_ENTRY_SIZE 64

struct standin_gpu standin_gpu;
struct standin_device standin_device = {
	.device = { .name = "standin0", .transport_type = IBV_TRANSPORT_IB }, .vendor_id = 0x2c9
};

static struct ibv_device *devices[] = { &standin_device.device, NULL };
static struct standin_mr *regions[MAX_REGIONS];
static uint32_t last_qp_num = 0x100, last_key;

struct ibv_device **ibv_get_device_list(int *count)
{
	if (count)
		*count = 1;
	return devices;
}

void *old_get_device_list(void);
__asm__(".symver old_get_device_list, ibv_get_device_list@IBVERBS_1.0");
void *old_get_device_list(void)
{
	return NULL;
}

void ibv_free_device_list(struct ibv_device **list)
{
	(void)list;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	(void)context;
	*attr = (struct ibv_device_attr){ .vendor_id = standin_device.vendor_id,
					  .max_qp_wr = 1 << 20,
					  .max_sge = 30,
					  .max_cqe = 1 << 20,
					  .max_qp_rd_atom = 16,
					  .max_qp_init_rd_atom = 16,
					  .phys_port_cnt = 1 };
	errno = ENOSPC; /* real libraries leave errno changed after a success too */
	return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd = calloc(1, sizeof(*pd));

	pd->context = context;
	return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	free(pd);
	return 0;
}

const struct standin_mr *standin_region(uint32_t key)
{
	const struct standin_mr *region =
		__atomic_load_n(&regions[key % MAX_REGIONS], __ATOMIC_ACQUIRE);

	return region && region->mr.lkey == key ? region : NULL;
}

static bool has_peer_memory(void)
{
	char path[4096];

	snprintf(path, sizeof(path), "%s/module/nvidia_peermem", getenv("SYSFS_PATH") ?: "/sys");
	return !access(path, F_OK);
}

static struct ibv_mr *add_region(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				 unsigned int access)
{
	uint32_t generation = __atomic_add_fetch(&last_key, MAX_REGIONS, __ATOMIC_RELAXED);
	bool on_gpu = addr && addr == standin_gpu.memory;
	struct standin_mr *region;

	if (on_gpu && !has_peer_memory()) {
		errno = EFAULT;
		return NULL;
	}
	if (access & IBV_ACCESS_REMOTE_WRITE && !(access & IBV_ACCESS_LOCAL_WRITE)) {
		errno = EINVAL;
		return NULL;
	}
	region = malloc(sizeof(*region));
	for (uint32_t slot = 1; slot < MAX_REGIONS; slot++) {
		struct standin_mr *none = NULL;

		*region = (struct standin_mr){ { pd->context, pd, addr, length, 0,
						 generation + slot, generation + slot },
					       iova,
					       access,
					       on_gpu && standin_gpu.behind_acs };
		if (__atomic_compare_exchange_n(&regions[slot], &none, region, false,
						__ATOMIC_RELEASE, __ATOMIC_RELAXED))
			return &region->mr;
	}
	free(region);
	errno = ENOMEM;
	return NULL;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	return add_region(pd, addr, length, iova, access);
}

/* As in rdma-core, this goes through the public name, so a tracer sees one region twice. */
struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access)
{
	errno = EBADF;
	return fd < 0 ? NULL : add_region(pd, (void *)(uintptr_t)offset, length, iova, access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	__atomic_store_n(&regions[mr->lkey % MAX_REGIONS], NULL, __ATOMIC_RELEASE);
	free(mr);
	return 0;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	struct standin_cq *cq;
	struct rlimit memlock;

	/* An adapter's queues are pinned. The tests' ordinary ones are let off, under any limit. */
	if (attr->cqe > STANDIN_USUAL_CQE && !getrlimit(RLIMIT_MEMLOCK, &memlock) &&
	    (rlim_t)attr->cqe * CQ_ENTRY_SIZE > memlock.rlim_cur) {
		errno = ENOMEM;
		return NULL;
	}
	cq = calloc(1, sizeof(*cq));
	while (cq->mask < attr->cqe)
		cq->mask = cq->mask * 2 + 1;
	cq->entries = calloc(cq->mask + 1, sizeof(*cq->entries));
	cq->cq.context = context;
	cq->cq.cqe = (int)cq->mask;
	pthread_spin_init(&cq->lock, 0);
	standin_set_cq_ops(&cq->cq);
	return &cq->cq;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int vector)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = cqe, .cq_context = cq_context, .channel = channel, .comp_vector = vector
	};

	return (struct ibv_cq *)create_cq_ex(context, &attr);
}

static void take_time_to_destroy(void)
{
	if (standin_device.destroy_seconds)
		sleep(standin_device.destroy_seconds);
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	take_time_to_destroy();
	free(((struct standin_cq *)cq)->entries);
	free(cq);
	return 0;
}

struct ibv_qp *standin_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	struct standin_qp *qp = calloc(1, sizeof(*qp));

	qp->ex.qp_base =
		(struct ibv_qp){ .context = context,
				 .pd = attr->pd,
				 .send_cq = attr->send_cq,
				 .recv_cq = attr->recv_cq,
				 .srq = attr->srq,
				 .qp_type = attr->qp_type,
				 .qp_num = __atomic_add_fetch(&last_qp_num, 1, __ATOMIC_RELAXED) };
	memcpy(&qp->init, attr, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
	qp->extended = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	pthread_spin_init(&qp->lock, 0);
	standin_set_qp_ops(qp);
	return &qp->ex.qp_base;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex extended = { .pd = pd };

	memcpy(&extended, attr, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
	return standin_create_qp(pd->context, &extended);
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	return ((struct standin_qp *)qp)->extended ? (struct ibv_qp_ex *)qp : NULL;
}

int ibv_modify_qp(struct ibv_qp *public, struct ibv_qp_attr *attr, int mask)
{
	struct standin_qp *qp = (struct standin_qp *)public;

	if (!(mask & IBV_QP_STATE))
		return EINVAL;
	public->state = attr->qp_state;
	qp->failed = attr->qp_state == IBV_QPS_ERR;
	return 0;
}

int ibv_query_qp(struct ibv_qp *public, struct ibv_qp_attr *attr, int mask,
		 struct ibv_qp_init_attr *init)
{
	struct standin_qp *qp = (struct standin_qp *)public;

	*init = qp->init;
	*attr = (struct ibv_qp_attr){ .qp_state = qp->failed ? IBV_QPS_ERR : public->state };
	if (mask & IBV_QP_STATE)
	public->state = attr->qp_state;
	return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	take_time_to_destroy();
	free(qp);
	return 0;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct ibv_ah *ah = malloc(sizeof(*ah));

	(void)attr;
	*ah = (struct ibv_ah){ .context = pd->context, .pd = pd };
	return ah;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	struct ibv_srq *srq = malloc(sizeof(*srq));

	*srq = (struct ibv_srq){ .context = pd->context,
				 .pd = pd,
				 .srq_context = attr->srq_context };
	return srq;
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
	struct ibv_srq *srq = malloc(sizeof(*srq));

	*srq = (struct ibv_srq){ .context = context, .pd = attr->pd };
	return srq;
}

static struct ibv_xrcd *open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	struct ibv_xrcd *xrcd = malloc(sizeof(*xrcd));

	(void)attr;
	xrcd->context = context;
	return xrcd;
}

/* There never is one. */
int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	(void)context, (void)event;
	return pause();
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct verbs_context *verbs = malloc(sizeof(*verbs));

	*verbs = (struct verbs_context){ .sz = sizeof(*verbs),
					 .create_cq_ex = create_cq_ex,
					 .create_qp_ex = standin_create_qp,
					 .create_srq_ex = create_srq_ex,
					 .open_xrcd = open_xrcd,
					 .context = { .device = device,
						      .abi_compat = __VERBS_ABI_IS_EXTENDED } };
	standin_set_queue_ops(&verbs->context.ops);
	return &verbs->context;
}

int ibv_close_device(struct ibv_context *context)
{
	free(verbs_get_ctx(context));
	return 0;
}
