/* One end of an RC connection, with a registered buffer. */
#pragma once
#include <infiniband/mlx5dv.h>
#include <stdbool.h>

#define BUFFER_SIZE 4096
#define QUEUE_DEPTH 16

/* What the other end needs to know. */
struct card {
	uint64_t address;
	uint32_t rkey, qpn;
	uint16_t lid;
	union ibv_gid gid;
	pid_t pid;
};

struct endpoint {
	/* These may be set before the endpoint is opened. */
	bool extended; /* Use ibv_wr_* and ibv_start_poll. */
	bool with_srq, with_channel;
	unsigned depth, cq_entries, send_flags;
	enum ibv_mtu path_mtu;
	struct mlx5dv_cq_init_attr *cq_options; /* Use mlx5dv_create_cq. */
	struct mlx5dv_qp_init_attr *qp_options; /* Use mlx5dv_create_qp. */

	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq_ex *cq;
	struct ibv_comp_channel *channel;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	char *buffer;
	struct ibv_sge sge; /* The first 64 bytes of the buffer. */
	uint8_t gid_index;
	struct card card;
};

struct ibv_device *find_adapter(const char *name);
struct ibv_context *open_adapter(const char *name);
void endpoint_create(struct endpoint *end); /* On a context that the caller has opened. */
void endpoint_open(struct endpoint *end, const char *adapter);
void endpoint_connect(struct endpoint *end, const struct card *peer);
int endpoint_post(struct endpoint *end, enum ibv_wr_opcode opcode, const struct card *peer);
void endpoint_post_receive(struct endpoint *end);
struct ibv_wc endpoint_poll(struct endpoint *end);
void endpoint_close(struct endpoint *end);
