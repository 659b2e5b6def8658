/* Keeps the tracer and LTTng usable in a forked child. */
#pragma once

#include <stdbool.h>

void rt_watch_forks(void);
bool rt_fork_is_under_way(void);

/*
 * A child hangs in its next dlopen if it was forked while another thread was in dl_iterate_phdr,
 * so the tracer calls that only between these. The first never waits: during a fork it is false.
 */
bool rt_hold_off_forks(void);
void rt_allow_forks(void);
