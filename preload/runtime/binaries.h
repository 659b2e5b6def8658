/* Knows which binary a call site is in, so that the analyzer can find its line later. */
#pragma once

#include "tracepoints/event.h"

/* Without the lock: asks the loader again, if a library has been loaded or unloaded. */
void rt_list_binaries(void);
/* With the lock held. Returns each binary once, and its path stays valid until the next call. */
const struct rt_ev_module *rt_unrecorded_binary_at(uint64_t address);
