/* A preloaded library that puts the clock forward by two hours, once the file "later" exists. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int shifted_clock(clockid_t clock, struct timespec *time) __asm__("clock_gettime");
int shifted_clock(clockid_t clock, struct timespec *time)
{
	int result = (int)syscall(SYS_clock_gettime, clock, time);

	if (clock == CLOCK_MONOTONIC && !access("later", F_OK))
		time->tv_sec += 7200;
	return result;
}
