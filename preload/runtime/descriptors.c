/*
 * Programs that close every descriptor would close LTTng's too. It would then write to, and later
 * close, whichever of the program's files got those numbers. So its descriptors act as not open.
 */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host/host.h"
#include "preload/loader/real.h"
#include "preload/runtime/fork.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/lttng.h"
#include "preload/runtime/output.h"
#include "preload/runtime/process.h"

#define RANGE_SETS_CLOEXEC (1U << 2) /* CLOSE_RANGE_CLOEXEC */

RT_API int close_range(unsigned int first, unsigned int last, int flags);
RT_API void closefrom(int first);

static int (*next_close)(int fd);

/* Early, because close() is called in signal handlers and after fork, where dlsym is not safe. */
__attribute__((constructor)) static void find_close(void)
{
	RT_WRITE(next_close, rt_next_symbol("close"));
}

static bool lttng_owns(int fd)
{
	const struct rt_lttng *lttng = rt_loaded_lttng();
	int saved_errno = errno;
	bool owned;

	/* After vfork or a raw clone, LTTng's lock may be held by a thread that is not there. */
	if (!lttng || rt_is_inside() || !rt_is_own_process())
		return false;
	/* A forking thread holds that lock while other handlers wait, perhaps for this one. */
	if (!rt_hold_off_forks())
		return false;
	owned = lttng->owns_descriptor(fd);
	rt_allow_forks();
	errno = saved_errno;
	return owned;
}

RT_API int close(int fd)
{
	int (*next)(int fd) = RT_READ(next_close);

	if (fd == STDERR_FILENO)
		rt_stderr_closing();
	if (lttng_owns(fd)) {
		errno = EBADF;
		return -1;
	}
	return next ? next(fd) : (int)syscall(SYS_close, fd);
}

static int close_span(unsigned int first, unsigned int last, int flags)
{
	return first > last ? 0 : (int)syscall(SYS_close_range, first, last, flags);
}

/* The size of the descriptor table, which is far below the limit. */
static unsigned int table_size(void)
{
	char status[1024];
	const char *field;

	if (rt_read_file(status, sizeof(status), "/proc/self/status") &&
	    (field = strstr(status, "FDSize:")))
		return strtoul(field + strlen("FDSize:"), NULL, 10);
	return getdtablesize();
}

RT_API int close_range(unsigned int first, unsigned int last, int flags)
{
	bool closes = first <= last && !(flags & RANGE_SETS_CLOEXEC);
	int saved_errno = errno;
	unsigned int end;

	if (closes && first <= STDERR_FILENO && last >= STDERR_FILENO)
		rt_stderr_closing();
	if (!closes || !rt_loaded_lttng())
		return (int)syscall(SYS_close_range, first, last, flags);

	end = table_size();
	errno = saved_errno;
	for (unsigned int fd = first; fd <= last && fd < end; fd++) {
		if (!lttng_owns((int)fd))
			continue;
		if (fd > first && close_span(first, fd - 1, flags))
			return -1;
		first = fd + 1;
	}
	return close_span(first, last, flags);
}

RT_API void closefrom(int first)
{
	first = first < 0 ? 0 : first;
	if (!close_range(first, UINT_MAX, 0))
		return;
	/* Linux before 5.9 has no close_range. */
	for (int end = (int)table_size(); first < end; first++)
		close(first);
}
