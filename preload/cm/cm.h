/* What the librdmacm wrappers share. */
#ifndef RT_CM_H
#define RT_CM_H

#include "preload/queues/queues.h"

struct rt_address rt_address_of(const struct sockaddr *address);
/* The id's own addresses, replaced by src and dst where those are given. */
struct rt_ev_address rt_id_addresses(const struct rdma_cm_id *id, const struct sockaddr *src,
				     const struct sockaddr *dst);

#endif
