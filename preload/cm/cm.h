/* What the librdmacm wrappers share. */
#pragma once

#include "preload/runtime/call.h"

/* A wrapper that also records its entry, since the call acts on the peer before it returns. */
#define RT_WRAP_WITH_ENTRY(name, params, args, layout, asked) \
	RT_API int name params                                \
	{                                                     \
		RT_FIND_REAL(name, -1);                       \
		RT_BEGIN(name, RT_FIRST args);                \
		__auto_type fields = asked;                   \
		RT_ENTRY(name, .layout = fields);             \
		int result = RT_REAL args;                    \
		RT_END(rt_status(result), .layout = fields);  \
		return result;                                \
	}

struct rt_address rt_address_of(const struct sockaddr *address);
/* The id's own addresses, replaced by src and dst where those are given. */
struct rt_ev_address rt_id_addresses(const struct rdma_cm_id *id, const struct sockaddr *src,
				     const struct sockaddr *dst);
