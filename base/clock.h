/* The clock that events and time-outs use. */
#pragma once

#include <stdint.h>
#include <time.h>

#define RT_NS_PER_SECOND 1000000000LL
#define RT_NS_PER_MS 1000000LL

/* CLOCK_MONOTONIC, in nanoseconds. */
int64_t rt_now(void);
int64_t rt_read_clock(clockid_t clock);
/* A signal can end it early. It keeps errno, and is no cancellation point. */
void rt_sleep(int64_t ns);
