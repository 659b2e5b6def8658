#include "two_hosts.h"

#include <fcntl.h>

#define POLL_MICROSECONDS 2000
#define POLLS_PER_LOOK 64

void limit_retries(struct end *end, int timeout)
{
	if (end->fixed)
		return;
	end->attr.timeout = timeout;
	end->attr.retry_cnt = 1;
}

uint32_t swap_numbers(struct end *end)
{
	uint32_t theirs;

	create_qp(end);
	MUST(!move_to(end, IBV_QPS_INIT, init_mask));
	exchange(end, &end->qp->qp_num, &theirs, sizeof(theirs));
	return theirs;
}

void connect_to(struct end *end, const char *address, uint32_t qp_num)
{
	aim_at(end, address, qp_num);
	MUST(!move_to(end, IBV_QPS_RTR, rtr_mask));
	MUST(!move_to(end, IBV_QPS_RTS, rts_mask));
}

enum ibv_wc_status perform(struct end *end, enum ibv_wr_opcode opcode, uint32_t length,
			   struct remote target)
{
	MUST(!ibv_post_send(end->qp, request(end, opcode, length, target), &bad_request));
	return await(end);
}

struct remote try_out(struct end *end, enum ibv_wr_opcode opcode, uint32_t length)
{
	struct remote target = share(end, end->mr);

	if (end->client)
		MUST(perform(end, opcode, length, target) == IBV_WC_SUCCESS);
	meet(end);
	return target;
}

void write_unanswered(struct end *end, struct remote target, const char *finding)
{
	if (!end->client)
		return;
	MUST(perform(end, IBV_WR_RDMA_WRITE, 64, target) ==
	     (end->fixed ? IBV_WC_SUCCESS : IBV_WC_RETRY_EXC_ERR));
	expect("finding", "%s", finding);
	expect("live", "IBV_WC_RETRY_EXC_ERR (status 12) [peer.no-response]");
}

void read_until_stuck(struct end *end, struct remote target)
{
	struct ibv_wc wc = { .status = IBV_WC_SUCCESS };

	while (wc.status == IBV_WC_SUCCESS &&
	       !ibv_post_send(end->qp, request(end, IBV_WR_RDMA_READ, 64, target), &bad_request)) {
		for (unsigned int polls = 1; !ibv_poll_cq(end->cq, 1, &wc); polls++) {
			if (polls % POLLS_PER_LOOK == 0 && live_log_has("has not completed"))
				return;
			usleep(POLL_MICROSECONDS);
		}
	}
}

void meet_offline(struct end *end, const char *name)
{
	char path[128];

	snprintf(path, sizeof(path), "/job/%s.%d.%d", name, end->port, end->client);
	MUST(!close(creat(path, 0644)));
	snprintf(path, sizeof(path), "/job/%s.%d.%d", name, end->port, !end->client);
	while (access(path, F_OK))
		usleep(POLL_MICROSECONDS * 25);
}
