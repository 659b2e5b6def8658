#include "preload/runtime/relay.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/syscall.h"
#include "preload/runtime/config.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/record.h"
#include "tracepoints/pack.h"
#include "preload/runtime/process.h"

#define ABANDONED_NS (5 * RT_NS_PER_SECOND)

struct rt_relay *rt_relays[RT_RELAYS];

static struct {
	uint64_t pulse;
	int64_t changed_at;
} pulses[RT_RELAYS];

void rt_relays_after_fork(void)
{
	memset(rt_relays, 0, sizeof(rt_relays));
}

/* Raw calls, since a preloaded library such as librspreload may take over sockets. */
static bool connect_to(long fd, uid_t user, int number)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	socklen_t size = sizeof(struct ucred);
	struct ucred peer = { .uid = -1 };

	snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, RT_ATTACH_SOCKET, user,
		 number);
	/* Anyone can bind an abstract name, and the events hold memory keys. */
	return !RT_SYSCALL(connect, fd, (long)&address, sizeof(address)) &&
	       !RT_SYSCALL(getsockopt, fd, SOL_SOCKET, SO_PEERCRED, (long)&peer, (long)&size) &&
	       peer.uid == user;
}

static bool send_descriptor(long connection, int fd)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(fd))];
	} control = { .header = { CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = { .msg_iov = &(struct iovec){ "", 1 },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };

	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	return RT_SYSCALL(sendmsg, connection, (long)&message, MSG_NOSIGNAL) == 1;
}

/* The seal lets attach map it without fear of SIGBUS. */
static struct rt_relay *map_relay(long fd)
{
	long address;

	if (RT_SYSCALL(ftruncate, fd, sizeof(struct rt_relay)) ||
	    RT_SYSCALL(fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK))
		return NULL;
	address = RT_SYSCALL(mmap, 0, sizeof(struct rt_relay), PROT_READ | PROT_WRITE, MAP_SHARED,
			     fd, 0);
	if (address < 0)
		return NULL;
	RT_SYSCALL(madvise, address, sizeof(struct rt_relay), MADV_DONTFORK);
	return (struct rt_relay *)address;
}

static void begin_relay(int slot, long connection)
{
	long fd = RT_SYSCALL(memfd_create, (long)"rdmatrace", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	struct rt_relay *relay = fd < 0 ? NULL : map_relay(fd);

	rt_take_lock();
	if (relay && !rt_relays[slot]) {
		relay->packing_version = rt_packing_version();
		relay->first_seq = rt_is_running() ? rt_last_seq() + 1 : 1;
		pulses[slot].changed_at = rt_now();
		if (send_descriptor(connection, (int)fd))
			RT_WRITE(rt_relays[slot], relay);
	}
	if (relay && rt_relays[slot] != relay)
		RT_SYSCALL(munmap, (long)relay, sizeof(*relay));
	rt_free_lock();
	if (fd >= 0)
		RT_SYSCALL(close, fd);
}

/* Returns true if the slot is free. */
static bool end_if_over(int slot)
{
	struct rt_relay *relay;
	bool over;

	rt_take_lock();
	relay = rt_relays[slot];
	if (relay && RT_READ(relay->pulse) != pulses[slot].pulse) {
		pulses[slot].pulse = RT_READ(relay->pulse);
		pulses[slot].changed_at = rt_now();
	}
	over = relay &&
	       (RT_READ(relay->closed) || rt_now() - pulses[slot].changed_at > ABANDONED_NS);
	if (over) {
		RT_WRITE(rt_relays[slot], NULL);
		RT_SYSCALL(munmap, (long)relay, sizeof(*relay));
	}
	rt_free_lock();
	return !relay || over;
}

void rt_look_for_attach(void)
{
	uid_t own = RT_SYSCALL(geteuid, 0);

	for (int slot = 0; rt_config.attach && slot < (own ? RT_RELAYS : RT_ATTACH_SOCKETS);
	     slot++) {
		long fd;

		if (RT_READ(rt_relays[slot]) && !end_if_over(slot))
			continue;
		fd = RT_SYSCALL(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
		if (fd < 0)
			return;
		if (connect_to(fd, slot < RT_ATTACH_SOCKETS ? 0 : own, slot % RT_ATTACH_SOCKETS))
			begin_relay(slot, fd);
		RT_SYSCALL(close, fd);
	}
}

static uint64_t room_in(const struct rt_relay *relay)
{
	return RT_RELAY_SIZE - MIN(relay->written - RT_ACQUIRE(relay->taken), RT_RELAY_SIZE);
}

static void put(struct rt_relay *relay, const char *bytes, size_t size)
{
	size_t at = relay->written % RT_RELAY_SIZE, first = MIN(size, RT_RELAY_SIZE - at);

	if (size > room_in(relay))
		return;
	memcpy(relay->ring + at, bytes, first);
	memcpy(relay->ring, bytes + first, size - first);
	RT_RELEASE(relay->written, relay->written + size);
}

void rt_relay_event(const struct rt_event *event)
{
	char *bytes = NULL;
	uint32_t size = 0;

	for (int slot = 0; slot < RT_RELAYS; slot++) {
		if (rt_relays[slot] && !bytes &&
		    (bytes = malloc(sizeof(size) + rt_room_to_pack(event)))) {
			char *start = bytes + sizeof(size);

			size = rt_pack_alone(event, start) - start;
			memcpy(bytes, &size, sizeof(size));
		}
		if (rt_relays[slot] && bytes)
			put(rt_relays[slot], bytes, sizeof(size) + size);
	}
	free(bytes);
}

bool rt_relays_have_room(void)
{
	for (int slot = 0; slot < RT_RELAYS; slot++)
		if (rt_relays[slot] && room_in(rt_relays[slot]) < RT_RELAY_SIZE / 2)
			return false;
	return true;
}
