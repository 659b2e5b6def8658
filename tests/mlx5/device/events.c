/* Delivers asynchronous, completion and DEVX events. */
#include <err.h>
#include <rdma/ib_user_verbs.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/mlx5/device/objects.h"
#include "tests/mlx5/device/prm.h"

#define EQE_SIZE 64

struct channel *channel_new(struct context *context)
{
	struct channel *channel = g_new0(struct channel, 1);
	struct stat status;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) || fstat(ends[0], &status))
		err(1, "socketpair");
	*channel = (struct channel){ ends[0], ends[1], status.st_ino, false };
	g_ptr_array_add(context->channels, channel);
	return channel;
}

void channel_free(void *channel)
{
	close(((struct channel *)channel)->read_end);
	close(((struct channel *)channel)->write_end);
	g_free(channel);
}

/* Finds a channel by the number that it has in the program. */
struct channel *channel_of(const struct context *context, pid_t pid, int fd)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", pid, fd);
	struct stat status;

	if (stat(path, &status))
		return NULL;
	for (unsigned i = 0; i < context->channels->len; i++) {
		struct channel *channel = context->channels->pdata[i];

		if (channel->inode == status.st_ino)
			return channel;
	}
	return NULL;
}

static bool deliver(const struct channel *channel, const void *event, size_t size)
{
	return channel && send(channel->write_end, event, size, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

/*
 * Takes back the unread events of an object that is being destroyed, and returns how many of its
 * events were read. libibverbs waits until that many have been acknowledged.
 */
unsigned retract_events(struct channel *channel, const struct object *object, unsigned sent)
{
	struct unread {
		struct ib_uverbs_async_event_desc
			event; /* A completion event is its first field. */
		ssize_t size;
	} unread;
	g_autoptr(GArray) others = g_array_new(false, false, sizeof(unread));

	if (!sent)
		return 0;
	while ((unread.size = recv(channel->read_end, &unread.event, sizeof(unread.event),
				   MSG_DONTWAIT)) > 0)
		if (unread.event.element == object->user_handle)
			sent--;
		else
			g_array_append_val(others, unread);
	for (unsigned i = 0; i < others->len; i++) {
		unread = g_array_index(others, struct unread, i);
		deliver(channel, &unread.event, unread.size);
	}
	return sent;
}

static void tell_subscriber(const struct object *object, enum firmware_event type)
{
	const struct channel *channel = object->subscription.channel;
	struct {
		uint64_t cookie;
		uint8_t eqe[EQE_SIZE];
	} event = { object->subscription.cookie, { [1] = type } };

	if (object->subscription.types >> type & 1)
		deliver(channel, &event, channel->omit_data ? sizeof(event.cookie) : sizeof(event));
}

/* An object that DEVX made has no verbs events: only those that were subscribed to are seen. */
void raise_event(struct object *object, enum ibv_event_type type)
{
	static const enum firmware_event firmware_types[] = {
		[IBV_EVENT_CQ_ERR] = EVENT_TYPE_CQ_ERROR,
		[IBV_EVENT_QP_REQ_ERR] = EVENT_TYPE_WQ_INVAL_REQ_ERROR,
		[IBV_EVENT_QP_ACCESS_ERR] = EVENT_TYPE_WQ_ACCESS_ERROR,
		[IBV_EVENT_QP_LAST_WQE_REACHED] = EVENT_TYPE_SRQ_LAST_WQE,
		[IBV_EVENT_SRQ_LIMIT_REACHED] = EVENT_TYPE_SRQ_RQ_LIMIT,
	};
	struct ib_uverbs_async_event_desc event = { object->user_handle, type, 0 };

	if (object->devx)
		tell_subscriber(object, firmware_types[type]);
	else
		object->events_sent += deliver(object->context->async, &event, sizeof(event));
}

void raise_completion_event(struct cq *cq)
{
	struct ib_uverbs_comp_event_desc event = { cq->object.user_handle };

	if (cq->object.devx)
		tell_subscriber(&cq->object, EVENT_TYPE_COMP);
	else
		cq->completion_events_sent += deliver(cq->channel, &event, sizeof(event));
}

void raise_adapter_event(const struct adapter *adapter, enum ibv_event_type type)
{
	unsigned port = type == IBV_EVENT_DEVICE_FATAL ? 0 : 1;
	struct ib_uverbs_async_event_desc event = { port, type, 0 };

	for (unsigned i = 0; i < contexts->len; i++) {
		const struct context *context = contexts->pdata[i];

		if (context->adapter == adapter)
			deliver(context->async, &event, sizeof(event));
	}
}
