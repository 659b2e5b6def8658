/* Writes each host's files: its sysfs, with the counters, its device nodes and its boot id. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/mlx5/device/adapter.h"
#include "tests/mlx5/protocol.h"

const char *fabric_folder;

static const char port_counters[] =
	"symbol_error link_error_recovery link_downed port_rcv_errors port_xmit_discards "
	"port_rcv_remote_physical_errors port_rcv_switch_relay_errors port_xmit_constraint_errors "
	"port_rcv_constraint_errors local_link_integrity_errors excessive_buffer_overrun_errors "
	"VL15_dropped port_xmit_wait port_xmit_data port_rcv_data port_xmit_packets "
	"port_rcv_packets";
static const char driver_counters[] =
	"out_of_buffer out_of_sequence duplicate_request rnr_nak_retry_err packet_seq_err "
	"implied_nak_seq_err local_ack_timeout_err resp_local_length_error resp_cqe_error "
	"req_cqe_error req_remote_invalid_request req_remote_access_errors "
	"resp_remote_access_errors resp_cqe_flush_error req_cqe_flush_error "
	"req_transport_retries_exceeded req_rnr_retries_exceeded";
static const char roce_counters[] =
	"roce_adp_retrans roce_slow_restart rp_cnp_ignored rp_cnp_handled "
	"np_ecn_marked_roce_packets np_cnp_sent rx_icrc_encapsulated";

static char *make_path(const char *folder, const char *name)
{
	char *path = g_build_filename(folder, name, NULL);
	g_autofree char *parent = g_path_get_dirname(path);

	g_mkdir_with_parents(parent, 0755);
	return path;
}

/* A reader sees the old text or the new, never a part. */
G_GNUC_PRINTF(3, 4) static void put(const char *folder, const char *name, const char *format, ...)
{
	g_autofree char *path = make_path(folder, name);
	g_autofree char *draft = g_build_filename(fabric_folder, "draft", NULL);
	FILE *file = fopen(draft, "w");
	va_list arguments;

	if (!file)
		err(1, "%s", draft);
	va_start(arguments, format);
	if (vfprintf(file, format, arguments))
		fputc('\n', file);
	va_end(arguments);
	if (fclose(file) || rename(draft, path))
		err(1, "%s", path);
}

static void put_link(const char *folder, const char *name, const char *target)
{
	g_autofree char *path = make_path(folder, name);

	if (symlink(target, path))
		err(1, "%s", path);
}

static char *port_folder(const struct adapter *adapter)
{
	return g_strdup_printf(HOST_FOLDER "/sys/class/infiniband/mlx5_%d/ports/1", fabric_folder,
			       adapter->host, adapter->index);
}

static void put_counters(const char *port, const char *group, const char *names)
{
	g_autofree char *folder = g_build_filename(port, group, NULL);
	g_auto(GStrv) list = g_strsplit(names, " ", 0);

	for (char **name = list; *name; name++)
		put(folder, *name, "0");
}

/* Returns false if the port has no such counter. */
bool counter_add(const struct adapter *adapter, const char *name, uint64_t amount)
{
	static const char *const groups[] = { "counters", "hw_counters" };
	g_autofree char *port = port_folder(adapter);

	for (size_t i = 0; i < G_N_ELEMENTS(groups); i++) {
		g_autofree char *path = g_build_filename(port, groups[i], name, NULL);
		g_autofree char *text = NULL;

		if (g_file_get_contents(path, &text, NULL, NULL)) {
			put(path, "", "%" PRIu64, g_ascii_strtoull(text, NULL, 10) + amount);
			return true;
		}
	}
	return false;
}

void sysfs_publish_traffic(struct adapter *adapter)
{
	if (!adapter->traffic_unpublished)
		return;
	counter_add(adapter, "port_xmit_data", adapter->words_sent);
	counter_add(adapter, "port_rcv_data", adapter->words_received);
	counter_add(adapter, "port_xmit_packets", adapter->packets_sent);
	counter_add(adapter, "port_rcv_packets", adapter->packets_received);
	adapter->words_sent = adapter->words_received = 0;
	adapter->packets_sent = adapter->packets_received = 0;
	adapter->traffic_unpublished = false;
}

/* Reading a dead adapter's state fails. An empty file is the nearest that a real file comes. */
void sysfs_publish_state(const struct adapter *adapter)
{
	g_autofree char *port = port_folder(adapter);
	const char *down = adapter->roce ? "3: Disabled" : "2: Polling";

	put(port, "state", "%s", adapter->dead ? "" : adapter->link_down ? "1: DOWN" : "4: ACTIVE");
	put(port, "phys_state", "%s", adapter->dead ? "" : adapter->link_down ? down : "5: LinkUp");
}

/* Groups of four hexadecimal digits, with colons between them. */
static char *grouped(const void *bytes, size_t size)
{
	GString *text = g_string_new("");

	for (size_t i = 0; i < size; i++)
		g_string_append_printf(text, "%s%02x", i && i % 2 == 0 ? ":" : "",
				       ((const uint8_t *)bytes)[i]);
	return g_string_free(text, false);
}

static void put_gids(const struct adapter *adapter, const char *port, const char *netdev)
{
	g_autofree char *gids = g_build_filename(port, "gids", NULL);
	g_autofree char *types = g_build_filename(port, "gid_attrs/types", NULL);
	g_autofree char *netdevs = g_build_filename(port, "gid_attrs/ndevs", NULL);

	for (unsigned i = 0; i < gid_table_length(adapter); i++) {
		const struct gid *gid = &adapter->gids[i];
		g_autofree char *text = grouped(&gid->value, sizeof(gid->value));
		g_autofree char *index = g_strdup_printf("%u", i);

		put(gids, index, "%s", text);
		if (!gid_at(adapter, i))
			continue;
		put(types, index, gid->type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1");
		if (adapter->roce)
			put(netdevs, index, "%s", netdev);
	}
}

static void put_port(const struct adapter *adapter, const char *host)
{
	g_autofree char *port = port_folder(adapter);
	g_autofree char *netdev = g_strdup_printf("ens%dnp0", adapter->index + 1);
	g_autofree char *net = g_strdup_printf("%s/sys/class/net/%s", host, netdev);

	put(port, "link_layer", adapter->roce ? "Ethernet" : "InfiniBand");
	put(port, "lid", "0x%x", adapter->lid);
	put(port, "sm_lid", "0x%x", adapter->sm_lid);
	put(port, "lid_mask_count", "0");
	put(port, "rate", "100 Gb/sec (4X EDR)");
	put(port, "pkeys/0", "0xffff");
	put_gids(adapter, port, netdev);
	put_counters(port, "counters", port_counters);
	put_counters(port, "hw_counters", driver_counters);
	if (adapter->roce) {
		put_counters(port, "hw_counters", roce_counters);
		put(net, "mtu", "9000");
	}
	sysfs_publish_state(adapter);
}

static void put_pci_function(const char *pci)
{
	put(pci, "vendor", "0x15b3");
	put(pci, "device", "0x101b");
	put(pci, "modalias", "pci:v000015B3d0000101Bsv000015B3sd00000007bc02sc07i00");
	put(pci, "numa_node", "0");
	put(pci, "current_link_width", "16");
	put(pci, "max_link_width", "16");
	put(pci, "current_link_speed", "16.0 GT/s PCIe");
	put(pci, "max_link_speed", "16.0 GT/s PCIe");
	put_link(pci, "driver", "../../../bus/pci/drivers/mlx5_core");
}

void sysfs_create(const struct adapter *adapter)
{
	int index = adapter->index;
	g_autofree char *host = g_strdup_printf(HOST_FOLDER, fabric_folder, adapter->host);
	g_autofree char *pci =
		g_strdup_printf("%s/sys/devices/pci0000:00/0000:%02x:00.0", host, 0x3b + index);
	/* UCX offers its mlx5 transports only if the PCI id is two levels above the real path. */
	g_autofree char *device = g_strdup_printf("%s/infiniband/mlx5_%d", pci, index);
	g_autofree char *listed = g_strdup_printf("sys/class/infiniband/mlx5_%d", index);
	g_autofree char *uverbs =
		g_strdup_printf("%s/sys/class/infiniband_verbs/uverbs%d", host, index);
	g_autofree char *node = g_strdup_printf("dev/infiniband/uverbs%d", index);
	g_autofree char *guid = grouped(&(uint64_t){ GUINT64_TO_BE(adapter->guid) }, 8);

	put(host, "proc/sys/kernel/random/boot_id", "%08x-0000-4000-8000-%012x", adapter->host,
	    g_str_hash(fabric_folder));
	put(host, "sys/class/infiniband_verbs/abi_version", "6");
	put_pci_function(pci);

	put(device, "node_type", "1: CA");
	put(device, "node_guid", "%s", guid);
	put(device, "sys_image_guid", "%s", guid);
	put(device, "node_desc", HOST_NAME " mlx5_%d", adapter->host, index);
	put(device, "board_id", "MT_EMULATED");
	put(device, "fw_ver", "20.39.1002");
	put_link(device, "device", pci);
	put_link(host, listed, device);
	put_port(adapter, host);

	put(uverbs, "abi_version", "1");
	put(uverbs, "ibdev", "mlx5_%d", index);
	put(uverbs, "dev", "1:5"); /* libibverbs compares this with the node's number. */
	put_link(uverbs, "device", pci);
	put_link(host, node, "/dev/zero");
}

void sysfs_remove(const struct adapter *adapter)
{
	g_autofree char *listed = g_strdup_printf(HOST_FOLDER "/sys/class/infiniband/mlx5_%d",
						  fabric_folder, adapter->host, adapter->index);

	if (unlink(listed))
		err(1, "%s", listed);
}
