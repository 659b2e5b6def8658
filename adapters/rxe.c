/* Soft-RoCE, the kernel's rdma_rxe driver. */
#include "adapters/families.h"

const struct rt_adapter rt_rxe = {
	.name = "Soft-RoCE",
	.flushes_refused_requests = true,
	.flushes_oversized_packets = true,
	.short_receive_is_qp_op_error = true,
	.retries_forever = true,
	.async_events_mean_errors = true,
	.zero_depth_blocks_reads = true,
	.serves_unlimited_reads = true,
	.checks_destination_gid = true,
	.ignores_qkey_top_bit = true,
	.costs_by_the_packet = true,
	.queues_in_kernel_memory = true,
	.max_inline_data = 512,
};
