/*
 * A stand-in for libibverbs, for what no other test device can do, and for sanitizers and
 * benchmarks. Its one device completes requests at once, and frees send slots at the poll.
 */
#pragma once

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#undef ibv_reg_mr
#undef ibv_reg_mr_iova
#undef ibv_query_port

struct standin_mr {
	struct ibv_mr mr;
	uint64_t iova;
	unsigned int access;
	bool out_of_reach;
};

struct standin_entry {
	struct ibv_wc wc;
	struct standin_qp *frees; /* whose send slots */
	uint64_t up_to;
};

struct standin_cq {
	struct ibv_cq_ex cq;
	pthread_spinlock_t lock;
	struct standin_entry *entries;
	struct ibv_wc current;
	uint64_t head, tail, mask;
};

#define STANDIN_FAULTY_WR_ID 0xfa017fa017 /* the adapter fails such a request for no reason */
#define STANDIN_BATCH 16
#define STANDIN_USUAL_CQE 4096

struct standin_qp {
	struct ibv_qp_ex ex;
	struct ibv_qp_init_attr init;
	pthread_spinlock_t lock;
	uint64_t posted, freed;
	bool extended, failed;
	struct ibv_send_wr batch[STANDIN_BATCH];
	struct ibv_sge batch_sges[STANDIN_BATCH];
	int batch_count;
};

const struct standin_mr *standin_region(uint32_t key);
void standin_set_queue_ops(struct ibv_context_ops *ops);
void standin_set_cq_ops(struct ibv_cq_ex *cq);
void standin_set_qp_ops(struct standin_qp *qp);

/* The one GPU buffer. Registering it needs nvidia_peermem in sysfs, and using it needs ACS off. */
extern struct standin_gpu {
	void *memory;
	bool behind_acs;
} standin_gpu;
void *standin_gpu_allocate(size_t length);

/* These are exported for what stands in for a provider's own calls, which bypass the public names.
 */
extern struct standin_device {
	struct ibv_device device;
	uint32_t vendor_id;
	unsigned int destroy_seconds; /* that a QP or a CQ takes to go */
} standin_device;
struct ibv_qp *standin_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
struct ibv_send_wr *standin_begin_request(struct ibv_qp_ex *qp);
void standin_complete(struct ibv_cq *cq, struct ibv_wc wc);

/* How the stand-in EFA ends each request, in the numbers of rdma-core's efa_io_defs.h. */
extern enum standin_efa_status {
	EFA_OK = 0,
	EFA_BAD_DEST_QPN = 9,
	EFA_RNR = 10,
	EFA_UNRESPONSIVE_REMOTE = 13,
} standin_efa_status;
