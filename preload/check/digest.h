/* Tells whether a buffer has changed. Digests never leave the process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

#define RT_DIGESTED_PIECES 4

/* With the checker's lock. It reads at most 4 KiB, and returns 0 if it cannot. It never faults. */
uint64_t rt_digest(const struct iovec *pieces, size_t count);
