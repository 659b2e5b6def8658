/* Asks the kernel how it would reach an address, as `ip route get` does. No packet is sent. */
#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <unistd.h>

#include "tracepoints/address.h"
#include "host/host.h"

struct question {
	struct nlmsghdr header;
	union { /* they have the same size, and both begin with the family */
		struct rtmsg route;
		struct ndmsg neighbour;
	};
	char attributes[3 * RTA_SPACE(sizeof(struct in6_addr))];
};

union answer {
	struct nlmsghdr header;
	char room[1024];
};

static void add(struct question *question, unsigned short type, const void *value, size_t size)
{
	struct rtattr *attribute = (void *)((char *)question + question->header.nlmsg_len);

	*attribute = (struct rtattr){ RTA_LENGTH(size), type };
	memcpy(RTA_DATA(attribute), value, size);
	question->header.nlmsg_len += RTA_SPACE(size);
}

/* Returns its length in bits, or 0 if it is not an address of the question's family. */
static unsigned char add_address(struct question *question, unsigned short type,
				 const struct rt_name *text)
{
	size_t size = question->route.rtm_family == AF_INET ? sizeof(struct in_addr)
							    : sizeof(struct in6_addr);
	struct in6_addr address;

	if (inet_pton(question->route.rtm_family, text->text, &address) != 1)
		return 0;
	add(question, type, &address, size);
	return size * 8;
}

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

/* Returns false if the kernel gave no answer. */
static bool ask(const struct question *question, union answer *answer)
{
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
	ssize_t length = -1;

	if (fd < 0)
		return false;
	if (send(fd, question, question->header.nlmsg_len, 0) > 0)
		length = recv(fd, answer, sizeof(*answer), 0);
	close(fd);
	return length > 0 && NLMSG_OK(&answer->header, (size_t)length);
}

static struct question question_of(unsigned short type, const struct rt_name *address)
{
	return (struct question){
		.header = { .nlmsg_len = offsetof(struct question, attributes),
			    .nlmsg_type = type,
			    .nlmsg_flags = NLM_F_REQUEST },
		.route.rtm_family = rt_address_is_ipv4(address) ? AF_INET : AF_INET6,
	};
}

static void read_neighbour(struct rt_ev_route *route)
{
	const struct rt_name *next_hop =
		route->gateway.text[0] ? &route->gateway : &route->destination;
	struct question question = question_of(RTM_GETNEIGH, next_hop);
	union answer answer;
	int left;

	question.neighbour.ndm_ifindex = (int)if_nametoindex(route->netdev.text);
	if (!add_address(&question, NDA_DST, next_hop) || !ask(&question, &answer) ||
	    answer.header.nlmsg_type != RTM_NEWNEIGH)
		return;
	left = RTM_PAYLOAD(&answer.header);
	for (const struct rtattr *part = RTM_RTA(NLMSG_DATA(&answer.header)); RTA_OK(part, left);
	     part = RTA_NEXT(part, left))
		if (part->rta_type == NDA_LLADDR)
			route->neighbour = rt_mac_text(RTA_DATA(part), RTA_PAYLOAD(part));
}

void rt_read_route(struct rt_sink *sink, const struct rt_name *destination,
		   const struct rt_name *source, const char *netdev)
{
	struct rt_event fact = { .type = RT_EV_route, .route = { rt_address_plain(destination) } };
	struct question question = question_of(RTM_GETROUTE, destination);
	uint32_t interface = *netdev ? if_nametoindex(netdev) : 0;
	union answer answer;

	fact.route.from = source ? rt_address_plain(source) : fact.route.from;
	question.route.rtm_dst_len = add_address(&question, RTA_DST, &fact.route.destination);
	question.route.rtm_src_len = add_address(&question, RTA_SRC, &fact.route.from);
	if (interface)
		add(&question, RTA_OIF, &interface, sizeof(interface));
	if (!question.route.rtm_dst_len || (source && !question.route.rtm_src_len) ||
	    !ask(&question, &answer))
		return;
	read_answer(&answer.header, &fact.route);
	if (fact.route.netdev.text[0])
		read_neighbour(&fact.route);
	sink->take(sink, &fact);
}
