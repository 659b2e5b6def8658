/* A QP on the stand-in device that is connected to itself, and the cases that use one. */
#pragma once

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RIG_SIZE 4096
#define RIG_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)
#define MUST(condition) \
	((condition) ? (void)0 : (printf("failed: line %d: %s\n", __LINE__, #condition), exit(1)))

struct rig {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_qp_init_attr_ex init;
	struct ibv_sge sge;
	struct ibv_send_wr write; /* a correct, signaled one */
};

/* Opens the device unless rig->context is set, and makes everything but the QP. */
void rig_prepare(struct rig *rig, uint32_t depth);
void rig_connect(struct ibv_qp *qp);
void rig_open(struct rig *rig, uint32_t depth);
/* Posts rig->write and returns its status. */
enum ibv_wc_status rig_write(struct rig *rig);
/* The same, 96 bytes too far. */
void rig_overrun(struct rig *rig);

struct rig_case {
	const char *name;
	void (*run)(struct rig *rig, const char *argument);
};

#define CASE(name)                                                                            \
	static void case_##name(struct rig *rig, const char *argument);                       \
	static const struct rig_case entry_##name                                             \
		__attribute__((used, section("cases"), aligned(8))) = { #name, case_##name }; \
	static void case_##name(struct rig *rig, __attribute__((unused)) const char *argument)
