/* Programs that use SRD on the stand-in EFA. */
#include <infiniband/efadv.h>
#include <signal.h>

#include "tests/host/rig.h"
#include "tests/standin/standin.h"

#define QKEY 0x1234

struct peer {
	struct ibv_ah *ah;
	uint32_t qpn;
};

static void create_srd_qp(struct rig *rig, uint32_t depth)
{
	struct efadv_qp_init_attr srd = { .driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD };

	rig_prepare(rig, depth);
	rig->init.qp_type = IBV_QPT_DRIVER;
	rig->init.send_ops_flags |= IBV_QP_EX_WITH_SEND;
	rig->qp = efadv_create_qp_ex(rig->context, &rig->init, &srd, sizeof(srd));
}

static void open_srd(struct rig *rig)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .port_num = 1, .qkey = QKEY, .rnr_retry = 3
	};

	create_srd_qp(rig, 16);
	MUST(rig->qp);
	MUST(!ibv_modify_qp(rig->qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
	attr.qp_state = IBV_QPS_RTR;
	MUST(!ibv_modify_qp(rig->qp, &attr, IBV_QP_STATE));
	attr.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(rig->qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_RNR_RETRY));
}

/* The GID is fe80::HOST. */
static struct peer peer_at(struct rig *rig, uint8_t host, uint32_t qpn)
{
	struct ibv_ah_attr attr = { .grh.dgid.raw = { 0xfe, 0x80, [15] = host },
				    .is_global = 1,
				    .port_num = 1 };

	return (struct peer){ ibv_create_ah(rig->pd, &attr), qpn };
}

static void post(struct rig *rig, enum ibv_wr_opcode opcode, struct peer peer,
		 enum standin_efa_status outcome)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(rig->qp);
	struct ibv_wc wc;

	standin_efa_status = outcome;
	ibv_wr_start(qp);
	qp->wr_id++;
	qp->wr_flags = IBV_SEND_SIGNALED;
	if (opcode == IBV_WR_SEND)
		ibv_wr_send(qp);
	else
		ibv_wr_rdma_write(qp, 0x77, 0x7000);
	ibv_wr_set_sge(qp, rig->sge.lkey, rig->sge.addr, 64);
	ibv_wr_set_ud_addr(qp, peer.ah, peer.qpn, QKEY);
	MUST(!ibv_wr_complete(qp));
	MUST(ibv_poll_cq(rig->cq, 1, &wc) == 1 && wc.vendor_err == outcome);
}

/* Two of the three peers share a host. The last is reached only by RDMA. */
CASE(three_peers)
{
	struct peer first, second, third;

	open_srd(rig);
	first = second = peer_at(rig, 2, 0x21);
	second.qpn = 0x22;
	third = peer_at(rig, 3, 0x31);
	for (int i = 0; i < 10; i++) {
		post(rig, IBV_WR_SEND, first, EFA_OK);
		post(rig, IBV_WR_SEND, second, EFA_OK);
		post(rig, IBV_WR_RDMA_WRITE, third, EFA_OK);
	}
}

/* As libfabric does, it sends again when the peer had no receive posted. */
CASE(rnr)
{
	struct peer peer;

	open_srd(rig);
	peer = peer_at(rig, 2, 0x21);
	for (int i = 0; i < 10; i++) {
		post(rig, IBV_WR_SEND, peer, EFA_RNR);
		post(rig, IBV_WR_SEND, peer, EFA_OK);
	}
}

CASE(peer_qp_gone)
{
	open_srd(rig);
	post(rig, IBV_WR_SEND, peer_at(rig, 2, 0x21), EFA_OK);
	post(rig, IBV_WR_RDMA_WRITE, peer_at(rig, 3, 0x31), EFA_BAD_DEST_QPN);
	exit(1);
}

/* `victim | killer`: the first runs on host 2, and is killed while the second talks to it. */
CASE(victim)
{
	open_srd(rig);
	printf("%d\n%u\n", getpid(), rig->qp->qp_num);
	pause();
}

static long read_number(void)
{
	char line[32];

	MUST(fgets(line, sizeof(line), stdin));
	return strtol(line, NULL, 10);
}

CASE(killer)
{
	pid_t victim = (pid_t)read_number();
	struct peer peer;

	open_srd(rig);
	peer = peer_at(rig, 2, read_number());
	post(rig, IBV_WR_SEND, peer, EFA_OK);
	printf("%d\n", victim);
	MUST(victim > 0 && !kill(victim, SIGKILL) && getchar() == EOF);
	post(rig, IBV_WR_SEND, peer, EFA_UNRESPONSIVE_REMOTE);
	exit(1);
}

/* The argument names the call, which asks for too deep a queue. */
CASE(refused)
{
	if (!strcmp(argument, "efadv_create_qp_ex")) {
		create_srd_qp(rig, 8192);
	} else {
		rig_prepare(rig, 8192);
		rig->init.qp_type = IBV_QPT_DRIVER;
		rig->qp = efadv_create_driver_qp(rig->pd, (struct ibv_qp_init_attr *)&rig->init,
						 EFADV_QP_DRIVER_TYPE_SRD);
	}
	MUST(!rig->qp && errno == EINVAL);
	exit(1);
}
