/* Asks the kernel how it would reach an address, as `ip route get` does. No packet is sent. */
#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <string.h>
#include <unistd.h>

#include "diagnosis/address.h"
#include "preload/host/host.h"

struct question {
	struct nlmsghdr header;
	struct rtmsg route;
	struct rtattr attribute;
	unsigned char destination[sizeof(struct in6_addr)];
};

static void read_answer(const struct nlmsghdr *answer, struct rt_ev_route *route)
{
	const struct rtmsg *found = NLMSG_DATA(answer);
	int left = RTM_PAYLOAD(answer);

	if (answer->nlmsg_type == NLMSG_ERROR) {
		route->route_error = -((const struct nlmsgerr *)NLMSG_DATA(answer))->error;
		return;
	}
	for (const struct rtattr *part = RTM_RTA(found); RTA_OK(part, left);
	     part = RTA_NEXT(part, left)) {
		struct rt_name *address = part->rta_type == RTA_PREFSRC	  ? &route->source
					  : part->rta_type == RTA_GATEWAY ? &route->gateway
									  : NULL;

		if (address)
			inet_ntop(found->rtm_family, RTA_DATA(part), address->text,
				  sizeof(address->text));
		if (part->rta_type == RTA_OIF)
			if_indextoname(*(const uint32_t *)RTA_DATA(part), route->netdev.text);
	}
}

void rt_read_route(struct rt_sink *sink, const struct rt_name *destination)
{
	struct rt_event fact = { .type = RT_EV_route, .route = { rt_address_plain(destination) } };
	bool ipv4 = rt_address_is_ipv4(destination);
	size_t size = ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	struct question question = {
		.header = { .nlmsg_len = offsetof(struct question, destination) + size,
			    .nlmsg_type = RTM_GETROUTE,
			    .nlmsg_flags = NLM_F_REQUEST },
		.route = { .rtm_family = ipv4 ? AF_INET : AF_INET6, .rtm_dst_len = size * 8 },
		.attribute = { RTA_LENGTH(size), RTA_DST },
	};
	union {
		struct nlmsghdr header;
		char room[1024];
	} answer;
	ssize_t length = -1;
	int fd;

	if (inet_pton(question.route.rtm_family, fact.route.destination.text,
		      question.destination) != 1)
		return;
	fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
	if (fd < 0)
		return;
	if (send(fd, &question, question.header.nlmsg_len, 0) > 0)
		length = recv(fd, &answer, sizeof(answer), 0);
	close(fd);
	if (length > 0 && NLMSG_OK(&answer.header, (size_t)length)) {
		read_answer(&answer.header, &fact.route);
		sink->take(sink, &fact);
	}
}
