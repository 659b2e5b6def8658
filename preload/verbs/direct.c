/* Providers' own calls: those that make ordinary verbs objects, and those that bypass verbs. */
#include "preload/verbs/newer.h"

#define MLX5_QUEUE_OBJECTS 0xf /* MLX5DV_OBJ_QP, _CQ, _SRQ and _RWQ */

static void note(enum rt_blind_spot spot, const char *call)
{
	if (!rt_lock())
		return;
	rt_note_blind_spot(spot, call);
	rt_unlock();
}

static void lose_count(struct ibv_qp *qp)
{
	struct rt_tracked_qp *tracked = qp ? rt_adopt_qp(qp) : NULL;

	if (!tracked || !rt_lock())
		return;
	tracked->inexact = true;
	rt_unlock();
}

static void lose_completions(struct ibv_cq *cq)
{
	struct rt_tracked_cq *tracked = rt_adopt_cq(cq);

	if (tracked)
		RT_WRITE(tracked->anonymous, true);
}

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

RT_NEWER(struct ibv_cq_ex *, mlx5dv_create_cq,
	 (struct ibv_context * context, struct ibv_cq_init_attr_ex *attr, void *own))
{
	RT_FIND_NEWER(mlx5dv_create_cq, NULL);
	rt_see_context(context);
	RT_BEGIN(mlx5dv_create_cq, context);
	struct ibv_cq_ex *cq = real(context, attr, own);

	rt_end_create_cq_ex(&call, context, attr, cq);
	return cq;
}

RT_NEWER(struct ibv_cq_ex *, efadv_create_cq,
	 (struct ibv_context * context, struct ibv_cq_init_attr_ex *attr, void *own, uint32_t size))
{
	RT_FIND_NEWER(efadv_create_cq, NULL);
	RT_BEGIN(efadv_create_cq, context);
	struct ibv_cq_ex *cq = real(context, attr, own, size);

	rt_end_create_cq_ex(&call, context, attr, cq);
	return cq;
}

/* The start of struct mlx5dv_obj. */
struct mlx5_objects {
	struct ibv_qp *qp;
	void *qp_out;
	struct ibv_cq *cq;
};

RT_NEWER(int, mlx5dv_init_obj, (struct mlx5_objects * objects, uint64_t types))
{
	RT_FIND_NEWER(mlx5dv_init_obj, ENOSYS);
	int result = real(objects, types);

	if (result || !(types & MLX5_QUEUE_OBJECTS))
		return result;
	note(RT_BLIND_DIRECT_QUEUES, "mlx5dv_init_obj");
	lose_count(types & 1 ? objects->qp : NULL);
	lose_completions(types & 2 ? objects->cq : NULL);
	return 0;
}

RT_NEWER(void *, mlx5dv_devx_obj_create,
	 (struct ibv_context * context, const void *in, size_t in_size, void *out, size_t out_size))
{
	RT_FIND_NEWER(mlx5dv_devx_obj_create, NULL);
	void *object = real(context, in, in_size, out, out_size);

	if (object)
		note(RT_BLIND_DEVX, "mlx5dv_devx_obj_create");
	return object;
}

RT_NEWER(void *, mlx5dv_create_mkey, (void *attr))
{
	RT_FIND_NEWER(mlx5dv_create_mkey, NULL);
	void *key = real(attr);

	if (key)
		note(RT_BLIND_FOREIGN_KEYS, "mlx5dv_create_mkey");
	return key;
}

RT_NEWER(int, efadv_query_qp_wqs, (struct ibv_qp * qp, void *send, void *receive, uint32_t size))
{
	RT_FIND_NEWER(efadv_query_qp_wqs, ENOSYS);
	int result = real(qp, send, receive, size);

	if (!result) {
		note(RT_BLIND_DIRECT_QUEUES, "efadv_query_qp_wqs");
		lose_count(qp);
	}
	return result;
}

RT_NEWER(int, efadv_query_cq, (struct ibv_cq * cq, void *attr, uint32_t size))
{
	RT_FIND_NEWER(efadv_query_cq, ENOSYS);
	int result = real(cq, attr, size);

	if (!result) {
		note(RT_BLIND_DIRECT_QUEUES, "efadv_query_cq");
		lose_completions(cq);
	}
	return result;
}
