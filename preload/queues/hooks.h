/* The functions that stand in for a provider's own on the data path. */
#pragma once

#include "preload/queues/tracked.h"

/* post.c */
int rt_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int rt_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int rt_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int rt_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);

/* poll.c */
int rt_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc);
int rt_req_notify_cq(struct ibv_cq *cq, int solicited_only);
/* Accepts NULL for a CQ that is not tracked. */
void rt_hook_cq_ex(struct rt_tracked_cq *tracked, struct ibv_cq_ex *cq);

/* wr.c */
void rt_hook_qp_ex(struct ibv_qp_ex *qp);
/* For a provider's own call that addresses the request being built. */
void rt_set_request_destination(const struct ibv_qp_ex *qp, const struct ibv_ah *ah,
				uint32_t remote_qpn);
