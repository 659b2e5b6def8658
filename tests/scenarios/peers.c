/* Peers that are dead, gone or not there yet. */
#include <signal.h>

#include "two_hosts.h"

/* The side channel can close a moment before the dead process's QP does. */
static void write_to_the_dead(struct end *end, struct remote target)
{
	enum ibv_wc_status status;

	outlive_peer(end);
	while ((status = perform(end, IBV_WR_RDMA_WRITE, 64, target)) == IBV_WC_SUCCESS)
		;
	MUST(status == IBV_WC_RETRY_EXC_ERR);
	expect("finding", "error confirmed peer.exited");
	expect("report", "IBV_WC_RETRY_EXC_ERR");
}

SCENARIO(peer_killed, RXE, SIGNALED, CLOCKS)
{
	limit_retries(end, PATIENT_TIMEOUT);
	connect_verbs(end);
	struct remote target = try_out(end, IBV_WR_RDMA_WRITE, 64);

	if (end->fixed)
		return;
	if (end->client) {
		write_to_the_dead(end, target);
		return;
	}
	expect("report", "pid %d on host b was killed by SIGKILL", getpid());
	expect("report", "last call outside the data path was ibv_alloc_pd");
	expect("report", "QP 0x%x had posted 0 requests", end->qp->qp_num);
	MUST(HERE(ibv_alloc_pd(end->context)));
	raise(SIGKILL);
}

SCENARIO(peer_leaves_early, RXE)
{
	limit_retries(end, PATIENT_TIMEOUT);
	connect_verbs(end);
	struct remote target = share(end, end->mr);

	if (end->fixed) {
		write_unanswered(end, target, "");
	} else if (end->client) {
		write_to_the_dead(end, target);
	} else {
		expect("report", "pid %d on host b exited with status 0", getpid());
		MUST(!ibv_destroy_qp(end->qp));
		exit(0);
	}
}

/* On rxe the reader spins in silence. On siw the connection ends. */
SCENARIO(peer_crashes_mid_stream, BOTH, SIGNALED)
{
	connect_cm(end);
	struct remote target = try_out(end, IBV_WR_RDMA_READ, 64);

	if (end->fixed)
		return;
	if (!end->client) {
		expect("report", "pid %d on host b was killed by SIGSEGV", getpid());
		raise(SIGSEGV);
	}
	read_until_stuck(end, target);
	expect("finding", "error confirmed peer.exited");
}

SCENARIO(peer_qp_destroyed, RXE)
{
	limit_retries(end, PATIENT_TIMEOUT);
	connect_verbs(end);
	struct remote target = try_out(end, IBV_WR_RDMA_WRITE, 64);

	if (!end->client && !end->fixed) {
		expect("report", "had already destroyed its QP, 0x%x", end->qp->qp_num);
		MUST(!HERE(ibv_destroy_qp(end->qp)));
		end->qp = NULL;
	}
	meet(end);
	write_unanswered(end, target, "error confirmed peer.qp-destroyed");
}

SCENARIO(peer_qp_in_error, RXE)
{
	limit_retries(end, PATIENT_TIMEOUT);
	connect_verbs(end);
	struct remote target = try_out(end, IBV_WR_RDMA_WRITE, 64);

	if (!end->client && !end->fixed) {
		expect("report",
		       "QP 0x%x of pid %d on host b went to the error state in ibv_modify_qp",
		       end->qp->qp_num, getpid());
		MUST(!move_to(end, IBV_QPS_ERR, IBV_QP_STATE));
	}
	meet(end);
	write_unanswered(end, target, "error confirmed peer.qp-failed");
}

SCENARIO(peer_never_ready, RXE, CLOCKS)
{
	limit_retries(end, BRIEF_TIMEOUT);
	uint32_t qp_num = swap_numbers(end);

	if (end->client || end->fixed)
		connect_to(end, end->peer, qp_num);
	expect("report", "never got beyond IBV_QPS_INIT");
	write_unanswered(end, share(end, end->mr), "error confirmed peer.not-ready");
}

/* Only another connection's handshake can show that the peer was late, and not its clock. */
SCENARIO(peer_ready_too_late, RXE)
{
	connect_verbs(end);
	limit_retries(end, PATIENT_TIMEOUT);
	uint32_t qp_num = swap_numbers(end);

	if (end->client || end->fixed)
		connect_to(end, end->peer, qp_num);
	write_unanswered(end, share(end, end->mr), "error confirmed peer.not-ready");
	meet(end);
	if (!end->client && !end->fixed)
		connect_to(end, end->peer, qp_num);
	expect("report", "reached RTR only in ibv_modify_qp");
}

SCENARIO(both_killed_while_idle, BOTH, SIGNALED)
{
	connect_cm(end);
	post_receive(end, 64);
	if (end->client)
		expect("finding", "none");
	meet(end);
	if (!end->fixed)
		raise(SIGTERM);
}
