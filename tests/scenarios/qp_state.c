/* State changes that are refused, and the paths that they name. */
#include "alone.h"

static void reach_init(struct end *end)
{
	create_qp(end);
	aim_at(end, end->self, end->qp->qp_num);
	MUST(!move_to(end, IBV_QPS_INIT, init_mask));
}

static void try_rtr(struct end *end, int mask)
{
	MUST(!move_to(end, IBV_QPS_RTR, mask) == end->fixed);
}

SCENARIO(state_skipped, RXE, ALONE)
{
	reach_init(end);
	MUST(!end->fixed || !move_to(end, IBV_QPS_RTR, rtr_mask));
	MUST(!move_to(end, IBV_QPS_RTS, rts_mask) == end->fixed);
	EXPECT_ERROR("qp.bad-transition");
	expect("value", "cur_qp_state=IBV_QPS_INIT");
	expect("value", "qp_state=IBV_QPS_RTS");
	expect("both", "move it to IBV_QPS_RTR first");
}

SCENARIO(mask_bit_missing, RXE, ALONE)
{
	reach_init(end);
	try_rtr(end, end->fixed ? rtr_mask : rtr_mask & ~IBV_QP_MIN_RNR_TIMER);
	EXPECT_ERROR("qp.attr-mask");
	expect("value", "missing_mask=%d", IBV_QP_MIN_RNR_TIMER);
}

SCENARIO(mask_bit_extra, RXE, ALONE)
{
	end->init.qp_type = IBV_QPT_UC;
	reach_init(end);
	try_rtr(end,
		rtr_mask & ~IBV_QP_MIN_RNR_TIMER & ~(end->fixed ? IBV_QP_MAX_DEST_RD_ATOMIC : 0));
	EXPECT_ERROR("qp.attr-mask");
	expect("value", "missing_mask=0");
	expect("value", "extra_mask=%d", IBV_QP_MAX_DEST_RD_ATOMIC);
	expect("value", "qp_type=IBV_QPT_UC");
}

SCENARIO(port_zero, RXE, ALONE)
{
	create_qp(end);
	end->attr.port_num = end->fixed;
	MUST(!move_to(end, IBV_QPS_INIT, init_mask) == end->fixed);
	EXPECT_ERROR("qp.attr-out-of-range");
	expect("value", "port_num=0");
	expect("value", "minimum=1");
	expect("value", "limit=1");
}

SCENARIO(read_depth_too_large, RXE, ALONE)
{
	reach_init(end);
	MUST(!move_to(end, IBV_QPS_RTR, rtr_mask));
	end->attr.max_rd_atomic = end->fixed ? 128 : 200;
	MUST(!move_to(end, IBV_QPS_RTS, rts_mask) == end->fixed);
	EXPECT_ERROR("qp.attr-out-of-range");
	expect("value", "max_rd_atomic=200");
	expect("value", "minimum=0");
	expect("value", "limit=128");
}

SCENARIO(no_global_route, RXE, ALONE)
{
	reach_init(end);
	end->attr.ah_attr.is_global = end->fixed;
	try_rtr(end, rtr_mask);
	EXPECT_ERROR("qp.grh-required");
	expect("value", "is_global=0");
	expect("value", "usable_gid_index=1");
	expect("value", "usable_gid=%s", end->self);
}

SCENARIO(gid_slot_empty, RXE, ALONE)
{
	setenv("NCCL_IB_GID_INDEX", "7", 1);
	reach_init(end);
	end->attr.ah_attr.grh.sgid_index = end->fixed ? 1 : 7;
	try_rtr(end, rtr_mask);
	EXPECT_ERROR("qp.gid-index");
	expect("value", "sgid_index=7");
	expect("value", "device=rxe0");
	expect("value", "port=1");
	expect("both", "set NCCL_IB_GID_INDEX=1");
}

SCENARIO(gid_of_other_family, RXE, ALONE)
{
	reach_init(end);
	end->attr.ah_attr.grh.sgid_index = end->fixed;
	NOT_MADE(end, ibv_create_ah(end->pd, &end->attr.ah_attr));
	EXPECT_ERROR("qp.gid-index");
	expect("value", "sgid=fe80:*");
	expect("value", "peer.address=%s", end->self);
	expect("both", "set grh.sgid_index to 1");
}

SCENARIO(gid_peer_absent, RXE, ALONE)
{
	reach_init(end);
	if (!end->fixed)
		aim_at(end, "198.51.100.77", end->qp->qp_num);
	try_rtr(end, rtr_mask);
	EXPECT_ERROR("qp.peer-unresolved");
	expect("value", "peer.address=198.51.100.77");
	expect("value", "netdev=eth0");
}

/* The main table would send by another rail, but a QP sends by the interface of its GID. */
SCENARIO(peer_unresolved_on_one_of_two_rails, RXE, ALONE, EXCLUSIVE)
{
	shell("ip link add rail1 up type dummy && ip route add 198.51.100.79 dev rail1");
	open_device(end);
	create_qp(end);
	aim_at(end, end->fixed ? end->self : "198.51.100.79", end->qp->qp_num);
	MUST(!move_to(end, IBV_QPS_INIT, init_mask));
	MUST(!move_to(end, IBV_QPS_RTR, rtr_mask) == end->fixed);
	shell("ip link delete rail1");
	EXPECT_ERROR("qp.peer-unresolved");
	expect("value", "route_netdev=eth0");
	give_up_unless_fixed(end);
}
