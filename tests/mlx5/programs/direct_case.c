/*
 * Drives the rings of an RC QP without verbs, as UCX does: direct_case NAME [ARGUMENT].
 * It uses mlx5_0 of host 1.
 */
#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/mlx5/programs/cases.h"
#include "tests/mlx5/programs/endpoint.h"
#include "tests/mlx5/programs/meeting.h"

#define CREATE_QP 0x500
#define MOST_MAPPINGS 8
#define TWO_HEARTBEATS_US 600000

static struct endpoint near, far;
static struct mlx5dv_qp qp;
static struct mlx5dv_cq cq;
static uint32_t produced, consumed;

/* All that libmlx5 allocates for the near end: its two rings and their doorbell records. */
static struct mapping {
	void *start, *copy;
	size_t size;
} mappings[MOST_MAPPINGS], *mappings_end = mappings;

static void *map_ring(size_t size, void *unused)
{
	void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	(void)unused;
	CHECK(start != MAP_FAILED && mappings_end < mappings + MOST_MAPPINGS);
	*mappings_end++ = (struct mapping){ .start = start, .size = size };
	return start;
}

static void unmap_ring(void *start, void *unused)
{
	(void)unused;
	for (struct mapping *each = mappings; each < mappings_end; each++)
		CHECK(each->start != start || !munmap(start, each->size));
}

static void protect_rings(int protection)
{
	for (struct mapping *each = mappings; each < mappings_end; each++)
		CHECK(!mprotect(each->start, each->size, protection));
}

/* From here on, a store to the rings is a crash, and check_frozen_rings finds any other write. */
static void freeze_rings(void)
{
	protect_rings(PROT_READ);
	for (struct mapping *each = mappings; each < mappings_end; each++) {
		CHECK(each->copy = malloc(each->size));
		memcpy(each->copy, each->start, each->size);
	}
}

static void check_frozen_rings(void)
{
	for (struct mapping *each = mappings; each < mappings_end; each++)
		CHECK(!memcmp(each->copy, each->start, each->size));
}

static void connect_both(void)
{
	endpoint_connect(&near, &far.card);
	endpoint_connect(&far, &near.card);
}

static void open_both(void)
{
	struct mlx5dv_ctx_allocators allocators = { map_ring, unmap_ring, NULL };
	struct mlx5dv_obj objects = { .qp.out = &qp, .cq.out = &cq };

	near.context = open_adapter("mlx5_0");
	CHECK(!mlx5dv_set_context_attr(near.context, MLX5DV_CTX_ATTR_BUF_ALLOCATORS, &allocators));
	endpoint_create(&near);
	endpoint_open(&far, "mlx5_0");
	objects.qp.in = near.qp;
	objects.cq.in = ibv_cq_ex_to_cq(near.cq);
	CHECK(!mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ));
	CHECK(mappings_end - mappings >= 3);
	connect_both();
}

static void post_write(uint64_t offset, uint32_t length, bool signaled)
{
	struct {
		struct mlx5_wqe_ctrl_seg control;
		struct mlx5_wqe_raddr_seg remote;
		struct mlx5_wqe_data_seg data;
	} *wqe = (void *)((char *)qp.sq.buf + (size_t)(produced % qp.sq.wqe_cnt) * qp.sq.stride);
	uint64_t doorbell;

	mlx5dv_set_ctrl_seg(&wqe->control, produced++, MLX5_OPCODE_RDMA_WRITE, 0, near.qp->qp_num,
			    signaled ? MLX5_WQE_CTRL_CQ_UPDATE : 0, sizeof(*wqe) / 16, 0, 0);
	wqe->remote = (struct mlx5_wqe_raddr_seg){ .raddr = htobe64(far.card.address + offset),
						   .rkey = htobe32(far.card.rkey) };
	mlx5dv_set_data_seg(&wqe->data, length, near.sge.lkey, near.sge.addr);
	memcpy(&doorbell, wqe, sizeof(doorbell));
	__atomic_store_n(&qp.dbrec[MLX5_SND_DBR], htobe32(produced & 0xffff), __ATOMIC_RELEASE);
	__atomic_store_n((uint64_t *)qp.bf.reg, doorbell, __ATOMIC_RELEASE);
}

/* Waits for a CQE, and returns its syndrome, or 0 for a success. */
static int poll_syndrome(void)
{
	char *end = (char *)cq.buf + (size_t)(consumed % cq.cqe_cnt + 1) * cq.cqe_size;
	struct mlx5_err_cqe *cqe = (struct mlx5_err_cqe *)end - 1;
	uint8_t op_own;

	while ((op_own = __atomic_load_n(&cqe->op_own, __ATOMIC_ACQUIRE)) >> 4 ==
		       MLX5_CQE_INVALID ||
	       (op_own & MLX5_CQE_OWNER_MASK) != !!(consumed & cq.cqe_cnt))
		usleep(50);
	__atomic_store_n(cq.dbrec, htobe32(++consumed), __ATOMIC_RELEASE);
	return op_own >> 4 == MLX5_CQE_REQ ? 0 : cqe->syndrome;
}

static void write_well(int count)
{
	for (int left = count; left; left -= count) {
		count = left < QUEUE_DEPTH ? left : QUEUE_DEPTH;
		for (int i = 0; i < count; i++)
			post_write(i, 64, true);
		for (int i = 0; i < count; i++)
			CHECK(!poll_syndrome());
	}
}

/* The guilty write is unsignaled, and has sound ones before it and behind it. */
static void write_past_the_end(void)
{
	post_write(1, 10, false);
	post_write(2, 20, false);
	post_write(BUFFER_SIZE - 4, 100, false);
	post_write(3, 30, false);
	post_write(4, 40, true);
	CHECK(poll_syndrome() == MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR);
	for (int i = 0; i < 2; i++)
		CHECK(poll_syndrome() == MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
	EXPECT("remote_addr=%#" PRIx64, far.card.address + BUFFER_SIZE - 4);
	EXPECT("length=%d", 100);
	EXPECT("qp=%u", near.qp->qp_num);
	EXPECT("vendor_err=%#x", 0x88);
}

static void make_control_call(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS, .min_rnr_timer = 13 };

	CHECK(!ibv_modify_qp(near.qp, &attr, IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER));
}

static void close_both(void)
{
	endpoint_close(&near);
	endpoint_close(&far);
}

CASE(healthy)
{
	open_both();
	write_well(1000);
	freeze_rings();
	make_control_call();
	usleep(TWO_HEARTBEATS_US);
	check_frozen_rings();
	protect_rings(PROT_READ | PROT_WRITE);
	close_both();
}

/* Afterwards nothing is left of the error in either ring. */
static void reset_and_go_on(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RESET };

	CHECK(!ibv_modify_qp(near.qp, &attr, IBV_QP_STATE));
	CHECK(!ibv_modify_qp(far.qp, &attr, IBV_QP_STATE));
	produced = 0;
	connect_both();
	write_well(2 * (int)cq.cqe_cnt);
}

/* The argument says what follows the error: exit, abort, reset, destroy or wait. */
CASE(overrun)
{
	open_both();
	write_well(10);
	write_past_the_end();
	if (is(argument, "reset"))
		reset_and_go_on();
	else if (is(argument, "destroy"))
		close_both();
	else
		freeze_rings();
	if (is(argument, "abort"))
		abort();
	if (is(argument, "wait")) {
		await_note("seen", NULL, 0);
		check_frozen_rings();
		_exit(0);
	}
}

/* The CQ goes round 273 times, and the send queue's 16-bit counter wraps too. */
CASE(wrapped)
{
	open_both();
	write_well(70000);
	write_past_the_end();
	freeze_rings();
}

CASE(wide_cqes)
{
	near.cq_options =
		&(struct mlx5dv_cq_init_attr){ .comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
					       .cqe_size = 128 };
	open_both();
	CHECK(cq.cqe_size == 128);
	write_well(300);
	write_past_the_end();
	freeze_rings();
}

CASE(compressed_cqes)
{
	near.cq_options =
		&(struct mlx5dv_cq_init_attr){ .comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_COMPRESSED_CQE,
					       .cqe_comp_res_format = MLX5DV_CQE_RES_FORMAT_HASH };
	open_both();
	write_well(10);
	close_both();
}

/*
 * The rings are `unmapped` or `protected` while the QP lives, or `reused` for other data, each
 * byte of which would begin an error CQE.
 */
CASE(lost_rings)
{
	open_both();
	write_well(10);
	for (struct mapping *each = mappings; each < mappings_end; each++) {
		if (is(argument, "unmapped"))
			CHECK(!munmap(each->start, each->size));
		else if (is(argument, "reused"))
			memset(each->start, MLX5_CQE_REQ_ERR << 4, each->size);
		else
			CHECK(!mprotect(each->start, each->size, PROT_NONE));
	}
	usleep(TWO_HEARTBEATS_US);
	make_control_call();
}

/* With the argument `umr`, there is a key whose meaning a WQE can change unseen. */
CASE(unknown_rkey)
{
	struct mlx5dv_mkey_init_attr key = { .create_flags = MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT,
					     .max_entries = 4 };

	open_both();
	key.pd = far.pd;
	CHECK(!is(argument, "umr") || mlx5dv_create_mkey(&key));
	far.card.rkey = 0xdead00;
	post_write(0, 64, true);
	CHECK(poll_syndrome() == MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR);
	EXPECT("rkey=%#x", far.card.rkey);
}

/* For these two, the test has left the adapter no room for a QP. */
CASE(failed_command)
{
	__be32 in[68] = { htobe32(CREATE_QP << 16) }, out[4];

	CHECK(!mlx5dv_devx_obj_create(open_adapter("mlx5_0"), in, sizeof(in), out, sizeof(out)));
	printf("errno %d\n", errno);
	EXPECT("syndrome=%#x", be32toh(out[1]));
	exit(1);
}

CASE(failed_create_qp)
{
	struct ibv_context *context = open_adapter("mlx5_0");
	struct ibv_qp_init_attr_ex init = { .cap = { 1, 1, 1, 1, 0 },
					    .qp_type = IBV_QPT_RC,
					    .comp_mask = IBV_QP_INIT_ATTR_PD };

	CHECK(init.pd = ibv_alloc_pd(context));
	CHECK(init.send_cq = init.recv_cq = ibv_create_cq(context, 2, NULL, NULL, 0));
	CHECK(!mlx5dv_create_qp(context, &init, &(struct mlx5dv_qp_init_attr){ 0 }));
	printf("errno %d\n", errno);
	exit(1);
}

int main(int argc, char **argv)
{
	return run_case(argc, argv);
}
