/* IP addresses and GIDs, in the text form that events carry. */
#pragma once

#include "tracepoints/event.h"

bool rt_address_is_loopback(const struct rt_name *address);
bool rt_address_is_wildcard(const struct rt_name *address);
bool rt_address_is_link_local(const struct rt_name *address);
bool rt_address_is_ipv4(const struct rt_name *address);
/* An IPv4 address equals the GID that maps it. */
bool rt_address_equal(const struct rt_name *a, const struct rt_name *b);
bool rt_address_in_subnet(const struct rt_name *address, const struct rt_name *network,
			  unsigned int prefix_length);
/* Equal addresses have equal hashes. What is not an address has 0. */
uint64_t rt_address_hash(const struct rt_name *address);
/* "::ffff:192.0.2.1" becomes "192.0.2.1". */
struct rt_name rt_address_plain(const struct rt_name *address);
