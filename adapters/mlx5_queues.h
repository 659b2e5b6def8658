/* What mlx5 adapters and their users write in queue memory: CQEs, and the WQEs of send queues. */
#pragma once

#include "tracepoints/event.h"

#define RT_MLX5_CQE_SIZE 64 /* a CQ with 128-byte entries has this in the second half of each */
#define RT_MLX5_BLOCK_SIZE 64
#define RT_MLX5_LARGEST_WQE_BLOCKS 16

enum rt_cqe_kind {
	RT_CQE_EMPTY, /* the adapter has not written it */
	RT_CQE_SEND,
	RT_CQE_RECEIVE,
	RT_CQE_OTHER,
	RT_CQE_COMPRESSED, /* it and those after it have another layout */
};

struct rt_mlx5_cqe {
	enum rt_cqe_kind kind;
	bool owner; /* flips with each lap of the ring, and is false in the first */
	uint32_t qp_num, byte_len, vendor_err;
	enum ibv_wc_status status;
	uint16_t block; /* where its WQE begins, counted modulo 65,536 */
};

struct rt_mlx5_cqe rt_mlx5_read_cqe(const void *entry);
enum ibv_wc_status rt_mlx5_status_of(uint8_t syndrome);
/* The opcode of the request that a send CQE is for, or -1. */
int rt_mlx5_opcode_in(const void *entry);

/* How a QP's requests name their peer. */
enum rt_mlx5_addressing {
	RT_MLX5_CONNECTED,
	RT_MLX5_BY_LID_OR_GID,
	RT_MLX5_BY_GID, /* on RoCE */
};

struct rt_mlx5_wqe {
	uint32_t blocks;
	bool is_request; /* false for a NOP, a UMR and anything else that verbs has no opcode for */
	struct rt_ev_request request;
	struct rt_ev_destination destination;
};

/*
 * `bytes` has room for the largest WQE. Returns false unless they are this QP's WQE for this block,
 * as they are not once the program has reused the place.
 */
bool rt_mlx5_read_wqe(const void *bytes, uint16_t block, uint32_t qp_num,
		      enum rt_mlx5_addressing addressing, struct rt_mlx5_wqe *wqe);
