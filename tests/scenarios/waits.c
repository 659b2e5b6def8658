/* Waits that never end for the process's own reasons, and idle ones that look like them. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>

#include "alone.h"

#define HANG_WARNING "rdmatrace: warning"

static struct ibv_comp_channel *connect_with_channel(struct end *end)
{
	struct ibv_comp_channel *channel;

	create_resources(end);
	channel = ibv_create_comp_channel(end->context);
	end->cq = ibv_create_cq(end->context, 64, NULL, channel, 0);
	connect_verbs(end);
	return channel;
}

static void write_to_self(struct end *end, unsigned int flags)
{
	struct ibv_send_wr *wr = request(end, IBV_WR_RDMA_WRITE, 8, own_buffer(end));

	wr->send_flags = flags;
	MUST(!ibv_post_send(end->qp, wr, &bad_request));
}

static void take_cq_event(struct ibv_comp_channel *channel)
{
	struct ibv_cq *cq;
	void *context;

	MUST(!ibv_get_cq_event(channel, &cq, &context));
}

static void expect_hang(struct end *end, const char *confidence, const char *id)
{
	expect("finding", "error %s %s", confidence, id);
	expect("live", "[%s]", id);
	if (!end->fixed)
		kill_when_logged(HANG_WARNING);
}

static void destroy_queues(struct end *end)
{
	MUST(!ibv_destroy_qp(end->qp));
	end->qp = NULL;
	MUST(!HERE(ibv_destroy_cq(end->cq)));
}

SCENARIO(cq_event_not_acked, RXE, ALONE)
{
	struct ibv_comp_channel *channel = connect_with_channel(end);

	MUST(!ibv_req_notify_cq(end->cq, 0));
	write_to_self(end, IBV_SEND_SIGNALED);
	take_cq_event(channel);
	MUST(await(end) == IBV_WC_SUCCESS);
	if (end->fixed)
		ibv_ack_cq_events(end->cq, 1);
	expect_hang(end, "confirmed", "hang.unacked-cq-events");
	expect("value", "events=1");
	expect("value", "events_acked=0");
	destroy_queues(end);
}

SCENARIO(cm_event_not_acked, BOTH, ALONE)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	MUST(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	MUST(!rdma_resolve_addr(id, NULL, address_of(end->self, end->port), 2000) &&
	     !rdma_get_cm_event(channel, &event));
	if (end->fixed)
		rdma_ack_cm_event(event);
	expect_hang(end, "confirmed", "hang.unacked-cm-event");
	expect("value", "unacked=1");
	expect("both", "rdma_ack_cm_event");
	MUST(!HERE(rdma_destroy_id(id)));
}

SCENARIO(async_event_not_acked, RXE, ALONE)
{
	struct ibv_async_event event;

	create_resources(end);
	end->init.srq = ibv_create_srq(end->pd, &(struct ibv_srq_init_attr){ .attr = { 4, 1, 0 } });
	connect_verbs(end);
	MUST(!move_to(end, IBV_QPS_ERR, IBV_QP_STATE));
	MUST(!ibv_get_async_event(end->context, &event) &&
	     event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED);
	if (end->fixed)
		ibv_ack_async_event(&event);
	expect_hang(end, "confirmed", "hang.unacked-async-event");
	expect("both", "ibv_ack_async_event");
	MUST(!HERE(ibv_destroy_qp(end->qp)));
	end->qp = NULL;
}

SCENARIO(cq_not_armed, RXE, ALONE)
{
	struct ibv_comp_channel *channel = connect_with_channel(end);

	MUST(!end->fixed || !ibv_req_notify_cq(end->cq, 0));
	write_to_self(end, IBV_SEND_SIGNALED);
	expect_hang(end, "likely", "hang.cq-not-armed");
	expect("value", "cq=%p", (void *)end->cq);
	expect("value", "arms=0");
	take_cq_event(channel);
}

/* Of two completions it polls one, as a loop does that takes one for each event. */
SCENARIO(cq_not_drained, RXE, ALONE)
{
	struct ibv_comp_channel *channel = connect_with_channel(end);
	struct ibv_send_wr *first = request(end, IBV_WR_RDMA_WRITE, 8, own_buffer(end));
	struct ibv_qp *own = end->qp;
	struct ibv_cq *slept_on = end->cq, *other = ibv_create_cq(end->context, 4, NULL, NULL, 0);
	struct ibv_wc wc;

	first->next = request(end, IBV_WR_RDMA_WRITE, 8, own_buffer(end));
	MUST(!ibv_req_notify_cq(slept_on, 0) && !ibv_post_send(own, first, &bad_request));
	take_cq_event(channel);
	ibv_ack_cq_events(slept_on, 1);
	/* Soft-RoCE works in order of posting, so a later QP's round trip shows that both are done.
	 */
	end->qp = NULL;
	end->cq = other;
	connect_verbs(end);
	write_to_self(end, IBV_SEND_SIGNALED);
	MUST(await(end) == IBV_WC_SUCCESS);

	MUST(!ibv_req_notify_cq(slept_on, 0) && ibv_poll_cq(slept_on, 1, &wc) == 1);
	expect_hang(end, "likely", "hang.cq-not-drained");
	expect("value", "arms=2");
	expect("value", "events=1");
	expect("value", "completions=1");
	if (end->fixed)
		MUST(ibv_poll_cq(slept_on, 1, &wc) == 1);
	else
		take_cq_event(channel);
}

SCENARIO(unsignaled_wait, RXE, ALONE)
{
	connect_verbs(end);
	write_to_self(end, end->fixed ? IBV_SEND_SIGNALED : 0);
	expect_hang(end, "likely", "hang.unsignaled-wait");
	expect("value", "unsignaled=1");
	expect("value", "site=waits.c:*");
	MUST(await(end) == IBV_WC_SUCCESS);
}

static void *wait_for_event(void *channel)
{
	take_cq_event(channel);
	return NULL;
}

static void *poll_forever(void *end)
{
	await(end);
	return NULL;
}

/* These run for longer than a stall takes to be reported, and are then killed. */
static void idle_until_killed(struct end *end, void *(*idle)(void *), void *argument,
			      bool computing)
{
	pthread_t thread;

	expect("finding", "none");
	if (end->fixed)
		return;
	MUST(!pthread_create(&thread, NULL, idle, argument));
	if (computing)
		sleep(4);
	else
		pthread_timedjoin_np(thread, NULL, &(struct timespec){ time(NULL) + 5, 0 });
	raise(SIGKILL);
}

SCENARIO(wrong_cq_polled, RXE, ALONE)
{
	connect_verbs(end);
	write_to_self(end, IBV_SEND_SIGNALED);
	expect_hang(end, "likely", "hang.wrong-cq");
	expect("value", "send_cq=%p", (void *)end->cq);
	if (!end->fixed)
		end->cq = ibv_create_cq(end->context, 4, NULL, NULL, 0);
	MUST(await(end) == IBV_WC_SUCCESS);
}

SCENARIO(idle_progress_thread, RXE, ALONE)
{
	idle_until_killed(end, wait_for_event, connect_with_channel(end), true);
}

SCENARIO(poller_with_only_receives, RXE, ALONE)
{
	connect_verbs(end);
	post_receive(end, 64);
	write_to_self(end, 0);
	idle_until_killed(end, poll_forever, end, false);
}

static void overrun(struct end *end)
{
	create_resources(end);
	end->cq = HERE(ibv_create_cq(end->context, end->fixed ? 16 : 3, NULL, NULL, 0));
	connect_verbs(end);
	for (int i = 0; i < 12; i++)
		write_to_self(end, IBV_SEND_SIGNALED);
	expect("value", "cqe=%d", end->cq->cqe);
}

SCENARIO(cq_overrun, RXE, ALONE)
{
	struct ibv_async_event event;

	overrun(end);
	for (int i = 0; end->fixed && i < 12; i++)
		MUST(await(end) == IBV_WC_SUCCESS);
	if (end->fixed)
		return;
	MUST(!ibv_get_async_event(end->context, &event) && event.event_type == IBV_EVENT_CQ_ERR);
	ibv_ack_async_event(&event);
	EXPECT_ERROR("cq.overrun");
}

SCENARIO(cq_overrun_unread, RXE, ALONE)
{
	overrun(end);
	MUST(end->fixed || poll(&(struct pollfd){ end->context->async_fd, POLLIN, 0 }, 1, -1) == 1);
	expect_hang(end, "likely", "cq.overrun");
	for (int i = 0; i < 12; i++)
		MUST(await(end) == IBV_WC_SUCCESS);
}
