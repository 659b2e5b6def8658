/* The uverbs commands that open and describe the adapter, which poses as a ConnectX-6. */
#include <endian.h>
#include <errno.h>
#include <rdma/mlx5-abi.h>

#include "tests/mlx5/device/kernel.h"

enum {
	PHYS_STATE_POLLING = 2,
	PHYS_STATE_DISABLED = 3,
	PHYS_STATE_LINK_UP = 5
};

int get_context(struct call *call, struct command command)
{
	const struct mlx5_ib_alloc_ucontext_req_v2 *request = command.driver_in;
	struct ib_uverbs_get_context_resp *response = command.out;
	struct mlx5_ib_alloc_ucontext_resp *driver = command.driver_out;

	call->context->devx = request->flags & MLX5_IB_ALLOC_UCTX_DEVX;
	if (call->context->devx && !call->adapter->has_devx)
		return EOPNOTSUPP;
	call->new_channel = call->context->async = channel_new(call->context);
	call->descriptor_address = command.out_address;
	response->num_comp_vectors = 2;
	/* With no BlueFlame registers on offer, libmlx5 allocates each UAR as an object. */
	*driver = (struct mlx5_ib_alloc_ucontext_resp){
		.qp_tab_size = 1 << 17,
		.bf_reg_size = 512,
		.cache_line_size = 64,
		.max_sq_desc_sz = 1024,
		.max_rq_desc_sz = 512,
		.max_send_wqebb = 32768,
		.max_recv_wr = 32768,
		.max_srq_recv_wr = 32768,
		.num_ports = 1,
		.cqe_version = 1,
		.response_length = sizeof(*driver),
		.cmds_supp_uhw =
			MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
		.log_uar_size = 12,
		.num_uars_per_page = 1,
	};
	return 0;
}

/* The plain command's response is the first part of the extended one's. */
int query_device(struct call *call, struct command command)
{
	struct ib_uverbs_ex_query_device_resp *response = command.out;
	struct mlx5_ib_query_device_resp *driver = command.driver_out;

	/* A CQ may ask for compression. Real adapters may then compress; this one never does. */
	driver->response_length = sizeof(*driver);
	driver->cqe_comp_caps = (struct mlx5_ib_cqe_comp_caps){ 64, MLX5_IB_CQE_RES_FORMAT_HASH };
	response->response_length = sizeof(*response);
	response->max_dm_size = call->adapter->memory_size;
	response->base = (struct ib_uverbs_query_device_resp){
		.fw_ver = 20ULL << 32 | 39 << 16 | 1002,
		.node_guid = htobe64(call->adapter->guid),
		.sys_image_guid = htobe64(call->adapter->guid),
		.max_mr_size = UINT64_MAX,
		.page_size_cap = ~0xfffULL,
		.vendor_id = 0x2c9,
		.vendor_part_id = 4123,
		.max_qp = 1 << 17,
		.max_qp_wr = 32768,
		.max_sge = 30,
		.max_sge_rd = 30,
		.device_cap_flags = IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SYS_IMAGE_GUID |
				    IBV_DEVICE_PORT_ACTIVE_EVENT,
		.max_cq = 1 << 24,
		.max_cqe = MAX_CQ_ENTRIES - 1,
		.max_mr = 1 << 24,
		.max_pd = 1 << 23,
		.max_qp_rd_atom = MAX_READ_DEPTH,
		.max_res_rd_atom = 1 << 21,
		.max_qp_init_rd_atom = MAX_READ_DEPTH,
		.atomic_cap = IBV_ATOMIC_HCA,
		.max_ah = INT32_MAX,
		.max_srq = 1 << 23,
		.max_srq_wr = 32767,
		.max_srq_sge = 31,
		.max_pkeys = 1,
		.local_ca_ack_delay = 16,
		.phys_port_cnt = 1,
	};
	return 0;
}

int query_port(struct call *call, struct command command)
{
	const struct ib_uverbs_query_port *request = command.in;
	struct ib_uverbs_query_port_resp *response = command.out;
	const struct adapter *adapter = call->adapter;
	uint8_t down = adapter->roce ? PHYS_STATE_DISABLED : PHYS_STATE_POLLING;

	if (request->port_num != 1)
		return EINVAL;
	*response = (struct ib_uverbs_query_port_resp){
		.port_cap_flags = adapter->roce ? IBV_PORT_IP_BASED_GIDS : 0,
		.max_msg_sz = 1 << 30,
		.gid_tbl_len = gid_table_length(adapter),
		.pkey_tbl_len = 1,
		.lid = adapter->lid,
		.sm_lid = adapter->sm_lid,
		.state = adapter->link_down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
		.max_mtu = PORT_MTU,
		.active_mtu = PORT_MTU,
		.max_vl_num = 3,
		.subnet_timeout = 18,
		.active_width = 2,  /* 4X */
		.active_speed = 32, /* EDR */
		.phys_state = adapter->link_down ? down : PHYS_STATE_LINK_UP,
		.link_layer = adapter->roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
		.flags = adapter->roce ? IBV_QPF_GRH_REQUIRED : 0,
	};
	return 0;
}
