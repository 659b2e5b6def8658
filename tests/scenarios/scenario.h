/*
 * A scenario is a small program with one bug, which `--fixed` removes. It runs as a client and a
 * server, or alone, and prints what the tracer must say about it.
 */
#pragma once

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BUFFER_SIZE 4096
#define FULL_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

struct remote {
	uint64_t addr;
	uint32_t rkey;
};

struct end {
	bool client, fixed;
	const char *self, *peer;
	int port, side_channel;

	/* What a scenario may change before it connects. */
	struct rdma_conn_param param;
	struct ibv_qp_init_attr_ex init;
	struct ibv_qp_attr attr;
	uint64_t wc_flags;
	bool extended_cq;

	struct rdma_event_channel *channel;
	struct rdma_cm_id *listener, *id;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	char *buffer;
};

struct scenario {
	const char *name;
	void (*run)(struct end *end);
};

/*
 * The marks after the name are for the test runner, which reads them from the source: RXE, SIW or
 * BOTH; ALONE for one process; EXCLUSIVE if it changes the host, which it must then put back;
 * UNPLUGS if it also takes the link down; SIGNALED if the signal that ends it must be recorded;
 * CLOCKS to run it also with the hosts' clocks apart; SLOW if it waits for a minute or more.
 */
#define SCENARIO(name, ...)                                                                    \
	static void scenario_##name(struct end *end);                                          \
	static const struct scenario entry_##name                                              \
		__attribute__((used, section("scenarios"), aligned(8))) = { #name,             \
									    scenario_##name }; \
	static void scenario_##name(struct end *end)

_Noreturn void give_up(const char *what, const char *file, int line);
#define MUST(condition) ((condition) ? (void)0 : give_up(#condition, __FILE__, __LINE__))

/*
 * States what the tracer must say. `kind` is one of these:
 *
 *   finding  "SEVERITY CONFIDENCE ID" of the report's findings, as a shell pattern
 *   value    "NAME=VALUE". NAME is one of a finding's values in `report --json`, or one of its
 *            own keys, such as qp or peer.qp. VALUE is a number (decimal or 0x hex) or a pattern
 *   also     an id that one host's trace may confirm alone, but that is folded when both are read
 *   routine  an id that `report --all` lists as info
 *   live     text that must appear in the live log
 *   report   text that must appear in the report
 *   both     text that must appear in both
 */
__attribute__((format(printf, 2, 3))) void expect(const char *kind, const char *format, ...);
/* A failure with this status or event must be listed under the finding, as a consequence. */
#define EXPECT_CONSEQUENCE(name) expect("value", "consequences=*%s*", #name)
#define THIS_FILE (strrchr(__FILE__, '/') + 1)
/* Evaluates a call, which the report must place on this line. */
#define HERE(...) (expect("report", "%s:%d", THIS_FILE, __LINE__), __VA_ARGS__)

/* main.c */
__attribute__((format(printf, 1, 2))) void shell(const char *format, ...);
/* These use the TCP side channel. */
void exchange(struct end *end, const void *mine, void *theirs, size_t size);
void meet(struct end *end);
/* Returns once the peer has gone, or has reached its own finish(). */
void outlive_peer(struct end *end);

/* connect.c */
struct sockaddr *address_of(const char *text, int port);
struct rdma_cm_event *next_event(struct end *end);
void take_event(struct end *end, enum rdma_cm_event_type type);
void listen_on(struct end *end, int port);
void resolve(struct end *end, const char *address, int port);
/* Everything up to rdma_connect or rdma_accept. */
void prepare_cm(struct end *end);
void connect_cm(struct end *end);
void open_device(struct end *end);
void create_resources(struct end *end);
void create_qp(struct end *end);
/* The masks that a correct RC connection uses. */
extern const int init_mask, rtr_mask, rts_mask;
void aim_at(struct end *end, const char *address, uint32_t qp_num);
int move_to(struct end *end, enum ibv_qp_state state, int mask);
/* Without rdma_cm. A process that runs alone connects its QP to itself. */
void connect_verbs(struct end *end);
bool is_iwarp(const struct end *end);
void finish(struct end *end);

/* traffic.c */
struct remote share(struct end *end, const struct ibv_mr *mr);
/* A signaled request for the start of the buffer. It is valid until the next but seven. */
struct ibv_send_wr *request(struct end *end, enum ibv_wr_opcode opcode, uint32_t length,
			    struct remote target);
extern struct ibv_send_wr *bad_request;
void post_receive(struct end *end, uint32_t length);
enum ibv_wc_status await(struct end *end);
bool live_log_has(const char *text);
/* Polls until the live log reports a stall, and then dies as a killed job does. */
_Noreturn void hang(struct end *end);
/* Waits until the QP fails, as a responder's does. True if it raised QP_ACCESS_ERR. */
bool await_failure(struct end *end, enum ibv_wr_opcode refused);
