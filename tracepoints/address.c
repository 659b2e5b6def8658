#include "tracepoints/address.h"

#include <arpa/inet.h>
#include <string.h>

#define IPV4_OFFSET 12

/* IPv4 is mapped into IPv6, as RoCE does. */
static bool parse(const struct rt_name *address, struct in6_addr *out)
{
	const char *text = address->text;

	*out = (struct in6_addr){ .s6_addr = { [10] = 0xff, [11] = 0xff } };
	if (!strncmp(text, "ib:", 3))
		text += 3;
	return inet_pton(AF_INET, text, &out->s6_addr[IPV4_OFFSET]) == 1 ||
	       inet_pton(AF_INET6, text, out) == 1;
}

bool rt_address_is_loopback(const struct rt_name *address)
{
	struct in6_addr ip;

	return parse(address, &ip) &&
	       (IN6_IS_ADDR_LOOPBACK(&ip) ||
		(IN6_IS_ADDR_V4MAPPED(&ip) && ip.s6_addr[IPV4_OFFSET] == 127));
}

bool rt_address_is_wildcard(const struct rt_name *address)
{
	struct in6_addr ip;

	return parse(address, &ip) &&
	       (IN6_IS_ADDR_UNSPECIFIED(&ip) || (IN6_IS_ADDR_V4MAPPED(&ip) && !ip.s6_addr32[3]));
}

bool rt_address_is_link_local(const struct rt_name *address)
{
	struct in6_addr ip;

	return parse(address, &ip) && IN6_IS_ADDR_LINKLOCAL(&ip);
}

bool rt_address_is_ipv4(const struct rt_name *address)
{
	struct in6_addr ip;

	return parse(address, &ip) && IN6_IS_ADDR_V4MAPPED(&ip);
}

bool rt_address_equal(const struct rt_name *a, const struct rt_name *b)
{
	struct in6_addr first, second;

	return parse(a, &first) && parse(b, &second) && IN6_ARE_ADDR_EQUAL(&first, &second);
}

bool rt_address_in_subnet(const struct rt_name *address, const struct rt_name *network,
			  unsigned int prefix_length)
{
	struct in6_addr ip, net;

	if (!parse(address, &ip) || !parse(network, &net))
		return false;
	if (IN6_IS_ADDR_V4MAPPED(&net))
		prefix_length += IPV4_OFFSET * 8;
	for (unsigned int bit = 0; bit < prefix_length && bit < 128; bit++)
		if ((ip.s6_addr[bit / 8] ^ net.s6_addr[bit / 8]) & (0x80 >> bit % 8))
			return false;
	return true;
}

uint64_t rt_address_hash(const struct rt_name *address)
{
	uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
	struct in6_addr ip;

	if (!parse(address, &ip))
		return 0;
	for (size_t i = 0; i < sizeof(ip.s6_addr); i++)
		hash = (hash ^ ip.s6_addr[i]) * 0x100000001b3;
	return hash;
}

struct rt_name rt_address_plain(const struct rt_name *address)
{
	struct rt_name plain = *address;
	struct in6_addr ip;

	if (parse(address, &ip) && IN6_IS_ADDR_V4MAPPED(&ip))
		inet_ntop(AF_INET, &ip.s6_addr[IPV4_OFFSET], plain.text, sizeof(plain.text));
	return plain;
}
