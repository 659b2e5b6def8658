#include "adapters/mlx5_queues.h"

#include <arpa/inet.h>
#include <infiniband/mlx5dv.h>

#define NUMBER_MASK 0xffffff
#define SEGMENT 16	    /* a WQE's size is counted in these */
#define FORMAT_COMPRESSED 3 /* in bits 2 and 3 of op_own */
#define SHORT_AV_SEGMENTS 1
#define LONG_AV_SEGMENTS 3
#define AV_HAS_GRH (1U << 30)

enum ibv_wc_status rt_mlx5_status_of(uint8_t syndrome)
{
	static const enum ibv_wc_status statuses[] = {
		[MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR] = IBV_WC_LOC_LEN_ERR,
		[MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR] = IBV_WC_LOC_QP_OP_ERR,
		[MLX5_CQE_SYNDROME_LOCAL_PROT_ERR] = IBV_WC_LOC_PROT_ERR,
		[MLX5_CQE_SYNDROME_WR_FLUSH_ERR] = IBV_WC_WR_FLUSH_ERR,
		[MLX5_CQE_SYNDROME_MW_BIND_ERR] = IBV_WC_MW_BIND_ERR,
		[MLX5_CQE_SYNDROME_BAD_RESP_ERR] = IBV_WC_BAD_RESP_ERR,
		[MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR] = IBV_WC_LOC_ACCESS_ERR,
		[MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR] = IBV_WC_REM_INV_REQ_ERR,
		[MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR] = IBV_WC_REM_ACCESS_ERR,
		[MLX5_CQE_SYNDROME_REMOTE_OP_ERR] = IBV_WC_REM_OP_ERR,
		[MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR] = IBV_WC_RETRY_EXC_ERR,
		[MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR] = IBV_WC_RNR_RETRY_EXC_ERR,
		[MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR] = IBV_WC_REM_ABORT_ERR,
	};

	return (syndrome < RT_COUNT(statuses) ? statuses[syndrome] : 0) ?: IBV_WC_GENERAL_ERR;
}

struct rt_mlx5_cqe rt_mlx5_read_cqe(const void *entry)
{
	const struct mlx5_err_cqe *error = entry;
	const struct mlx5_cqe64 *raw = entry;
	unsigned int opcode = raw->op_own >> 4;
	struct rt_mlx5_cqe cqe = { .kind = RT_CQE_OTHER,
				   .owner = raw->op_own & MLX5_CQE_OWNER_MASK,
				   .qp_num = be32toh(raw->sop_drop_qpn) & NUMBER_MASK,
				   .block = be16toh(raw->wqe_counter) };

	if (opcode == MLX5_CQE_REQ || opcode == MLX5_CQE_REQ_ERR)
		cqe.kind = RT_CQE_SEND;
	else if (opcode <= MLX5_CQE_RESP_SEND_INV || opcode == MLX5_CQE_RESP_ERR)
		cqe.kind = RT_CQE_RECEIVE;
	/* A ring is all zeros until the program has marked its entries as invalid. */
	if (opcode == MLX5_CQE_INVALID || (!raw->op_own && !cqe.qp_num))
		cqe.kind = RT_CQE_EMPTY;
	else if ((raw->op_own >> 2 & 3) == FORMAT_COMPRESSED)
		cqe.kind = RT_CQE_COMPRESSED;

	if (opcode != MLX5_CQE_REQ_ERR && opcode != MLX5_CQE_RESP_ERR) {
		cqe.byte_len = be32toh(raw->byte_cnt);
	} else if (opcode == MLX5_CQE_RESP_ERR &&
		   error->syndrome == MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR &&
		   error->vendor_err_synd == MLX5_CQE_VENDOR_SYNDROME_ODP_PFAULT) {
		cqe.kind = RT_CQE_OTHER; /* a page fault, after which the message comes again */
	} else {
		cqe.status = rt_mlx5_status_of(error->syndrome);
		cqe.vendor_err = error->vendor_err_synd;
	}
	return cqe;
}

static const struct operation {
	uint8_t mlx5_opcode;
	bool remote;
	enum ibv_wr_opcode opcode;
} operations[] = {
	{ MLX5_OPCODE_SEND, false, IBV_WR_SEND },
	{ MLX5_OPCODE_SEND_IMM, false, IBV_WR_SEND_WITH_IMM },
	{ MLX5_OPCODE_SEND_INVAL, false, IBV_WR_SEND_WITH_INV },
	{ MLX5_OPCODE_RDMA_WRITE, true, IBV_WR_RDMA_WRITE },
	{ MLX5_OPCODE_RDMA_WRITE_IMM, true, IBV_WR_RDMA_WRITE_WITH_IMM },
	{ MLX5_OPCODE_RDMA_READ, true, IBV_WR_RDMA_READ },
	{ MLX5_OPCODE_ATOMIC_CS, true, IBV_WR_ATOMIC_CMP_AND_SWP },
	{ MLX5_OPCODE_ATOMIC_FA, true, IBV_WR_ATOMIC_FETCH_AND_ADD },
	{ MLX5_OPCODE_ATOMIC_MASKED_CS, true, IBV_WR_ATOMIC_CMP_AND_SWP },
	{ MLX5_OPCODE_ATOMIC_MASKED_FA, true, IBV_WR_ATOMIC_FETCH_AND_ADD },
};

/* Returns how many segments the address vector takes. Only the long form has a GID. */
static int read_address(const struct mlx5_wqe_av *av, enum rt_mlx5_addressing addressing,
			struct rt_ev_destination *destination)
{
	bool is_long = be32toh(av->dqp_dct) & MLX5_EXTENDED_UD_AV;

	destination->remote_qpn = be32toh(av->dqp_dct) & NUMBER_MASK;
	destination->dlid = addressing == RT_MLX5_BY_GID ? 0 : be16toh(av->rlid);
	destination->is_global =
		is_long && (addressing == RT_MLX5_BY_GID || be32toh(av->grh_gid_fl) & AV_HAS_GRH);
	if (destination->is_global) {
		destination->sgid_index = be32toh(av->grh_gid_fl) >> 20 & 0xff;
		inet_ntop(AF_INET6, av->rgid, destination->dgid.text,
			  sizeof(destination->dgid.text));
	}
	return is_long ? LONG_AV_SEGMENTS : SHORT_AV_SEGMENTS;
}

/* Inline data and pointers can follow each other in one WQE. */
static void read_data(const char *at, const char *end, struct rt_ev_request *request)
{
	while (at < end) {
		const struct mlx5_wqe_data_seg *data = (const void *)at;
		uint32_t length = be32toh(data->byte_count) & ~(uint32_t)MLX5_INLINE_SEG;

		request->length += length;
		if (be32toh(data->byte_count) & MLX5_INLINE_SEG) {
			at += (sizeof(data->byte_count) + length + SEGMENT - 1) / SEGMENT * SEGMENT;
			continue;
		}
		if (!request->num_sge++) {
			request->addr = be64toh(data->addr);
			request->lkey = be32toh(data->lkey);
		}
		at += SEGMENT;
	}
	/* The one key that is kept covers the whole length only if there is one pointer and no
	 * more. */
	if (!request->num_sge && request->length) {
		request->num_sge = 1;
		request->send_flags |= IBV_SEND_INLINE;
	} else if (request->num_sge == 1 &&
		   be32toh(((const struct mlx5_wqe_data_seg *)end - 1)->byte_count) !=
			   request->length) {
		request->num_sge = 2;
	}
}

bool rt_mlx5_read_wqe(const void *bytes, uint16_t block, uint32_t qp_num,
		      enum rt_mlx5_addressing addressing, struct rt_mlx5_wqe *wqe)
{
	const struct mlx5_wqe_ctrl_seg *control = bytes;
	uint32_t first = be32toh(control->opmod_idx_opcode),
		 segments = be32toh(control->qpn_ds) & 0x3f;
	const char *at = (const char *)bytes + SEGMENT,
		   *end = (const char *)bytes + segments * SEGMENT;
	const struct operation *operation = operations;
	struct rt_ev_request *request = &wqe->request;

	if ((uint16_t)(first >> 8) != block || be32toh(control->qpn_ds) >> 8 != qp_num || !segments)
		return false;
	while (operation < operations + RT_COUNT(operations) &&
	       operation->mlx5_opcode != (uint8_t)first)
		operation++;
	*wqe = (struct rt_mlx5_wqe){ .blocks = (segments * SEGMENT + RT_MLX5_BLOCK_SIZE - 1) /
					       RT_MLX5_BLOCK_SIZE,
				     .is_request = operation < operations + RT_COUNT(operations) };
	if (!wqe->is_request)
		return true;
	request->opcode = operation->opcode;
	request->send_flags = control->fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE ? IBV_SEND_SIGNALED : 0;
	if (addressing != RT_MLX5_CONNECTED)
		at += SEGMENT * read_address((const void *)at, addressing, &wqe->destination);
	if (operation->remote && at < end) {
		request->remote_addr = be64toh(((const struct mlx5_wqe_raddr_seg *)at)->raddr);
		request->rkey = be32toh(((const struct mlx5_wqe_raddr_seg *)at)->rkey);
		at += SEGMENT;
	}
	/* An atomic's operands vary in size. The pointer for its result is always last. */
	if (at < end && (request->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
			 request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD))
		at = end - SEGMENT;
	read_data(at, end, request);
	return true;
}

int rt_mlx5_opcode_in(const void *entry)
{
	uint32_t opcode = be32toh(((const struct mlx5_cqe64 *)entry)->sop_drop_qpn) >> 24;

	for (size_t i = 0; i < RT_COUNT(operations); i++)
		if (operations[i].mlx5_opcode == opcode)
			return (int)operations[i].opcode;
	return -1;
}
