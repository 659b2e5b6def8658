/*
 * System calls that no other library can intercept. UCX, libfabric and Open MPI patch libc's own
 * mmap, munmap and even syscall(), so these do not go through libc.
 */
#pragma once

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

/* Takes up to six arguments. Returns a negative errno on failure, and is no cancellation point. */
#define RT_SYSCALL(name, ...) rt_syscall(SYS_##name, (const long[6]){ __VA_ARGS__ })

static inline long rt_syscall(long number, const long args[6])
{
#if defined(__x86_64__)
	register long r10 __asm__("r10") = args[3], r8 __asm__("r8") = args[4],
			  r9 __asm__("r9") = args[5];

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(args[0]), "S"(args[1]), "d"(args[2]), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
#elif defined(__aarch64__)
	register long x8 __asm__("x8") = number, x0 __asm__("x0") = args[0],
			 x1 __asm__("x1") = args[1], x2 __asm__("x2") = args[2],
			 x3 __asm__("x3") = args[3], x4 __asm__("x4") = args[4],
			 x5 __asm__("x5") = args[5];

	__asm__ volatile("svc 0"
			 : "+r"(x0)
			 : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
			 : "memory");
	return x0;
#else
	int saved_errno = errno;
	long result = syscall(number, args[0], args[1], args[2], args[3], args[4], args[5]);

	result = result == -1 ? -errno : result;
	errno = saved_errno;
	return result;
#endif
}

/* Copies the process's own memory through the kernel, so that a bad address is only an error. */
static inline bool rt_peek(void *out, uint64_t address, size_t size)
{
	struct iovec to = { out, size }, from = { (void *)(uintptr_t)address, size };

	return RT_SYSCALL(process_vm_readv, RT_SYSCALL(gettid, 0), (long)&to, 1, (long)&from, 1) ==
	       (long)size;
}
