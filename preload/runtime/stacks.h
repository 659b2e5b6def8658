/* Call stacks. Each is stored once, for the life of the process, and is known by its id. */
#pragma once

#include "preload/runtime/site.h"

/* At the first call, by a thread that has entered. Without libgcc_s there are no stacks. */
void rt_load_unwinder(void);
/*
 * The calling thread's stack from this caller outwards, or 0. It can call what an application
 * hooks, so no lock or guard may be held. With `in_allocator`, it allocates nothing through libc.
 */
uint32_t rt_take_stack(struct rt_caller caller, bool in_allocator);
struct rt_site rt_site_with_stack(struct rt_caller caller);
/* With the lock held. Records the stack and its binaries, unless that has been done. */
void rt_record_stack(uint32_t id);
