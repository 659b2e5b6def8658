/* The abstract socket at which processes offer their relays. Each network namespace has its own. */
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "tools/commands/attach/attach.h"

#define OWN_NAMESPACE "/proc/thread-self/ns/net"
#define OFFER_MICROSECONDS 100000 /* from a process's connection to its message */

static void close_listener(void *fd)
{
	if (GPOINTER_TO_INT(fd) >= 0)
		close(GPOINTER_TO_INT(fd));
}

static int listen_here(int number)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), error;

	g_snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, RT_ATTACH_SOCKET, geteuid(),
		   number);
	if (fd < 0 ||
	    (!bind(fd, (const void *)&address, sizeof(address)) && !listen(fd, SOMAXCONN)))
		return fd;
	error = errno;
	close(fd);
	errno = error;
	return -1;
}

static void *namespace_at(const char *path)
{
	struct stat info;

	return stat(path, &info) ? NULL : GSIZE_TO_POINTER(info.st_ino);
}

bool rt_listen(struct rt_attach *attach)
{
	int fd = listen_here(attach->socket_number);

	if (fd < 0)
		return false;
	attach->listeners = g_hash_table_new_full(NULL, NULL, NULL, close_listener);
	g_hash_table_insert(attach->listeners, namespace_at(OWN_NAMESPACE), GINT_TO_POINTER(fd));
	return true;
}

static int listen_in(const char *namespace, int number)
{
	int own = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
	int other = open(namespace, O_RDONLY | O_CLOEXEC), fd = -1;

	if (own >= 0 && other >= 0 && !setns(other, CLONE_NEWNET)) {
		fd = listen_here(number);
		setns(own, CLONE_NEWNET);
	}
	close_listener(GINT_TO_POINTER(own));
	close_listener(GINT_TO_POINTER(other));
	return fd;
}

/* A socket would keep its namespace alive. */
static gboolean is_deserted(void *namespace, G_GNUC_UNUSED void *fd, void *in_use)
{
	return !g_hash_table_contains(in_use, namespace);
}

void rt_listen_in_other_namespaces(struct rt_attach *attach)
{
	g_autoptr(GHashTable) in_use = g_hash_table_new(NULL, NULL);
	g_autoptr(GDir) processes = geteuid() ? NULL : g_dir_open("/proc", 0, NULL);
	const char *name;

	g_hash_table_add(in_use, namespace_at(OWN_NAMESPACE));
	while (processes && (name = g_dir_read_name(processes))) {
		g_autofree char *path = g_strdup_printf("/proc/%s/ns/net", name);
		void *namespace = g_ascii_isdigit(*name) ? namespace_at(path) : NULL;

		if (namespace && g_hash_table_add(in_use, namespace) &&
		    !g_hash_table_contains(attach->listeners, namespace))
			g_hash_table_insert(
				attach->listeners, namespace,
				GINT_TO_POINTER(listen_in(path, attach->socket_number)));
	}
	g_hash_table_foreach_remove(attach->listeners, is_deserted, in_use);
}

static int receive_descriptor(int connection)
{
	const struct timeval patience = { .tv_usec = OFFER_MICROSECONDS };
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(int))];
	} control = { 0 };
	char byte;
	struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = CMSG_LEN(sizeof(int)) };
	int fd = -1;

	setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	if (recvmsg(connection, &message, MSG_CMSG_CLOEXEC) == 1 &&
	    control.header.cmsg_type == SCM_RIGHTS &&
	    control.header.cmsg_len == CMSG_LEN(sizeof(fd)))
		memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	return fd;
}

static void accept_at(G_GNUC_UNUSED void *namespace, void *listener, void *attach)
{
	int connection;

	while ((connection = accept4(GPOINTER_TO_INT(listener), NULL, NULL, SOCK_CLOEXEC)) >= 0) {
		struct ucred peer;
		socklen_t size = sizeof(peer);
		bool welcome = !getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) &&
			       (!geteuid() || peer.uid == geteuid());
		int relay = welcome ? receive_descriptor(connection) : -1;

		close(connection);
		if (relay >= 0)
			rt_follow(attach, peer.pid, relay);
	}
}

void rt_accept_processes(struct rt_attach *attach)
{
	g_hash_table_foreach(attach->listeners, accept_at, attach);
}

void rt_stop_listening(struct rt_attach *attach)
{
	g_hash_table_remove_all(attach->listeners);
}
