#pragma once
#include <stdint.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * RDMA programs spin while they wait. When they outnumber the cores, each message costs a time
 * slice, so this asks for short ones. It needs no privilege, and does nothing before Linux 6.12.
 */
static inline void use_short_time_slices(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} attributes = { .size = sizeof(attributes),
			 .nice = getpriority(PRIO_PROCESS, 0),
			 .runtime = 100000 };

	syscall(SYS_sched_setattr, 0, &attributes, 0);
}
