/*
 * bench_rank QPS [overrun|waiting|absent]: one rank of a job, whose recording bench_job copies to
 * every rank. QP k names QP k^1 of its peer, and has k + 1 where the peer's LID belongs.
 */
#include "bench.h"

#define DEPTH 64
#define FAILING_QP 7
#define WATCHDOG_SECONDS 5

static void connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer, int number)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = 1,
				    .qp_access_flags = RIG_ACCESS,
				    .path_mtu = IBV_MTU_4096,
				    .dest_qp_num = peer->qp_num,
				    .rq_psn = peer->qp_num * 1000,
				    .sq_psn = qp->qp_num * 1000,
				    .ah_attr = { .dlid = number + 1, .port_num = 1 },
				    .max_rd_atomic = 1,
				    .max_dest_rd_atomic = 1,
				    .timeout = 14,
				    .retry_cnt = 7,
				    .rnr_retry = 7 };

	MUST(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	MUST(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				    IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				    IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				    IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

/* Has a receive on each QP, and polls for them or sleeps, until a watchdog aborts it. */
static void hang(struct rig *rig, struct ibv_qp **qps, int count, bool polls)
{
	struct ibv_recv_wr receive = { 0 }, *bad;
	time_t deadline = time(NULL) + WATCHDOG_SECONDS;
	struct ibv_wc wc;

	for (int k = 0; k < count; k++)
		MUST(!ibv_post_recv(qps[k], &receive, &bad));
	while (time(NULL) <= deadline)
		if (polls)
			MUST(!ibv_poll_cq(rig->cq, 1, &wc));
		else
			sleep(1);
	abort();
}

int main(int argc, char **argv)
{
	int count = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;
	static struct ibv_qp *qps[MANY_QPS];
	struct rig rig = { 0 };

	MUST(count > FAILING_QP && count <= MANY_QPS && count % 2 == 0);
	rig_prepare(&rig, DEPTH);
	for (int k = 0; k < count; k++)
		qps[k] = ibv_create_qp_ex(rig.context, &rig.init);
	for (int k = 0; k < count; k++)
		connect_qp(qps[k], qps[k ^ 1], k);
	for (int k = 0; k < count; k++) {
		rig.qp = qps[k];
		MUST(rig_write(&rig) == IBV_WC_SUCCESS);
	}
	if (argc > 2 && strcmp(argv[2], "overrun") != 0)
		hang(&rig, qps, count, !strcmp(argv[2], "waiting"));
	if (argc > 2) {
		rig.qp = qps[FAILING_QP];
		rig_overrun(&rig);
		return 0;
	}
	for (int k = 0; k < count; k++)
		MUST(!ibv_destroy_qp(qps[k]));
	MUST(!ibv_dereg_mr(rig.mr) && !ibv_destroy_cq(rig.cq) && !ibv_dealloc_pd(rig.pd));
	return ibv_close_device(rig.context);
}
