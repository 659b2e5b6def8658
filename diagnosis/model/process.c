/* Folds the events about a process and its host, and passes on the others. */
#include <stdlib.h>
#include <string.h>

#include "diagnosis/model/model.h"

static void fold_identity(struct rt_process *process, const struct rt_event *event)
{
	if (!process->last_seq) {
		process->id = event->process;
		process->run = event->run;
		process->pid = event->pid;
		process->first_time = event->time;
		process->start.rank = -1;
	}
	if (event->seq > process->last_seq + 1)
		process->lost_events += event->seq - process->last_seq - 1;
	process->last_seq = event->seq;
	process->last_time = event->time;
	if (!event->depth && (rt_event_is_return(event->type) || rt_event_is_entry(event->type)))
		process->last_call = rt_stamp_of(event);
}

static void add_binary(struct rt_process *process, const struct rt_ev_module *module)
{
	struct rt_binary binary = { strdup(module->path ?: ""), *module };

	binary.map.path = binary.path;
	if (binary.path && !RT_APPEND(process->binaries, binary))
		free(binary.path);
}

void rt_fold(struct rt_process *process, const struct rt_event *event)
{
	fold_identity(process, event);
	switch (event->type) {
	case RT_EV_process_start:
		free((char *)process->start.command);
		process->start = event->process_start;
		process->start.command = strdup(event->process_start.command ?: "");
		process->started = true;
		break;
	case RT_EV_process_exit:
		process->exited = true;
		process->exit_status = event->process_exit.status;
		break;
	case RT_EV_heartbeat:
		if (!event->heartbeat.unreported)
			process->counts_current_at = event->time;
		break;
	case RT_EV_process_stall:
		process->stalled_ms = (int64_t)event->process_stall.waited_ms;
		break;
	case RT_EV_module:
		add_binary(process, &event->module);
		break;
	case RT_EV_coverage:
		process->blind_spots |= 1U << (event->coverage.blind_spot & 31);
		break;
	default:
		if (!rt_fold_host(&process->host, event))
			process->blind_spots |= 1U << RT_BLIND_OUT_OF_MEMORY;
		rt_fold_verbs(process, event);
		rt_fold_cm(process, event);
		rt_fold_queues(process, event);
		rt_fold_waits(process, event);
	}
}

void rt_clear_listed(struct rt_process *process)
{
	for (size_t i = 0; i < process->listed.count; i++)
		free(process->listed.item[i].sges);
	process->listed.count = 0;
}

void rt_process_release(struct rt_process *process)
{
	rt_free_objects(process);
	rt_clear_listed(process);
	for (size_t i = 0; i < process->binaries.count; i++)
		free(process->binaries.item[i].path);
	free(process->binaries.item);
	free(process->listed.item);
	free(process->waits.item);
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
