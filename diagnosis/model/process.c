/* Applies the events about a process itself, and passes the others to the files beside this. */
#include "diagnosis/model/process.h"

#include <stdlib.h>
#include <string.h>

#include "diagnosis/model/apply.h"

#define MOST_STACKS 65536

static void apply_identity(struct rt_process *process, const struct rt_event *event)
{
	if (!process->last_seq) {
		process->id = event->process;
		process->run = event->run;
		process->pid = event->pid;
		process->first_time = event->time;
		process->start.rank = -1;
	}
	/* A dump leaves out what no longer matters. */
	if (event->seq > process->last_seq + 1 && !event->restated)
		process->lost_events += event->seq - process->last_seq - 1;
	process->is_restated |= event->restated;
	process->last_seq = event->seq;
	process->last_time = event->time;
	if (!event->depth && (rt_event_is_return(event->type) || rt_event_is_entry(event->type)))
		process->last_call = rt_stamp_of(event);
	if (!event->depth && rt_event_is_return(event->type) && event->tid == process->bad_call_tid)
		process->bad_call.call = RT_EV_NONE;
}

static void add_binary(struct rt_process *process, const struct rt_ev_module *module)
{
	struct rt_binary binary = { strdup(module->path ?: ""), *module };

	binary.map.path = binary.path;
	if (binary.path && !RT_APPEND(process->binaries, binary))
		free(binary.path);
}

static void add_stack(struct rt_process *process, const struct rt_ev_call_stack *recorded)
{
	const char *text = recorded->frames ?: "";
	uint64_t frames[RT_STACK_FRAMES];
	struct rt_stack *stack;
	uint32_t count = 0;

	for (char *end; count < RT_STACK_FRAMES && (frames[count] = strtoull(text, &end, 16));
	     text = end)
		count++;
	while (recorded->id < MOST_STACKS && process->stacks.count <= recorded->id &&
	       RT_APPEND(process->stacks, NULL))
		;
	if (!count || process->stacks.count <= recorded->id || process->stacks.item[recorded->id])
		return;
	stack = process->stacks.item[recorded->id] =
		malloc(sizeof(*stack) + count * sizeof(frames[0]));
	if (stack) {
		stack->count = count;
		memcpy(stack->frames, frames, count * sizeof(frames[0]));
	}
}

const struct rt_stack *rt_stack_of(const struct rt_process *process, const struct rt_site *site)
{
	return site->stack < process->stacks.count ? process->stacks.item[site->stack] : NULL;
}

static void apply_dump(struct rt_process *process, const struct rt_ev_state_dump *dump)
{
	process->failures_left_out = dump->failures_left_out;
	process->activity.longest_wait = (int64_t)dump->longest_wait_ms * RT_NS_PER_MS;
}

void rt_apply_event(struct rt_process *process, const struct rt_event *event)
{
	apply_identity(process, event);
	switch (event->type) {
	case RT_EV_process_start:
		free((char *)process->start.command);
		process->start = event->process_start;
		process->start.command = strdup(event->process_start.command ?: "");
		process->started = true;
		break;
	case RT_EV_process_exit:
		process->exited = true;
		process->signal = 0; /* a handler can turn an abort into an exit */
		process->exit_status = event->process_exit.status;
		break;
	case RT_EV_process_abort:
		process->signal = event->process_abort.signal;
		break;
	case RT_EV_state_dump:
		if (event->restated)
			apply_dump(process, &event->state_dump);
		break;
	case RT_EV_heartbeat:
		if (!event->heartbeat.unreported)
			process->counts_current_at = event->time;
		process->activity.posted = event->heartbeat.posted;
		process->activity.completed = event->heartbeat.completed;
		break;
	case RT_EV_process_stall:
		process->stalled_ms = (int64_t)event->process_stall.waited_ms;
		break;
	case RT_EV_module:
		add_binary(process, &event->module);
		break;
	case RT_EV_call_stack:
		add_stack(process, &event->call_stack);
		break;
	case RT_EV_injected:
		process->injected = rt_format("%s", event->injected.fault ?: "");
		process->occurrence = event->injected.occurrence;
		break;
	case RT_EV_firmware_status:
		process->firmware = event->firmware_status;
		break;
	case RT_EV_cgroup_limit:
		process->cgroup = event->cgroup_limit;
		break;
	case RT_EV_map_count:
		process->map_count = event->map_count;
		break;
	case RT_EV_bad_argument:
		process->bad_argument = event->bad_argument;
		process->bad_call = rt_stamp_of(event);
		process->bad_call_tid = event->tid;
		break;
	case RT_EV_coverage:
		process->activity.polls_unseen |=
			event->coverage.blind_spot == RT_BLIND_DIRECT_QUEUES;
		process->blind_spots |= 1U << (event->coverage.blind_spot & 31);
		break;
	default:
		if (!rt_apply_to_host(&process->host, event))
			process->blind_spots |= 1U << RT_BLIND_OUT_OF_MEMORY;
		rt_apply_to_activity(process, event);
		rt_apply_to_pace(process, event);
		rt_apply_to_verbs(process, event);
		rt_apply_to_cm(process, event);
		rt_apply_to_queues(process, event);
		rt_apply_to_waits(process, event);
	}
}

void rt_apply_sign_of_life(struct rt_process *process, int64_t time)
{
	if (time > process->last_time)
		process->last_time = process->counts_current_at = time;
}

bool rt_is_preamble(const struct rt_event *event)
{
	enum rt_event_type type = event->type;

	return (type == RT_EV_injected && !event->injected.delay_ns) || type == RT_EV_call_stack ||
	       type == RT_EV_request || type == RT_EV_sge || type == RT_EV_module ||
	       type == RT_EV_memory_range || type == RT_EV_mapping || type == RT_EV_inherited ||
	       type == RT_EV_destination || type == RT_EV_firmware_status ||
	       type == RT_EV_cgroup_limit || type == RT_EV_map_count;
}

void rt_clear_listed(struct rt_process *process)
{
	for (size_t i = 0; i < process->listed.count; i++)
		free(process->listed.item[i].sges);
	process->listed.count = 0;
	process->firmware.command = 0;
	process->injected.text[0] = '\0';
	process->map_count.limit = 0;
	process->cgroup.resource.text[0] = '\0';
}

void rt_process_release(struct rt_process *process)
{
	rt_keep_objects(process, NULL, NULL);
	rt_clear_listed(process);
	for (size_t i = 0; i < process->binaries.count; i++)
		free(process->binaries.item[i].path);
	free(process->binaries.item);
	RT_EACH_ITEM(stack, process->stacks)
		free(*stack);
	free(process->stacks.item);
	free(process->listed.item);
	free(process->waits.item);
	rt_release_activity(&process->activity);
	rt_release_pace(&process->pace);
	rt_host_release(&process->host);
	free((char *)process->start.command);
}

bool rt_sequence_unbroken(const struct rt_process *process)
{
	return process->started && !process->lost_events &&
	       !(process->blind_spots & 1U << RT_BLIND_OUT_OF_MEMORY);
}

const struct rt_binary *rt_binary_at(const struct rt_process *process, uint64_t address)
{
	/* Newest first: a library can be unloaded and another mapped in its place. */
	for (size_t i = process->binaries.count; i-- > 0;) {
		const struct rt_binary *binary = &process->binaries.item[i];

		if (address >= binary->map.start && address < binary->map.end)
			return binary;
	}
	return NULL;
}
