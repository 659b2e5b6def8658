/* Hosts that lack something. Most see their own /dev or /etc, so that others can run beside them.
 */
#include <linux/capability.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "alone.h"

static void private_nodes(void)
{
	private_mounts();
	shell("copy=$(mktemp -d) && cp -a /dev/infiniband/. $copy && chmod 755 $copy && mount "
	      "--bind $copy /dev/infiniband");
}

static int count_devices(void)
{
	int count = 0;

	HERE(ibv_get_device_list(&count));
	return count;
}

SCENARIO(no_device, RXE, ALONE, EXCLUSIVE)
{
	if (!end->fixed)
		shell("rdma link delete rxe0");
	MUST(count_devices() == end->fixed);
	if (!end->fixed)
		shell("rdma link add rxe0 type rxe netdev eth0 && chmod 666 /dev/infiniband/*");
	EXPECT_ERROR("host.no-device");
	expect("both", "rdma link add");
	give_up_unless_fixed(end);
}

SCENARIO(no_provider, BOTH, ALONE)
{
	private_mounts();
	MUST(end->fixed || !mount("none", "/etc/libibverbs.d", "tmpfs", 0, NULL));
	NOT_MADE(end, rdma_create_event_channel());
	EXPECT_ERROR("host.no-provider");
	expect("value", "provider=%s", getenv("DEVICE"));
	give_up_unless_fixed(end);
}

SCENARIO(node_missing, RXE, ALONE)
{
	private_nodes();
	if (!end->fixed)
		shell("rm /dev/infiniband/uverbs*");
	MUST(count_devices() == end->fixed);
	EXPECT_ERROR("host.device-node-missing");
	expect("value", "node=/dev/infiniband/uverbs0");
	give_up_unless_fixed(end);
}

SCENARIO(node_denied, RXE, ALONE)
{
	private_nodes();
	shell("chown 1234 /dev/infiniband/uverbs0 && chmod %s /dev/infiniband/uverbs0",
	      end->fixed ? "666" : "600");
	drop_capability(CAP_DAC_OVERRIDE);
	NOT_MADE(end, ibv_open_device(ibv_get_device_list(NULL)[0]));
	EXPECT_ERROR("host.device-node-denied");
	expect("value", "uid=0");
	expect("value", "node=/dev/infiniband/uverbs0");
	expect("value", "node_mode=%d", 0600);
	expect("value", "node_uid=1234");
	give_up_unless_fixed(end);
}

SCENARIO(cm_node_missing, RXE, ALONE)
{
	struct rdma_cm_id *id;

	private_nodes();
	if (!end->fixed)
		shell("rm /dev/infiniband/rdma_cm");
	REFUSED(end, -1, rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	EXPECT_ERROR("host.cm-module-missing");
	expect("value", "rdma_ucm_loaded=1");
	expect("both", "rdma_ucm");
	give_up_unless_fixed(end);
}

static void open_spare_device(struct end *end)
{
	shell("ip link add spare type dummy && ip address add 203.0.113.1/24 dev spare && ip link "
	      "set spare %s && rdma link add spare0 type rxe netdev spare",
	      end->fixed ? "up" : "down");
	/* A device cannot be deleted while it is open, so a child uses it. */
	if (fork()) {
		int status;

		MUST(wait(&status) > 0 && WIFEXITED(status));
		shell("rdma link delete spare0 && ip link delete spare");
		exit(WEXITSTATUS(status));
	}
	for (struct ibv_device **device = ibv_get_device_list(NULL); *device; device++)
		if (!strcmp((*device)->name, "spare0"))
			end->context = ibv_open_device(*device);
	MUST(end->context);
}

static void expect_spare_port_down(struct end *end)
{
	expect("value", "device=spare0");
	expect("value", "port=1");
	expect("value", "state=IBV_PORT_DOWN");
	expect("value", "active_ports=rxe0 port 1");
	give_up_unless_fixed(end);
}

SCENARIO(port_down, RXE, ALONE, EXCLUSIVE)
{
	open_spare_device(end);
	create_qp(end);
	aim_at(end, "203.0.113.1", end->qp->qp_num);
	MUST(!move_to(end, IBV_QPS_INIT, init_mask));
	MUST(!move_to(end, IBV_QPS_RTR, rtr_mask) == end->fixed);
	EXPECT_ERROR("host.port-down");
	expect_spare_port_down(end);
}

SCENARIO(port_down_checked_by_program, RXE, ALONE, EXCLUSIVE)
{
	struct ibv_port_attr port;

	open_spare_device(end);
	MUST(!ibv_query_port(end->context, 1, &port) &&
	     (port.state == IBV_PORT_ACTIVE) == end->fixed);
	expect_cause("error likely", "host.port-down");
	expect_spare_port_down(end);
}

SCENARIO(cgroup_limit, RXE, ALONE)
{
	int made = 0;

	limit_objects(end->fixed ? 100 : 5);
	open_device(end);
	while (made < 10 && ibv_alloc_pd(end->context))
		made++;
	MUST((made == 10) == end->fixed);
	EXPECT_ERROR("host.cgroup-limit");
	expect("value", "resource=hca_object");
	expect("value", "limit=5");
	give_up_unless_fixed(end);
}

SCENARIO(fd_limit, RXE, ALONE)
{
	const rlim_t limit = end->fixed ? 512 : 128;
	int made = 0;

	open_device(end);
	MUST(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit, 4096 }));
	while (made < 200 && ibv_create_comp_channel(end->context))
		made++;
	MUST((made == 200) == end->fixed);
	EXPECT_ERROR("host.fd-limit");
	expect("value", "limit=128");
	expect("value", "comp_channels=%d", made);
	/* The twin exits with no descriptor free, which must not crash it. The log needs one. */
	while (end->fixed && dup(STDIN_FILENO) >= 0)
		;
	if (!end->fixed)
		close(STDIN_FILENO);
}
