#pragma once
#include <infiniband/verbs.h>
#include <stdbool.h>

#define MAX_ADAPTERS 8
#define FIFO_SLOTS 256

/* Like NCCL, the program does not link libibverbs. Each of these is found by name and version. */
#define VERBS(X)                           \
	X(fork_init, "IBVERBS_1.1")        \
	X(get_device_list, "IBVERBS_1.1")  \
	X(free_device_list, "IBVERBS_1.1") \
	X(get_device_name, "IBVERBS_1.1")  \
	X(open_device, "IBVERBS_1.1")      \
	X(close_device, "IBVERBS_1.1")     \
	X(query_device, "IBVERBS_1.1")     \
	X(query_gid, "IBVERBS_1.1")        \
	X(get_async_event, "IBVERBS_1.1")  \
	X(ack_async_event, "IBVERBS_1.1")  \
	X(event_type_str, "IBVERBS_1.1")   \
	X(alloc_pd, "IBVERBS_1.1")         \
	X(dealloc_pd, "IBVERBS_1.1")       \
	X(reg_mr_iova2, "IBVERBS_1.8")     \
	X(reg_dmabuf_mr, "IBVERBS_1.12")   \
	X(dereg_mr, "IBVERBS_1.1")         \
	X(create_cq, "IBVERBS_1.1")        \
	X(destroy_cq, "IBVERBS_1.1")       \
	X(create_qp, "IBVERBS_1.1")        \
	X(modify_qp, "IBVERBS_1.1")        \
	X(destroy_qp, "IBVERBS_1.1")       \
	X(query_ece, "IBVERBS_1.10")       \
	X(set_ece, "IBVERBS_1.10")

#define DECLARE(name, version) __typeof__(&ibv_##name) name;
extern struct verbs {
	VERBS(DECLARE)
} verbs;

struct adapter {
	struct ibv_context *context;
	struct ibv_pd *pd;
	union ibv_gid gid;
	int gid_index;
	struct ibv_port_attr port;
};

/* The receiver writes this into the sender's table, to say where a message may go. */
struct clear_to_send {
	uint64_t address;
	uint32_t size, rkey;
	char padding[47];
	uint8_t lap; /* How often the table has wrapped, plus one. It arrives last. */
};

/* A connection carries data one way. */
struct connection {
	struct adapter *adapter;
	struct ibv_cq *cq;
	struct ibv_qp *qp, *flush_qp;
	struct ibv_mr *fifo_mr, *flush_mr;
	struct clear_to_send fifo[FIFO_SLOTS];
	uint64_t remote_fifo, messages, flush_target;
	uint32_t remote_fifo_rkey;
	bool request_open;
};

/* adapters.c */
int open_adapters(struct adapter adapters[MAX_ADAPTERS]);
struct ibv_mr *register_memory(struct adapter *adapter, void *address, size_t size);

/* connect.c; the two ends of a connection use the same name. */
void offer_connection(struct connection *sender, struct adapter *adapter, const char *name);
void accept_connection(struct connection *receiver, struct adapter *adapter, const char *name);
void finish_connection(struct connection *sender, const char *name);
void await_connection(const char *name);
void close_connection(struct connection *connection);

/* messages.c */
void start_receive(struct connection *receiver, const struct ibv_mr *mr, void *data, size_t size);
bool try_send(struct connection *sender, const struct ibv_mr *mr, void *data, size_t size);
void start_flush(struct connection *receiver, const struct ibv_mr *mr, void *data);
bool test_request(struct connection *connection);

/* main.c */
_Noreturn void wait_for_watchdog(void);
