/* The pages of QUERY_HCA_CAP. What is not listed is 0, which means "not supported". */
#include "tests/mlx5/device/kernel.h"
#include "tests/mlx5/device/prm.h"

enum {
	PAGE_GENERAL = 0,
	PAGE_ATOMIC = 3
};

#define CMD_HCA_CAP_PORT_TYPE 0x1b6, 2
#define CMD_HCA_CAP_ROCE 0x21d, 1

static const struct {
	unsigned page, offset, bits, value;
} fields[] = {
	{ PAGE_GENERAL, 0x80, 8, 15 },	/* log_max_srq_sz */
	{ PAGE_GENERAL, 0x88, 8, 15 },	/* log_max_qp_sz */
	{ PAGE_GENERAL, 0x9b, 5, 17 },	/* log_max_qp */
	{ PAGE_GENERAL, 0xc8, 8, 22 },	/* log_max_cq_sz */
	{ PAGE_GENERAL, 0x108, 1, 1 },	/* fixed_buffer_size: KSM keys */
	{ PAGE_GENERAL, 0x11a, 6, 16 }, /* log_max_klm_list_size */
	{ PAGE_GENERAL, 0x12a, 6, 4 },	/* log_max_ra_req_dc */
	{ PAGE_GENERAL, 0x13a, 6, 4 },	/* log_max_ra_res_dc */
	{ PAGE_GENERAL, 0x14a, 6, 4 },	/* log_max_ra_req_qp */
	{ PAGE_GENERAL, 0x15a, 6, 4 },	/* log_max_ra_res_qp */
	{ PAGE_GENERAL, 0x1b8, 8, 1 },	/* num_ports */
	{ PAGE_GENERAL, 0x1c3, 5, 30 }, /* log_max_msg: UCX accepts no other value */
	{ PAGE_GENERAL, 0x1fc, 4, 1 },	/* cqe_version */
	{ PAGE_GENERAL, 0x200, 1, 1 },	/* compact_address_vector */
	{ PAGE_GENERAL, 0x21a, 1, 1 },	/* dct */
	{ PAGE_GENERAL, 0x21e, 1, 1 },	/* atomic */
	{ PAGE_GENERAL, 0x220, 1, 1 },	/* cq_oi */
	{ PAGE_GENERAL, 0x260, 1, 1 },	/* bf */
	{ PAGE_GENERAL, 0x26b, 5, 9 },	/* log_bf_reg_size */
	{ PAGE_GENERAL, 0x383, 5, 23 }, /* log_max_rmp */
	{ PAGE_ATOMIC, 0x40, 2, 1 },	/* atomic_req_8B_endianness_mode: the host's */
	{ PAGE_ATOMIC, 0x90, 16, 0xf }, /* atomic_operations: all four */
	{ PAGE_ATOMIC, 0xb0, 16, 0xc }, /* atomic_size_qp: 4 and 8 bytes */
	{ PAGE_ATOMIC, 0xd0, 16, 0xc }, /* atomic_size_dc */
};

void query_capabilities(const struct adapter *adapter, unsigned page, void *capabilities)
{
	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
		if (fields[i].page == page)
			prm_set(capabilities, fields[i].offset, fields[i].bits, fields[i].value);
	if (page == PAGE_GENERAL) {
		prm_set(capabilities, CMD_HCA_CAP_PORT_TYPE, adapter->roce);
		prm_set(capabilities, CMD_HCA_CAP_ROCE, adapter->roce);
	}
}
