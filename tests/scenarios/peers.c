/* Peers that are dead, gone or not there yet. */
#include <signal.h>

#include "two_hosts.h"

static void expect_own_end(const char *how, int number)
{
	expect("value", "host=b");
	expect("value", "pid=%d", getpid());
	expect("value", "%s=%d", how, number);
}

static void expect_to_be_peer(struct end *end)
{
	expect("value", "peer.host=b");
	expect("value", "peer.pid=%d", getpid());
	expect("value", "peer.qp=%u", end->qp->qp_num);
}

/* The side channel can close a moment before the dead process's QP does. */
static void write_to_the_dead(struct end *end, struct remote target)
{
	enum ibv_wc_status status;

	outlive_peer(end);
	while ((status = perform(end, IBV_WR_RDMA_WRITE, 64, target)) == IBV_WC_SUCCESS)
		;
	MUST(status == IBV_WC_RETRY_EXC_ERR);
	expect("finding", "error confirmed peer.exited");
	EXPECT_CONSEQUENCE(IBV_WC_RETRY_EXC_ERR);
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
	expect_own_end("signal", SIGKILL);
	expect("value", "last_call=ibv_alloc_pd");
	expect("value", "last_qp=%u", end->qp->qp_num);
	expect("value", "send_posted=0");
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
		expect_own_end("exit_status", 0);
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
		expect_own_end("signal", SIGSEGV);
		expect("also", "process.crashed");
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
		expect_to_be_peer(end);
		expect("value", "peer_call=ibv_destroy_qp");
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
		expect_to_be_peer(end);
		expect("value", "peer_qp_state=IBV_QPS_ERR");
		expect("value", "peer_call=ibv_modify_qp");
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
	expect("value", "peer_qp_state=IBV_QPS_INIT");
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
	expect("value", "peer_call=ibv_modify_qp");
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
