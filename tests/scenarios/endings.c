/* Connections that end badly, or seem to, while no call fails. */
#include <poll.h>
#include <signal.h>
#include <time.h>
#include <sys/epoll.h>

#include "alone.h"
#include "two_hosts.h"

#define LONG_WAIT_MS 6000

static long milliseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Time in which the guest did not run is no wait, so the count then starts again. */
static void wait_long(struct end *end, bool on_cm_channel)
{
	struct ibv_wc wc;

	for (long began = milliseconds(), last = began; last - began < LONG_WAIT_MS;) {
		if (on_cm_channel)
			MUST(!poll(&(struct pollfd){ end->channel->fd, POLLIN, 0 }, 1, 500));
		else
			MUST(!ibv_poll_cq(end->cq, 1, &wc) && !usleep(5000));
		began = milliseconds() - last > 1200 ? milliseconds() : began;
		last = milliseconds();
	}
}

static void send_message(struct end *end, unsigned int flags)
{
	struct ibv_send_wr *wr = request(end, IBV_WR_SEND, 64, (struct remote){ 0 });

	wr->send_flags = flags;
	MUST(!ibv_post_send(end->qp, wr, &bad_request));
}

/* The server gives up, and the client polls for its answer without reading its CM events. */
SCENARIO(polling_for_a_peer_that_has_exited, RXE)
{
	connect_cm(end);
	post_receive(end, 64);
	meet(end);
	if (!end->client) {
		MUST(await(end) == IBV_WC_SUCCESS);
		meet(end);
		expect("value", "pid=%d", getpid());
		give_up_unless_fixed(end);
		return;
	}
	send_message(end, IBV_SEND_SIGNALED);
	MUST(await(end) == IBV_WC_SUCCESS);
	meet(end);
	expect("finding", "error likely peer.exited");
	expect("value", "exit_status=1");
	if (end->fixed)
		return;
	outlive_peer(end);
	wait_long(end, false);
	raise(SIGKILL);
}

SCENARIO(disconnect_unanswered, RXE)
{
	connect_cm(end);
	if (end->client)
		MUST(!HERE(rdma_disconnect(end->id)));
	if (end->fixed) {
		take_event(end, RDMA_CM_EVENT_DISCONNECTED);
		MUST(end->client || !rdma_disconnect(end->id));
	} else if (end->client) {
		expect("finding", "error likely hang.disconnect-unanswered");
		expect("value", "peer_took_event=0");
		wait_long(end, true);
		raise(SIGKILL);
	}
}

/* The client's send queue is paused only so that the message is sure to be cut off. */
SCENARIO(last_send_cut_off, RXE)
{
	connect_cm(end);
	post_receive(end, 64);
	meet(end);
	if (end->client) {
		MUST(end->fixed || !move_to(end, IBV_QPS_SQD, IBV_QP_STATE));
		send_message(end, end->fixed ? IBV_SEND_SIGNALED : 0);
		MUST(!end->fixed || await(end) == IBV_WC_SUCCESS);
		MUST(!HERE(rdma_disconnect(end->id)));
		expect("finding", "error likely cm.early-disconnect");
		expect("value", "length=64");
		meet(end);
		return;
	}
	meet(end);
	if (end->fixed) {
		MUST(await(end) == IBV_WC_SUCCESS);
		return;
	}
	wait_long(end, false);
	raise(SIGKILL);
}

/* The request arrives between the server's last poll and its arming. Its loop nests two epoll sets.
 */
SCENARIO(wake_up_lost_in_epoll, RXE)
{
	struct epoll_event ready = { .events = EPOLLIN };
	int inner = epoll_create1(0), outer = epoll_create1(0);
	struct ibv_comp_channel *channel;

	create_resources(end);
	channel = ibv_create_comp_channel(end->context);
	end->cq = ibv_create_cq(end->context, 64, NULL, channel, 0);
	connect_verbs(end);
	post_receive(end, 64);
	meet(end);
	if (end->client) {
		send_message(end, IBV_SEND_SIGNALED);
		MUST(await(end) == IBV_WC_SUCCESS);
		meet(end);
		expect("finding", "error confirmed hang.cq-not-drained");
		expect("value", "peer_send_completed=1");
		if (!end->fixed)
			wait_long(end, false);
		give_up_unless_fixed(end);
		return;
	}
	meet(end);
	/* Soft-RoCE acknowledges a message just before it completes the receive. */
	usleep(500000);
	MUST(!ibv_req_notify_cq(end->cq, 0));
	MUST(!epoll_ctl(inner, EPOLL_CTL_ADD, channel->fd, &ready) &&
	     !epoll_ctl(outer, EPOLL_CTL_ADD, inner, &ready) &&
	     !epoll_ctl(outer, EPOLL_CTL_ADD, end->side_channel, &ready));
	if (end->fixed)
		MUST(await(end) == IBV_WC_SUCCESS);
	else
		MUST(epoll_wait(outer, &ready, 1, -1) == 1);
}

SCENARIO(ctrl_c, RXE, SIGNALED)
{
	connect_cm(end);
	post_receive(end, 64);
	meet(end);
	if (end->client) {
		expect("finding", "none");
		send_message(end, IBV_SEND_SIGNALED);
	}
	MUST(await(end) == IBV_WC_SUCCESS);
	if (end->fixed)
		return;
	if (!end->client) {
		post_receive(end, 64);
		wait_long(end, false);
	}
	signal(SIGINT, SIG_DFL);
	raise(SIGINT);
}

/* As DAPL does, the server makes its QP on another id, which it then destroys. That does no harm.
 */
SCENARIO(qp_handed_from_id_to_id, RXE)
{
	struct rdma_cm_id *placeholder;

	if (end->client) {
		prepare_cm(end);
	} else {
		listen_on(end, end->port);
		MUST(!rdma_create_id(end->channel, &placeholder, NULL, RDMA_PS_TCP));
		MUST(!rdma_bind_addr(placeholder, address_of(end->self, 0)));
		end->id = placeholder;
		create_qp(end);
		meet(end);
		take_event(end, RDMA_CM_EVENT_CONNECT_REQUEST);
		end->id->qp = placeholder->qp;
		placeholder->qp = NULL;
		MUST(!rdma_destroy_id(placeholder));
	}
	if (end->fixed)
		post_receive(end, 64);
	MUST(!(end->client ? rdma_connect : rdma_accept)(end->id, &end->param));
	take_event(end, RDMA_CM_EVENT_ESTABLISHED);
	meet(end);
	if (!end->client)
		return;
	send_message(end, IBV_SEND_SIGNALED);
	expect("finding", "error confirmed hang.rnr-forever");
	if (!end->fixed)
		hang(end);
	MUST(await(end) == IBV_WC_SUCCESS);
}

/* The peer moves its QP through RESET to connect it, after it has posted its receives. */
SCENARIO(reset_drops_the_receives, RXE)
{
	create_qp(end);
	MUST(!move_to(end, IBV_QPS_INIT, init_mask));
	post_receive(end, 64);
	MUST(!move_to(end, IBV_QPS_RESET, IBV_QP_STATE));
	end->attr.rnr_retry = 1;
	connect_verbs(end);
	if (end->fixed)
		post_receive(end, 64);
	meet(end);
	if (!end->client)
		return;
	send_message(end, IBV_SEND_SIGNALED);
	MUST(await(end) == (end->fixed ? IBV_WC_SUCCESS : IBV_WC_RNR_RETRY_EXC_ERR));
	expect("finding", "error confirmed remote.no-recv-posted");
	expect("value", "peer_receives_dropped=1");
}

SCENARIO(channel_destroyed_before_its_id, RXE, ALONE)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id;

	MUST(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	MUST(!rdma_bind_addr(id, address_of(end->self, 0)));
	if (!end->fixed)
		rdma_destroy_event_channel(channel);
	MUST(!HERE(rdma_destroy_id(id)) == end->fixed);
	expect("finding", "warning likely call.object-destroyed");
	expect("value", "destroyed_by=rdma_destroy_event_channel");
}
