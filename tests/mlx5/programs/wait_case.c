/*
 * A server and a client that wait for each other: wait_case NAME server|client[-fixed]. Each ends
 * by itself, after a wait that is long enough to be taken for a hang.
 */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/mlx5/programs/cases.h"
#include "tests/mlx5/programs/endpoint.h"
#include "tests/mlx5/programs/meeting.h"

#define LONG_WAIT 5

static struct endpoint end;
static struct card peer;
static bool server, fixed;

static void connect_as(const char *role)
{
	server = !strncmp(role, "server", strlen("server"));
	fixed = strstr(role, "-fixed");
	endpoint_open(&end, "mlx5_0");
	leave_note(server ? "server" : "client", &end.card, sizeof(end.card));
	await_note(server ? "client" : "server", &peer, sizeof(peer));
	endpoint_connect(&end, &peer);
	for (int i = 0; i < QUEUE_DEPTH; i++)
		endpoint_post_receive(&end);
	leave_note(server ? "server-ready" : "client-ready", NULL, 0);
	await_note(server ? "client-ready" : "server-ready", NULL, 0);
}

static int poll_once(void)
{
	struct ibv_wc wc;
	int count = ibv_poll_cq(ibv_cq_ex_to_cq(end.cq), 1, &wc);

	CHECK(!count || (count == 1 && !wc.status));
	return count;
}

static bool poll_for(int seconds)
{
	for (int i = 0; i < seconds * 1000; i++, usleep(1000))
		if (poll_once())
			return true;
	return false;
}

static void send_one(void)
{
	CHECK(!endpoint_post(&end, IBV_WR_SEND, &peer) && !endpoint_poll(&end).status);
}

static void exchange(int count)
{
	for (int i = 0; i < count; i++) {
		CHECK(!server || !endpoint_poll(&end).status);
		CHECK(!endpoint_post(&end, IBV_WR_SEND, &peer));
		CHECK(!endpoint_poll(&end).status && (server || !endpoint_poll(&end).status));
	}
}

/* The client's request arrives, and it gives up if no answer comes. */
static void ask_once(void)
{
	pid_t pid = getpid();

	leave_note("asker", &pid, sizeof(pid));
	send_one();
	exit(poll_for(LONG_WAIT) ? 0 : 1);
}

CASE(not_armed_again)
{
	end.with_channel = true;
	connect_as(argument);
	if (!server) {
		await_note("armed", NULL, 0);
		ask_once();
	}
	CHECK(!fixed || !ibv_req_notify_cq(ibv_cq_ex_to_cq(end.cq), 0));
	leave_note("armed", NULL, 0);
	if (poll(&(struct pollfd){ end.channel->fd, POLLIN, 0 }, 1, LONG_WAIT * 1000) &&
	    poll_for(LONG_WAIT))
		send_one();
}

/* More messages arrive than the server's CQ holds. */
CASE(overrun)
{
	end.cq_entries = is(argument, "server") ? 3 : 0;
	connect_as(argument);
	for (int i = 0; !server && i < 8; i++)
		send_one();
	if (!server)
		leave_note("sent", NULL, 0);
	await_note("sent", NULL, 0);
	for (int i = 0; server && i < 8; i++)
		if (!poll_for(LONG_WAIT))
			exit(1);
}

/* The server takes the request, never answers it, and outlives the client. */
CASE(no_answer)
{
	pid_t client;

	connect_as(argument);
	if (!server)
		ask_once();
	CHECK(!endpoint_poll(&end).status);
	if (fixed)
		send_one();
	await_note("asker", &client, sizeof(client));
	await_death(client);
}

/* The rest are healthy. */
CASE(idle_server_and_client)
{
	connect_as(argument);
	exchange(3);
	if (server)
		poll_for(LONG_WAIT);
	else
		sleep(LONG_WAIT);
	raise(SIGTERM);
}

CASE(both_poll_between_requests)
{
	connect_as(argument);
	exchange(3);
	poll_for(LONG_WAIT);
	raise(SIGTERM);
}

CASE(server_outlives_its_client)
{
	connect_as(argument);
	exchange(3);
	if (!server)
		exit(0);
	poll_for(LONG_WAIT);
	raise(SIGTERM);
}

CASE(ctrl_c)
{
	connect_as(argument);
	exchange(3);
	if (server)
		poll_for(LONG_WAIT);
	signal(SIGINT, SIG_DFL);
	raise(SIGINT);
}

int main(int argc, char **argv)
{
	return run_case(argc, argv);
}
