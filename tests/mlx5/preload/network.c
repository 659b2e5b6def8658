/* Keeps a program away from the real machine's network and RDMA devices. */
#include <errno.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Without RDMA netlink, libibverbs looks for devices in sysfs. */
int socket(int domain, int type, int protocol)
{
	if (domain == AF_NETLINK && protocol == NETLINK_RDMA) {
		errno = EPROTONOSUPPORT;
		return -1;
	}
	return syscall(SYS_socket, domain, type, protocol);
}

/* The stock servers have no option to listen on 127.0.0.1 alone. */
int bind(int fd, __CONST_SOCKADDR_ARG argument, socklen_t length)
{
	const struct sockaddr *address = argument.__sockaddr__;
	struct sockaddr_in loopback;

	if (address->sa_family == AF_INET6) {
		errno = EAFNOSUPPORT;
		return -1;
	}
	if (address->sa_family != AF_INET)
		return syscall(SYS_bind, fd, address, length);
	loopback = *argument.__sockaddr_in__;
	loopback.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	return syscall(SYS_bind, fd, &loopback, sizeof(loopback));
}
