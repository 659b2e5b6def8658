/* The memory that a traced process shares with whoever records it. */
#pragma once

#include <stdint.h>

/* What a recorder asks of its processes. */
struct rt_orders {
	uint64_t dumps;	  /* it rises when each is to dump its state */
	uint64_t filling; /* 1 once the recording is so large that it may come to lose old events */
};

/* An idle process leaves its heartbeats here, as each would take a page of the trace. */
struct rt_last_seen {
	uint64_t process; /* 0 while the entry is free */
	uint64_t seq;	  /* of its last event */
	int64_t time;
};

/* One for all the processes of a host's recording, in a file that this variable names. */
#define RT_MAILBOX_VARIABLE "RDMATRACE_MAILBOX"
#define RT_IDLE_PROCESSES 4096

struct rt_mailbox {
	struct rt_orders orders;
	uint64_t events; /* those of dumps are not counted */
	struct rt_last_seen idle[RT_IDLE_PROCESSES];
};

/*
 * A process makes one of these when it finds that `rdmatrace attach` listens, and passes it through
 * the socket. The ring holds packed events, each after its length as a uint32_t.
 */
#define RT_RELAY_SIZE ((uint64_t)4 << 20)
/* The abstract socket of a user. One attach can run for good, and a brief one beside it. */
#define RT_ATTACH_SOCKET "rdmatrace/attach/%u/%d"
#define RT_ATTACH_SOCKETS 2

struct rt_relay {
	/* The process writes these. The first never moves. */
	uint64_t packing_version;
	uint64_t first_seq, written, dumps_seen;
	struct rt_last_seen idle;

	/* And attach these. */
	_Alignas(64) struct rt_orders orders;
	uint64_t taken;
	uint64_t pulse; /* it changes while attach runs */
	uint64_t closed;

	char ring[RT_RELAY_SIZE];
};
