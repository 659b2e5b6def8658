/* Reads each process's relay. For root that is another user's memory, so nothing in it is trusted.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/compiler.h"
#include "tools/commands/attach/attach.h"
#include "tools/common/proc.h"
#include "tracepoints/pack.h"

#define LONGEST_EVENT 65536
#define EVENTS_AT_A_TIME 256 /* from one process, so that all get a turn */

struct followed {
	pid_t pid; /* 0 if it is in a pid namespace that cannot be seen from here */
	struct rt_relay *relay;
	uint64_t id, taken;
	uint64_t dumps_ordered; /* by the keeper, when it last looked */
	struct rt_last_seen *sign;
	bool awaits_dump;
};

static bool is_sealed(int fd)
{
	int seals = fcntl(fd, F_GET_SEALS);

	return seals >= 0 && seals & F_SEAL_SHRINK;
}

void rt_follow(struct rt_attach *attach, pid_t pid, int fd)
{
	struct rt_relay *relay =
		is_sealed(fd) && lseek(fd, 0, SEEK_END) == sizeof(*relay)
			? mmap(NULL, sizeof(*relay), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
			: MAP_FAILED;
	bool is_new = g_hash_table_add(attach->answered, GINT_TO_POINTER(pid));
	struct followed *process;

	close(fd);
	if (relay == MAP_FAILED || relay->packing_version != rt_packing_version()) {
		if (is_new)
			rt_note_not_attached(
				attach, rt_format("pid %d has another version of librdmatrace.so; "
						  "use the rdmatrace that came with that",
						  pid)
						.text);
		if (relay != MAP_FAILED)
			munmap(relay, sizeof(*relay));
		return;
	}
	process = g_new(struct followed, 1);
	*process = (struct followed){ pid, relay, .awaits_dump = relay->first_seq != 1,
				      .dumps_ordered = RT_READ(attach->mailbox->orders.dumps) };
	RT_WRITE(relay->orders.dumps, process->awaits_dump);
	g_ptr_array_add(attach->followed, process);
}

static void take(struct followed *process, void *to, size_t size)
{
	size_t at = process->taken % RT_RELAY_SIZE, first = MIN(size, RT_RELAY_SIZE - at);

	memcpy(to, process->relay->ring + at, first);
	memcpy((char *)to + first, process->relay->ring, size - first);
	process->taken += size;
}

static void make_harmless(struct rt_event *event)
{
	event->site.parent_count = MIN(event->site.parent_count, RT_SITE_PARENTS);
	for (const struct rt_field *field = rt_payload_fields(event->type); field->name; field++)
		if (field->kind == RT_FIELD_NAME)
			G_STRUCT_MEMBER(char, event, field->offset + sizeof(struct rt_name) - 1) =
				'\0';
}

static void pass_on(struct rt_attach *attach, struct followed *process, struct rt_event *event)
{
	attach->recorded += !process->id;
	process->id = process->id ?: event->process;
	if (event->restated && event->type == RT_EV_state_dump)
		process->awaits_dump = false;
	if (!event->restated)
		__atomic_fetch_add(&attach->mailbox->events, 1, __ATOMIC_RELAXED);
	make_harmless(event);
	event->process = process->id;
	event->run = attach->client.run.id;
	event->happened_at = event->time;
	attach->client.lttng->emit_control(event);
}

static bool drain(struct rt_attach *attach, struct followed *process)
{
	static char packed[LONGEST_EVENT];
	uint64_t written = RT_ACQUIRE(process->relay->written);
	int count = 0;

	for (; process->taken < written && count < EVENTS_AT_A_TIME; count++) {
		struct rt_event event = { 0 };
		uint32_t size;

		take(process, &size, sizeof(size));
		if (size > sizeof(packed)) {
			process->taken += size;
			continue;
		}
		take(process, packed, size);
		if (rt_unpack(packed, packed + size, &event) && event.type && event.process)
			pass_on(attach, process, &event);
	}
	RT_RELEASE(process->relay->taken, process->taken);
	return count;
}

/* The keeper's orders go to the process, and its signs of life come back. */
static void carry_mail(struct rt_mailbox *mailbox, struct followed *process)
{
	struct rt_relay *relay = process->relay;
	uint64_t dumps = RT_READ(mailbox->orders.dumps);

	RT_ADD(relay->pulse, 1);
	RT_WRITE(relay->orders.filling, RT_READ(mailbox->orders.filling));
	RT_ADD(relay->orders.dumps, dumps != process->dumps_ordered);
	process->dumps_ordered = dumps;
	if (!process->id || !RT_ACQUIRE(relay->idle.process))
		return;
	/* The entries of processes that have ended are used again, the oldest first. */
	if (!process->sign || process->sign->process != process->id) {
		process->sign = mailbox->idle;
		for (size_t i = 1; i < RT_IDLE_PROCESSES && process->sign->time; i++)
			if (mailbox->idle[i].time < process->sign->time)
				process->sign = &mailbox->idle[i];
	}
	RT_WRITE(process->sign->seq, RT_READ(relay->idle.seq));
	RT_WRITE(process->sign->time, RT_READ(relay->idle.time));
	RT_RELEASE(process->sign->process, process->id);
}

static bool has_ended(const struct followed *process)
{
	char state = process->pid ? rt_state_of(process->pid) : 'R';

	return !state || state == 'Z' || state == 'X';
}

static void detach(struct rt_attach *attach, guint index, bool still_running)
{
	g_autofree struct followed *process = g_ptr_array_steal_index(attach->followed, index);

	RT_WRITE(process->relay->closed, 1);
	for (size_t i = 0; i < RT_RELAY_SIZE / EVENTS_AT_A_TIME / 16 && drain(attach, process); i++)
		g_usleep(G_TIME_SPAN_MILLISECOND);
	carry_mail(attach->mailbox, process);
	if (process->id)
		rt_emit_note(&attach->client,
			     &(struct rt_event){ .type = RT_EV_detached,
						 .detached = { process->id, still_running } });
	if (!still_running)
		g_hash_table_remove(attach->answered, GINT_TO_POINTER(process->pid));
	munmap(process->relay, sizeof(*process->relay));
}

bool rt_drain_relays(struct rt_attach *attach, bool look_for_ends)
{
	bool any = false;

	for (guint i = attach->followed->len; i--;) {
		struct followed *process = attach->followed->pdata[i];

		any |= drain(attach, process);
		carry_mail(attach->mailbox, process);
		if (look_for_ends && has_ended(process))
			detach(attach, i, false);
	}
	return any;
}

bool rt_awaits_a_dump(const struct rt_attach *attach)
{
	for (guint i = 0; i < attach->followed->len; i++)
		if (((const struct followed *)attach->followed->pdata[i])->awaits_dump)
			return true;
	return false;
}

void rt_detach_all(struct rt_attach *attach)
{
	for (guint i = attach->followed->len; i--;)
		detach(attach, i, !has_ended(attach->followed->pdata[i]));
}
