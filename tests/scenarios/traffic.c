/* Correct posting and polling, for scenarios to spoil. */
#include <poll.h>
#include <signal.h>

#include "scenario.h"

#define POLL_MICROSECONDS 2000
#define REQUESTS 8

struct ibv_send_wr *bad_request;

struct remote share(struct end *end, const struct ibv_mr *mr)
{
	struct remote mine = { 0 }, theirs;

	mine.addr = (uintptr_t)mr->addr;
	mine.rkey = mr->rkey;
	exchange(end, &mine, &theirs, sizeof(mine));
	return theirs;
}

struct ibv_send_wr *request(struct end *end, enum ibv_wr_opcode opcode, uint32_t length,
			    struct remote target)
{
	static struct ibv_send_wr requests[REQUESTS];
	static struct ibv_sge sges[REQUESTS][2];
	static unsigned int count;
	unsigned int i = count++ % REQUESTS;

	sges[i][0] = (struct ibv_sge){ (uintptr_t)end->buffer, length, end->mr->lkey };
	requests[i] = (struct ibv_send_wr){ .wr_id = 7,
					    .sg_list = sges[i],
					    .num_sge = 1,
					    .opcode = opcode,
					    .send_flags = IBV_SEND_SIGNALED,
					    .wr.rdma = { target.addr, target.rkey } };
	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		requests[i].wr.atomic.rkey = target.rkey;
	return &requests[i];
}

void post_receive(struct end *end, uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)end->buffer, length, end->mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = 99, .sg_list = &sge, .num_sge = 1 }, *bad;

	MUST(!ibv_post_recv(end->qp, &wr, &bad));
}

static bool poll_once(struct end *end, enum ibv_wc_status *status)
{
	struct ibv_cq_ex *extended = (struct ibv_cq_ex *)end->cq;
	struct ibv_wc wc = { 0 };
	int count;

	if (end->extended_cq) {
		count = !ibv_start_poll(extended, &(struct ibv_poll_cq_attr){ 0 });
		wc.status = extended->status;
		if (count)
			ibv_end_poll(extended);
	} else {
		count = ibv_poll_cq(end->cq, 1, &wc);
	}
	MUST(count >= 0);
	*status = wc.status;
	if (!count)
		usleep(POLL_MICROSECONDS);
	return count;
}

enum ibv_wc_status await(struct end *end)
{
	enum ibv_wc_status status;

	while (!poll_once(end, &status))
		;
	return status;
}

bool live_log_has(const char *text)
{
	const char *path = getenv("RDMATRACE_LOG");
	FILE *log = path ? fopen(path, "r") : NULL;
	bool reported = false;
	char line[512];

	while (log && !reported && fgets(line, sizeof(line), log))
		reported = strstr(line, text);
	if (log)
		fclose(log);
	return reported;
}

void hang(struct end *end)
{
	enum ibv_wc_status status;

	for (unsigned int polls = 1; polls % 64 || !live_log_has("has not completed"); polls++)
		MUST(!poll_once(end, &status));
	raise(SIGKILL);
	abort();
}

bool await_failure(struct end *end, enum ibv_wr_opcode refused)
{
	struct ibv_async_event event;
	enum ibv_wc_status status;

	/* Soft-RoCE raises no event, nor does siw for an unknown key. A flush is the only sign. */
	while (!poll_once(end, &status)) {
		/* When siw refuses a read, it flushes nothing here; the peer finishes, though. */
		if (is_iwarp(end) && refused == IBV_WR_RDMA_READ &&
		    poll(&(struct pollfd){ end->side_channel, POLLIN, 0 }, 1, 0) == 1)
			return false;
	}
	MUST(status == IBV_WC_WR_FLUSH_ERR);
	if (poll(&(struct pollfd){ end->context->async_fd, POLLIN, 0 }, 1, 0) != 1)
		return false;
	MUST(!ibv_get_async_event(end->context, &event));
	ibv_ack_async_event(&event);
	return event.event_type == IBV_EVENT_QP_ACCESS_ERR;
}
