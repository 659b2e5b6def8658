/* NCCL's protocol: the receiver says where a message may go, and the sender writes it there. */
#include <endian.h>

#include "tests/mlx5/programs/allreduce/allreduce.h"
#include "tests/mlx5/programs/check.h"

#define ADAPTIVE_ROUTING_THRESHOLD 8192
#define FLUSH_WR_ID 0x1000

static uint8_t lap_of(const struct connection *connection)
{
	return connection->messages / FIFO_SLOTS + 1;
}

static void post(struct connection *connection, struct ibv_qp *qp, struct ibv_send_wr *request)
{
	struct ibv_send_wr *bad;

	CHECK(!ibv_post_send(qp, request, &bad));
	connection->request_open = true;
}

void start_receive(struct connection *receiver, const struct ibv_mr *mr, void *data, size_t size)
{
	unsigned slot = receiver->messages % FIFO_SLOTS;
	struct clear_to_send *entry = &receiver->fifo[slot];
	struct ibv_recv_wr *bad, receive = { .wr_id = slot };
	struct ibv_sge sge = { (uintptr_t)entry, sizeof(*entry), receiver->fifo_mr->lkey };
	struct ibv_send_wr write = { .sg_list = &sge,
				     .num_sge = 1,
				     .opcode = IBV_WR_RDMA_WRITE,
				     .send_flags = slot ? 0 : IBV_SEND_SIGNALED,
				     .wr.rdma = { receiver->remote_fifo + slot * sizeof(*entry),
						  receiver->remote_fifo_rkey } };

	CHECK(!ibv_post_recv(receiver->qp, &receive, &bad));
	*entry = (struct clear_to_send){ (uintptr_t)data, size, mr->rkey, "", lap_of(receiver) };
	post(receiver, receiver->qp, &write);
	receiver->messages++;
}

/* Until the receiver is ready, this looks only at memory and returns false. */
bool try_send(struct connection *sender, const struct ibv_mr *mr, void *data, size_t size)
{
	unsigned slot = sender->messages % FIFO_SLOTS;
	const struct clear_to_send *entry = &sender->fifo[slot];
	struct ibv_sge sge = { (uintptr_t)data, size, mr->lkey };
	struct ibv_send_wr write = { .wr_id = slot, .sg_list = &sge, .num_sge = 1 }, last;
	bool chained = sender->adapter->port.link_layer == IBV_LINK_LAYER_INFINIBAND &&
		       size > ADAPTIVE_ROUTING_THRESHOLD;

	if (__atomic_load_n(&entry->lap, __ATOMIC_ACQUIRE) != lap_of(sender))
		return false;
	CHECK(size <= entry->size);
	write.wr.rdma.remote_addr = entry->address;
	write.wr.rdma.rkey = entry->rkey;
	last = write;
	last.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
	last.send_flags = IBV_SEND_SIGNALED;
	last.imm_data = htobe32(size);
	last.num_sge = !chained;
	write.opcode = IBV_WR_RDMA_WRITE;
	write.next = &last;
	post(sender, sender->qp, chained ? &write : &last);
	sender->messages++;
	return true;
}

/* Reading the data back through the adapter makes sure that it has reached a GPU's memory. */
void start_flush(struct connection *receiver, const struct ibv_mr *mr, void *data)
{
	struct ibv_sge sge = { (uintptr_t)&receiver->flush_target, sizeof(int),
			       receiver->flush_mr->lkey };
	struct ibv_send_wr read = { .wr_id = FLUSH_WR_ID,
				    .sg_list = &sge,
				    .num_sge = 1,
				    .opcode = IBV_WR_RDMA_READ,
				    .send_flags = IBV_SEND_SIGNALED,
				    .wr.rdma = { (uintptr_t)data, mr->rkey } };

	post(receiver, receiver->flush_qp, &read);
}

/* Polls only while a request is open, and returns whether none is. */
bool test_request(struct connection *connection)
{
	struct ibv_wc completions[4];
	int count = connection->request_open ? ibv_poll_cq(connection->cq, 4, completions) : 0;

	CHECK(count >= 0);
	for (int i = 0; i < count; i++) {
		if (completions[i].status) {
			warnx("got completion with status=%d vendor_err=%u", completions[i].status,
			      completions[i].vendor_err);
			wait_for_watchdog();
		}
		/* A receiver's own write, to the sender's table, ends no request. */
		if (!connection->flush_qp || completions[i].opcode != IBV_WC_RDMA_WRITE)
			connection->request_open = false;
	}
	return !connection->request_open;
}
