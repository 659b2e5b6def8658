/* Registering memory. */
#include "diagnosis/rules/list.h"

#define WRITE_ACCESS                                                                   \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC | \
	 IBV_ACCESS_MW_BIND)
#define SMALLEST_QUEUE_ENTRY 64

static const struct rt_ev_reg_mr *registration(const struct rt_failure *failure)
{
	return rt_event_layout(failure->event.type) == RT_LAYOUT_reg_mr ? &failure->event.reg_mr
									: NULL;
}

static bool is_pinned(const struct rt_ev_reg_mr *region)
{
	return region && region->kind == RT_MR_MEMORY && !(region->access & IBV_ACCESS_ON_DEMAND);
}

bool rt_rule_access_flags(struct rt_failure *failure)
{
	const struct rt_ev_reg_mr *region = registration(failure);
	uint32_t needing =
		region ? region->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) : 0;

	if (failure->event.error != EINVAL || !needing || region->access & IBV_ACCESS_LOCAL_WRITE)
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_ACCESS_FLAGS, RT_CONFIRMED,
		    "%s needs IBV_ACCESS_LOCAL_WRITE too.",
		    rt_flags(rt_access_names, needing).text);
	rt_evidence(&failure->finding, "the flags were %s.",
		    rt_flags(rt_access_names, region->access).text);
	rt_values(&failure->finding, RT_NUMBER("access", region->access));
	rt_fix(&failure->finding, "add IBV_ACCESS_LOCAL_WRITE.");
	return rt_soften_by(failure, RT_EXCUSE_RETRY);
}

struct rt_text rt_mapping_text(const struct rt_ev_mapping *mapping)
{
	return rt_format("0x%" PRIx64 "-0x%" PRIx64 " %s (%s)", mapping->start, mapping->end,
			 mapping->permissions.text,
			 mapping->name.text[0] ? mapping->name.text : "anonymous");
}

static bool has_no_access(const struct rt_ev_mapping *mapping)
{
	return !strncmp(mapping->permissions.text, "--", 2);
}

/* A GPU's allocations show as reserved addresses, or as mappings of its node. */
const struct rt_ev_mapping *rt_gpu_mapping(const struct rt_host *host, uint64_t address)
{
	if (host->range.addr != address)
		return NULL;
	return RT_FIND(host->mappings, mapping,
		       strstr(mapping->name.text, "/dev/nvidia") ||
			       strstr(mapping->name.text, "/dev/dri/") ||
			       strstr(mapping->name.text, "/dev/kfd") ||
			       (rt_uses_gpu(host) && has_no_access(mapping)));
}

static void state_device_memory(struct rt_finding *finding, const struct rt_host *host,
				const struct rt_ev_mapping *mapping)
{
	bool nvidia = strstr(mapping->name.text, "/dev/nvidia") ||
		      (!strstr(mapping->name.text, "/dev/") && rt_software(host, "libcuda"));
	bool helper =
		nvidia && (rt_software(host, "nvidia_peermem") || rt_software(host, "nv_peer_mem"));

	rt_conclude(finding, RT_CAUSE_DEVICE_MEMORY, helper ? RT_POSSIBLE : RT_LIKELY,
		    "this is GPU memory, which the kernel cannot pin without peer-memory support.");
	rt_evidence(finding, "the mapping is %s.", rt_mapping_text(mapping).text);
	if (!nvidia) {
		rt_fix(finding, "export the buffer as a dma-buf, and use ibv_reg_dmabuf_mr%s.",
		       rt_software(host, "libamdhip64")
			       ? " (for RCCL, NCCL_DMABUF_ENABLE=1), or install an RDMA stack with "
				 "the peer-memory interface that amdgpu uses"
			       : "");
		return;
	}
	rt_evidence(finding, "the nvidia_peermem module is %s.", helper ? "loaded" : "not loaded");
	rt_values(finding, RT_NUMBER("peermem_loaded", helper));
	if (helper)
		rt_candidate(
			finding,
			"the range is freed or managed GPU memory, or the GPU's BAR1 is used up.");
	rt_fix(finding, "%s export the buffer as a dma-buf and use ibv_reg_dmabuf_mr.",
	       helper ? "check the allocation, or" : "run `modprobe nvidia_peermem`, or");
}

static void state_hole(struct rt_finding *finding, const struct rt_ev_reg_mr *region, uint64_t hole,
		       const char *how)
{
	rt_conclude(finding, RT_CAUSE_UNMAPPED_RANGE, RT_CONFIRMED,
		    "the range is %s from 0x%" PRIx64 " on, %s into it.", how, hole,
		    rt_counted(hole - region->addr, "byte").text);
	rt_values(finding, RT_NUMBER("bad_addr", hole),
		  RT_NUMBER("bad_offset", hole - region->addr));
	rt_fix(finding, hole == region->addr
				? "check the pointer: it is null, freed or never allocated."
				: "check the length against the allocation, and register only what "
				  "is allocated.");
}

bool rt_rule_mapping(struct rt_failure *failure)
{
	const struct rt_host *host = &failure->engine->process.host;
	const struct rt_ev_reg_mr *region = registration(failure);
	struct rt_finding *finding = &failure->finding;
	const struct rt_ev_mapping *gpu, *closed, *read_only;
	int error = failure->event.error;

	/* With an absurd length, the kernel gives up before it looks at the pages. */
	if (!is_pinned(region) || host->range.addr != region->addr ||
	    host->range.length != region->length ||
	    (error != EFAULT &&
	     ((error != ENOMEM && error != EINVAL) || host->range.mapped == region->length)))
		return false;
	gpu = rt_gpu_mapping(host, region->addr);
	closed = RT_FIND(host->mappings, mapping, has_no_access(mapping));
	read_only = RT_FIND(host->mappings, mapping, mapping->permissions.text[1] != 'w');
	if (gpu && error == EFAULT) {
		state_device_memory(finding, host, gpu);
	} else if (closed) {
		state_hole(finding, region,
			   closed->start > region->addr ? closed->start : region->addr,
			   "mapped with no access");
	} else if (host->range.mapped < region->length) {
		state_hole(finding, region, region->addr + host->range.mapped, "not mapped");
	} else if (read_only && region->access & WRITE_ACCESS) {
		rt_conclude(finding, RT_CAUSE_READ_ONLY_MAPPING, RT_CONFIRMED,
			    "%s was asked for memory that is read-only.",
			    rt_flags(rt_access_names, region->access & WRITE_ACCESS).text);
		rt_evidence(finding, "the mapping is %s.", rt_mapping_text(read_only).text);
		rt_values(finding, RT_TEXT("permissions", read_only->permissions.text));
		rt_fix(finding, "drop the write flags (the source of a send needs none), or make "
				"the memory writable.");
	} else {
		return false;
	}
	rt_evidence(finding, "the range is %s at 0x%" PRIx64 ".",
		    rt_counted(region->length, "byte").text, region->addr);
	rt_values(finding, RT_NUMBER("addr", region->addr), RT_NUMBER("length", region->length),
		  RT_NUMBER("access", region->access));
	/* Registration caches try with every flag first, and then with fewer. */
	return rt_hold_for(failure, RT_EXCUSE_RETRY);
}

struct rt_text rt_memlock_advice(const struct rt_host *host)
{
	const struct rt_ev_system *system = &host->system;

	if (system->started_by == RT_STARTED_BY_SLURM)
		return rt_format(
			"Slurm started this process: set LimitMEMLOCK=infinity in slurmd's unit, "
			"and PropagateResourceLimitsExcept=MEMLOCK in slurm.conf.");
	if (system->started_by == RT_STARTED_BY_CONTAINER)
		return rt_format("this is a container: start it with `--ulimit memlock=-1:-1`; on "
				 "Kubernetes, add the IPC_LOCK capability or set "
				 "LimitMEMLOCK=infinity for the container runtime.");
	if (system->started_by == RT_STARTED_BY_SYSTEMD)
		return rt_format("systemd started this process: set LimitMEMLOCK=infinity in %s; "
				 "limits.conf does not apply to services.",
				 system->unit.text[0] ? system->unit.text : "its unit");
	if (host->limits.memlock_hard == UINT64_MAX)
		return rt_format("run `ulimit -l unlimited` in the shell that starts the program.");
	return rt_format("add `* - memlock unlimited` to /etc/security/limits.conf on every host "
			 "and log in again; `ulimit -l` must then print unlimited.");
}

/* The least that the queue being created would have pinned. */
static uint64_t queue_bytes(const struct rt_failure *failure)
{
	const struct rt_event *event = &failure->event;
	uint64_t entries = 0;

	if (rt_event_layout(event->type) == RT_LAYOUT_umem)
		return event->umem.length;
	if (rt_failed_adapter(failure)->queues_in_kernel_memory)
		return 0;
	if (rt_event_layout(event->type) == RT_LAYOUT_create_cq)
		entries = (uint32_t)event->create_cq.cqe;
	else if (rt_event_layout(event->type) == RT_LAYOUT_create_qp)
		entries = (uint64_t)event->create_qp.max_send_wr + event->create_qp.max_recv_wr;
	else if (rt_event_layout(event->type) == RT_LAYOUT_create_srq)
		entries = event->create_srq.max_wr;
	return entries * SMALLEST_QUEUE_ENTRY;
}

static void state_regions_held(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	size_t count = RT_COUNT_ALIVE(struct rt_object, mr, process, RT_KIND_MR, true);
	size_t from_here = RT_COUNT_ALIVE(struct rt_object, mr, process, RT_KIND_MR,
					  mr->created.site.caller == failure->event.site.caller);

	if (count)
		rt_evidence(&failure->finding,
			    "it holds %s, %zu of them from this call site; overlapping ones each "
			    "count in full.",
			    rt_counted(count, "region").text, from_here);
}

bool rt_rule_memlock(struct rt_failure *failure)
{
	const struct rt_host *host = &failure->engine->process.host;
	const struct rt_ev_limits *limits = &host->limits;
	const struct rt_ev_reg_mr *region = registration(failure);
	uint64_t page = limits->page_size,
		 wanted = is_pinned(region) ? region->length : queue_bytes(failure);
	bool exact = region || rt_event_layout(failure->event.type) == RT_LAYOUT_umem;
	uint64_t pages, address = region ? region->addr : failure->event.umem.addr;
	int error = failure->event.error;

	if (!page || !wanted || limits->lock_exempt || limits->memlock == UINT64_MAX ||
	    (error != ENOMEM && (error != EPERM || limits->memlock)))
		return false;
	/* A queue also has a doorbell page, and its size is rounded up to a power of two. */
	pages = exact ? (address % page + wanted - 1) / page + 1 : 2 * wanted / page + 2;
	if (pages + limits->pinned / page <= limits->memlock / page)
		return false;
	rt_conclude(&failure->finding, RT_CAUSE_MEMLOCK, exact ? RT_CONFIRMED : RT_LIKELY,
		    "this would pin more memory than the memlock limit of %" PRIu64
		    " bytes (`ulimit -l` %" PRIu64 ") allows.",
		    limits->memlock, limits->memlock / 1024);
	rt_evidence(&failure->finding,
		    "%" PRIu64 " bytes are pinned already, and %s%" PRIu64
		    " bytes more were requested, in whole pages.",
		    limits->pinned, exact ? "" : "at least ", wanted);
	rt_values(&failure->finding, RT_NUMBER("limit", limits->memlock),
		  RT_NUMBER("pinned", limits->pinned), RT_NUMBER("requested", wanted));
	state_regions_held(failure);
	rt_fix(&failure->finding, "%s", rt_memlock_advice(host).text);
	return rt_hold_for(failure, RT_EXCUSE_RETRY);
}

bool rt_rule_map_count(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_ev_map_count *maps = &process->map_count;
	struct rt_finding *finding = &failure->finding;

	if (!maps->limit || !rt_makes_object(&failure->event))
		return false;
	rt_conclude(finding, RT_CAUSE_MAP_COUNT, RT_LIKELY,
		    "the process has as many mappings as vm.max_map_count, %" PRIu64 ", allows.",
		    maps->limit);
	rt_evidence(finding,
		    "it has %" PRIu64 ". Fork protection (ibv_fork_init, RDMAV_FORK_SAFE) splits a "
		    "mapping at both ends of each region.",
		    maps->count);
	rt_values(finding, RT_NUMBER("mappings", maps->count), RT_NUMBER("limit", maps->limit));
	state_regions_held(failure);
	rt_fix(finding, "register fewer and larger regions, or raise vm.max_map_count. From Linux "
			"5.12 on, fork protection is not needed.");
	return rt_hold_for(failure, RT_EXCUSE_RETRY);
}

bool rt_rule_page_lost(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	const struct rt_ev_child_crashed *crash = &failure->event.child_crashed;
	const struct rt_mr *mr = rt_find(process, RT_KIND_MR, crash->mr);
	struct rt_finding *finding = &failure->finding;

	if (!mr)
		return false;
	rt_conclude(finding, RT_CAUSE_PAGE_LOST, RT_LIKELY,
		    "fork protection kept from the child a whole page that a region only shares.");
	rt_evidence(finding,
		    "the region is %s. Its end at 0x%" PRIx64 " is not on a page boundary.",
		    rt_region_text(failure->engine, mr).text, rt_shared_page(process, mr));
	rt_values(finding, RT_NUMBER("child", crash->child), RT_NUMBER("mr_addr", mr->region.addr),
		  RT_NUMBER("mr_length", mr->region.length),
		  RT_NUMBER("unaligned_end", rt_shared_page(process, mr)));
	rt_candidate(finding, "the child touched the region itself, or has a bug of its own.");
	rt_fix(finding,
	       "give each region whole pages of its own, with posix_memalign or mmap. From "
	       "Linux 5.12 on, fork protection is not needed.");
	rt_locate(failure, "registered", &mr->object.created.site);
	return true;
}
