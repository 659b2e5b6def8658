#include <stdlib.h>
#include <unistd.h>

#include "tests/mlx5/programs/check.h"
#include "tests/mlx5/programs/endpoint.h"

#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)

struct ibv_device *find_adapter(const char *name)
{
	static struct ibv_device **devices;

	devices = devices ?: ibv_get_device_list(NULL);
	for (int i = 0; devices && devices[i]; i++)
		if (is(ibv_get_device_name(devices[i]), name))
			return devices[i];
	errx(2, "there is no adapter %s", name);
}

struct ibv_context *open_adapter(const char *name)
{
	struct ibv_context *context = ibv_open_device(find_adapter(name));

	CHECK(context);
	return context;
}

/* On RoCE, the last GID is the one for RoCE v2 over IPv4. */
static void find_address(struct endpoint *end)
{
	struct ibv_gid_entry gids[8];
	ssize_t count = ibv_query_gid_table(end->context, gids, 8, 0);
	struct ibv_port_attr port;

	CHECK(count > 0 && !ibv_query_port(end->context, 1, &port));
	end->gid_index = gids[count - 1].gid_index;
	end->card.gid = gids[count - 1].gid;
	end->card.lid = port.lid;
}

void endpoint_create(struct endpoint *end)
{
	struct ibv_cq_init_attr_ex cq = { .cqe = end->cq_entries ?: 255 };
	struct ibv_srq_init_attr srq = { .attr = { QUEUE_DEPTH, 1, 0 } };
	struct ibv_qp_init_attr_ex init = {
		.cap = { end->depth ?: QUEUE_DEPTH, QUEUE_DEPTH, 1, 1, 0 },
		.qp_type = IBV_QPT_RC,
		.comp_mask =
			IBV_QP_INIT_ATTR_PD | (end->extended ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
		.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_SEND,
	};

	CHECK(init.pd = end->pd = ibv_alloc_pd(end->context));
	CHECK(end->buffer = calloc(1, BUFFER_SIZE));
	CHECK(end->mr = ibv_reg_mr(end->pd, end->buffer, BUFFER_SIZE,
				   IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS));
	if (end->with_channel)
		CHECK(cq.channel = end->channel = ibv_create_comp_channel(end->context));
	if (end->with_srq)
		CHECK(init.srq = end->srq = ibv_create_srq(end->pd, &srq));
	CHECK(end->cq = end->cq_options ? mlx5dv_create_cq(end->context, &cq, end->cq_options)
					: ibv_create_cq_ex(end->context, &cq));
	init.send_cq = init.recv_cq = ibv_cq_ex_to_cq(end->cq);
	CHECK(end->qp = end->qp_options ? mlx5dv_create_qp(end->context, &init, end->qp_options)
					: ibv_create_qp_ex(end->context, &init));
	end->sge = (struct ibv_sge){ (uintptr_t)end->buffer, 64, end->mr->lkey };
	end->card = (struct card){ .address = end->sge.addr,
				   .rkey = end->mr->rkey,
				   .qpn = end->qp->qp_num,
				   .pid = getpid() };
	find_address(end);
}

void endpoint_open(struct endpoint *end, const char *adapter)
{
	end->context = open_adapter(adapter);
	endpoint_create(end);
}

void endpoint_connect(struct endpoint *end, const struct card *peer)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.path_mtu = end->path_mtu ?: IBV_MTU_1024,
		.dest_qp_num = peer->qpn,
		.qp_access_flags = REMOTE_ACCESS,
		.port_num = 1,
		.ah_attr = { .dlid = peer->lid,
			     .is_global = !peer->lid,
			     .grh = { .dgid = peer->gid,
				      .sgid_index = end->gid_index,
				      .hop_limit = 64 },
			     .port_num = 1 },
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.min_rnr_timer = 12,
		.timeout = 14,
		.retry_cnt = 7,
		.rnr_retry = 2,
	};

	CHECK(!ibv_modify_qp(end->qp, &attr,
			     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	CHECK(!ibv_modify_qp(end->qp, &attr,
			     IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				     IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				     IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	CHECK(!ibv_modify_qp(end->qp, &attr,
			     IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				     IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

/* Posts a signaled request for end->sge, and returns an errno. */
int endpoint_post(struct endpoint *end, enum ibv_wr_opcode opcode, const struct card *peer)
{
	struct ibv_send_wr *bad, request = { .sg_list = &end->sge,
					     .num_sge = 1,
					     .opcode = opcode,
					     .send_flags = IBV_SEND_SIGNALED | end->send_flags,
					     .wr.rdma = { peer->address, peer->rkey } };
	struct ibv_qp_ex *qp;

	if (!end->extended)
		return ibv_post_send(end->qp, &request, &bad);
	qp = ibv_qp_to_qp_ex(end->qp);
	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED | end->send_flags;
	if (opcode == IBV_WR_SEND)
		ibv_wr_send(qp);
	else
		ibv_wr_rdma_write(qp, peer->rkey, peer->address);
	ibv_wr_set_sge(qp, end->sge.lkey, end->sge.addr, end->sge.length);
	return ibv_wr_complete(qp);
}

void endpoint_post_receive(struct endpoint *end)
{
	struct ibv_recv_wr *bad, request = { .sg_list = &end->sge, .num_sge = 1 };

	CHECK(!(end->srq ? ibv_post_srq_recv(end->srq, &request, &bad)
			 : ibv_post_recv(end->qp, &request, &bad)));
}

/* Waits for a completion. Only its status and vendor code are sure to be filled in. */
struct ibv_wc endpoint_poll(struct endpoint *end)
{
	struct ibv_wc completion = { 0 };

	if (!end->extended) {
		while (!ibv_poll_cq(ibv_cq_ex_to_cq(end->cq), 1, &completion))
			usleep(100);
		return completion;
	}
	while (ibv_start_poll(end->cq, &(struct ibv_poll_cq_attr){ 0 }))
		usleep(100);
	completion.status = end->cq->status;
	if (completion.status)
		completion.vendor_err = ibv_wc_read_vendor_err(end->cq);
	ibv_end_poll(end->cq);
	return completion;
}

void endpoint_close(struct endpoint *end)
{
	CHECK(!ibv_destroy_qp(end->qp));
	CHECK(!ibv_destroy_cq(ibv_cq_ex_to_cq(end->cq)));
	CHECK(!end->srq || !ibv_destroy_srq(end->srq));
	CHECK(!end->channel || !ibv_destroy_comp_channel(end->channel));
	CHECK(!ibv_dereg_mr(end->mr));
	CHECK(!ibv_dealloc_pd(end->pd));
	CHECK(!ibv_close_device(end->context));
	free(end->buffer);
}
