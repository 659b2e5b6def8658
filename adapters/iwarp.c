/* iWARP devices. */
#include "adapters/families.h"

/* What follows from the iWARP protocols, whoever made the device. */
#define IWARP_BEHAVIOUR                                                            \
	.runs_over_tcp = true, .cm_moves_qps = true, .completes_before_ack = true, \
	.errors_end_connection = true

/* Hardware, such as cxgb4 and irdma. Nothing is assumed beyond what the protocols say. */
const struct rt_adapter rt_iwarp = { .name = "iWARP", IWARP_BEHAVIOUR };

/* The kernel's siw driver. */
const struct rt_adapter rt_siw = {
	.name = "soft iWARP",
	IWARP_BEHAVIOUR,
	.reports_negotiated_depths = true,
	.reject_resets_connection = true,
	.queues_in_kernel_memory = true,
	.refuses_empty_queues = true,
	.lacks_atomics_and_immediate = true,
	.max_inline_data = 80,
};
