/* What a job launcher, and `rdmatrace record`, tell a process through its environment. */
#pragma once

#include <stdint.h>

/* Set by `record` to "RUN:LAUNCH", both in hexadecimal. */
#define RT_RUN_VARIABLE "RDMATRACE_RUN"

/* Returns -1 outside a launcher. */
int rt_launcher_rank(void);
/* Returns "" outside a launcher. */
const char *rt_launcher_job_id(void);

/* A number that no other process will draw. Never 0. */
uint64_t rt_random_id(void);
