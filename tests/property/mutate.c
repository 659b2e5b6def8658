/*
 * Posts correct requests with one field changed at random, each on a connection of its own. The
 * new value is often still legal. Prints, for each, the two QPs, whether the device refused it,
 * the field, and the causes that name that field.
 */
#include <arpa/inet.h>

#include "tests/scenarios/scenario.h"

#define TRIALS 400
#define RECEIVE_SIZE 2048
#define INLINE_SIZE 128
#define EVERY_ACCESS (FULL_ACCESS | IBV_ACCESS_REMOTE_ATOMIC)

struct trial {
	struct end sender, receiver;
	struct ibv_send_wr *wr;
	struct ibv_sge sges[16], *sge; /* sge is the one to change */
};

static unsigned short seed[3];
static struct ibv_pd *other_pd;

static uint32_t below(uint32_t limit)
{
	return (uint32_t)nrand48(seed) % limit;
}

/* Values at and around a limit are where a checker goes wrong. */
static int64_t around(int64_t limit)
{
	return limit + (below(2) ? (int64_t)below(3) - 1 : ((int64_t)below(64) - 32) * 8);
}

static uint32_t key_of(struct ibv_pd *pd, void *buffer, int access, bool keep)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, buffer, BUFFER_SIZE, access);
	uint32_t key;

	MUST(mr && mr->lkey == mr->rkey);
	key = mr->lkey;
	MUST(keep || !ibv_dereg_mr(mr));
	return key;
}

static bool is_atomic(const struct trial *trial)
{
	return trial->wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static const char *change_lkey(struct trial *trial)
{
	struct end *end = &trial->sender;

	switch (below(4)) {
	case 0:
		trial->sge->lkey ^= 0x400000U << below(4);
		return "local.lkey-unknown";
	case 1:
		trial->sge->lkey = key_of(end->pd, end->buffer, FULL_ACCESS, false);
		return "local.mr-deregistered";
	case 2:
		trial->sge->lkey =
			key_of(below(3) ? other_pd : end->pd, end->buffer, FULL_ACCESS, true);
		return "local.pd-mismatch";
	default:
		trial->sge->lkey = key_of(end->pd, end->buffer, 0, true);
		return "local.no-write-access";
	}
}

static const char *change_addr(struct trial *trial)
{
	trial->sge->addr = (uintptr_t)trial->sender.buffer +
			   around(below(2) ? BUFFER_SIZE - trial->sge->length : 0);
	return "local.out-of-bounds";
}

static const char *change_length(struct trial *trial)
{
	if (!is_atomic(trial))
		trial->sge->length = around(below(2) ? RECEIVE_SIZE : BUFFER_SIZE - 512);
	return "local.out-of-bounds,remote.out-of-bounds,recv.too-small";
}

static const char *change_rkey(struct trial *trial)
{
	uint32_t *rkey = is_atomic(trial) ? &trial->wr->wr.atomic.rkey : &trial->wr->wr.rdma.rkey;
	struct end *end = &trial->receiver;

	switch (below(5)) {
	case 0:
		*rkey ^= 0x400000U << below(2);
		return "remote.rkey-unknown";
	case 1:
		*rkey = htonl(*rkey);
		return "remote.rkey-byte-order";
	case 2:
		*rkey = key_of(end->pd, end->buffer, EVERY_ACCESS, false);
		return "remote.mr-deregistered";
	case 3:
		*rkey = key_of(other_pd, end->buffer, EVERY_ACCESS, true);
		return "remote.pd-mismatch";
	default:
		*rkey = key_of(end->pd, end->buffer,
			       EVERY_ACCESS & ~(IBV_ACCESS_REMOTE_WRITE << below(3)), true);
		return "remote.mr-permission";
	}
}

static const char *change_remote_addr(struct trial *trial)
{
	uint32_t length = 0;

	for (int i = 0; i < trial->wr->num_sge; i++)
		length += trial->sges[i].length;
	trial->wr->wr.rdma.remote_addr =
		(uintptr_t)trial->receiver.buffer + around(below(2) ? BUFFER_SIZE - length : 0);
	return "remote.out-of-bounds,remote.atomic-misaligned";
}

static const char *change_num_sge(struct trial *trial)
{
	if (!is_atomic(trial))
		trial->wr->num_sge = (int)trial->sender.init.cap.max_send_sge + (int)below(3) - 1;
	return "post.too-many-sge";
}

static const char *change_send_flags(struct trial *trial)
{
	trial->wr->send_flags |= below(4) ? IBV_SEND_INLINE : IBV_SEND_FENCE;
	return "post.inline-too-long,post.invalid-request";
}

static const struct {
	const char *field;
	const char *(*change)(struct trial *trial);
} mutations[] = {
	{ "lkey", change_lkey },
	{ "addr", change_addr },
	{ "length", change_length },
	{ "rkey", change_rkey },
	{ "remote_addr", change_remote_addr },
	{ "num_sge", change_num_sge },
	{ "send_flags", change_send_flags },
};

static void connect_to(struct end *end, const struct end *peer)
{
	aim_at(end, end->self, peer->qp->qp_num);
	MUST(!move_to(end, IBV_QPS_INIT, init_mask) && !move_to(end, IBV_QPS_RTR, rtr_mask) &&
	     !move_to(end, IBV_QPS_RTS, rts_mask));
}

static void make_sound_request(struct trial *trial)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_READ,
						      IBV_WR_ATOMIC_FETCH_AND_ADD };
	const struct end *receiver = &trial->receiver;

	trial->wr = request(&trial->sender, opcodes[below(4)], 8,
			    (struct remote){ (uintptr_t)receiver->buffer + below(128) * 8,
					     receiver->mr->rkey });
	for (size_t i = 0; i < sizeof(trial->sges) / sizeof(trial->sges[0]); i++) {
		trial->sges[i] = trial->wr->sg_list[0];
		trial->sges[i].addr += below(128) * 8;
		trial->sges[i].length = is_atomic(trial) ? 8 : 1 + below(INLINE_SIZE + 32);
	}
	trial->wr->sg_list = trial->sges;
	trial->wr->num_sge = is_atomic(trial) ? 1 : 1 + (int)below(2);
	trial->sge = &trial->sges[below(trial->wr->num_sge)];
}

static void run_trial(struct trial *trial)
{
	size_t choice = below(sizeof(mutations) / sizeof(mutations[0]));
	const char *causes;
	bool refused;

	create_qp(&trial->sender);
	create_qp(&trial->receiver);
	connect_to(&trial->sender, &trial->receiver);
	connect_to(&trial->receiver, &trial->sender);
	post_receive(&trial->receiver, RECEIVE_SIZE);
	make_sound_request(trial);
	causes = mutations[choice].change(trial);
	refused = ibv_post_send(trial->sender.qp, trial->wr, &bad_request) ||
		  await(&trial->sender) != IBV_WC_SUCCESS;
	printf("%u %u %s %s %s opcode=%d\n", trial->sender.qp->qp_num, trial->receiver.qp->qp_num,
	       refused ? "refused" : "accepted", mutations[choice].field, causes,
	       trial->wr->opcode);
	MUST(!ibv_destroy_qp(trial->sender.qp) && !ibv_destroy_qp(trial->receiver.qp));
}

SCENARIO(mutated_requests, RXE, ALONE)
{
	struct trial trial = { .sender = *end, .receiver = *end };

	seed[1] = (unsigned short)end->port; /* no port is needed, so it carries the seed */
	open_device(&trial.sender);
	trial.receiver.context = trial.sender.context;
	other_pd = ibv_alloc_pd(trial.sender.context);
	create_resources(&trial.sender);
	create_resources(&trial.receiver);
	trial.receiver.mr =
		ibv_reg_mr(trial.receiver.pd, trial.receiver.buffer, BUFFER_SIZE, EVERY_ACCESS);
	for (int i = 0; i < TRIALS; i++) {
		trial.sender.init.cap = (struct ibv_qp_cap){ 4, 4, 2, 1, INLINE_SIZE };
		run_trial(&trial);
	}
}
