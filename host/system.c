/* The process's surroundings: what started it, its limits and its settings. */
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "host/host.h"

static const char *container(void)
{
	if (getenv("KUBERNETES_SERVICE_HOST"))
		return "Kubernetes";
	if (!access("/.dockerenv", F_OK))
		return "Docker";
	if (!access("/run/.containerenv", F_OK))
		return "Podman";
	return getenv("container") ?: "";
}

/* A desktop's terminals are services of the user's own systemd, and do not count. */
static bool is_service(struct rt_name *unit)
{
	char groups[1024], *end, *start;

	rt_read_file(groups, sizeof(groups), "/proc/self/cgroup");
	if (!getenv("INVOCATION_ID") || strstr(groups, "/user@") || strstr(groups, "/session-"))
		return false;
	end = strstr(groups, ".service");
	if (end) {
		end[strlen(".service")] = '\0';
		start = strrchr(groups, '/');
		*unit = rt_name_of(start ? start + 1 : "");
	}
	return true;
}

void rt_read_system(struct rt_sink *sink)
{
	struct rt_event fact = { .type = RT_EV_system,
				 .system = { .uid = geteuid(),
					     .container = rt_name_of(container()) } };
	struct rt_ev_system *system = &fact.system;
	struct utsname names;

	if (!uname(&names))
		system->kernel = rt_name_of(names.release);
	/* Under Slurm, containers inherit its limits. Apptainer's always inherit their caller's. */
	system->started_by = getenv("SLURM_JOB_ID")	 ? RT_STARTED_BY_SLURM
			     : system->container.text[0] ? RT_STARTED_BY_CONTAINER
			     : is_service(&system->unit) ? RT_STARTED_BY_SYSTEMD
							 : RT_STARTED_BY_SHELL;
	if (getenv("APPTAINER_CONTAINER") || getenv("SINGULARITY_CONTAINER"))
		system->container = rt_name_of("Apptainer");
	sink->take(sink, &fact);
}

static bool is_recorded(const char *name)
{
	static const char *const prefixes[] = {
		"NCCL_IB_",
		"NCCL_NET",
		"NCCL_SOCKET_IFNAME",
		"NCCL_CROSS_NIC",
		"NCCL_DMABUF_",
		"UCX_TLS",
		"UCX_NET_DEVICES",
		"UCX_IB_",
		"UCX_RC_",
		"UCX_UD_",
		"UCX_DC_",
		"FI_PROVIDER",
		"FI_VERBS_",
		"FI_OFI_RXM_",
		"FI_EFA_",
		"FI_UNIVERSE_SIZE",
		"NVSHMEM_IB",
		"NVSHMEM_HCA_",
		"RDMAV_",
		"IBV_",
		"MLX5_",
		"OMPI_MCA_pml",
		"OMPI_MCA_btl",
		"OMPI_MCA_mtl",
		"MC_",
		"OFI_NCCL_",
	};
	static const char *const secrets[] = { "SECRET",  "TOKEN",     "PASS",	  "PWD",
					       "AUTH",	  "_KEY",      "APIKEY",  "ACCESSKEY",
					       "PRIVATE", "CRED",      "CERT",	  "COOKIE",
					       "BEARER",  "SIGNATURE", "SESSION", "LICENSE",
					       "_PSK",	  "_JWT",      "_SERVER", "_URL",
					       "_URI",	  "_DSN" };

	for (size_t i = 0; i < RT_COUNT(secrets); i++)
		if (strcasestr(name, secrets[i]))
			return false;
	for (size_t i = 0; i < RT_COUNT(prefixes); i++)
		if (!strncmp(name, prefixes[i], strlen(prefixes[i])))
			return true;
	return false;
}

void rt_read_variables(struct rt_sink *sink)
{
	for (char **entry = environ; entry && *entry; entry++) {
		struct rt_name name = rt_name_of(*entry);
		size_t length = strcspn(name.text, "=");
		char value[512] = "";

		if (!name.text[length])
			continue;
		name.text[length] = '\0';
		if (!is_recorded(name.text))
			continue;
		memcpy(value, *entry + length + 1, strnlen(*entry + length + 1, sizeof(value) - 1));
		RT_TELL(sink, variable, name, value);
	}
}

static uint64_t status_field(const char *status, const char *name, int base)
{
	const char *field = strstr(status, name);

	return field ? strtoull(field + strlen(name), NULL, base) : 0;
}

/* Only the first user namespace maps every id, and only there does the capability count. */
static bool in_first_user_namespace(void)
{
	struct rt_name map;

	return !RT_READ_NAME(map, "/proc/self/uid_map") || strstr(map.text, "4294967295");
}

void rt_read_limits(struct rt_sink *sink)
{
	struct rlimit memlock = { 0 }, nofile = { 0 };
	char status[3072];

	getrlimit(RLIMIT_MEMLOCK, &memlock);
	getrlimit(RLIMIT_NOFILE, &nofile);
	rt_read_file(status, sizeof(status), "/proc/self/status");
	RT_TELL(sink, limits, .memlock = memlock.rlim_cur, .memlock_hard = memlock.rlim_max,
		.pinned = status_field(status, "VmPin:", 10) * 1024,
		.lock_exempt = status_field(status, "CapEff:", 16) >> CAP_IPC_LOCK & 1 &&
			       in_first_user_namespace(),
		.page_size = sysconf(_SC_PAGESIZE), .nofile = nofile.rlim_cur,
		.nofile_hard = nofile.rlim_max, .out_of_descriptors = rt_out_of_descriptors());
}
