/* Binding, resolving and multicast: the calls that take addresses. */
#include <arpa/inet.h>
#include <infiniband/ib.h>
#include <netdb.h>

#include "preload/cm/cm.h"

struct rt_address rt_address_of(const struct sockaddr *address)
{
	const struct sockaddr_in6 *ipv6 = (const void *)address;
	const struct sockaddr_in *ipv4 = (const void *)address;
	const struct sockaddr_ib *ib = (const void *)address;
	struct rt_address out = { 0 };
	char *text = out.addr.text;

	switch (address ? address->sa_family : AF_UNSPEC) {
	case AF_INET:
		inet_ntop(AF_INET, &ipv4->sin_addr, text, INET_ADDRSTRLEN);
		out.port = ntohs(ipv4->sin_port);
		break;
	case AF_INET6:
		inet_ntop(AF_INET6, &ipv6->sin6_addr, text, INET6_ADDRSTRLEN);
		out.port = ntohs(ipv6->sin6_port);
		break;
	case AF_IB:
		inet_ntop(AF_INET6, &ib->sib_addr, stpcpy(text, "ib:"), INET6_ADDRSTRLEN);
		out.port = (uint16_t)be64toh(ib->sib_sid);
		break;
	default:
		break;
	}
	return out;
}

struct rt_ev_address rt_id_addresses(const struct rdma_cm_id *id, const struct sockaddr *src,
				     const struct sockaddr *dst)
{
	if (!id)
		return (struct rt_ev_address){ .src = rt_address_of(src),
					       .dst = rt_address_of(dst) };
	return (struct rt_ev_address){ .id = RT_HANDLE(id),
				       .src = rt_address_of(src ?: &id->route.addr.src_addr),
				       .dst = rt_address_of(dst ?: &id->route.addr.dst_addr),
				       .ps = id->ps,
				       .verbs = RT_HANDLE(id->verbs),
				       .port_num = id->port_num };
}

/* On success the id has the port that the kernel chose. */
RT_WRAP_CM(rdma_bind_addr, (struct rdma_cm_id * id, struct sockaddr *address), (id, address),
	   .address = rt_id_addresses(id, result ? address : NULL, NULL))

static struct rt_ev_address timed(struct rt_ev_address asked, int timeout_ms)
{
	asked.timeout_ms = timeout_ms;
	return asked;
}

/* Once these return, another thread may take the event and destroy the id, so it is read first. */
RT_WRAP_WITH_ENTRY(rdma_resolve_addr,
		   (struct rdma_cm_id * id, struct sockaddr *src, struct sockaddr *dst,
		    int timeout_ms),
		   (id, src, dst, timeout_ms), address,
		   timed(rt_id_addresses(id, src, dst), timeout_ms))
RT_WRAP_WITH_ENTRY(rdma_resolve_route, (struct rdma_cm_id * id, int timeout_ms), (id, timeout_ms),
		   address, timed(rt_id_addresses(id, NULL, NULL), timeout_ms))

RT_API int rdma_create_ep(struct rdma_cm_id **id, struct rdma_addrinfo *info, struct ibv_pd *pd,
			  struct ibv_qp_init_attr *attr)
{
	RT_FIND_REAL(rdma_create_ep, -1);
	RT_BEGIN(rdma_create_ep, 0);
	struct rt_ev_address asked =
		rt_id_addresses(NULL, info->ai_src_len ? info->ai_src_addr : NULL,
				info->ai_dst_len ? info->ai_dst_addr : NULL);
	int result;

	asked.ps = info->ai_port_space;
	RT_ENTRY(rdma_create_ep, .address = asked);
	result = RT_REAL(id, info, pd, attr);
	RT_END(rt_status(result), .address = result ? asked : rt_id_addresses(*id, NULL, NULL));
	return result;
}

/* It fails with getaddrinfo's codes as well, which are not errnos. */
static struct rt_outcome addrinfo_outcome(int result)
{
	if (result && result != -1 && result != EAI_SYSTEM)
		return (struct rt_outcome){ result, RT_ERROR_UNKNOWN };
	return (struct rt_outcome){ result, rt_status(result ? -1 : 0).error };
}

RT_WRAP_INT(rdma_getaddrinfo, addrinfo_outcome, -1,
	    (const char *node, const char *service, const struct rdma_addrinfo *hints,
	     struct rdma_addrinfo **info),
	    (node, service, hints, info),
	    .getaddrinfo = { result ? 0 : RT_HANDLE(*info), rt_name_of(node), rt_name_of(service) })
RT_WRAP_VOID(rdma_freeaddrinfo, (struct rdma_addrinfo * info), (info), RT_ON(info))

static struct rt_ev_address group(const struct rdma_cm_id *id, const struct sockaddr *address)
{
	return (struct rt_ev_address){ .id = RT_HANDLE(id), .dst = rt_address_of(address) };
}

RT_WRAP_CM(rdma_join_multicast, (struct rdma_cm_id * id, struct sockaddr *address, void *context),
	   (id, address, context), .address = group(id, address))
RT_WRAP_CM(rdma_join_multicast_ex,
	   (struct rdma_cm_id * id, struct rdma_cm_join_mc_attr_ex *attr, void *context),
	   (id, attr, context),
	   .address = group(id, attr->comp_mask &RDMA_CM_JOIN_MC_ATTR_ADDRESS ? attr->addr : NULL))
RT_WRAP_CM(rdma_leave_multicast, (struct rdma_cm_id * id, struct sockaddr *address), (id, address),
	   .address = group(id, address))
