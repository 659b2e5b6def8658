/* The rules about slowness. They run on a process's totals, and not on one failure. */
#pragma once

#include "diagnosis/engine/slowness.h"
#include "diagnosis/rules/list.h"

/* The connections of one process on one port. */
struct rt_port_use {
	struct rt_engine *engine;
	const struct rt_peer_finder *peers;
	const char *device;
	uint32_t port_num;
	const struct rt_qp *busiest; /* the one that was waited for the longest */
	uint64_t busy_ms;	     /* of that one */
	uint64_t requests, bytes;
};

/* For how long the program waited for this QP's requests, leaving out a wait that never ended. */
uint64_t rt_busy_ms(const struct rt_engine *engine, const struct rt_qp *qp);
struct rt_other_end rt_other_end_of(const struct rt_port_use *use, const struct rt_qp *qp);
/* True unless the port sent at half its rate or more while it was waited for. */
bool rt_is_far_below_line_rate(const struct rt_port_use *use);
/* How long the QP was waited for, its sampled latency, and the port's counters of this kind. */
void rt_state_pace(struct rt_failure *failure, const struct rt_port_use *use,
		   const struct rt_qp *qp, enum rt_counter_kind kind);

/* slow_network.c */
void rt_find_slow_receiver(const struct rt_port_use *use);
void rt_find_packet_loss(const struct rt_port_use *use);
void rt_find_congestion(const struct rt_port_use *use);
/* slow_setup.c */
void rt_find_slow_link(const struct rt_port_use *use);
void rt_find_shallow_reads(const struct rt_port_use *use, const struct rt_qp *qp);
void rt_find_small_mtu(const struct rt_port_use *use, const struct rt_qp *qp);
void rt_find_slow_registration(struct rt_engine *engine);
