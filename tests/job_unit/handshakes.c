/* Connection requests whose time-outs take over a minute in the lab, or need iWARP hardware. */
#include <errno.h>

#include "cluster.h"

#define LISTENER 0x600
#define ID 0x700
#define CHANNEL 0x800
#define PORT 7000
#define CM_TIMEOUT_MS 70000

static struct host host(int number, enum fabric fabric)
{
	return (struct host){ .number = number, .fabric = fabric };
}

static struct rt_address endpoint(const struct process *process, uint32_t port)
{
	return (struct rt_address){ address_of(&process->host), port };
}

static struct process *start_server(enum fabric fabric, int backlog)
{
	struct process *server = start(host(2, fabric), -1);

	FEED(server, rdma_create_id, create_id, LISTENER, CHANNEL, RDMA_PS_TCP);
	FEED(server, rdma_listen, listen, LISTENER, endpoint(server, PORT), RDMA_PS_TCP, backlog);
	return server;
}

static struct process *ask(const struct process *server, int number)
{
	struct process *client = start(host(number, server->host.fabric), -1);

	FEED(client, rdma_create_id, create_id, .id = ID, .ps = RDMA_PS_TCP);
	FEED(client, rdma_connect_entry, connect, .id = ID, .src = endpoint(client, 40000),
	     .dst = endpoint(server, PORT), .verbs = CONTEXT);
	return client;
}

static void take(struct process *server, const struct process *client)
{
	FEED(server, rdma_get_cm_event, cm_event, .id = ID, .event = RDMA_CM_EVENT_CONNECT_REQUEST,
	     .listen_id = LISTENER, .src = endpoint(server, PORT), .dst = endpoint(client, 40000),
	     .ps = RDMA_PS_TCP, .verbs = CONTEXT);
}

static void hear(struct process *client, enum rdma_cm_event_type event, int status)
{
	FEED(client, rdma_get_cm_event, cm_event, .id = ID, .event = event, .status = status,
	     .reject_reason = status > 0 ? status : 0, .ps = RDMA_PS_TCP, .verbs = CONTEXT);
}

static void taken_and_never_answered(void **state)
{
	struct process *server = start_server(ROCE, 4), *client = ask(server, 1);

	take(server, client);
	pass(CM_TIMEOUT_MS);
	hear(client, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
	findings_are("error confirmed cm.unreachable");

	has_values(0, "peer_state=took_request");
	clear_cluster(state);

	server = start_server(ROCE, 4);
	client = ask(server, 1);
	take(server, client);
	FEED(server, rdma_accept_entry, connect, .id = ID, .verbs = CONTEXT, .has_param = 1);
	hear(client, RDMA_CM_EVENT_ESTABLISHED, 0);
	findings_are("");
}

static void the_backlog_was_full(void **state)
{
	for (int backlog = 2; backlog < 4; backlog++) {
		struct process *server = start_server(ROCE, backlog), *clients[3];

		for (int i = 0; i < 3; i++)
			clients[i] = ask(server, 3 + i);
		pass(CM_TIMEOUT_MS);
		for (int i = 0; i < 3; i++)
			hear(clients[i], RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
		findings_are("error confirmed cm.unreachable");
		has_values(0, backlog == 2 ? "peer_state=backlog_full, peer_backlog=2"
					   : "peer_state=listening");
		clear_cluster(state);
	}
}

static void nothing_arrived(void **state)
{
	/* A wait on another channel says nothing about the listener's. */
	for (uint64_t channel = CHANNEL; channel <= CHANNEL + 1; channel++) {
		struct process *server = start_server(ROCE, 4), *client = ask(server, 1);

		pass(CM_TIMEOUT_MS);
		FEED(server, blocked, blocked, { "rdma_get_cm_event" }, channel, 100, 64);
		hear(client, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
		findings_are("error confirmed cm.unreachable");
		has_values(0, channel == CHANNEL ? "peer_state=awaited_requests"
						 : "peer_state=listening");
		clear_cluster(state);
	}
}

static void iwarp_hardware_refuses_and_rejects_alike(void **state)
{
	struct process *server = start_server(IWARP, 4), *client = ask(server, 1);

	(void)state;
	take(server, client);
	FEED(server, rdma_reject, reject, .id = ID);
	hear(client, RDMA_CM_EVENT_REJECTED, -ECONNREFUSED);
	findings_are("error confirmed cm.rejected-by-peer");
	has_values(0, "peer_state=rejected, peer_call=rdma_reject");
}

static void the_server_crashed_with_the_request_in_hand(void **state)
{
	struct process *server = start_server(ROCE, 4), *client = ask(server, 1);

	(void)state;
	take(server, client);
	die(server, SIGSEGV);
	pass(5);
	hear(client, RDMA_CM_EVENT_REJECTED, RT_REJECT_CONSUMER);
	findings_are("error confirmed peer.exited");
	assert_int_equal(consequences_with(0, "event=RDMA_CM_EVENT_REJECTED"), 1);
}

static void the_server_could_not_bind(void **state)
{
	struct process *server = start(host(2, ROCE), -1);

	(void)state;
	feed(server,
	     (struct rt_event){ .type = RT_EV_rdma_bind_addr,
				.error = EADDRINUSE,
				.address = { .id = LISTENER, .src = endpoint(server, PORT) } });
	hear(ask(server, 1), RDMA_CM_EVENT_REJECTED, RT_REJECT_NO_LISTENER);
	findings_are("error confirmed cm.port-in-use");
	assert_int_equal(consequences_with(0, "event=RDMA_CM_EVENT_REJECTED"), 1);
}

int run_handshakes(void)
{
	const struct CMUnitTest tests[] = {
		TEST(taken_and_never_answered),
		TEST(the_backlog_was_full),
		TEST(nothing_arrived),
		TEST(iwarp_hardware_refuses_and_rejects_alike),
		TEST(the_server_crashed_with_the_request_in_hand),
		TEST(the_server_could_not_bind),
	};

	return cmocka_run_group_tests_name("handshakes", tests, NULL, NULL);
}
