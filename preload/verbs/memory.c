/* Protection domains, memory regions, windows and device memory. */
#include "preload/verbs/verbs.h"

static struct rt_ev_alloc_pd domain(struct ibv_context *context, const struct ibv_pd *pd,
				    const struct ibv_pd *base)
{
	rt_see_context(context);
	return (struct rt_ev_alloc_pd){ RT_HANDLE(context), RT_HANDLE(pd), RT_HANDLE(base) };
}

RT_WRAP_POINTER(struct ibv_pd *, ibv_alloc_pd, (struct ibv_context * context), (context),
		.alloc_pd = domain(context, result, NULL))
RT_WRAP_POINTER(struct ibv_pd *, ibv_import_pd, (struct ibv_context * context, uint32_t handle),
		(context, handle), .alloc_pd = domain(context, result, NULL))
RT_WRAP_VERB(ibv_dealloc_pd, (struct ibv_pd * pd), (pd), RT_ON(pd))
RT_WRAP_VOID(ibv_unimport_pd, (struct ibv_pd * pd), (pd), RT_ON(pd))

struct rt_ev_reg_mr rt_region(const struct ibv_pd *pd, struct rt_ev_reg_mr asked,
			      const struct ibv_mr *mr)
{
	asked.pd = RT_HANDLE(pd);
	if (mr) {
		asked.mr = RT_HANDLE(mr);
		asked.lkey = mr->lkey;
		asked.rkey = mr->rkey;
	}
	return asked;
}

static struct rt_ev_reg_mr memory(const void *addr, size_t length, uint64_t iova,
				  unsigned int access)
{
	return (struct rt_ev_reg_mr){ .addr = RT_HANDLE(addr),
				      .length = length,
				      .access = access,
				      .iova = access & IBV_ACCESS_ZERO_BASED ? 0 : iova,
				      .kind = RT_MR_MEMORY };
}

#define REGION(...) .reg_mr = rt_region(pd, (struct rt_ev_reg_mr){ __VA_ARGS__ }, result)

RT_WRAP_POINTER(struct ibv_mr *, ibv_reg_mr,
		(struct ibv_pd * pd, void *addr, size_t length, int access),
		(pd, addr, length, access),
		.reg_mr = rt_region(pd, memory(addr, length, RT_HANDLE(addr), access), result))
RT_WRAP_POINTER(struct ibv_mr *, ibv_reg_mr_iova,
		(struct ibv_pd * pd, void *addr, size_t length, uint64_t iova, int access),
		(pd, addr, length, iova, access),
		.reg_mr = rt_region(pd, memory(addr, length, iova, access), result))
RT_WRAP_POINTER(struct ibv_mr *, ibv_reg_mr_iova2,
		(struct ibv_pd * pd, void *addr, size_t length, uint64_t iova, unsigned int access),
		(pd, addr, length, iova, access),
		.reg_mr = rt_region(pd, memory(addr, length, iova, access), result))
RT_WRAP_POINTER(struct ibv_mr *, ibv_reg_dmabuf_mr,
		(struct ibv_pd * pd, uint64_t offset, size_t length, uint64_t iova, int fd,
		 int access),
		(pd, offset, length, iova, fd, access),
		REGION(.addr = offset, .length = length, .iova = iova, .access = access,
		       .kind = RT_MR_DMABUF))
RT_WRAP_POINTER(struct ibv_mr *, ibv_import_mr, (struct ibv_pd * pd, uint32_t handle), (pd, handle),
		REGION(.length = result ? result->length : 0, .kind = RT_MR_IMPORTED))
RT_WRAP_VERB(ibv_dereg_mr, (struct ibv_mr * mr), (mr), RT_ON(mr))
RT_WRAP_VOID(ibv_unimport_mr, (struct ibv_mr * mr), (mr), RT_ON(mr))

/* It returns its own codes, with errno set. After DO_FORK_OLD the new region is in force all the
 * same. */
static struct rt_outcome rereg_outcome(int result)
{
	bool changed = !result || result == IBV_REREG_MR_ERR_DO_FORK_OLD;

	return (struct rt_outcome){ result, changed ? 0 : rt_status(-1).error };
}

RT_WRAP_INT(ibv_rereg_mr, rereg_outcome, IBV_REREG_MR_ERR_INPUT,
	    (struct ibv_mr * mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
	     int access),
	    (mr, flags, pd, addr, length, access),
	    .rereg_mr = { RT_HANDLE(mr), flags, RT_HANDLE(pd), RT_HANDLE(addr), length, access,
			  mr->lkey, mr->rkey })

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	RT_REAL_OP(pd->context, alloc_mw);
	RT_FORWARD(
		struct ibv_mw *, ibv_alloc_mw, rt_pointer, (pd, type),
		.alloc_mw = { RT_HANDLE(pd), type, RT_HANDLE(result), result ? result->rkey : 0 });
}

static int dealloc_mw(struct ibv_mw *mw)
{
	RT_REAL_OP(mw->context, dealloc_mw);
	RT_FORWARD(int, ibv_dealloc_mw, rt_status, (mw), RT_ON(mw));
}

static const struct ibv_dm *real_dm(const struct ibv_dm *dm)
{
	return &((struct rt_tracked_object *)rt_table_find(&rt_objects, dm, 0))->real.dm;
}

static int memcpy_to_dm(struct ibv_dm *dm, uint64_t offset, const void *from, size_t length)
{
	__auto_type real = real_dm(dm)->memcpy_to_dm;

	RT_FORWARD(int, ibv_memcpy_to_dm, rt_status, (dm, offset, from, length), RT_ON(dm));
}

static int memcpy_from_dm(void *to, struct ibv_dm *dm, uint64_t offset, size_t length)
{
	__auto_type real = real_dm(dm)->memcpy_from_dm;

	RT_FORWARD(int, ibv_memcpy_from_dm, rt_status, (to, dm, offset, length), RT_ON(dm));
}

struct rt_ev_create_object rt_device_memory(const struct ibv_context *context, struct ibv_dm *dm)
{
	/* mlx5 serves ibv_alloc_dm with mlx5dv_alloc_dm, so it may be hooked already. */
	if (dm && dm->memcpy_to_dm && dm->memcpy_from_dm && dm->memcpy_to_dm != memcpy_to_dm &&
	    rt_track_object(dm, offsetof(struct ibv_dm, comp_mask))) {
		dm->memcpy_to_dm = memcpy_to_dm;
		dm->memcpy_from_dm = memcpy_from_dm;
	}
	return (struct rt_ev_create_object){ RT_HANDLE(context), RT_HANDLE(dm) };
}

RT_WRAP_POINTER(struct ibv_dm *, ibv_import_dm, (struct ibv_context * context, uint32_t handle),
		(context, handle), .create_object = rt_device_memory(context, result))
RT_HOOK_POINTER(struct ibv_dm *, ibv_alloc_dm, alloc_dm, context,
		(struct ibv_context * context, struct ibv_alloc_dm_attr *attr), (context, attr),
		.create_object = rt_device_memory(context, result))

RT_API void ibv_unimport_dm(struct ibv_dm *dm)
{
	RT_FIND_REAL(ibv_unimport_dm);
	RT_BEGIN(ibv_unimport_dm, dm);
	rt_table_untrack(&rt_objects, rt_table_find(&rt_objects, dm, 0));
	real(dm);
	RT_END(rt_status(0), RT_ON(dm));
}

static int hook_free_dm(struct ibv_dm *dm)
{
	RT_REAL_EX(dm->context, free_dm);
	RT_FORWARD_DESTROY(ibv_free_dm, &rt_objects, dm);
}

RT_HOOK_POINTER(struct ibv_mr *, ibv_reg_dm_mr, reg_dm_mr, pd->context,
		(struct ibv_pd * pd, struct ibv_dm *dm, uint64_t offset, size_t length,
		 unsigned int access),
		(pd, dm, offset, length, access),
		REGION(.addr = offset, .length = length, .access = access,
		       .kind = RT_MR_DEVICE_MEMORY))
RT_HOOK_POINTER(struct ibv_mr *, ibv_alloc_null_mr, alloc_null_mr, pd->context,
		(struct ibv_pd * pd), (pd),
		REGION(.length = UINT64_MAX, .access = IBV_ACCESS_LOCAL_WRITE, .kind = RT_MR_NULL))
RT_HOOK_VERB(ibv_advise_mr, advise_mr, pd->context,
	     (struct ibv_pd * pd, enum ibv_advise_mr_advice advice, uint32_t flags,
	      struct ibv_sge *sges, uint32_t count),
	     (pd, advice, flags, sges, count), RT_ON(pd))
RT_HOOK_POINTER(struct ibv_pd *, ibv_alloc_parent_domain, alloc_parent_domain, context,
		(struct ibv_context * context, struct ibv_parent_domain_init_attr *attr),
		(context, attr), .alloc_pd = domain(context, result, result ? attr->pd : NULL))

void rt_hook_memory_verbs(const struct rt_hooking *hooking)
{
	RT_SET_OP(hooking, alloc_mw, alloc_mw);
	RT_SET_OP(hooking, dealloc_mw, dealloc_mw);
	RT_SET_EX(hooking, alloc_dm);
	RT_SET_EX(hooking, free_dm);
	RT_SET_EX(hooking, reg_dm_mr);
	RT_SET_EX(hooking, alloc_null_mr);
	RT_SET_EX(hooking, advise_mr);
	RT_SET_EX(hooking, alloc_parent_domain);
}
