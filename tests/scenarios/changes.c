/* Correct programs, on hosts that change under them. */
#include <poll.h>
#include <sched.h>
#include <sys/wait.h>
#include <net/if.h>

#include "alone.h"
#include "two_hosts.h"

#define OTHER_MAC "02:77:00:00:00:99"

SCENARIO(neighbour_changed, RXE, EXCLUSIVE)
{
	enum rdma_cm_event_type type;

	connect_cm(end);
	if (!end->client)
		return;
	shell("ip neigh replace %s lladdr " OTHER_MAC " dev eth0 nud reachable", end->peer);
	type = next_event(end)->event;
	shell("ip neigh del %s dev eth0", end->peer);
	MUST(type == RDMA_CM_EVENT_UNREACHABLE);
	expect_cause("error likely", "cm.neighbour-changed");
	expect("value", "id_state=established");
	expect("value", "neighbour=" OTHER_MAC);
	exit(!end->fixed);
}

static enum rdma_cm_event_type try_to_connect(struct end *end)
{
	resolve(end, end->peer, end->port);
	create_qp(end);
	MUST(!rdma_connect(end->id, &end->param));
	return next_event(end)->event;
}

static void drop_connection(struct end *end)
{
	rdma_destroy_qp(end->id);
	MUST(!rdma_destroy_id(end->id));
	end->id = NULL;
	end->qp = NULL;
}

static void accept_all(struct end *end)
{
	struct pollfd fds[] = { { end->channel->fd, POLLIN, 0 }, { end->side_channel, POLLIN, 0 } };

	while (poll(fds, 2, -1) > 0 && !fds[1].revents) {
		const struct rdma_cm_event *event = next_event(end);

		end->id = event->id;
		if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
			create_qp(end);
			MUST(!rdma_accept(end->id, &end->param));
		} else if (event->event == RDMA_CM_EVENT_DISCONNECTED) {
			rdma_disconnect(end->id);
		}
	}
	exit(0);
}

/* The client loses power, comes back, and gets its old QP number, which the server still holds. */
SCENARIO(stale_connection, RXE, EXCLUSIVE, UNPLUGS)
{
	static const char renew[] =
		"rdma link delete rxe0 && rdma link add rxe0 type rxe netdev eth0 && "
		"chmod 666 /dev/infiniband/*";
	int status;

	if (!end->client) {
		listen_on(end, end->port);
		meet(end);
		accept_all(end);
	}
	meet(end);
	shell(renew);
	if (!fork()) {
		MUST(try_to_connect(end) == RDMA_CM_EVENT_ESTABLISHED);
		sleep(1); /* for the last message of the handshake to leave */
		shell("tc qdisc add dev eth0 root netem loss 100%%");
		exit(0);
	}
	MUST(wait(&status) > 0 && !status);
	shell("%s && tc qdisc del dev eth0 root", renew);
	MUST(try_to_connect(end) == RDMA_CM_EVENT_REJECTED);
	expect_cause("error confirmed", "cm.stale-connection");
	expect("value", "reject_reason=10");
	expect("value", "peer.host=b");
	give_up_unless_fixed(end);
	drop_connection(end);
	MUST(try_to_connect(end) == RDMA_CM_EVENT_ESTABLISHED);
}

/* The fixed program ends in good order when its device goes. */
SCENARIO(device_removed, RXE, ALONE, EXCLUSIVE)
{
	int status;

	shell("ip link add spare up type dummy && ip address add 203.0.113.1/24 dev spare && "
	      "rdma link add spare0 type rxe netdev spare");
	if (fork()) {
		MUST(wait(&status) > 0 && WIFEXITED(status));
		shell("while rdma link show spare0/1 >/dev/null 2>&1; do sleep 0.1; done; ip link "
		      "delete spare");
		exit(WEXITSTATUS(status));
	}
	end->self = "203.0.113.1";
	listen_on(end, end->port);
	shell("rdma link delete spare0 &");
	MUST(next_event(end)->event == RDMA_CM_EVENT_DEVICE_REMOVAL);
	expect_cause("error confirmed", "host.device-removed");
	expect("value", "device=spare0");
	give_up_unless_fixed(end);
}

SCENARIO(device_without_its_interfaces, RXE, ALONE)
{
	MUST(end->fixed || !unshare(CLONE_NEWNET));
	if (!end->fixed)
		shell("ip link set lo up && ip link add eth0 up type dummy && ip address add "
		      "172.17.0.2/16 dev eth0");
	create_qp(end);
	aim_at(end, end->fixed ? end->self : "198.51.100.77", end->qp->qp_num);
	MUST(!move_to(end, IBV_QPS_INIT, init_mask));
	MUST(!move_to(end, IBV_QPS_RTR, rtr_mask) == end->fixed);
	expect_cause("error likely", "host.wrong-namespace");
	expect("value", "interfaces=*eth0 (172.17.0.2)*");
	give_up_unless_fixed(end);
}

/* The client's neighbour entry is the one that an ARP answer from the server's other adapter
 * leaves. */
SCENARIO(wrong_interface_answers_arp, RXE, EXCLUSIVE)
{
	bool misled = end->client && !end->fixed;
	struct remote target;
	uint32_t qp_num;

	if (!end->client && !end->fixed)
		shell("ip link add rail2 address " OTHER_MAC " type dummy && "
		      "ip address add 198.51.100.202/32 dev rail2");
	limit_retries(end, end->fixed ? PATIENT_TIMEOUT : BRIEF_TIMEOUT);
	qp_num = swap_numbers(end);
	target = share(end, end->mr);
	if (!end->client)
		connect_to(end, end->peer, qp_num);
	meet(end);
	if (misled)
		shell("ip neigh replace %s lladdr " OTHER_MAC " dev eth0 nud permanent", end->peer);
	if (end->client)
		connect_to(end, end->peer, qp_num);
	write_unanswered(end, target, "error likely network.wrong-interface");
	expect("value", "peer_wrong_netdev=rail2");
	if (misled)
		shell("ip neigh del %s dev eth0", end->peer);
	meet(end);
	/* The faulty run leaves the interface, which its process reads as it exits. */
	if (!end->client && end->fixed && if_nametoindex("rail2"))
		shell("ip link delete rail2");
}
