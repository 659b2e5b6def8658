/* Hears of the calls that can take pages away. Without RDMATRACE_CHECK none of them is touched. */
#pragma once

/* Without the lock. It hooks the binaries that have been loaded since its last call. */
void rt_hook_memory_calls(void);
