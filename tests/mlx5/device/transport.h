/* The adapter's data path. One pass does both the requester's and the responder's half. */
#pragma once
#include <infiniband/mlx5dv.h>

#include "tests/mlx5/device/objects.h"

#define SYNDROME(name) MLX5_CQE_SYNDROME_##name##_ERR
#define SEGMENT_SIZE 16

/* How a request ends: with one of these, or with the syndrome of an error CQE. */
enum {
	DELIVERED = 0,
	NO_ANSWER = 0x100,
	RNR_NAK
};

/* A request, as it crosses the wire. */
struct packet {
	struct qp *sender;
	struct address to;
	uint32_t qpn;
	uint64_t access_key; /* The Q_Key, or the DC key. */
	uint8_t opcode;
	bool solicited;
	__be32 immediate;
	uint32_t access; /* What it needs of the responder. It is 0 for a send. */
	uint32_t rkey;
	uint64_t address;
	uint64_t swap_or_add, compare, swap_mask, compare_mask;
	void *data; /* The payload, or room for the answer to a read or an atomic. */
	size_t length;
	uint8_t rnr_timer; /* The responder sets this with RNR_NAK. */
};

/* requester.c */
bool run_send_queue(struct qp *qp, int64_t now);

/* responder.c */
int respond(struct adapter *adapter, struct packet *packet);
int scatter(const struct object *pd, const struct mlx5_wqe_data_seg *segments, size_t count,
	    size_t offset, void *data, size_t length);
bool flush_receive_queue(struct qp *qp);

/* completions.c */
void cq_start(struct cq *cq);
void cq_read_arming(struct cq *cq);
void complete(struct cq *cq, struct mlx5_cqe64 *cqe, unsigned opcode, bool solicited);
void fail_send(struct qp *qp, uint8_t opcode, uint8_t syndrome);
void fail_receive(struct qp *qp, uint16_t counter, uint8_t syndrome);

/* doorbells.c */
bool run_adapters(int64_t now);
