#include "preload/runtime/recorders.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/syscall.h"
#include "preload/runtime/config.h"
#include "preload/runtime/lttng.h"
#include "preload/runtime/process.h"
#include "preload/runtime/record.h"
#include "preload/runtime/relay.h"

static struct rt_mailbox *mailbox; /* of `record` */
static struct rt_last_seen *own_entry;
static struct rt_sessions sessions;
static uint64_t dumps_seen;

static void map_mailbox(void)
{
	long fd = RT_SYSCALL(openat, AT_FDCWD, (long)rt_config.mailbox,
			     O_RDWR | O_CLOEXEC | O_NOFOLLOW);
	long address = -1;

	if (fd < 0)
		return;
	if (RT_SYSCALL(lseek, fd, 0, SEEK_END) == sizeof(*mailbox))
		address = RT_SYSCALL(mmap, 0, sizeof(*mailbox), PROT_READ | PROT_WRITE, MAP_SHARED,
				     fd, 0);
	RT_SYSCALL(close, fd);
	if (address >= 0)
		RT_RELEASE(mailbox, (struct rt_mailbox *)address);
}

void rt_find_recorders(void)
{
	rt_attach_lttng();
	if (!rt_is_running() && !RT_ACQUIRE(mailbox) && rt_config.mailbox[0])
		map_mailbox();
	rt_look_for_attach();
}

static struct rt_sessions sessions_now(void)
{
	const struct rt_lttng *lttng = rt_loaded_lttng();

	return lttng && rt_lttng_thread_is_prepared() ? lttng->sessions() : sessions;
}

void rt_begin_with_recorders(void)
{
	sessions = sessions_now();
	dumps_seen = mailbox ? RT_READ(mailbox->orders.dumps) : 0;
	own_entry = NULL;
}

/* Under `record`, further sessions are those of other jobs that share the system's daemon. */
static bool has_new_session(void)
{
	struct rt_sessions before = sessions;

	sessions = sessions_now();
	return sessions.count && sessions.count >= before.count &&
	       sessions.signature != before.signature && (!rt_config.run || !before.count);
}

static bool has_risen(uint64_t *seen, const struct rt_orders *orders)
{
	uint64_t before = *seen;

	*seen = RT_READ(orders->dumps);
	return *seen != before;
}

bool rt_dump_is_wanted(bool look_at_sessions)
{
	bool wanted = look_at_sessions && has_new_session();

	wanted |= mailbox && has_risen(&dumps_seen, &mailbox->orders);
	for (int slot = 0; slot < RT_RELAYS; slot++)
		wanted |= rt_relays[slot] &&
			  has_risen(&rt_relays[slot]->dumps_seen, &rt_relays[slot]->orders);
	return wanted;
}

bool rt_recording_is_filling(void)
{
	bool filling = mailbox && RT_READ(mailbox->orders.filling);

	for (int slot = 0; slot < RT_RELAYS; slot++)
		filling |= rt_relays[slot] && RT_READ(rt_relays[slot]->orders.filling);
	return filling;
}

void rt_count_event(void)
{
	if (mailbox)
		__atomic_fetch_add(&mailbox->events, 1, __ATOMIC_RELAXED);
}

static void sign(struct rt_last_seen *entry)
{
	RT_WRITE(entry->seq, rt_last_seq());
	RT_WRITE(entry->time, rt_now());
	RT_RELEASE(entry->process, rt_process_id());
}

bool rt_leave_sign_of_life(void)
{
	for (size_t i = 0; mailbox && !own_entry && i < RT_IDLE_PROCESSES; i++)
		if (__atomic_compare_exchange_n(&mailbox->idle[i].process, &(uint64_t){ 0 },
						rt_process_id(), false, __ATOMIC_ACQ_REL,
						__ATOMIC_RELAXED))
			own_entry = &mailbox->idle[i];
	if (own_entry)
		sign(own_entry);
	for (int slot = 0; slot < RT_RELAYS; slot++)
		if (rt_relays[slot])
			sign(&rt_relays[slot]->idle);
	return own_entry || !sessions.count;
}

void rt_end_with_recorders(void)
{
	if (own_entry)
		RT_RELEASE(own_entry->process, 0);
	own_entry = NULL;
}
