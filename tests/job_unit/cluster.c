/* Hosts, processes and the passing of time. */
#include "cluster.h"

#include <stdlib.h>

#include "diagnosis/feed/feed.h"

#define EPOCH (INT64_C(1700000000) * RT_NS_PER_SECOND)
#define UPTIME_STEP (INT64_C(7919) * RT_NS_PER_SECOND)
#define CALL_NS 1000

struct rt_job job;
const char *job_id = "";

static RT_LIST(struct process *) processes, lost;
static int64_t now;

static void free_process(struct process *process, bool with_engine)
{
	if (with_engine) {
		rt_engine_release(process->engine);
		free(process->engine);
	}
	free(process);
}

int clear_cluster(void **state)
{
	(void)state;
	rt_job_release(&job);
	RT_EACH_ITEM(process, processes)
		free_process(*process, RT_FIND(lost, each, *each == *process));
	processes.count = lost.count = 0;
	now = 0;
	job_id = "";
	return 0;
}

static int64_t uptime_at_start(const struct host *host)
{
	return (host->number + host->boots * 3) * UPTIME_STEP;
}

int64_t clock_of(const struct process *process)
{
	return now + uptime_at_start(&process->host);
}

void feed(struct process *process, struct rt_event event)
{
	now += CALL_NS;
	event.time = clock_of(process);
	event.process = process->engine->process.id;
	event.pid = event.tid = 100; /* as in containers, where pids repeat */
	event.begin_seq = process->seq;
	event.seq = ++process->seq;
	if (!process->unrecorded)
		rt_engine_feed(process->engine, &event);
	else if (process->unrecorded != UINT64_MAX)
		process->unrecorded--;
}

void pass(int64_t ms)
{
	int64_t end = now + ms * RT_NS_PER_MS;

	while (now / RT_NS_PER_SECOND < end / RT_NS_PER_SECOND) {
		now = (now / RT_NS_PER_SECOND + 1) * RT_NS_PER_SECOND;
		RT_EACH_ITEM(process, processes)
			if (!(*process)->ended)
				FEED(*process, heartbeat, heartbeat, .blocked = "", .stalled = "");
	}
	now = end > now ? end : now;
}

struct rt_name address_of(const struct host *host)
{
	return rt_name_of(
		rt_format("::ffff:10.0.%d.%d", host->number / 256, host->number % 256).text);
}

void scan(struct process *process, enum ibv_port_state state)
{
	const struct host *host = &process->host;
	struct rt_name device = rt_name_of("mlx5_0");
	bool infiniband = host->fabric == INFINIBAND;

	FEED(process, host_scan, host_scan, .devices = 1);
	FEED(process, port, port, .device = device, .port_num = 1, .state = state,
	     .link_layer = infiniband ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET,
	     .lid = infiniband ? host->number : 0, .lmc = host->lmc, .sm_lid = host->sm_lid,
	     .netdev_mtu = infiniband ? 0 : 9000);
	FEED(process, gid, gid, .device = device, .port_num = 1, .gid = address_of(host),
	     .gid_type = rt_name_of(host->gid_type ?: "RoCE v2"));
	FEED(process, pkey, pkey, .device = device, .port_num = 1, .pkey = host->pkey ?: 0xffff);
	FEED(process, netdev_address, netdev_address, .address = address_of(host));
}

struct process *start(struct host host, int rank)
{
	struct process *process = malloc(sizeof(*process));
	struct rt_engine *engine = calloc(1, sizeof(*engine));

	if (!process || !engine || !RT_APPEND(processes, process) ||
	    !RT_APPEND(job.engines, engine))
		abort();
	*process = (struct process){ .engine = engine, .host = host, .last_handle = 0x1000 };
	engine->process.id = processes.count;
	engine->process.wall_offset =
		EPOCH - uptime_at_start(&host) + host.wall_error_ms * RT_NS_PER_MS;
	FEED(process, process_start, process_start, .format = RT_TRACE_FORMAT,
	     .host = rt_name_of(host.name ?: rt_format("node%d", host.number).text),
	     .boot_id = rt_name_of(rt_format("boot %d of %d", host.boots, host.number).text),
	     .command = "./app", .rank = rank, .job_id = rt_name_of(job_id),
	     .level = RT_LEVEL_ERRORS);
	scan(process, IBV_PORT_ACTIVE);
	FEED(process, device, device, .context = CONTEXT, .name = rt_name_of("mlx5_0"),
	     .transport_type = host.fabric == IWARP ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB,
	     .vendor_id = 0x2c9, .phys_port_cnt = 1);
	FEED(process, ibv_alloc_pd, alloc_pd, .context = CONTEXT, .pd = PD);
	FEED(process, ibv_create_cq, create_cq, .context = CONTEXT, .cq = CQ, .granted_cqe = 255);
	return process;
}

void leave(struct process *process, int status)
{
	FEED(process, process_exit, process_exit, .status = status);
	die(process, 0);
	process->engine->process.recorded_to_end = true;
	process->engine->process.reaped_at = clock_of(process);
}

void die(struct process *process, int signal)
{
	struct rt_process *model = &process->engine->process;

	now += CALL_NS;
	process->ended = true;
	if (process->unrecorded == UINT64_MAX)
		return;
	model->signal = signal;
	model->recorded_to_end = signal;
	model->reaped_at = signal ? clock_of(process) : 0;
}

void lose_trace(struct process *process)
{
	struct rt_engine **at = RT_FIND(job.engines, each, *each == process->engine);

	if (!at || !RT_APPEND(lost, process))
		abort();
	*at = job.engines.item[--job.engines.count];
}
