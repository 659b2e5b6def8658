/*
 * mlx5emu: the kernel, the firmware and the adapters of a whole fabric, in one process.
 *
 *   mlx5emu serve          runs the fabric whose folder MLX5EMU_FABRIC names
 *   mlx5emu COMMAND...     sends it a command
 */
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/mlx5/device/kernel.h"
#include "tests/mlx5/device/transport.h"
#include "tests/mlx5/protocol.h"
#include "tests/mlx5/time_slices.h"

/* A doorbell is a store to memory, which wakes nobody. So we look, less often as time passes. */
#define SHORTEST_NAP 30
#define LONGEST_NAP 2000
#define COUNTER_PERIOD 100000

static struct context *context_of(int connection)
{
	for (unsigned i = 0; i < contexts->len; i++)
		if (((struct context *)contexts->pdata[i])->connection == connection)
			return contexts->pdata[i];
	return NULL;
}

static void send_reply(int connection, struct reply reply, int descriptor)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = "";
	struct msghdr message = { .msg_iov = &(struct iovec){ &reply, sizeof(reply) },
				  .msg_iovlen = 1 };
	struct cmsghdr *header = (struct cmsghdr *)control;

	if (descriptor >= 0) {
		message.msg_control = control;
		message.msg_controllen = sizeof(control);
		header->cmsg_len = CMSG_LEN(sizeof(int));
		header->cmsg_level = SOL_SOCKET;
		header->cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(header), &descriptor, sizeof(int));
	}
	sendmsg(connection, &message, MSG_NOSIGNAL);
}

static void answer(int connection, struct request *request)
{
	struct adapter *adapter = adapter_find(request->host, request->device);
	struct context *context = context_of(connection);

	if (request->type == REQUEST_CONTROL) {
		g_autoptr(GString) output = g_string_new("0");

		request->command[sizeof(request->command) - 1] = '\0';
		if (!run_control(request->command, output))
			g_string_assign(output, "2");
		send(connection, output->str, output->len, MSG_NOSIGNAL);
	} else if (request->type == REQUEST_OPEN && adapter && !context) {
		send_reply(connection, (struct reply){ 0 },
			   context_open(adapter, connection)->pci_memory);
	} else if (request->type == REQUEST_IOCTL && context) {
		struct call call = { context, context->adapter, request->pid, NULL, 0 };
		int error = run_ioctl(&call, request->argument);

		send_reply(connection, (struct reply){ error, call.descriptor_address },
			   call.new_channel ? call.new_channel->read_end : -1);
	} else {
		send_reply(connection, (struct reply){ ENODEV, 0 }, -1);
	}
}

static void watch(int epoll, int fd)
{
	if (fd < 0 || epoll_ctl(epoll, EPOLL_CTL_ADD, fd,
				&(struct epoll_event){ .events = EPOLLIN, .data.fd = fd }))
		err(1, "cannot take a connection");
}

static void attend(int epoll, int listener, int fd)
{
	struct request request;

	if (fd == listener) {
		watch(epoll, accept(listener, NULL, NULL));
	} else if (recv(fd, &request, sizeof(request), 0) == sizeof(request)) {
		answer(fd, &request);
	} else {
		if (context_of(fd))
			context_close(context_of(fd));
		close(fd);
	}
}

static _Noreturn void serve(int listener)
{
	int64_t last_work = 0, last_published = 0;
	int epoll = epoll_create1(0);

	adapters = g_ptr_array_new();
	contexts = g_ptr_array_new();
	watch(epoll, listener);
	for (;;) {
		int64_t now = g_get_monotonic_time();
		int64_t nap = CLAMP((now - last_work) / 8, SHORTEST_NAP, LONGEST_NAP);
		struct epoll_event event;
		bool commanded = epoll_wait(epoll, &event, 1, 0) == 1;

		/* A request that was posted before a command was sent is seen before that command.
		 */
		if (run_adapters(now) || commanded)
			last_work = now;
		else
			ppoll(&(struct pollfd){ epoll, POLLIN, 0 }, 1,
			      contexts->len ? &(struct timespec){ 0, nap * 1000 } : NULL, NULL);
		if (commanded)
			attend(epoll, listener, event.data.fd);
		if (now - last_published > COUNTER_PERIOD || !contexts->len) {
			for (unsigned i = 0; i < adapters->len; i++)
				sysfs_publish_traffic(adapters->pdata[i]);
			last_published = now;
		}
	}
}

static int send_command(int connection, char **words)
{
	g_autofree char *command = g_strjoinv(" ", words);
	struct request request = { .type = REQUEST_CONTROL };
	char output[1024] = "";

	g_strlcpy(request.command, command, sizeof(request.command));
	if (send(connection, &request, sizeof(request), 0) < 0 ||
	    recv(connection, output, sizeof(output) - 1, 0) <= 0)
		errx(1, "the fabric has stopped");
	if (output[0] != '0')
		errx(2, "the fabric refuses: %s", command);
	fputs(output + 1, stdout);
	return 0;
}

int main(int argc, char **argv)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	struct rlimit files;

	fabric_folder = getenv(FABRIC_VARIABLE);
	if (argc < 2 || !fabric_folder)
		errx(2, "usage: " FABRIC_VARIABLE "=FOLDER mlx5emu serve | COMMAND...");
	snprintf(address.sun_path, sizeof(address.sun_path), FABRIC_SOCKET, fabric_folder);
	if (strcmp(argv[1], "serve") != 0) {
		if (connect(fd, (struct sockaddr *)&address, sizeof(address)))
			err(1, "%s", address.sun_path);
		return send_command(fd, argv + 1);
	}
	if (bind(fd, (struct sockaddr *)&address, sizeof(address)) || listen(fd, SOMAXCONN))
		err(1, "%s", address.sun_path);
	getrlimit(RLIMIT_NOFILE, &files);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	prctl(PR_SET_TIMERSLACK, 1);
	use_short_time_slices();
	setlinebuf(stdout);
	serve(fd);
}
