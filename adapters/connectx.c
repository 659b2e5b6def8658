/* NVIDIA's ConnectX and BlueField adapters, which the mlx4 and mlx5 drivers serve. */
#include "adapters/families.h"

/*
 * The maker publishes no table. Only 0x93 is named in rdma-core; the others are what users' logs
 * show beside each status. So they are hints, and no rule rests on them.
 */
static const struct rt_vendor_code codes[] = {
	{ 0x51, .meaning = "usually a local protection fault; with GPU memory, often PCIe ACS" },
	{ 0x61, .meaning = "usually a malformed work request" },
	{ 0x81, .meaning = "usually the transport timer running out" },
	{ 0x88, .meaning = "usually an access that the peer refused" },
	{ 0x89, .meaning = "usually a fault in the peer's adapter; seen with GPUDirect" },
	{ 0x8a, .meaning = "usually a request that the peer found invalid" },
	{ 0x93, .meaning = "a page fault in an on-demand paging region" },
	{ 0xf9, .meaning = "usually a flush that follows another error" },
	{ 0 },
};

const struct rt_adapter rt_connectx = {
	.name = "ConnectX",
	.firmware_has_limits = true,
	.longest_floor_ms = 540, /* 268 ms, and a try lasts up to twice that */
	.vendor_codes = codes,
};
