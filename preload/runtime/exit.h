/* Records the end of the process, and keeps other threads from overtaking that. */
#pragma once

void rt_watch_exit(void);
void rt_exit_after_fork(void);
/* For a call that has failed: waits a while if another thread is ending the process. */
void rt_yield_to_exit(void);
