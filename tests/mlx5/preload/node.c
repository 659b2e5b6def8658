/*
 * The uverbs device node. Each open node has a connection to the emulator, which frees the
 * context's objects when the connection closes, as the kernel does when the node closes.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/mlx5/preload/preload.h"
#include "tests/mlx5/protocol.h"
#include "tests/mlx5/time_slices.h"

#define MAX_DESCRIPTORS 4096

static struct node {
	enum {
		CLOSED,
		OPENED,
		CONNECTED
	} state;
	int device, connection;
	pthread_mutex_t lock;
} nodes[MAX_DESCRIPTORS];

int __close(int fd); /* glibc's own */

/* The tracer wraps close too, and `rdmatrace record` preloads it after this library. */
static int (*next_close)(int fd) = __close;

__attribute__((constructor)) static void find_next_close(void)
{
	next_close = dlsym(RTLD_NEXT, "close");
}

static struct node *node_of(int fd)
{
	return fd >= 0 && fd < MAX_DESCRIPTORS && nodes[fd].state != CLOSED ? &nodes[fd] : NULL;
}

void node_opened(int fd, int device)
{
	if (fd < MAX_DESCRIPTORS)
		nodes[fd] = (struct node){ OPENED, device, -1, PTHREAD_MUTEX_INITIALIZER };
}

int close(int fd)
{
	struct node *node = node_of(fd);

	if (node) {
		if (node->state == CONNECTED)
			__close(node->connection);
		node->state = CLOSED;
	}
	return next_close(fd);
}

/* Returns an errno. A descriptor that comes with the reply is stored in *received. */
static int ask(struct node *node, enum request_type type, void *argument, int *received)
{
	struct request request = { type, getpid(), host_number(), node->device, (uintptr_t)argument,
				   "" };
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct reply reply;
	struct msghdr message = { .msg_iov = &(struct iovec){ &reply, sizeof(reply) },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };

	if (TEMP_FAILURE_RETRY(send(node->connection, &request, sizeof(request), MSG_NOSIGNAL)) <
		    0 ||
	    TEMP_FAILURE_RETRY(recvmsg(node->connection, &message, MSG_CMSG_CLOEXEC)) <= 0)
		return EIO;
	if (message.msg_flags & MSG_CTRUNC)
		return EMFILE;
	if (CMSG_FIRSTHDR(&message))
		memcpy(received ?: (int *)reply.descriptor_address,
		       CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(int));
	return reply.error;
}

/*
 * The node starts as /dev/zero, because libibverbs insists on a character device. It then becomes
 * a file that the emulator shares, in which libmlx5 maps its doorbell pages and device memory.
 */
static int connect_node(struct node *node, int fd)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct ucred emulator;
	int memory = -1, error;

	snprintf(address.sun_path, sizeof(address.sun_path), FABRIC_SOCKET, fabric_folder());
	node->connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (node->connection < 0)
		return errno;
	node->state = CONNECTED;
	if (connect(node->connection, (struct sockaddr *)&address, sizeof(address)) ||
	    getsockopt(node->connection, SOL_SOCKET, SO_PEERCRED, &emulator,
		       &(socklen_t){ sizeof(emulator) }))
		return EIO;
	prctl(PR_SET_PTRACER, emulator.pid); /* Where Yama is on, this allows the emulator's DMA. */
	error = ask(node, REQUEST_OPEN, NULL, &memory);
	if (error)
		return error;
	use_short_time_slices();
	dup3(memory, fd, O_CLOEXEC);
	__close(memory);
	return 0;
}

int ioctl(int fd, unsigned long request, ...)
{
	struct node *node = node_of(fd);
	int error = 0, cancellation;
	va_list arguments;
	void *argument;

	va_start(arguments, request);
	argument = va_arg(arguments, void *);
	va_end(arguments);
	if (!node || request != RDMA_VERBS_IOCTL)
		return syscall(SYS_ioctl, fd, request, argument);

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
	pthread_mutex_lock(&node->lock);
	if (node->state == OPENED)
		error = connect_node(node, fd);
	if (!error)
		error = ask(node, REQUEST_IOCTL, argument, NULL);
	pthread_mutex_unlock(&node->lock);
	pthread_setcancelstate(cancellation, NULL);
	if (!error)
		return 0;
	errno = error;
	return -1;
}
