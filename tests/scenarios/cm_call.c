/* Addresses that rdma_cm cannot use, and calls that are out of turn. */
#include <sys/wait.h>

#include "alone.h"

static struct rdma_cm_id *new_id(struct end *end)
{
	struct rdma_cm_id *id;

	end->channel = end->channel ?: rdma_create_event_channel();
	MUST(!rdma_create_id(end->channel, &id, NULL, RDMA_PS_TCP));
	return id;
}

static bool resolves(struct end *end, const char *address, int timeout_ms)
{
	end->id = new_id(end);
	return !rdma_resolve_addr(end->id, NULL, address_of(address, end->port), timeout_ms) &&
	       next_event(end)->event == RDMA_CM_EVENT_ADDR_RESOLVED &&
	       !rdma_resolve_route(end->id, timeout_ms) &&
	       next_event(end)->event == RDMA_CM_EVENT_ROUTE_RESOLVED;
}

static void resolve_or_own(struct end *end, const char *address)
{
	MUST(resolves(end, end->fixed ? end->self : address, 2000) == end->fixed);
}

/* An interface with no RDMA device, on a network of its own. */
static void add_plain_interface(void)
{
	shell("flock /tmp/plain.lock sh -c 'test -e /sys/class/net/plain || { ip link add plain "
	      "type dummy && ip address add 192.0.2.1/28 dev plain && ip link set plain up; }'");
}

SCENARIO(loopback_destination, BOTH, ALONE)
{
	resolve_or_own(end, "127.0.0.1");
	EXPECT_ERROR("cm.loopback-address");
	expect("value", "address=127.0.0.1");
	expect("value", "usable_address=%s", end->self);
}

SCENARIO(route_not_rdma, BOTH, ALONE)
{
	add_plain_interface();
	resolve_or_own(end, "192.0.2.2");
	EXPECT_ERROR("cm.address-not-rdma");
	expect("value", "address=192.0.2.2");
	expect("value", "netdev=plain");
	expect("value", "usable_address=%s", end->self);
	expect("both", "%s (%s0 port 1, eth0)", end->self, getenv("DEVICE"));
	give_up_unless_fixed(end);
}

SCENARIO(bind_not_rdma, BOTH, ALONE)
{
	add_plain_interface();
	REFUSED(end, -1,
		rdma_bind_addr(new_id(end),
			       address_of(end->fixed ? end->self : "192.0.2.1", end->port)));
	EXPECT_ERROR("cm.address-not-rdma");
	expect("value", "address=192.0.2.1");
	expect("value", "netdev=plain");
	give_up_unless_fixed(end);
}

SCENARIO(every_address_tried, RXE, ALONE)
{
	const char *const addresses[] = { end->self, "192.0.2.1" };

	add_plain_interface();
	for (volatile int i = 0; i < (end->fixed ? 1 : 2); i++)
		MUST(!rdma_bind_addr(new_id(end), address_of(addresses[i], 0)) == !i);
	expect("finding", "none");
}

SCENARIO(bind_not_local, RXE, ALONE)
{
	REFUSED(end, -1,
		rdma_bind_addr(new_id(end),
			       address_of(end->fixed ? end->self : "198.51.100.77", end->port)));
	EXPECT_ERROR("cm.address-not-local");
	expect("value", "address=198.51.100.77");
	give_up_unless_fixed(end);
}

SCENARIO(peer_absent, BOTH, ALONE)
{
	resolve_or_own(end, "198.51.100.78");
	EXPECT_ERROR("cm.peer-unresolved");
	expect("value", "address=198.51.100.78");
	expect("value", "route_netdev=eth0");
}

SCENARIO(no_route, RXE, ALONE)
{
	resolve_or_own(end, "192.0.2.200");
	EXPECT_ERROR("cm.peer-unresolved");
	expect("value", "address=192.0.2.200");
	expect("value", "route_error=ENETUNREACH");
}

SCENARIO(port_in_use, BOTH, ALONE)
{
	listen_on(end, end->port);
	REFUSED(end, -1,
		rdma_bind_addr(new_id(end), address_of(end->self, end->port + end->fixed)));
	EXPECT_ERROR("cm.port-in-use");
	expect("value", "src_port=%d", end->port);
	expect("value", "held_here=1");
}

SCENARIO(port_held_by_other_process, RXE, ALONE)
{
	int listening[2], finished[2];
	pid_t holder;
	char byte;

	MUST(!pipe(listening) && !pipe(finished) && (holder = fork()) >= 0);
	if (!holder) {
		listen_on(end, end->port);
		close(listening[1]);
		close(finished[1]);
		exit(read(finished[0], &byte, 1) != 0);
	}
	close(listening[1]);
	MUST(!read(listening[0], &byte, 1));
	REFUSED(end, -1,
		rdma_bind_addr(new_id(end), address_of(end->self, end->port + end->fixed)));
	close(finished[1]);
	MUST(waitpid(holder, NULL, 0) == holder);
	EXPECT_ERROR("cm.port-in-use");
	expect("value", "holder_pid=%d", holder);
}

static void connect_from_port_of_tcp(struct end *end)
{
	int holder = socket(AF_INET, SOCK_STREAM, 0), reusable = end->fixed;

	end->id = new_id(end);
	MUST(!rdma_bind_addr(end->id, address_of(end->self, end->port + 2)));
	MUST(!setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &reusable, sizeof(reusable)));
	MUST(!bind(holder, rdma_get_local_addr(end->id), sizeof(struct sockaddr_in)));
	MUST(!rdma_resolve_addr(end->id, NULL, address_of(end->peer, end->port), 20000));
	take_event(end, RDMA_CM_EVENT_ADDR_RESOLVED);
	MUST(!rdma_resolve_route(end->id, 20000));
	take_event(end, RDMA_CM_EVENT_ROUTE_RESOLVED);
	create_qp(end);
	REFUSED(end, -1, rdma_connect(end->id, &end->param));
	expect_cause("error likely", "cm.port-in-use");
	expect("value", "call=rdma_connect");
	expect("value", "src_port=%d", end->port + 2);
}

SCENARIO(source_port_held_by_tcp, SIW)
{
	if (!end->client)
		listen_on(end, end->port);
	meet(end);
	if (end->client) {
		connect_from_port_of_tcp(end);
	} else if (end->fixed) {
		take_event(end, RDMA_CM_EVENT_CONNECT_REQUEST);
		create_qp(end);
		MUST(!rdma_accept(end->id, &end->param));
	}
	if (end->fixed)
		take_event(end, RDMA_CM_EVENT_ESTABLISHED);
}

SCENARIO(route_step_skipped, BOTH, ALONE)
{
	if (end->fixed) {
		listen_on(end, end->port);
		resolve(end, end->self, end->port);
	} else {
		MUST(!rdma_resolve_addr(end->id = new_id(end), NULL,
					address_of(end->self, end->port), 2000));
		take_event(end, RDMA_CM_EVENT_ADDR_RESOLVED);
	}
	create_qp(end);
	REFUSED(end, -1, rdma_connect(end->id, &end->param));
	EXPECT_ERROR("cm.wrong-state");
	expect("value", "route_resolved=0");
	expect("both", "call rdma_resolve_route first");
}

/* librdmacm crashes here, so the finding must be out before the call. */
SCENARIO(address_step_skipped, RXE, ALONE)
{
	EXPECT_ERROR("cm.wrong-state");
	expect("value", "address_resolved=0");
	expect("both", "call rdma_resolve_addr first");
	if (end->fixed)
		resolve(end, end->self, end->port);
	else
		HERE(rdma_resolve_route(new_id(end), 2000));
}

SCENARIO(private_data_too_long, RXE)
{
	static const char data[57];

	end->param.private_data = data;
	end->param.private_data_len = sizeof(data) - end->fixed;
	if (end->fixed) {
		connect_cm(end);
	} else if (end->client) {
		resolve(end, end->peer, end->port);
		create_qp(end);
		REFUSED(end, -1, rdma_connect(end->id, &end->param));
		EXPECT_ERROR("cm.private-data-too-long");
		expect("value", "private_data_len=57");
		expect("value", "limit=56");
	}
}

static void ask_to_connect(struct end *end)
{
	resolve(end, end->self, end->port);
	create_qp(end);
	MUST(!rdma_connect(end->id, &end->param));
}

/* A full backlog sends no reject, so the second request uses up its retries: over a minute. */
SCENARIO(backlog_full, RXE, ALONE, SLOW)
{
	struct end server = *end;

	server.listener = new_id(&server);
	MUST(!rdma_bind_addr(server.listener, address_of(end->self, end->port)));
	MUST(!rdma_listen(server.listener, 1));
	for (int i = 0; i < 2; i++) {
		ask_to_connect(end);
		if (!end->fixed)
			continue;
		take_event(&server, RDMA_CM_EVENT_CONNECT_REQUEST);
		create_qp(&server);
		MUST(!rdma_accept(server.id, &server.param));
		take_event(end, RDMA_CM_EVENT_ESTABLISHED);
		take_event(&server, RDMA_CM_EVENT_ESTABLISHED);
	}
	MUST(end->fixed || next_event(end)->event == RDMA_CM_EVENT_UNREACHABLE);
	EXPECT_ERROR("cm.unreachable");
	expect("value", "peer.address=%s", end->self);
	expect("value", "peer.port=%d", end->port);
}
