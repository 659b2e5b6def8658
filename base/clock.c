#include "base/clock.h"

#include "base/syscall.h"

int64_t rt_read_clock(clockid_t clock)
{
	struct timespec time = { 0 };

	clock_gettime(clock, &time);
	return time.tv_sec * RT_NS_PER_SECOND + time.tv_nsec;
}

int64_t rt_now(void)
{
	return rt_read_clock(CLOCK_MONOTONIC);
}

void rt_sleep(int64_t ns)
{
	struct timespec pause = { ns / RT_NS_PER_SECOND, ns % RT_NS_PER_SECOND };

	RT_SYSCALL(nanosleep, (long)&pause);
}
