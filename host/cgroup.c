/* The rdma cgroup, which limits the contexts and objects of its processes on each device. */
#include <stdlib.h>
#include <string.h>

#include "host/host.h"

/* The file has a line for each device, such as "mlx5_0 hca_handle=2 hca_object=max". */
static uint64_t read_count(const char *folder, const char *file, const char *device,
			   const char *resource)
{
	struct rt_text start = rt_format("\n%s ", device);
	char text[4096] = "\n", *at;

	rt_read_file(text + 1, sizeof(text) - 1, "%s/%s", folder, file);
	at = strstr(text, start.text);
	at = at ? strstr(at, resource) : NULL;
	at = at ? at + strlen(resource) + 1 : NULL;
	return at && *at != 'm' ? strtoull(at, NULL, 10) : UINT64_MAX;
}

static bool tell_if_reached(struct rt_sink *sink, const char *folder, const char *device,
			    const char *resource)
{
	uint64_t limit = read_count(folder, "rdma.max", device, resource);
	uint64_t current =
		limit == UINT64_MAX ? 0 : read_count(folder, "rdma.current", device, resource);

	if (current < limit || current == UINT64_MAX)
		return false;
	RT_TELL(sink, cgroup_limit, rt_name_of(device), rt_name_of(resource), limit, current);
	return true;
}

/* The limit of any ancestor binds too. Version 1 has a tree for each controller. */
void rt_read_cgroup_limit(struct rt_sink *sink, const char *device, bool opening)
{
	char groups[2048] = "\n", *own, *slash;
	const char *root = "/sys/fs/cgroup/rdma";

	rt_read_file(groups + 1, sizeof(groups) - 1, "/proc/self/cgroup");
	own = strstr(groups, ":rdma:");
	if (!own) {
		own = strstr(groups, "\n0::");
		root = "/sys/fs/cgroup";
	}
	own = own ? strchr(own, '/') : NULL;
	if (!own)
		return;
	own[strcspn(own, "\n")] = '\0';
	while (!tell_if_reached(sink, rt_format("%s%s", root, own).text, device,
				opening ? "hca_handle" : "hca_object") &&
	       (slash = strrchr(own, '/')))
		*slash = '\0';
}
