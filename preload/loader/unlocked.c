/*
 * lttng-ust's constructor waits for its threads, while our dlopen holds the loader's lock. If
 * another preload wraps a function that they call, and finds the real one only then, dlsym would
 * wait for that lock. So their lookups are answered from the symbol tables.
 */
#include <dlfcn.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/compiler.h"
#include "preload/loader/real.h"
#include "tracepoints/symbols.h"

#define LTTNG_THREAD_SUFFIX "-ust"

static bool expected;
/* The functions that are called here can be wrapped in the same way. */
static RT_THREAD_LOCAL volatile bool looking;

void rt_expect_lttng_threads(void)
{
	RT_WRITE(expected, true);
}

static bool is_lttng_thread(void)
{
	char name[16] = "";
	const char *suffix;

	prctl(PR_GET_NAME, name);
	suffix = strrchr(name, '-');
	return suffix && !strcmp(suffix, LTTNG_THREAD_SUFFIX);
}

/* Also after the load: the program can be in a dlopen of its own, and wait for LTTng in close(). */
bool rt_must_not_lock_loader(const void *handle)
{
	bool is_lttng;

	if (!RT_READ(expected) || (handle != RTLD_NEXT && handle != RTLD_DEFAULT) || looking)
		return false;
	looking = true;
	is_lttng = is_lttng_thread();
	looking = false;
	return is_lttng;
}

static void *look_up(const void *handle, const char *name, const char *version, const void *caller)
{
	bool next = handle == RTLD_NEXT;
	void *found;

	looking = true;
	found = rt_find_definition(name, version, next ? caller : NULL, next);
	looking = false;
	return found;
}

void *rt_unlocked_dlsym(void *handle, const char *name)
{
	return look_up(handle, name, NULL, __builtin_return_address(0));
}

void *rt_unlocked_dlvsym(void *handle, const char *name, const char *version)
{
	return look_up(handle, name, version, __builtin_return_address(0));
}
