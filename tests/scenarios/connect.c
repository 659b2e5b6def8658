/* Correct set-up and teardown, for scenarios to spoil. */
#include <arpa/inet.h>

#include "scenario.h"

#define RESOLVE_TIMEOUT_MS 20000
#define CQ_SIZE 128

const int init_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
const int rtr_mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		     IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
const int rts_mask = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
		     IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

struct sockaddr *address_of(const char *text, int port)
{
	static struct sockaddr_in address;

	address = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
	MUST(inet_pton(AF_INET, text, &address.sin_addr) == 1);
	return (struct sockaddr *)&address;
}

/* Returns an acknowledged copy. */
struct rdma_cm_event *next_event(struct end *end)
{
	static struct rdma_cm_event copy;
	struct rdma_cm_event *event;

	MUST(!rdma_get_cm_event(end->channel, &event));
	copy = *event;
	rdma_ack_cm_event(event);
	return &copy;
}

void take_event(struct end *end, enum rdma_cm_event_type type)
{
	const struct rdma_cm_event *event = next_event(end);

	MUST(event->event == type);
	end->id = event->id;
}

static struct rdma_cm_id *new_id(struct end *end)
{
	struct rdma_cm_id *id;

	end->channel = end->channel ?: rdma_create_event_channel();
	MUST(end->channel && !rdma_create_id(end->channel, &id, NULL, RDMA_PS_TCP));
	return id;
}

void listen_on(struct end *end, int port)
{
	end->listener = new_id(end);
	MUST(!rdma_bind_addr(end->listener, address_of(end->self, port)));
	MUST(!rdma_listen(end->listener, 4));
}

void resolve(struct end *end, const char *address, int port)
{
	end->id = new_id(end);
	MUST(!rdma_resolve_addr(end->id, NULL, address_of(address, port), RESOLVE_TIMEOUT_MS));
	take_event(end, RDMA_CM_EVENT_ADDR_RESOLVED);
	MUST(!rdma_resolve_route(end->id, RESOLVE_TIMEOUT_MS));
	take_event(end, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

void open_device(struct end *end)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	MUST(devices && devices[0]);
	end->context = ibv_open_device(devices[0]);
	MUST(end->context);
	ibv_free_device_list(devices);
}

void create_resources(struct end *end)
{
	struct ibv_cq_init_attr_ex extended = { .cqe = CQ_SIZE, .wc_flags = end->wc_flags };

	if (end->pd)
		return;
	if (end->id)
		end->context = end->id->verbs;
	else if (!end->context)
		open_device(end);
	end->pd = ibv_alloc_pd(end->context);
	end->cq = end->extended_cq ? (struct ibv_cq *)ibv_create_cq_ex(end->context, &extended)
				   : ibv_create_cq(end->context, CQ_SIZE, NULL, NULL, 0);
	end->buffer = aligned_alloc(BUFFER_SIZE, BUFFER_SIZE);
	MUST(end->pd && end->cq && end->buffer);
	end->mr = ibv_reg_mr(end->pd, end->buffer, BUFFER_SIZE, FULL_ACCESS);
	MUST(end->mr);
}

void create_qp(struct end *end)
{
	create_resources(end);
	end->init.send_cq = end->init.recv_cq = end->cq;
	end->init.pd = end->pd;
	end->init.comp_mask = IBV_QP_INIT_ATTR_PD |
			      (end->init.send_ops_flags ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0);
	if (end->id)
		MUST(!rdma_create_qp_ex(end->id, &end->init));
	end->qp = end->id ? end->id->qp : ibv_create_qp_ex(end->context, &end->init);
	MUST(end->qp);
}

void prepare_cm(struct end *end)
{
	if (!end->client)
		listen_on(end, end->port);
	meet(end);
	if (end->client)
		resolve(end, end->peer, end->port);
	else
		take_event(end, RDMA_CM_EVENT_CONNECT_REQUEST);
	create_qp(end);
}

void connect_cm(struct end *end)
{
	prepare_cm(end);
	MUST(!(end->client ? rdma_connect : rdma_accept)(end->id, &end->param));
	take_event(end, RDMA_CM_EVENT_ESTABLISHED);
	meet(end);
}

void aim_at(struct end *end, const char *address, uint32_t qp_num)
{
	union ibv_gid gid = { .raw = { [10] = 0xff, [11] = 0xff } };

	MUST(inet_pton(AF_INET, address, &gid.raw[12]) == 1);
	end->attr.ah_attr.grh.dgid = gid;
	end->attr.dest_qp_num = qp_num;
}

int move_to(struct end *end, enum ibv_qp_state state, int mask)
{
	end->attr.qp_state = state;
	return ibv_modify_qp(end->qp, &end->attr, mask);
}

void connect_verbs(struct end *end)
{
	uint32_t peer_qp_num;

	if (!end->qp)
		create_qp(end);
	exchange(end, &end->qp->qp_num, &peer_qp_num, sizeof(peer_qp_num));
	aim_at(end, end->peer, peer_qp_num);
	MUST(!move_to(end, IBV_QPS_INIT, init_mask));
	MUST(!move_to(end, IBV_QPS_RTR, rtr_mask));
	MUST(!move_to(end, IBV_QPS_RTS, rts_mask));
	meet(end);
}

bool is_iwarp(const struct end *end)
{
	return (end->id ? end->id->verbs : end->context)->device->transport_type ==
	       IBV_TRANSPORT_IWARP;
}

void finish(struct end *end)
{
	outlive_peer(end);
	if (end->id && end->qp) {
		rdma_disconnect(end->id);
		rdma_destroy_qp(end->id);
	} else if (end->qp) {
		ibv_destroy_qp(end->qp);
	}
	if (end->mr)
		ibv_dereg_mr(end->mr);
	if (end->id)
		rdma_destroy_id(end->id);
	if (end->listener)
		rdma_destroy_id(end->listener);
}
