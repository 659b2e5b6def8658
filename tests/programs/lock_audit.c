/*
 * A preload that stands for every library that hooks libc. It aborts the program if a thread calls
 * one of these functions, directly or not, while it holds a mutex that librdmatrace.so has taken.
 * At the exit it prints how many such holds it saw, so that a test can tell that it was watching.
 */
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <string.h>

#define TLS __thread __attribute__((tls_model("initial-exec")))

/* No header may declare the hooked functions, since all are defined here with one type. */
typedef long any_function(long a, long b, long c, long d, long e, long f, long g);
_Noreturn void abort(void);
int dprintf(int fd, const char *format, ...);

static uintptr_t tracer_start, tracer_end;
static unsigned long holds;
static TLS int held;

static void check(const char *name)
{
	if (!held)
		return;
	held = 0;
	dprintf(2, "lock audit: %s was called under the tracer's lock\n", name);
	abort();
}

#define DEFINE(name, real, before)                                                               \
	long hook_##name(long a, long b, long c, long d, long e, long f, long g) __asm__(#name); \
	long hook_##name(long a, long b, long c, long d, long e, long f, long g)                 \
	{                                                                                        \
		static any_function *next;                                                       \
		before;                                                                          \
		if (!next)                                                                       \
			next = (any_function *)(real);                                           \
		return next(a, b, c, d, e, f, g);                                                \
	}
#define HOOK(name) DEFINE(name, dlsym(RTLD_NEXT, #name), check(#name))
/* dlsym allocates, so these use libc's other names for them. */
#define HOOK_ALLOCATOR(name)        \
	any_function __libc_##name; \
	DEFINE(name, __libc_##name, check(#name))

// clang-format off
HOOK_ALLOCATOR(malloc) HOOK_ALLOCATOR(calloc) HOOK_ALLOCATOR(realloc) HOOK_ALLOCATOR(free)
HOOK(mmap) HOOK(munmap) HOOK(mremap) HOOK(madvise) HOOK(syscall)
HOOK(open) HOOK(read) HOOK(write) HOOK(poll) HOOK(ioctl) HOOK(socket) HOOK(access) HOOK(stat)
HOOK(fopen) HOOK(opendir) HOOK(realpath) HOOK(getifaddrs) HOOK(isatty) HOOK(getenv) HOOK(strerror)
HOOK(fnmatch) HOOK(qsort) HOOK(fork) HOOK(pthread_create) HOOK(pthread_setspecific)
HOOK(dladdr) HOOK(dl_iterate_phdr)
	// clang-format on

	static void count(int change, const void *caller)
{
	if ((uintptr_t)caller < tracer_start || (uintptr_t)caller >= tracer_end)
		return;
	held += change;
	__atomic_fetch_add(&holds, change > 0, __ATOMIC_RELAXED);
}

DEFINE(pthread_mutex_lock, dlsym(RTLD_NEXT, "pthread_mutex_lock"),
       count(1, __builtin_return_address(0)))
DEFINE(pthread_mutex_unlock, dlsym(RTLD_NEXT, "pthread_mutex_unlock"),
       count(held ? -1 : 0, __builtin_return_address(0)))

static int find_tracer(struct dl_phdr_info *library, size_t size, void *unused)
{
	(void)size;
	(void)unused;
	for (int i = 0; strstr(library->dlpi_name, "librdmatrace.so") && i < library->dlpi_phnum;
	     i++) {
		if (library->dlpi_phdr[i].p_flags & PF_X) {
			tracer_start = library->dlpi_addr + library->dlpi_phdr[i].p_vaddr;
			tracer_end = tracer_start + library->dlpi_phdr[i].p_memsz;
		}
	}
	return 0;
}

__attribute__((constructor)) static void begin(void)
{
	/* The first call of each looks the real one up, which must not count as the tracer's. */
	long mutex[8] = { 0 };

	hook_pthread_mutex_lock((long)mutex, 0, 0, 0, 0, 0, 0);
	hook_pthread_mutex_unlock((long)mutex, 0, 0, 0, 0, 0, 0);
	hook_dl_iterate_phdr((long)find_tracer, 0, 0, 0, 0, 0, 0);
}

__attribute__((destructor)) static void end(void)
{
	dprintf(2, "lock audit: %lu holds\n", holds);
}
