/*
 * Ten good RDMA writes from the client to the server, and then one fault.
 *
 *   verbs_fault server|client FAULT [extended]
 *
 * Both sides print their values as NAME=VALUE, and exit with 0 only if the fault had its effect.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/mlx5/programs/check.h"
#include "tests/mlx5/programs/endpoint.h"
#include "tests/mlx5/programs/meeting.h"

static const struct fault {
	const char *name;
	enum ibv_wr_opcode opcode;
	enum ibv_wc_status status;
} faults[] = {
	{ "none", IBV_WR_RDMA_WRITE, IBV_WC_SUCCESS },
	{ "bounds", IBV_WR_RDMA_WRITE, IBV_WC_REM_ACCESS_ERR },
	{ "rkey", IBV_WR_RDMA_WRITE, IBV_WC_REM_ACCESS_ERR },
	{ "permission", IBV_WR_RDMA_WRITE, IBV_WC_REM_ACCESS_ERR },
	{ "lkey", IBV_WR_RDMA_WRITE, IBV_WC_LOC_PROT_ERR },
	{ "no-receive", IBV_WR_SEND, IBV_WC_RNR_RETRY_EXC_ERR },
	{ "short-receive", IBV_WR_SEND, IBV_WC_REM_INV_REQ_ERR },
	{ "kill", IBV_WR_RDMA_WRITE, IBV_WC_RETRY_EXC_ERR },
	{ "give-up", IBV_WR_RDMA_WRITE, IBV_WC_RETRY_EXC_ERR },
	{ "full", IBV_WR_RDMA_WRITE, IBV_WC_SUCCESS },
};

static void serve(struct endpoint *end, const char *fault)
{
	struct card target = end->card;
	struct ibv_mr *read_only = NULL;

	if (is(fault, "permission")) {
		CHECK(read_only = ibv_reg_mr(end->pd, end->buffer, BUFFER_SIZE,
					     IBV_ACCESS_REMOTE_READ));
		target.rkey = read_only->rkey;
	}
	if (is(fault, "short-receive")) {
		end->sge.length = 8;
		endpoint_post_receive(end);
	}
	printf("region_address=%#" PRIx64 "\nregion_length=%d\n", target.address, BUFFER_SIZE);
	leave_note("target", &target, sizeof(target));
	await_note("warm", NULL, 0);
	if (is(fault, "kill"))
		raise(SIGKILL);
	if (is(fault, "give-up")) {
		await_note("cut", NULL, 0);
		sleep(2);
		endpoint_close(end);
		errx(1, "the client has gone silent");
	}
	if (is(fault, "short-receive"))
		CHECK(endpoint_poll(end).status == IBV_WC_LOC_LEN_ERR);
	await_note("done", NULL, 0);
	CHECK(!read_only || !ibv_dereg_mr(read_only));
}

/* Posts without polling, and gives up when the send queue is full. */
static void overfill(struct endpoint *end, const struct card *target)
{
	int posted = 0, error;

	while (!(error = endpoint_post(end, IBV_WR_RDMA_WRITE, target)))
		posted++;
	CHECK(error == ENOMEM && posted >= QUEUE_DEPTH);
	leave_note("done", NULL, 0);
}

static void run_client(struct endpoint *end, const struct card *server, const struct fault *fault)
{
	struct ibv_wc completion;
	struct card target;

	await_note("target", &target, sizeof(target));
	for (int i = 0; i < 10; i++) {
		CHECK(!endpoint_post(end, IBV_WR_RDMA_WRITE, server));
		CHECK(endpoint_poll(end).status == IBV_WC_SUCCESS);
	}
	leave_note("warm", NULL, 0);
	if (is(fault->name, "kill"))
		await_death(server->pid);
	if (is(fault->name, "give-up"))
		await_note("cut", NULL, 0);
	if (is(fault->name, "full")) {
		overfill(end, &target);
		return;
	}
	target.address += is(fault->name, "bounds") ? BUFFER_SIZE - 6 : 0;
	target.rkey += is(fault->name, "rkey");
	end->sge.lkey += is(fault->name, "lkey");
	CHECK(!endpoint_post(end, fault->opcode, &target));
	completion = endpoint_poll(end);
	printf("address=%#" PRIx64 "\nlength=%u\nrkey=%#x\nvendor_err=%#x\n", target.address,
	       end->sge.length, target.rkey, completion.vendor_err);
	leave_note("done", NULL, 0);
	CHECK(completion.status == fault->status);
}

int main(int argc, char **argv)
{
	struct endpoint end = { .extended = argc > 3 && is(argv[3], "extended") };
	const struct fault *fault = NULL;
	struct card peer;

	for (size_t i = 0; argc > 2 && i < sizeof(faults) / sizeof(*faults); i++)
		if (is(argv[2], faults[i].name))
			fault = &faults[i];
	if (!fault)
		errx(2, "usage: verbs_fault server|client FAULT [extended]");
	setlinebuf(stdout);
	endpoint_open(&end, "mlx5_0");
	printf("pid=%d\nqp=%u\n", end.card.pid, end.card.qpn);
	leave_note(argv[1], &end.card, sizeof(end.card));
	await_note(is(argv[1], "server") ? "client" : "server", &peer, sizeof(peer));
	endpoint_connect(&end, &peer);
	if (is(argv[1], "server"))
		serve(&end, fault->name);
	else
		run_client(&end, &peer, fault);
	endpoint_close(&end);
	return 0;
}
