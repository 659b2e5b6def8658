/* Amazon's Elastic Fabric Adapter. Its vendor codes are the device's own statuses. */
#include "adapters/families.h"

#define PEER_IS_GONE .of_sends = true, .no_answer = true

static const struct rt_vendor_code codes[] = {
	{ 1, .meaning = "flushed when the QP was destroyed" },
	{ 2, .meaning = "an internal error of the QP" },
	{ 3, .meaning = "an unsupported operation" },
	{ 4, .meaning = "a bad address handle", .of_sends = true },
	{ 5, .meaning = "a bad lkey, range or access" },
	{ 6, .meaning = "the message is too long" },
	{ 7, .meaning = "a bad rkey, range or access", .of_sends = true },
	{ 8, .meaning = "the peer reset the connection", PEER_IS_GONE },
	{ 9, .meaning = "the peer's QP is gone, or in the error state", PEER_IS_GONE },
	{ 10, .meaning = "the peer had no receive posted", .of_sends = true, .is_routine = true },
	{ 11, .meaning = "the peer's receive is too short", .of_sends = true },
	{ 12, .meaning = "an unexpected answer from the peer", .of_sends = true },
	{ 13, .meaning = "the peer answered before, and has stopped", PEER_IS_GONE },
	{ 14, .meaning = "the peer has no address handle for this side, which RDMA needs",
	  .of_sends = true },
	{ 15, .meaning = "the peer never answered; check the security group and the subnet",
	  PEER_IS_GONE },
	{ 18, .meaning = "the peer lacks a feature that the request needs", .of_sends = true },
	{ 0 },
};

const struct rt_adapter rt_efa = {
	.name = "EFA",
	.max_msg_sz_binds_only_sends = true,
	.firmware_has_limits = true,
	.has_own_retry_timer = true,
	.vendor_codes = codes,
};
