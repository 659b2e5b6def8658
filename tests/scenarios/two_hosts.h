/* For the scenarios whose cause lies with the peer, or on the way to it. */
#pragma once

#include "scenario.h"

/* Soft-RoCE takes the default retry_cnt, 7, as endless. These end a wait with status 12. */
#define BRIEF_TIMEOUT 15   /* 134 ms, where nothing is to get through */
#define PATIENT_TIMEOUT 19 /* 2.1 s, where something must, on a machine that may be busy */

void limit_retries(struct end *end, int timeout);
/* The two halves of connect_verbs(). The first returns the peer's QP number. */
uint32_t swap_numbers(struct end *end);
void connect_to(struct end *end, const char *address, uint32_t qp_num);

/* Posts one signaled request, and waits for it. */
enum ibv_wc_status perform(struct end *end, enum ibv_wr_opcode opcode, uint32_t length,
			   struct remote target);
/* Shows that the connection works, and returns the peer's buffer. */
struct remote try_out(struct end *end, enum ibv_wr_opcode opcode, uint32_t length);
/* The client's write must work if the scenario is fixed, and otherwise run out of retries. */
void write_unanswered(struct end *end, struct remote target, const char *finding);
/* Reads until one fails or the live log reports a stall. */
void read_until_stuck(struct end *end, struct remote target);
/* Like meet(), through the folder that the guests share. Each use needs a name of its own. */
void meet_offline(struct end *end, const char *name);
