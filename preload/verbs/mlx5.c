/* libmlx5's own calls, except DEVX's commands. */
#include <infiniband/mlx5dv.h>

#include "preload/queues/hooks.h"
#include "preload/queues/tracking.h"
#include "preload/runtime/config.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/record.h"
#include "preload/verbs/devx.h"
#include "preload/verbs/newer.h"

RT_WRAP_NEWER(struct ibv_context *, mlx5dv_open_device, rt_pointer, NULL,
	      (struct ibv_device * device, void *attr), (device, attr),
	      .open_device = rt_opened(result, device))
RT_WRAP_NEWER(struct ibv_mr *, mlx5dv_reg_dmabuf_mr, rt_pointer, NULL,
	      (struct ibv_pd * pd, uint64_t offset, size_t length, uint64_t iova, int fd,
	       int access, int mlx5_access),
	      (pd, offset, length, iova, fd, access, mlx5_access),
	      .reg_mr = rt_region(pd,
				  (struct rt_ev_reg_mr){ .addr = offset,
							 .length = length,
							 .iova = iova,
							 .access = access,
							 .kind = RT_MR_DMABUF },
				  result))

RT_WRAP_NEWER(struct ibv_dm *, mlx5dv_alloc_dm, rt_pointer, NULL,
	      (struct ibv_context * context, void *attr, void *own), (context, attr, own),
	      .create_object = rt_device_memory(context, result))

RT_WRAP_FAILURES(int, mlx5dv_query_device, rt_status, ENOSYS, (void *context, void *attr),
		 (context, attr))
RT_WRAP_FAILURES(void *, mlx5dv_create_wq, rt_pointer, NULL, (void *context, void *attr, void *own),
		 (context, attr, own))
RT_WRAP_FAILURES(void *, mlx5dv_devx_alloc_uar, rt_pointer, NULL, (void *context, uint32_t flags),
		 (context, flags))
RT_WRAP_FAILURES(int, mlx5dv_devx_query_eqn, rt_status, ENOSYS,
		 (void *context, uint32_t vector, uint32_t *eqn), (context, vector, eqn))
RT_WRAP_FAILURES(void *, mlx5dv_devx_create_event_channel, rt_pointer, NULL,
		 (void *context, unsigned int flags), (context, flags))
RT_WRAP_FAILURES(int, mlx5dv_devx_subscribe_devx_event, rt_status, ENOSYS,
		 (void *channel, void *object, uint16_t size, uint16_t *events, uint64_t cookie),
		 (channel, object, size, events, cookie))

RT_NEWER(struct ibv_cq_ex *, mlx5dv_create_cq,
	 (struct ibv_context * context, struct ibv_cq_init_attr_ex *attr,
	  struct mlx5dv_cq_init_attr *own))
{
	RT_FIND_NEWER(mlx5dv_create_cq, NULL);
	rt_see_context(context);
	RT_BEGIN(mlx5dv_create_cq, context);
	struct ibv_cq_ex *cq = RT_REAL(context, attr, own);
	struct rt_tracked_cq *tracked;

	rt_end_create_cq_ex(&call, context, attr, cq);
	if (cq && own && own->comp_mask & MLX5DV_CQ_INIT_ATTR_MASK_COMPRESSED_CQE &&
	    (tracked = rt_tracked_cq(RT_HANDLE(cq))))
		RT_WRITE(tracked->compressed, true);
	return cq;
}

RT_NEWER(struct ibv_qp *, mlx5dv_create_qp,
	 (struct ibv_context * context, struct ibv_qp_init_attr_ex *attr,
	  struct mlx5dv_qp_init_attr *own))
{
	RT_FIND_NEWER(mlx5dv_create_qp, NULL);
	rt_see_context(context);
	RT_BEGIN(mlx5dv_create_qp, context);
	struct ibv_qp *qp = RT_REAL(context, attr, own);
	enum rt_transport transport = RT_TRANSPORT_STANDARD;

	if (own && own->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_DC)
		transport = own->dc_init_attr.dc_type == MLX5DV_DCTYPE_DCT ? RT_TRANSPORT_DCT
									   : RT_TRANSPORT_DCI;
	rt_end_create_qp_ex(&call, context, attr, qp, transport);
	return qp;
}

static void wr_set_dc_addr(struct mlx5dv_qp_ex *own, struct ibv_ah *ah, uint32_t dct, uint64_t key)
{
	const struct rt_tracked_object *tracked = rt_table_find(&rt_objects, own, 0);

	rt_set_request_destination(tracked->real.dci.qp, ah, dct);
	tracked->real.dci.set_address(own, ah, dct, key);
}

/* An entry outlives its QP, and serves the next DCI that has the same address. */
RT_NEWER(struct mlx5dv_qp_ex *, mlx5dv_qp_ex_from_ibv_qp_ex, (struct ibv_qp_ex * qp))
{
	RT_FIND_NEWER(mlx5dv_qp_ex_from_ibv_qp_ex, NULL);
	struct mlx5dv_qp_ex *own = real(qp);
	/* perftest passes NULL for a DC target, and libmlx5 only adds an offset to it. */
	const struct rt_tracked_qp *dci = qp && own ? rt_tracked_qp(&qp->qp_base) : NULL;
	struct rt_tracked_object *tracked;

	if (!dci || dci->transport != RT_TRANSPORT_DCI || !own->wr_set_dc_addr ||
	    own->wr_set_dc_addr == wr_set_dc_addr)
		return own;
	tracked = rt_table_find(&rt_objects, own, 0) ?: rt_track_object(own, 0);
	if (tracked) {
		tracked->real.dci.qp = qp;
		tracked->real.dci.set_address = (void *)own->wr_set_dc_addr;
		own->wr_set_dc_addr = wr_set_dc_addr;
	}
	return own;
}

static void learn_queues(const struct mlx5dv_obj *objects, uint64_t types)
{
	const struct mlx5dv_qp *qp = objects->qp.out;
	const struct mlx5dv_cq *cq = objects->cq.out;
	struct rt_tracked_qp *tracked_qp =
		types & MLX5DV_OBJ_QP ? rt_qp_with_handle(RT_HANDLE(objects->qp.in)) : NULL;
	struct rt_tracked_cq *tracked_cq =
		types & MLX5DV_OBJ_CQ ? rt_tracked_cq(RT_HANDLE(objects->cq.in)) : NULL;

	if (tracked_qp && tracked_qp->sends)
		rt_read_qp_directly(
			tracked_qp,
			(struct rt_memory_ring){ RT_HANDLE(qp->sq.buf), qp->sq.wqe_cnt,
						 .entry_size = RT_MLX5_BLOCK_SIZE },
			(struct rt_memory_ring){ RT_HANDLE(qp->dbrec), 1,
						 .entry_size = 2 * sizeof(*qp->dbrec) });
	if (tracked_cq)
		rt_read_cq_directly(tracked_cq,
				    (struct rt_memory_ring){ RT_HANDLE(cq->buf), cq->cqe_cnt,
							     .entry_size = cq->cqe_size });
	if (types & MLX5DV_OBJ_SRQ)
		RT_RECORD(direct_queue, RT_HANDLE(objects->srq.in));
	if (types & MLX5DV_OBJ_RWQ)
		rt_note_blind_spot(RT_BLIND_DIRECT_QUEUES, "mlx5dv_init_obj");
}

static void learn_numbers(const struct mlx5dv_obj *objects, uint64_t types)
{
	if (types & MLX5DV_OBJ_PD)
		rt_note_number(objects->pd.in->context, RT_NUMBERED_PD, objects->pd.out->pdn,
			       objects->pd.in);
	if (types & MLX5DV_OBJ_CQ)
		rt_note_number(objects->cq.in->context, RT_NUMBERED_CQ, objects->cq.out->cqn,
			       objects->cq.in);
	if (types & MLX5DV_OBJ_SRQ && objects->srq.out->comp_mask & MLX5DV_SRQ_MASK_SRQN)
		rt_note_number(objects->srq.in->context, RT_NUMBERED_SRQ, objects->srq.out->srqn,
			       objects->srq.in);
}

/* With this a program learns where its queues are, and the firmware's numbers for its objects. */
RT_NEWER(int, mlx5dv_init_obj, (struct mlx5dv_obj * objects, uint64_t types))
{
	RT_FIND_NEWER(mlx5dv_init_obj, ENOSYS);
	int result = RT_UNLESS_INJECTED(RT_EV_mlx5dv_init_obj, real(objects, types));

	RT_IF_FAILED(mlx5dv_init_obj, rt_status(result), 0);
	if (result || !rt_lock())
		return result;
	learn_numbers(objects, types);
	if (rt_config.level >= RT_LEVEL_ERRORS)
		learn_queues(objects, types);
	rt_unlock();
	return 0;
}

/* A request can change what such a key means, unseen. */
RT_NEWER(void *, mlx5dv_create_mkey, (struct mlx5dv_mkey_init_attr * attr))
{
	RT_FIND_NEWER(mlx5dv_create_mkey, NULL);
	void *key = RT_UNLESS_INJECTED(RT_EV_mlx5dv_create_mkey, real(attr));

	RT_IF_FAILED(mlx5dv_create_mkey, rt_pointer(key), attr->pd);
	if (key && rt_lock()) {
		rt_note_blind_spot(RT_BLIND_FOREIGN_KEYS, "mlx5dv_create_mkey");
		rt_unlock();
	}
	return key;
}
