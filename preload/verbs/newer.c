/* Calls added after rdma-core 44. */
#include "preload/verbs/newer.h"

/* struct ibv_mr_init_attr, as far as it is read here. */
struct mr_init_attr {
	size_t length;
	int access;
	uint64_t comp_mask, iova;
	void *addr;
	int fd;
	uint64_t fd_offset;
};

enum {
	MR_HAS_IOVA = 1 << 0,
	MR_HAS_ADDR = 1 << 1,
	MR_HAS_FD = 1 << 2,
	MR_HAS_FD_OFFSET = 1 << 3,
};

static struct rt_ev_reg_mr asked_for(const struct mr_init_attr *attr)
{
	struct rt_ev_reg_mr region = { .length = attr->length, .access = attr->access };

	if (attr->comp_mask & MR_HAS_FD) {
		region.kind = RT_MR_DMABUF;
		region.addr = attr->comp_mask & MR_HAS_FD_OFFSET ? attr->fd_offset : 0;
	} else if (attr->comp_mask & MR_HAS_ADDR) {
		region.addr = RT_HANDLE(attr->addr);
		region.iova = attr->access & IBV_ACCESS_ZERO_BASED ? 0 : region.addr;
	}
	if (attr->comp_mask & MR_HAS_IOVA)
		region.iova = attr->iova;
	return region;
}

RT_WRAP_NEWER(struct ibv_mr *, ibv_reg_mr_ex, rt_pointer, NULL,
	      (struct ibv_pd * pd, struct mr_init_attr *attr), (pd, attr),
	      .reg_mr = rt_region(pd, asked_for(attr), result))
RT_WRAP_NEWER(struct ibv_mr *, ibv_reg_buf_mr, rt_pointer, NULL,
	      (struct ibv_pd * pd, void *buffer, void *addr, size_t length, int access),
	      (pd, buffer, addr, length, access),
	      .reg_mr = rt_region(pd,
				  asked_for(&(struct mr_init_attr){ .length = length,
								    .access = access,
								    .comp_mask = MR_HAS_ADDR,
								    .addr = addr }),
				  result))

RT_WRAP_NEWER(void *, ibv_alloc_buf, rt_pointer, NULL,
	      (struct ibv_pd * pd, size_t size, void **buffer), (pd, size, buffer),
	      .create_object = { RT_HANDLE(pd), result ? RT_HANDLE(*buffer) : 0 })
RT_WRAP_NEWER(int, ibv_export_buf_dmabuf_fd, rt_count, -1, (void *buffer), (buffer), RT_ON(buffer))

RT_NEWER(void, ibv_free_buf, (void *buffer))
{
	RT_FIND_NEWER(ibv_free_buf);
	RT_BEGIN(ibv_free_buf, buffer);
	real(buffer);
	RT_END(rt_status(0), RT_ON(buffer));
}

RT_WRAP_NEWER(void *, ibv_alloc_dmah, rt_pointer, NULL, (struct ibv_context * context, void *attr),
	      (context, attr), RT_MADE(context))
RT_WRAP_NEWER(int, ibv_dealloc_dmah, rt_status, ENOSYS, (void *dmah), (dmah), RT_ON(dmah))
RT_WRAP_NEWER(int, ibv_dm_export_dmabuf_fd, rt_count, -1, (struct ibv_dm * dm), (dm), RT_ON(dm))
RT_WRAP_NEWER(int, ibv_query_port_speed, rt_status, ENOSYS,
	      (struct ibv_context * context, uint32_t port_num, uint64_t *speed),
	      (context, port_num, speed), RT_ON(context))

#define RT_EV__ibv_query_comp_cntr_caps RT_EV_ibv_query_comp_cntr_caps
RT_WRAP_NEWER(int, _ibv_query_comp_cntr_caps, rt_status, ENOSYS,
	      (struct ibv_context * context, void *caps, size_t size), (context, caps, size),
	      RT_ON(context))
RT_WRAP_NEWER(void *, ibv_create_comp_cntr, rt_pointer, NULL,
	      (struct ibv_context * context, void *attr), (context, attr), RT_MADE(context))
RT_WRAP_NEWER(int, ibv_qp_attach_comp_cntr, rt_status, ENOSYS,
	      (struct ibv_qp * qp, void *counter, void *attr), (qp, counter, attr), RT_ON(qp))
RT_WRAP_NEWER(int, ibv_destroy_comp_cntr, rt_status, ENOSYS, (void *counter), (counter),
	      RT_ON(counter))

/* Programs spin on these as they would on a CQ, so only a failure is recorded. */
#define WRAP_COUNTER(name, value_type)                                                    \
	RT_WRAP_FAILURES(int, name, rt_status, ENOSYS, (void *counter, value_type value), \
			 (counter, value))

WRAP_COUNTER(ibv_set_comp_cntr, uint64_t)
WRAP_COUNTER(ibv_set_err_comp_cntr, uint64_t)
WRAP_COUNTER(ibv_inc_comp_cntr, uint64_t)
WRAP_COUNTER(ibv_inc_err_comp_cntr, uint64_t)
WRAP_COUNTER(ibv_read_comp_cntr, uint64_t *)
WRAP_COUNTER(ibv_read_err_comp_cntr, uint64_t *)

RT_WRAP_NEWER(int, rdma_resolve_addrinfo, rt_status, -1,
	      (struct rdma_cm_id * id, const char *node, const char *service,
	       const struct rdma_addrinfo *hints),
	      (id, node, service, hints), RT_ON(id))
RT_WRAP_NEWER(int, rdma_query_addrinfo, rt_status, -1,
	      (struct rdma_cm_id * id, struct rdma_addrinfo **info), (id, info), RT_ON(id))
RT_WRAP_NEWER(int, rdma_write_cm_event, rt_status, -1,
	      (struct rdma_cm_id * id, int event, int status, uint64_t argument),
	      (id, event, status, argument), RT_ON(id))
