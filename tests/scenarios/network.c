/* Two correct programs, and a path that fails them. */
#include <signal.h>

#include "two_hosts.h"

/* The rule must come before the one for local addresses, which starts out first. */
static void drop_incoming_udp(struct end *end, bool drop)
{
	if (end->client || end->fixed)
		return;
	/* UDP goes by its number: a bare Debian has no /etc/protocols. */
	if (drop)
		shell("ip rule add pref 20 lookup local && ip rule del pref 0 && "
		      "ip rule add pref 10 iif eth0 ipproto 17 blackhole");
	else
		shell("ip rule del pref 10 && ip rule add pref 0 lookup local && "
		      "ip rule del pref 20");
}

static struct remote connect_and_write(struct end *end)
{
	limit_retries(end, PATIENT_TIMEOUT);
	connect_verbs(end);
	return try_out(end, IBV_WR_RDMA_WRITE, 200);
}

SCENARIO(firewall, RXE, EXCLUSIVE, CLOCKS)
{
	limit_retries(end, BRIEF_TIMEOUT);
	drop_incoming_udp(end, true);
	connect_verbs(end);
	write_unanswered(end, share(end, end->mr), "error likely network.unreachable");
	if (end->client) {
		expect("value", "source=%s", end->self);
		expect("value", "peer_source=%s", end->peer);
	}
	expect("report", "ib_write_bw -d rxe0 -x 1");
	meet(end);
	drop_incoming_udp(end, false);
}

SCENARIO(small_mtu_on_the_way, RXE, EXCLUSIVE)
{
	bool narrowed = end->client && !end->fixed;

	/* Behind netem, the sender is not told of a drop, as with a switch. */
	if (narrowed)
		shell("tc qdisc add dev eth0 root handle 1: netem delay 1ms && "
		      "tc qdisc add dev eth0 parent 1:1 bfifo limit 700");
	struct remote target = connect_and_write(end);

	if (!end->client)
		return;
	enum ibv_wc_status status = perform(end, IBV_WR_RDMA_WRITE, BUFFER_SIZE, target);

	if (narrowed)
		shell("tc qdisc del dev eth0 root");
	MUST(status == (end->fixed ? IBV_WC_SUCCESS : IBV_WC_RETRY_EXC_ERR));
	expect("finding", "error likely network.mtu");
	expect("value", "largest_success=200");
	expect("value", "length=4096");
}

SCENARIO(path_mtu_above_the_links, RXE)
{
	end->attr.path_mtu = end->fixed ? IBV_MTU_1024 : IBV_MTU_4096;
	struct remote target = connect_and_write(end);

	if (!end->client)
		return;
	MUST((perform(end, IBV_WR_RDMA_WRITE, BUFFER_SIZE, target) == IBV_WC_SUCCESS) ==
	     end->fixed);
	expect("finding", "error likely network.mtu");
	expect("live", "[network.mtu]");
	expect("value", "active_mtu=1024");
	expect("value", "netdev=eth0");
	expect("value", "netdev_mtu=1500");
}

SCENARIO(link_down_at_the_peer, RXE, EXCLUSIVE, UNPLUGS)
{
	struct remote target = connect_and_write(end);
	bool unplugs = !end->client && !end->fixed;

	if (unplugs)
		shell("ip link set eth0 down");
	meet_offline(end, "down");
	write_unanswered(end, target, "error likely network.link-lost");
	expect("value", "port_down_host=b");
	meet_offline(end, "failed");
	if (!unplugs)
		return;
	/* A QP holds on to its GID's slot, so the address would come back in another. */
	MUST(!ibv_destroy_qp(end->qp));
	end->qp = NULL;
	shell("ip link set eth0 up");
}

/* With rdma_cm's usual retry_count, neither device ever gives up. */
SCENARIO(packets_lost_mid_stream, BOTH, EXCLUSIVE)
{
	connect_cm(end);
	struct remote target = try_out(end, IBV_WR_RDMA_READ, 64);

	if (end->fixed)
		return;
	if (end->client) {
		read_until_stuck(end, target);
		expect("finding", "error likely network.link-lost");
		expect("live", "[hang.no-progress]");
		meet_offline(end, "stuck");
		raise(SIGKILL);
	}
	shell("tc qdisc add dev eth0 root netem loss 100%%");
	meet_offline(end, "stuck");
	shell("tc qdisc del dev eth0 root");
}
