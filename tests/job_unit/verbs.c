/* The events that a process leaves when it connects QPs and uses them. */
#include "cluster.h"

#define RETRY_MS 600 /* what timeout 14 and retry_cnt 7 come to */

struct qp make_qp(struct process *process, uint32_t number, enum ibv_qp_type type, uint64_t srq)
{
	struct qp qp = { .process = process, .handle = ++process->last_handle, .number = number };

	qp.attr = (struct rt_ev_modify_qp){
		.qp = qp.handle,
		.qp_num = number,
		.attr_mask = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX,
		.qp_state = IBV_QPS_INIT,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
		.port_num = 1,
		.path_mtu = IBV_MTU_4096,
		.timeout = 14,
		.retry_cnt = 7,
		.rnr_retry = 7
	};
	qp.counts = (struct rt_ev_qp_snapshot){ .qp = qp.handle, .qp_num = number, .exact = 1 };
	FEED(process, ibv_create_qp, create_qp, .pd = PD, .qp_type = type, .send_cq = CQ,
	     .recv_cq = CQ, .srq = srq, .max_send_wr = 16, .qp = qp.handle, .qp_num = number);
	feed(process, (struct rt_event){ .type = RT_EV_ibv_modify_qp, .modify_qp = qp.attr });
	return qp;
}

void aim(struct qp *qp, const struct qp *at)
{
	const struct host *host = &at->process->host;

	qp->attr.dest_qp_num = at->number;
	qp->attr.is_global = host->fabric != INFINIBAND;
	if (qp->attr.is_global)
		qp->attr.dgid = address_of(host);
	else
		qp->attr.dlid = host->number;
}

static void move(struct qp *qp, enum ibv_qp_state state, uint32_t mask)
{
	qp->attr.qp_state = state;
	qp->attr.attr_mask = IBV_QP_STATE | mask;
	feed(qp->process, (struct rt_event){ .type = RT_EV_ibv_modify_qp, .modify_qp = qp->attr });
}

void make_ready(struct qp *qp)
{
	if (qp->attr.qkey)
		move(qp, IBV_QPS_RTR, IBV_QP_QKEY);
	else
		move(qp, IBV_QPS_RTR,
		     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN);
	move(qp, IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY);
}

void join(struct qp *a, struct qp *b)
{
	aim(a, b);
	aim(b, a);
	make_ready(a);
	make_ready(b);
}

void make_two(struct qp *a, struct qp *b, struct host first, struct host second)
{
	*a = make_qp(start(first, -1), 0x11, IBV_QPT_RC, 0);
	*b = make_qp(start(second, -1), 0x12, IBV_QPT_RC, 0);
}

void destroy(struct qp *qp)
{
	feed(qp->process,
	     (struct rt_event){ .type = RT_EV_ibv_destroy_qp_entry, .subject = qp->handle });
	feed(qp->process, (struct rt_event){ .type = RT_EV_ibv_destroy_qp, .subject = qp->handle });
}

void register_memory(struct process *process, uint32_t rkey, uint64_t length)
{
	FEED(process, ibv_reg_mr, reg_mr, .pd = PD, .addr = BUFFER, .iova = BUFFER,
	     .length = length, .access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE,
	     .kind = RT_MR_MEMORY, .mr = ++process->last_handle, .lkey = rkey, .rkey = rkey);
}

void snapshot(struct qp *qp, enum rt_snapshot_reason reason)
{
	qp->counts.reason = reason;
	feed(qp->process,
	     (struct rt_event){ .type = RT_EV_qp_snapshot, .qp_snapshot = qp->counts });
}

static void list_last(struct qp *qp)
{
	feed(qp->process, (struct rt_event){ .type = RT_EV_request, .request = qp->last });
}

/* Inline, so that no local key comes into it. */
void post(struct qp *qp, enum ibv_wr_opcode opcode, uint64_t length)
{
	qp->last = (struct rt_ev_request){ .qp = qp->handle,
					   .queue = RT_QUEUE_SEND,
					   .index = qp->counts.send_posted++,
					   .opcode = opcode,
					   .send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE,
					   .length = length,
					   .remote_addr = BUFFER,
					   .rkey = KEY };
	qp->counts.send_signaled++;
	qp->counts.send_bytes += length;
	qp->counts.opcodes |= 1U << opcode;
	list_last(qp);
	snapshot(qp, RT_SNAPSHOT_FIRST_POST);
}

void post_receive(struct qp *qp, uint64_t length)
{
	qp->last = (struct rt_ev_request){ .qp = qp->handle,
					   .queue = RT_QUEUE_RECV,
					   .index = qp->counts.recv_posted++,
					   .opcode = RT_WR_RECV,
					   .num_sge = 1,
					   .addr = BUFFER,
					   .lkey = KEY,
					   .length = length };
	qp->counts.smallest_recv = qp->counts.largest_recv = length;
	snapshot(qp, RT_SNAPSHOT_FIRST_POST);
}

void succeed(struct qp *qp, enum ibv_wr_opcode opcode, uint64_t length)
{
	post(qp, opcode, length);
	qp->counts.send_completed++;
	qp->counts.largest_acked = length;
	snapshot(qp, RT_SNAPSHOT_BUSY);
}

static void complete_badly(struct qp *qp, enum ibv_wc_status status)
{
	qp->counts.flushed += status == IBV_WC_WR_FLUSH_ERR;
	snapshot(qp, RT_SNAPSHOT_ERROR);
	list_last(qp);
	FEED(qp->process, completion_error, completion_error, .qp = qp->handle, .cq = CQ,
	     .qp_num = qp->number, .queue = qp->last.queue, .status = status);
}

void fail_with(struct qp *qp, enum ibv_wc_status status)
{
	qp->counts.send_failed++;
	complete_badly(qp, status);
}

void fail_receive(struct qp *qp, enum ibv_wc_status status)
{
	qp->counts.recv_failed++;
	complete_badly(qp, status);
}

void time_out(struct qp *qp, uint64_t length)
{
	post(qp, IBV_WR_RDMA_WRITE, length);
	pass(RETRY_MS);
	fail_with(qp, IBV_WC_RETRY_EXC_ERR);
}

void stall(struct qp *qp, int64_t ms)
{
	pass(ms);
	qp->counts.waited_ms = ms;
	list_last(qp);
	snapshot(qp, RT_SNAPSHOT_STALLED);
}

void stand_still(struct process *process, enum rt_activity doing)
{
	FEED(process, activity, activity, .doing = doing, .for_ms = 1000, .quiet_ms = 1000,
	     .threads = "");
}

void wait_for(struct qp *qp)
{
	post_receive(qp, 0);
	post(qp, IBV_WR_RDMA_WRITE, 64);
	FEED(qp->process, cq_snapshot, cq_snapshot, .cq = CQ, .reason = RT_SNAPSHOT_AWAITED,
	     .polled = 1);
	stand_still(qp->process, RT_POLLING);
}
