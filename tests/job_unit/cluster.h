/*
 * A cluster made of events, for what the lab cannot be: InfiniBand, many hosts, several runs. There
 * is one true time. Each host's monotonic clock has its own origin, and its wall clock can be
 * wrong.
 */
#pragma once

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "diagnosis/job/job.h"
#include "tracepoints/address.h"

#define TEN_MINUTES_MS 600000
/* Every process has these handles, and registers its memory at this address. */
#define CONTEXT 0x100
#define PD 0x200
#define CQ 0x300
#define BUFFER 0x70000000
#define KEY 0x77
#define TEST(name) cmocka_unit_test_teardown(name, clear_cluster)

enum fabric {
	INFINIBAND,
	ROCE,
	IWARP
};

struct host {
	int number; /* its LID, and the last part of its addresses */
	enum fabric fabric;
	int64_t wall_error_ms;
	const char *name, *gid_type;
	uint32_t pkey, lmc, sm_lid;
	int boots;
};

struct process {
	struct rt_engine *engine;
	struct host host;
	uint64_t seq, last_handle;
	bool ended;
	uint64_t unrecorded; /* how many of its next events are lost; with all ones, its end is too
			      */
};

/* Tests change attr before they connect, and read it after. */
struct qp {
	struct process *process;
	uint64_t handle, id;
	uint32_t number;
	struct rt_ev_modify_qp attr;
	struct rt_ev_qp_snapshot counts;
	struct rt_ev_request last;
};

extern struct rt_job job;
/* What the next process is started with. */
extern const char *job_id;

/* cluster.c */
int clear_cluster(void **state);
void pass(int64_t ms);
int64_t clock_of(const struct process *process);
struct rt_name address_of(const struct host *host);
void feed(struct process *process, struct rt_event event);
#define FEED(process, name, layout, ...) \
	feed(process, (struct rt_event){ .type = RT_EV_##name, .layout = { __VA_ARGS__ } })
struct process *start(struct host host, int rank);
void scan(struct process *process, enum ibv_port_state state);
void leave(struct process *process, int status);
/* As the child of `record`. With signal 0, its trace just stops. */
void die(struct process *process, int signal);
/* Takes a process out of the job, as if its trace had been lost. */
void lose_trace(struct process *process);

/* verbs.c */
struct qp make_qp(struct process *process, uint32_t number, enum ibv_qp_type type, uint64_t srq);
void aim(struct qp *qp, const struct qp *at);
void make_ready(struct qp *qp);
void join(struct qp *a, struct qp *b);
/* Two processes on these hosts, with QPs 0x11 and 0x12 that are made but not yet joined. */
void make_two(struct qp *a, struct qp *b, struct host first, struct host second);
void destroy(struct qp *qp);
void register_memory(struct process *process, uint32_t rkey, uint64_t length);
void snapshot(struct qp *qp, enum rt_snapshot_reason reason);
void post(struct qp *qp, enum ibv_wr_opcode opcode, uint64_t length);
void post_receive(struct qp *qp, uint64_t length);
void succeed(struct qp *qp, enum ibv_wr_opcode opcode, uint64_t length);
void fail_with(struct qp *qp, enum ibv_wc_status status);
void fail_receive(struct qp *qp, enum ibv_wc_status status);
/* A write that runs out of retries. */
void time_out(struct qp *qp, uint64_t length);
void stall(struct qp *qp, int64_t ms);
/* As NCCL does, it asks for a message on the QP, and polls in vain. */
void wait_for(struct qp *qp);
void stand_still(struct process *process, enum rt_activity doing);

/* verdicts.c. The first of these judges the job. */
/* "error confirmed peer.exited, warning likely ud.qkey-mismatch" */
void findings_are(const char *expected);
const struct rt_failure *finding(size_t index);
/* "sq_psn=256, peer_source=LID 2". Numbers are decimal or 0x hex, and other values may be there. */
void has_values(size_t index, const char *values);
/* How many failures with these values are folded under the finding. */
int consequences_with(size_t index, const char *values);
void ranks_are(size_t index, int first, int last);
void peer_is(size_t index, const struct qp *qp);
/* Only for how lists are laid out. Facts are checked as values. */
void prints(size_t index, const char *text);
void gaps_say(const char *text);

int run_joins(void), run_endings(void), run_paths(void), run_messages(void), run_handshakes(void),
	run_innocents(void);
