/* A stand-in for libmlx5. Like the real one, it makes verbs objects without the public verbs. */
#include <infiniband/mlx5dv.h>

#include "standin.h"

struct ibv_context *mlx5dv_open_device(struct ibv_device *device, struct mlx5dv_context_attr *attr)
{
	(void)attr;
	return standin_open(device);
}

struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				struct mlx5dv_qp_init_attr *own)
{
	(void)own;
	return standin_create_qp(context, attr);
}

int mlx5dv_init_obj(struct mlx5dv_obj *objects, uint64_t types)
{
	return objects && types ? 0 : EINVAL;
}

struct mlx5dv_devx_obj *mlx5dv_devx_obj_create(struct ibv_context *context, const void *in,
					       size_t in_size, void *out, size_t out_size)
{
	(void)in, (void)in_size, (void)out, (void)out_size;
	return (struct mlx5dv_devx_obj *)context;
}
