/*
 * The firmware's commands, as the Programmer's Reference Manual (PRM) lays them out. They are
 * big-endian bit fields, and each field here is "bit offset, width". The names are those of
 * mlx5_ifc.h, after the name of the structure.
 */
#pragma once
#include <stdint.h>

static inline uint64_t prm_get(const void *command, unsigned offset, unsigned bits)
{
	const uint8_t *bytes = command;
	uint64_t value = 0;

	for (unsigned i = offset; i < offset + bits; i++)
		value = value << 1 | (bytes[i / 8] >> (7 - i % 8) & 1);
	return value;
}

static inline void prm_set(void *command, unsigned offset, unsigned bits, uint64_t value)
{
	uint8_t *bytes = command;

	for (unsigned i = offset + bits; i-- > offset; value >>= 1)
		bytes[i / 8] = (bytes[i / 8] & ~(0x80 >> i % 8)) | (value & 1) << (7 - i % 8);
}

enum firmware_opcode {
	OP_QUERY_HCA_CAP = 0x100,
	OP_CREATE_MKEY = 0x200,
	OP_CREATE_CQ = 0x400,
	OP_CREATE_QP = 0x500,
	OP_RST2INIT_QP = 0x502,
	OP_INIT2RTR_QP = 0x503,
	OP_RTR2RTS_QP = 0x504,
	OP_2ERR_QP = 0x507,
	OP_2RST_QP = 0x50a,
	OP_QUERY_QP = 0x50b,
	OP_CREATE_DCT = 0x710,
	OP_QUERY_LAG = 0x842,
	OP_CREATE_RMP = 0x90c,
};

enum firmware_status {
	STAT_OK = 0x0,
	STAT_BAD_OP_ERR = 0x2,
	STAT_BAD_PARAM_ERR = 0x3,
	STAT_BAD_RES_ERR = 0x5,
	STAT_LIM_ERR = 0x8,
	STAT_NO_RES_ERR = 0xf,
	STAT_BAD_QP_STATE_ERR = 0x10,
	STAT_BAD_INP_LEN_ERR = 0x50,
};

enum firmware_event {
	EVENT_TYPE_COMP = 0x0,
	EVENT_TYPE_CQ_ERROR = 0x4,
	EVENT_TYPE_WQ_INVAL_REQ_ERROR = 0x10,
	EVENT_TYPE_WQ_ACCESS_ERROR = 0x11,
	EVENT_TYPE_SRQ_LAST_WQE = 0x13,
	EVENT_TYPE_SRQ_RQ_LIMIT = 0x14,
};

#define IN_OPCODE 0x0, 16
#define IN_OP_MOD 0x30, 16
#define OUT_STATUS 0x0, 8
#define OUT_SYNDROME 0x20, 32
#define OUT_NUMBER 0x48, 24 /* qpn, cqn, rmpn, dctn or mkey_index */

#define QPC 0xc0
#define QPC_STATE QPC + 0x0, 4
#define QPC_ST QPC + 0x8, 8
#define QPC_PD QPC + 0x28, 24
#define QPC_MTU QPC + 0x40, 3
#define QPC_LOG_RQ_SIZE QPC + 0x49, 4
#define QPC_LOG_RQ_STRIDE QPC + 0x4d, 3
#define QPC_NO_SQ QPC + 0x50, 1
#define QPC_LOG_SQ_SIZE QPC + 0x51, 4
#define QPC_USER_INDEX QPC + 0x88, 24
#define QPC_REMOTE_QPN QPC + 0xa8, 24
#define QPC_RETRY_COUNT QPC + 0x38d, 3
#define QPC_RNR_RETRY QPC + 0x390, 3
#define QPC_NEXT_SEND_PSN QPC + 0x3c8, 24
#define QPC_CQN_SND QPC + 0x3e8, 24
#define QPC_RRE QPC + 0x490, 1
#define QPC_RWE QPC + 0x491, 1
#define QPC_RAE QPC + 0x492, 1
#define QPC_MIN_RNR_NAK QPC + 0x4a3, 5
#define QPC_NEXT_RCV_PSN QPC + 0x4a8, 24
#define QPC_CQN_RCV QPC + 0x4e8, 24
#define QPC_DBR_ADDR QPC + 0x500, 64
#define QPC_Q_KEY QPC + 0x540, 32
#define QPC_RQ_TYPE QPC + 0x565, 3
#define QPC_SRQN_RMPN_XRQN QPC + 0x568, 24
#define QPC_DBR_UMEM_ID QPC + 0x720, 32
#define CREATE_QP_IN_WQ_UMEM_OFFSET 0x800, 64
#define CREATE_QP_IN_WQ_UMEM_ID 0x840, 32

#define ADS (QPC + 0xc0) /* the primary address path */
#define ADS_GRH ADS + 0x28, 1
#define ADS_RLID ADS + 0x30, 16
#define ADS_ACK_TIMEOUT ADS + 0x40, 5
#define ADS_SRC_ADDR_INDEX ADS + 0x48, 8
#define ADS_RGID_RIP_BYTE ((ADS + 0x80) / 8)
#define ADS_VHCA_PORT_NUM ADS + 0x128, 8

#define CQC 0x80
#define CQC_CQE_SZ CQC + 0x8, 3
#define CQC_OI CQC + 0xe, 1
#define CQC_DBR_UMEM_ID CQC + 0x20, 32
#define CQC_LOG_CQ_SIZE CQC + 0x63, 5
#define CQC_DBR_ADDR CQC + 0x1c0, 64
#define CREATE_CQ_IN_CQ_UMEM_OFFSET 0x280, 64
#define CREATE_CQ_IN_CQ_UMEM_ID 0x2c0, 32

#define WQ 0x280 /* in CREATE_RMP */
#define WQ_WQ_TYPE WQ + 0x0, 4
#define WQ_PD WQ + 0x48, 24
#define WQ_DBR_ADDR WQ + 0x80, 64
#define WQ_LOG_WQ_STRIDE WQ + 0x10c, 4
#define WQ_LOG_WQ_SZ WQ + 0x11b, 5
#define WQ_DBR_UMEM_ID WQ + 0x140, 32
#define WQ_WQ_UMEM_ID WQ + 0x160, 32

#define DCTC 0x80
#define DCTC_USER_INDEX DCTC + 0x28, 24
#define DCTC_CQN DCTC + 0x48, 24
#define DCTC_RRE DCTC + 0x6c, 1
#define DCTC_RWE DCTC + 0x6d, 1
#define DCTC_RAE DCTC + 0x6e, 1
#define DCTC_MIN_RNR_NAK DCTC + 0x93, 5
#define DCTC_SRQN_XRQN DCTC + 0xa8, 24
#define DCTC_PD DCTC + 0xc8, 24
#define DCTC_DC_ACCESS_KEY DCTC + 0x100, 64

#define MKC 0x80
#define MKC_FREE MKC + 0x1, 1
#define MKC_ACCESS_MODE_4_2 MKC + 0x3, 3
#define MKC_A MKC + 0x11, 1
#define MKC_RW MKC + 0x12, 1
#define MKC_RR MKC + 0x13, 1
#define MKC_LW MKC + 0x14, 1
#define MKC_ACCESS_MODE_1_0 MKC + 0x16, 2
#define MKC_MKEY_7_0 MKC + 0x38, 8
#define MKC_PD MKC + 0x68, 24
#define MKC_START_ADDR MKC + 0x80, 64
#define MKC_LEN MKC + 0xc0, 64
#define MKC_LOG_PAGE_SIZE MKC + 0x1da, 6
#define CREATE_MKEY_IN_TRANSLATIONS_OCTWORD_ACTUAL_SIZE 0x300, 32

#define KLM(i) (0x880 + 0x80 * (i)) /* the entries of CREATE_MKEY */
#define KLM_MKEY(i) KLM(i) + 0x20, 32
#define KLM_ADDRESS(i) KLM(i) + 0x40, 64
