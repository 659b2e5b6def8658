/* Commands are big-endian bit fields. Their offsets, in bits, and names are those of mlx5_ifc.h. */
#include "adapters/mlx5_commands.h"

#include <arpa/inet.h>

/* Each reads a field, by its offset and width, of one of the structures in a command. */
#define QPC(offset, bits) field(in, 0xc0 + (offset), bits)
#define PATH(offset, bits) QPC(0xc0 + (offset), bits)
#define CONTEXT(offset, bits) field(in, 0x80 + (offset), bits) /* a CQ's, a DCT's or a key's */
#define WQ(offset, bits) field(in, 0x280 + (offset), bits)
#define KEY_ENTRY(index, offset, bits) field(in, 0x880 + 0x80 * (index) + (offset), bits)

enum {
	SERVICE_RC,
	SERVICE_UC,
	SERVICE_UD,
	SERVICE_DCI = 5
};
enum {
	RQ_OWN,
	RQ_SHARED
};
enum {
	KEY_KLM = 2,
	KEY_KSM
};

static uint64_t field(struct rt_mailbox box, size_t offset, unsigned int bits)
{
	const uint8_t *bytes = box.bytes;
	uint64_t value = 0;

	if (!bytes || offset + bits > box.size * 8)
		return 0;
	for (size_t bit = offset; bit < offset + bits; bit++)
		value = value << 1 | (bytes[bit / 8] >> (7 - bit % 8) & 1);
	return value;
}

enum rt_devx_command rt_devx_command_of(struct rt_mailbox in)
{
	return field(in, 0, 16);
}

uint32_t rt_devx_number_of(struct rt_mailbox out)
{
	return field(out, 0x48, 24);
}

struct rt_ev_firmware_status rt_devx_status_of(struct rt_mailbox in, struct rt_mailbox out,
					       int error)
{
	/* With any other errno, the kernel has not written the reply. */
	if (error != EREMOTEIO)
		out.size = 0;
	return (struct rt_ev_firmware_status){ rt_devx_command_of(in), (int32_t)field(out, 0, 8),
					       field(out, 0x20, 32) };
}

static struct rt_devx_qp read_dct(struct rt_mailbox in)
{
	return (struct rt_devx_qp){ .made.qp_type = IBV_QPT_DRIVER,
				    .transport = RT_TRANSPORT_DCT,
				    .known = true,
				    .recv_cqn = CONTEXT(0x48, 24),
				    .srqn = CONTEXT(0xa8, 24),
				    .has_srq = true,
				    .pdn = CONTEXT(0xc8, 24) };
}

struct rt_devx_qp rt_devx_read_qp(struct rt_mailbox in)
{
	static const enum ibv_qp_type types[] = {
		[SERVICE_RC] = IBV_QPT_RC, [SERVICE_UC] = IBV_QPT_UC, [SERVICE_UD] = IBV_QPT_UD
	};
	uint32_t service = QPC(0x8, 8), rq_type = QPC(0x565, 3);
	uint32_t receives = rq_type == RQ_OWN ? 1U << QPC(0x49, 4) : 0;
	uint32_t receive_size = 16U << QPC(0x4d, 3);

	if (rt_devx_command_of(in) == RT_DEVX_CREATE_DCT)
		return read_dct(in);
	return (struct rt_devx_qp){
		/* The firmware is told of blocks, not of requests, so these are the most that fit.
		 */
		.made = { .qp_type = service < RT_COUNT(types) ? types[service] : IBV_QPT_DRIVER,
			  .max_send_wr = QPC(0x50, 1) ? 0 : 1U << QPC(0x51, 4),
			  .max_recv_wr = receives,
			  .max_recv_sge = receives ? receive_size / 16 : 0 },
		.transport = service == SERVICE_DCI ? RT_TRANSPORT_DCI : RT_TRANSPORT_STANDARD,
		.known = service < RT_COUNT(types) || service == SERVICE_DCI,
		.pdn = QPC(0x28, 24),
		.send_cqn = QPC(0x3e8, 24),
		.recv_cqn = QPC(0x4e8, 24),
		.srqn = QPC(0x568, 24),
		.has_srq = rq_type == RQ_SHARED,
		/* The receive queue comes first in the buffer. */
		.send_queue = { field(in, 0x840, 32),
				field(in, 0x800, 64) + receives * receive_size },
		.doorbell = { QPC(0x720, 32), QPC(0x500, 64) },
	};
}

/* The three bits are rre, rwe and rae. */
static uint32_t remote_access(uint64_t bits)
{
	return (bits & 4 ? IBV_ACCESS_REMOTE_READ : 0) | (bits & 2 ? IBV_ACCESS_REMOTE_WRITE : 0) |
	       (bits & 1 ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

static void read_peer(struct rt_mailbox in, bool roce, struct rt_ev_modify_qp *move)
{
	uint8_t gid[sizeof(union ibv_gid)];

	move->attr_mask |= IBV_QP_AV | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_PATH_MTU;
	move->dest_qp_num = QPC(0xa8, 24);
	move->rq_psn = QPC(0x4a8, 24);
	move->path_mtu = (int32_t)QPC(0x40, 3);
	move->dlid = roce ? 0 : PATH(0x30, 16);
	move->sl = PATH(0x124, 4);
	move->ah_port_num = PATH(0x128, 8);
	move->is_global = roce || PATH(0x28, 1);
	if (!move->is_global)
		return;
	move->sgid_index = PATH(0x48, 8);
	move->hop_limit = PATH(0x58, 8);
	move->traffic_class = PATH(0x64, 8);
	for (size_t i = 0; i < sizeof(gid); i++)
		gid[i] = PATH(0x80 + 8 * i, 8);
	inet_ntop(AF_INET6, gid, move->dgid.text, sizeof(move->dgid.text));
}

struct rt_ev_modify_qp rt_devx_read_move(struct rt_mailbox in, enum ibv_qp_type type, bool roce)
{
	struct rt_ev_modify_qp move = { .attr_mask = IBV_QP_STATE };
	bool reliable = type == IBV_QPT_RC || type == IBV_QPT_DRIVER;

	switch (rt_devx_command_of(in)) {
	case RT_DEVX_RST2INIT_QP:
		move.qp_state = IBV_QPS_INIT;
		move.attr_mask |= IBV_QP_PORT | IBV_QP_PKEY_INDEX |
				  (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
		move.port_num = PATH(0x128, 8);
		move.pkey_index = PATH(0x10, 16);
		move.qkey = type == IBV_QPT_UD ? QPC(0x540, 32) : 0;
		move.qp_access_flags = remote_access(QPC(0x490, 3));
		break;
	case RT_DEVX_INIT2RTR_QP:
		move.qp_state = IBV_QPS_RTR;
		if (type == IBV_QPT_RC || type == IBV_QPT_UC)
			read_peer(in, roce, &move);
		if (type != IBV_QPT_RC)
			break;
		move.qp_access_flags = remote_access(QPC(0x490, 3));
		move.attr_mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER |
				  (move.qp_access_flags ? IBV_QP_ACCESS_FLAGS : 0);
		move.max_dest_rd_atomic = 1U << QPC(0x488, 3);
		move.min_rnr_timer = QPC(0x4a3, 5);
		break;
	case RT_DEVX_RTR2RTS_QP:
		move.qp_state = IBV_QPS_RTS;
		move.attr_mask |= IBV_QP_SQ_PSN;
		move.sq_psn = QPC(0x3c8, 24);
		if (!reliable)
			break;
		move.attr_mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				  IBV_QP_MAX_QP_RD_ATOMIC;
		move.timeout = PATH(0x40, 5);
		move.retry_cnt = QPC(0x38d, 3);
		move.rnr_retry = QPC(0x390, 3);
		move.max_rd_atomic = 1U << QPC(0x388, 3);
		break;
	case RT_DEVX_CREATE_DCT: /* a DCT is ready to receive once it is made */
		move.qp_state = IBV_QPS_RTR;
		move.attr_mask |= IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS |
				  IBV_QP_MIN_RNR_TIMER | IBV_QP_PATH_MTU;
		move.qp_access_flags = remote_access(CONTEXT(0x6c, 3));
		move.min_rnr_timer = CONTEXT(0x93, 5);
		move.path_mtu = (int32_t)CONTEXT(0x145, 3);
		move.port_num = CONTEXT(0x148, 8);
		move.pkey_index = CONTEXT(0x150, 16);
		break;
	case RT_DEVX_2ERR_QP:
		move.qp_state = IBV_QPS_ERR;
		break;
	case RT_DEVX_2RST_QP:
		move.qp_state = IBV_QPS_RESET;
		break;
	default:
		move.attr_mask = 0;
	}
	return move;
}

struct rt_devx_cq rt_devx_read_cq(struct rt_mailbox in)
{
	return (struct rt_devx_cq){ .entries = 1U << CONTEXT(0x63, 5),
				    .entry_size = CONTEXT(0x8, 3) ? 128 : 64,
				    .known = !CONTEXT(0xb, 1) &&
					     !CONTEXT(0x11, 1), /* cc, cqe_comp_en */
				    .ring = { field(in, 0x2c0, 32), field(in, 0x280, 64) } };
}

struct rt_ev_create_srq rt_devx_read_srq(struct rt_mailbox in, uint32_t *pdn)
{
	uint32_t segments = (1U << WQ(0x10c, 4)) / 16;

	*pdn = WQ(0x48, 24);
	/* Each entry begins with a segment that links it to the next. */
	return (struct rt_ev_create_srq){ .max_wr = 1U << WQ(0x11b, 5),
					  .max_sge = segments > 1 ? segments - 1 : 1 };
}

/* An indirect key is a list of pieces of other keys. UCX's atomic keys have one, cut in even parts.
 */
static struct rt_ev_key_entry read_shift(struct rt_mailbox in, uint32_t mode)
{
	struct rt_ev_key_entry inner = { .key = KEY_ENTRY(0, 0x20, 32),
					 .addr = KEY_ENTRY(0, 0x40, 64) };
	uint64_t entries = mode == KEY_KLM || mode == KEY_KSM ? field(in, 0x300, 32) : 0;

	for (uint64_t i = 0; i < entries && inner.length < CONTEXT(0xc0, 64); i++) {
		if (!inner.key || KEY_ENTRY(i, 0x20, 32) != inner.key ||
		    KEY_ENTRY(i, 0x40, 64) != inner.addr + inner.length)
			return (struct rt_ev_key_entry){ 0 };
		inner.length += mode == KEY_KSM ? 1ULL << CONTEXT(0x1da, 6) : KEY_ENTRY(i, 0, 32);
	}
	if (inner.length > CONTEXT(0xc0, 64))
		inner.length = CONTEXT(0xc0, 64);
	return inner;
}

struct rt_devx_key rt_devx_read_key(struct rt_mailbox in)
{
	uint32_t access = (CONTEXT(0x11, 1) ? IBV_ACCESS_REMOTE_ATOMIC : 0) |
			  (CONTEXT(0x12, 1) ? IBV_ACCESS_REMOTE_WRITE : 0) |
			  (CONTEXT(0x13, 1) ? IBV_ACCESS_REMOTE_READ : 0) |
			  (CONTEXT(0x14, 1) ? IBV_ACCESS_LOCAL_WRITE : 0);

	return (struct rt_devx_key){
		.region = { .iova = CONTEXT(0x80, 64),
			    .length = CONTEXT(0x60, 1) ? UINT64_MAX
						       : CONTEXT(0xc0, 64), /* length64 */
			    .access = access,
			    .kind = RT_MR_INDIRECT,
			    .lkey = CONTEXT(0x38, 8) },
		.pdn = CONTEXT(0x68, 24),
		.configured_later = CONTEXT(0x1, 1), /* free */
		.inner = read_shift(in, CONTEXT(0x3, 3) << 2 | CONTEXT(0x16, 2)),
	};
}
