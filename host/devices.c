/* The host's RDMA devices and their nodes. It uses sysfs, so no device need be open. */
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <stdlib.h>

#include "base/text.h"
#include "host/host.h"

static const struct {
	const char *driver, *provider;
} providers[] = {
	{ "mlx5_core", "mlx5" },    { "mlx4_core", "mlx4" },
	{ "efa", "efa" },	    { "bnxt_en", "bnxt_re" },
	{ "ice", "irdma" },	    { "i40e", "irdma" },
	{ "cxgb4", "cxgb4" },	    { "hfi1", "hfi1verbs" },
	{ "hns3", "hns" },	    { "qede", "qedr" },
	{ "erdma", "erdma" },	    { "mana", "mana" },
	{ "ib_qib", "ipathverbs" }, { "rdma_rxe", "rxe" },
	{ "siw", "siw" },	    { "vmw_pvrdma", "vmw_pvrdma" },
	{ "ionic", "ionic" },	    { "idpf", "irdma" },
};

static struct rt_name driver_of(const char *folder)
{
	struct rt_text target = { "" };
	struct rt_name description;

	/* The software devices have no driver link, but describe themselves. */
	RT_READ_NAME(description, "%s/node_desc", folder);
	if (!strncmp(description.text, "rxe", strlen("rxe")))
		return rt_name_of("rdma_rxe");
	if (strstr(description.text, "Software iWARP"))
		return rt_name_of("siw");
	if (readlink(rt_format("%s/device/driver", folder).text, target.text,
		     sizeof(target.text) - 1) < 0)
		return rt_name_of("");
	return rt_name_of(basename(target.text));
}

static void read_node(struct rt_sink *sink, const char *device, const char *path)
{
	struct stat status = { 0 };
	int error = ENOENT;

	if (*path)
		error = stat(path, &status) || faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS)
				? errno
				: 0;
	RT_TELL(sink, device_node, rt_name_of(device), rt_name_of(path), error,
		status.st_mode & 0777, status.st_uid, status.st_gid);
}

struct uverbs_node {
	struct rt_name device, path;
};

typedef RT_LIST(struct uverbs_node) uverbs_nodes;

/* Returns false when out of memory. */
static bool list_nodes(uverbs_nodes *nodes)
{
	struct rt_text folder = rt_format("%s/class/infiniband_verbs", rt_sysfs());
	DIR *list = opendir(folder.text);
	struct dirent *entry;
	struct uverbs_node node;
	bool whole = true;

	while (list && (entry = readdir(list))) {
		node.path = rt_name_of(rt_format("/dev/infiniband/%s", entry->d_name).text);
		if (RT_READ_NAME(node.device, "%s/%s/ibdev", folder.text, entry->d_name))
			whole &= RT_APPEND(*nodes, node);
	}
	if (list)
		closedir(list);
	return whole;
}

static void read_device(struct rt_sink *sink, const char *device, const uverbs_nodes *nodes,
			uint32_t gid_slots)
{
	const struct uverbs_node *node = RT_FIND(*nodes, each, !strcmp(each->device.text, device));
	struct rt_text folder = rt_format("%s/class/infiniband/%s", rt_sysfs(), device);
	struct rt_event fact = { .type = RT_EV_host_device,
				 .host_device = { rt_name_of(device), driver_of(folder.text) } };

	for (size_t i = 0; i < RT_COUNT(providers); i++)
		if (!strncmp(fact.host_device.driver.text, providers[i].driver,
			     strlen(providers[i].driver)))
			fact.host_device.provider = rt_name_of(providers[i].provider);
	RT_READ_NAME(fact.host_device.fw_ver, "%s/fw_ver", folder.text);
	sink->take(sink, &fact);
	read_node(sink, device, node ? node->path.text : "");
	rt_read_ports(sink, device, gid_slots);
}

/* In natural order, so that mlx5_2 comes before mlx5_10. Returns false when out of memory. */
static bool list_devices(rt_lines *names)
{
	DIR *folder = opendir(rt_format("%s/class/infiniband", rt_sysfs()).text);
	struct dirent *entry;
	size_t found = 0;

	if (!folder)
		return errno != ENOMEM;
	while ((entry = readdir(folder))) {
		if (entry->d_name[0] == '.')
			continue;
		found++;
		rt_add_line(names, "%s", entry->d_name);
		for (size_t i = names->count;
		     i > 1 && strverscmp(names->item[i - 2], names->item[i - 1]) > 0; i--) {
			char *later = names->item[i - 2];

			names->item[i - 2] = names->item[i - 1];
			names->item[i - 1] = later;
		}
	}
	closedir(folder);
	return names->count == found;
}

void rt_read_devices(struct rt_sink *sink, uint32_t gid_slots)
{
	static const char cm_node[] = "/dev/infiniband/rdma_cm";
	rt_lines devices = { 0 };
	uverbs_nodes nodes = { 0 };
	bool has_cm;

	if (!list_devices(&devices) || !list_nodes(&nodes)) {
		free(nodes.item);
		rt_free_lines(&devices);
		return;
	}
	RT_TELL(sink, host_scan, .devices = devices.count);
	RT_EACH_ITEM(name, devices)
		read_device(sink, *name, &nodes, gid_slots);
	rt_free_lines(&devices);
	free(nodes.item);
	has_cm = !access(cm_node, F_OK) ||
		 !access(rt_format("%s/class/misc/rdma_cm", rt_sysfs()).text, F_OK);
	read_node(sink, "rdma_cm", has_cm ? cm_node : "");
	rt_read_addresses(sink);
}
