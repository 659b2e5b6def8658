/* What differs between families of devices. Code asks here, and never tests for a driver's name. */
#pragma once

#include "tracepoints/event.h"

/* What a failed completion's vendor_err says. */
struct rt_vendor_code {
	uint32_t code;
	bool of_sends;	     /* no receive fails like this */
	bool no_answer;	     /* the peer, or its QP, is gone or out of reach */
	bool is_routine;     /* the QP goes on working, and programs simply send again */
	const char *meaning; /* NULL if it is not known */
};

/* Each field is a departure from the InfiniBand specification, so all are 0 for most hardware. */
struct rt_adapter {
	const char *name; /* as findings call the family */

	/*
	 * Connections are TCP connections. They share their ports with sockets, TCP does the
	 * retrying in place of timeout, retry_cnt and rnr_retry, and the size limits of the
	 * InfiniBand connection manager's messages do not apply.
	 */
	bool runs_over_tcp;
	/*
	 * The kernel's connection manager moves QPs between states and sets their read depths and
	 * access flags, so ibv_modify_qp shows none of them and cannot connect a QP.
	 */
	bool cm_moves_qps;
	/* A send or write completes once it is sent, before the peer has checked it. */
	bool completes_before_ack;
	/* Any error, even a missing receive, ends the connection, and no status says which. */
	bool errors_end_connection;

	/* RDMA_CM_EVENT_ESTABLISHED carries this side's own read depths, as negotiated. */
	bool reports_negotiated_depths;
	/* rdma_reject arrives as ECONNRESET, so ECONNREFUSED can only mean that nobody listens. */
	bool reject_resets_connection;

	/* A request that the sender's own side refuses completes as a flush, not as an error. */
	bool flushes_refused_requests;
	/* A request whose packets exceed the interface's MTU completes as a flush. */
	bool flushes_oversized_packets;
	/* A receive that is too small completes with IBV_WC_LOC_QP_OP_ERR. */
	bool short_receive_is_qp_op_error;
	/* It can retry for ever even with a timeout: retry_cnt 7 is no limit. */
	bool retries_forever;
	/* It raises no harmless asynchronous events, so an unread one means an error. */
	bool async_events_mean_errors;
	/* With max_rd_atomic 0 a read is never sent. Others, such as mlx5, take 0 as 1. */
	bool zero_depth_blocks_reads;
	/* It serves any number of reads at once if max_dest_rd_atomic is above 0. */
	bool serves_unlimited_reads;
	/* It drops a packet for any GID but the QP's own, even for another GID of the same port. */
	bool checks_destination_gid;
	/* It sends a Q_Key whose top bit is set as it is, instead of using the QP's own. */
	bool ignores_qkey_top_bit;

	/* The CPU handles each packet, so a packet takes about as long whatever its size. */
	bool costs_by_the_packet;
	/* Its queues are in kernel memory, so they do not count against the memlock limit. */
	bool queues_in_kernel_memory;
	/* It makes no QP whose max_send_wr or max_recv_wr is 0. */
	bool refuses_empty_queues;
	bool lacks_atomics_and_immediate;
	/* No query gives this limit. It is 0 where it is not known. */
	uint32_t max_inline_data;
	/* Reads and writes may be longer than the port's max_msg_sz. */
	bool max_msg_sz_binds_only_sends;
	/* ENOMEM from a call that makes an object can mean that its firmware has no more of them.
	 */
	bool firmware_has_limits;

	/* However short a QP's timeout is, each try can last this long. */
	uint32_t longest_floor_ms;
	/* It decides by itself how long to retry, whatever timeout and retry_cnt are. */
	bool has_own_retry_timer;

	const struct rt_vendor_code *vendor_codes; /* up to one with no meaning */
};

/* Never NULL: an unknown device behaves as the InfiniBand specification says. */
const struct rt_adapter *rt_adapter_of(const struct rt_ev_device *device);
/* By a device's name alone, as a log has it. Without a name, it is the most common family. */
const struct rt_adapter *rt_adapter_named(const char *device);
/* Never NULL. */
const struct rt_vendor_code *rt_vendor_code(const struct rt_adapter *adapter, uint32_t code);
