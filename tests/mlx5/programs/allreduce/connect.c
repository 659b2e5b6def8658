/* Sets up and takes down a connection, in NCCL's order and with its attributes. */
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/mlx5/programs/allreduce/allreduce.h"
#include "tests/mlx5/programs/check.h"
#include "tests/mlx5/programs/meeting.h"

struct card {
	uint32_t qpn, fifo_rkey;
	uint64_t fifo;
	uint16_t lid;
	union ibv_gid gid;
	enum ibv_mtu mtu;
	struct ibv_ece ece;
};

static struct ibv_qp *create_qp(struct connection *connection, unsigned sends, unsigned receives,
				unsigned access)
{
	struct ibv_qp_init_attr init = { .send_cq = connection->cq,
					 .recv_cq = connection->cq,
					 .cap = { sends, receives, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC };
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = 1,
				    .qp_access_flags = access };
	struct ibv_qp *qp = verbs.create_qp(connection->adapter->pd, &init);

	CHECK(qp && !verbs.modify_qp(qp, &attr,
				     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					     IBV_QP_ACCESS_FLAGS));
	return qp;
}

static void connect_qp(struct ibv_qp *qp, const struct adapter *adapter, const struct card *peer)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu =
			peer->mtu < adapter->port.active_mtu ? peer->mtu : adapter->port.active_mtu,
		.dest_qp_num = peer->qpn,
		.ah_attr = { .dlid = peer->lid, .port_num = 1 },
		.max_dest_rd_atomic = 1,
		.min_rnr_timer = 12,
		.timeout = atoi(getenv("NCCL_IB_TIMEOUT") ?: "20"),
		.retry_cnt = 7,
		.rnr_retry = 7,
		.max_rd_atomic = 1,
	};

	if (adapter->port.link_layer == IBV_LINK_LAYER_ETHERNET) {
		attr.ah_attr.is_global = 1;
		attr.ah_attr.grh = (struct ibv_global_route){ .dgid = peer->gid,
							      .sgid_index = adapter->gid_index,
							      .hop_limit = 255 };
	}
	CHECK(!verbs.modify_qp(qp, &attr,
			       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				       IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				       IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	CHECK(!verbs.modify_qp(qp, &attr,
			       IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				       IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

static void begin(struct connection *connection, struct adapter *adapter, int cq_entries)
{
	connection->adapter = adapter;
	CHECK(connection->cq = verbs.create_cq(adapter->context, cq_entries, NULL, NULL, 0));
	connection->fifo_mr = register_memory(adapter, connection->fifo, sizeof(connection->fifo));
}

static struct card card_of(const struct connection *connection, struct ibv_qp *qp)
{
	const struct adapter *adapter = connection->adapter;
	struct card card = { .qpn = qp->qp_num,
			     .fifo_rkey = connection->fifo_mr->rkey,
			     .fifo = (uintptr_t)connection->fifo,
			     .lid = adapter->port.lid,
			     .gid = adapter->gid,
			     .mtu = adapter->port.active_mtu };

	CHECK(!verbs.query_ece(qp, &card.ece));
	return card;
}

/* NCCL does without enhanced connection establishment where the adapter lacks it. */
static void set_ece(struct ibv_qp *qp, struct card *peer)
{
	int error = verbs.set_ece(qp, &peer->ece);

	CHECK(!error || error == EOPNOTSUPP);
}

static const char *note(const char *connection, const char *step)
{
	static char name[64];

	snprintf(name, sizeof(name), "%s-%s", connection, step);
	return name;
}

void offer_connection(struct connection *sender, struct adapter *adapter, const char *name)
{
	struct card card;

	begin(sender, adapter, 256);
	sender->qp = create_qp(sender, 512, 0, IBV_ACCESS_REMOTE_WRITE);
	card = card_of(sender, sender->qp);
	leave_note(note(name, "offer"), &card, sizeof(card));
}

void accept_connection(struct connection *receiver, struct adapter *adapter, const char *name)
{
	struct card card;

	await_note(note(name, "offer"), &card, sizeof(card));
	begin(receiver, adapter, 512);
	receiver->remote_fifo = card.fifo;
	receiver->remote_fifo_rkey = card.fifo_rkey;
	receiver->qp = create_qp(receiver, 512, 256,
				 IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
					 IBV_ACCESS_REMOTE_ATOMIC);
	set_ece(receiver->qp, &card);
	connect_qp(receiver->qp, adapter, &card);

	receiver->flush_qp =
		create_qp(receiver, 256, 0, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
	receiver->flush_mr = register_memory(adapter, &receiver->flush_target, sizeof(int));
	card = card_of(receiver, receiver->flush_qp);
	connect_qp(receiver->flush_qp, adapter, &card);

	card = card_of(receiver, receiver->qp);
	leave_note(note(name, "answer"), &card, sizeof(card));
}

void finish_connection(struct connection *sender, const char *name)
{
	struct card card;

	await_note(note(name, "answer"), &card, sizeof(card));
	set_ece(sender->qp, &card);
	connect_qp(sender->qp, sender->adapter, &card);
	leave_note(note(name, "ready"), NULL, 0);
}

void await_connection(const char *name)
{
	await_note(note(name, "ready"), NULL, 0);
}

/* There is no move to the error state, and no drain. */
void close_connection(struct connection *connection)
{
	CHECK(!verbs.destroy_qp(connection->qp));
	if (connection->flush_qp)
		CHECK(!verbs.destroy_qp(connection->flush_qp) &&
		      !verbs.dereg_mr(connection->flush_mr));
	CHECK(!verbs.dereg_mr(connection->fifo_mr) && !verbs.destroy_cq(connection->cq));
}
