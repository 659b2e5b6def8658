/*
 * Preloaded into fi_pingpong, so that neither end tears down before both have finished. Otherwise
 * one's disconnect can overtake its last message, and ofi_rxm in libfabric 1.17 then posts a
 * receive to the endpoint that it has just freed. Each closes its control socket first.
 */
#include <errno.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_control_socket(int fd)
{
	const char *text = getenv("CONTROL_PORT");
	in_port_t port = htons(text ? strtol(text, NULL, 10) : 0);
	struct sockaddr_in own = { 0 }, peer = { 0 };

	return port && !getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof(peer) }) &&
	       !getsockname(fd, (struct sockaddr *)&own, &(socklen_t){ sizeof(own) }) &&
	       own.sin_family == AF_INET && (own.sin_port == port || peer.sin_port == port);
}

__attribute__((visibility("default"))) int close(int fd)
{
	int saved_errno = errno;
	char byte;

	if (is_control_socket(fd)) {
		shutdown(fd, SHUT_WR);
		while (read(fd, &byte, 1) > 0)
			;
		fputs("closed together\n", stderr);
	}
	errno = saved_errno;
	return (int)syscall(SYS_close, fd);
}
