/* Functions that a newer glibc's headers call by names that glibc 2.28 does not have. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/syscall.h"
#include "preload/loader/real.h"

#define WRAPPER __attribute__((used))

static int status_at(int folder, const char *path, struct stat *status, int flags)
{
	long result = RT_SYSCALL(newfstatat, folder, (long)path, (long)status, flags);

	if (result)
		errno = (int)-result;
	return result ? -1 : 0;
}

WRAPPER int __wrap_stat(const char *path, struct stat *status)
{
	return status_at(AT_FDCWD, path, status, 0);
}

WRAPPER int __wrap_lstat(const char *path, struct stat *status)
{
	return status_at(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

WRAPPER int __wrap_fstat(int fd, struct stat *status)
{
	return status_at(fd, "", status, AT_EMPTY_PATH);
}

static const char *(*describe_error)(int error);

/* Early, because it is used under the tracer's lock, where dlsym may not be. */
__attribute__((constructor)) static void find_strerrordesc(void)
{
	describe_error = rt_next_symbol("strerrordesc_np");
}

WRAPPER const char *__wrap_strerrordesc_np(int error)
{
	return describe_error ? describe_error(error) : NULL;
}

/* The new ones differ only in taking a 0b prefix. */
#define WITHOUT_C23(type, name)                                                     \
	type old_##name(const char *text, char **end, int base) __asm__(#name);     \
	WRAPPER type __wrap___isoc23_##name(const char *text, char **end, int base) \
	{                                                                           \
		return old_##name(text, end, base);                                 \
	}

WITHOUT_C23(long, strtol)
WITHOUT_C23(unsigned long, strtoul)
WITHOUT_C23(long long, strtoll)
WITHOUT_C23(unsigned long long, strtoull)
