/* The host's RDMA devices and their nodes. It uses sysfs, so no device need be open. */
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "diagnosis/words.h"
#include "preload/host/host.h"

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

static struct rt_text uverbs_node_of(const char *device)
{
	struct rt_text folder = rt_format("%s/class/infiniband_verbs", rt_sysfs()), path = { "" };
	DIR *list = opendir(folder.text);
	struct dirent *entry;
	struct rt_name owner;

	while (list && !path.text[0] && (entry = readdir(list)))
		if (RT_READ_NAME(owner, "%s/%s/ibdev", folder.text, entry->d_name) &&
		    !strcmp(owner.text, device))
			path = rt_format("/dev/infiniband/%s", entry->d_name);
	if (list)
		closedir(list);
	return path;
}

static void read_device(struct rt_sink *sink, const char *device)
{
	struct rt_text folder = rt_format("%s/class/infiniband/%s", rt_sysfs(), device);
	struct rt_event fact = { .type = RT_EV_host_device,
				 .host_device = { rt_name_of(device), driver_of(folder.text) } };

	for (size_t i = 0; i < RT_COUNT(providers); i++)
		if (!strncmp(fact.host_device.driver.text, providers[i].driver,
			     strlen(providers[i].driver)))
			fact.host_device.provider = rt_name_of(providers[i].provider);
	RT_READ_NAME(fact.host_device.fw_ver, "%s/fw_ver", folder.text);
	sink->take(sink, &fact);
	read_node(sink, device, uverbs_node_of(device).text);
	rt_read_ports(sink, device);
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

void rt_read_devices(struct rt_sink *sink)
{
	static const char cm_node[] = "/dev/infiniband/rdma_cm";
	struct dirent **devices = NULL;
	int count = scandir(rt_format("%s/class/infiniband", rt_sysfs()).text, &devices, is_visible,
			    versionsort);
	bool has_cm;

	if (count < 0 && errno == ENOMEM)
		return;
	RT_TELL(sink, host_scan, .devices = count < 0 ? 0 : count);
	for (int i = 0; i < count; i++) {
		read_device(sink, devices[i]->d_name);
		free(devices[i]);
	}
	free(devices);
	has_cm = !access(cm_node, F_OK) ||
		 !access(rt_format("%s/class/misc/rdma_cm", rt_sysfs()).text, F_OK);
	read_node(sink, "rdma_cm", has_cm ? cm_node : "");
	rt_read_addresses(sink);
}
