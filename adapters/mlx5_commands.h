/*
 * The firmware commands that programs send through DEVX, read into the terms of verbs. Objects are
 * named by the firmware's numbers here. A field that lies past the command's end reads as 0.
 */
#pragma once

#include "tracepoints/event.h"

struct rt_mailbox {
	const void *bytes;
	size_t size;
};

/* A place in memory that has been registered as a umem. */
struct rt_umem_place {
	uint32_t umem;
	uint64_t offset;
};

struct rt_devx_qp {
	struct rt_ev_create_qp made; /* without its handles */
	enum rt_transport transport;
	bool known; /* false for a service type whose WQEs are not read */
	uint32_t pdn, send_cqn, recv_cqn, srqn;
	bool has_srq;
	struct rt_umem_place send_queue, doorbell;
};

struct rt_devx_cq {
	uint32_t entries, entry_size;
	bool known; /* false if its CQEs are compressed, or all written to one place */
	struct rt_umem_place ring;
};

struct rt_devx_key {
	struct rt_ev_reg_mr region; /* without its handles, and with only the key's low byte */
	uint32_t pdn;
	bool configured_later;	      /* by a UMR request, so its range is not known */
	struct rt_ev_key_entry inner; /* length is 0 unless it only shifts one other key */
};

enum rt_devx_command rt_devx_command_of(struct rt_mailbox in);
/* The number of the object that a command has made. */
uint32_t rt_devx_number_of(struct rt_mailbox out);
struct rt_ev_firmware_status rt_devx_status_of(struct rt_mailbox in, struct rt_mailbox out,
					       int error);

/* For CREATE_QP and CREATE_DCT. */
struct rt_devx_qp rt_devx_read_qp(struct rt_mailbox in);
/* For a command that moves a QP, and for CREATE_DCT. For any other, attr_mask is 0. */
struct rt_ev_modify_qp rt_devx_read_move(struct rt_mailbox in, enum ibv_qp_type type, bool roce);
struct rt_devx_cq rt_devx_read_cq(struct rt_mailbox in);
struct rt_ev_create_srq rt_devx_read_srq(struct rt_mailbox in, uint32_t *pdn);
struct rt_devx_key rt_devx_read_key(struct rt_mailbox in);
