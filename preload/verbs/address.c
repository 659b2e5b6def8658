/* Address handles and multicast groups. */
#include "preload/verbs/verbs.h"

RT_WRAP_POINTER(struct ibv_ah *, ibv_create_ah, (struct ibv_pd * pd, struct ibv_ah_attr *attr),
		(pd, attr),
		.create_ah = { RT_HANDLE(pd), attr->port_num, attr->is_global,
			       rt_gid_text(attr->is_global ? &attr->grh.dgid : NULL),
			       attr->is_global ? attr->grh.sgid_index : 0, attr->dlid,
			       RT_HANDLE(result) })
RT_WRAP_POINTER(struct ibv_ah *, ibv_create_ah_from_wc,
		(struct ibv_pd * pd, struct ibv_wc *wc, struct ibv_grh *grh, uint8_t port_num),
		(pd, wc, grh, port_num), RT_MADE(pd))
RT_WRAP_INT(ibv_init_ah_from_wc, rt_status, -1,
	    (struct ibv_context * context, uint8_t port_num, struct ibv_wc *wc, struct ibv_grh *grh,
	     struct ibv_ah_attr *attr),
	    (context, port_num, wc, grh, attr), RT_ON(context))
RT_WRAP_VERB(ibv_resolve_eth_l2_from_gid,
	     (struct ibv_context * context, struct ibv_ah_attr *attr, uint8_t mac[ETHERNET_LL_SIZE],
	      uint16_t *vlan),
	     (context, attr, mac, vlan), RT_ON(context))
RT_WRAP_VERB(ibv_destroy_ah, (struct ibv_ah * ah), (ah), RT_ON(ah))

RT_WRAP_VERB(ibv_attach_mcast, (struct ibv_qp * qp, const union ibv_gid *gid, uint16_t lid),
	     (qp, gid, lid), .mcast = { RT_HANDLE(qp), rt_gid_text(gid), lid })
RT_WRAP_VERB(ibv_detach_mcast, (struct ibv_qp * qp, const union ibv_gid *gid, uint16_t lid),
	     (qp, gid, lid), .mcast = { RT_HANDLE(qp), rt_gid_text(gid), lid })
