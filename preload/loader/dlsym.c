/*
 * NCCL and others load libibverbs with dlopen and look in that handle, which passes a preload by.
 * trampolines.S asks these routers where each dlsym or dlvsym should go, and jumps there.
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <strings.h>

#include "preload/core/shared.h"
#include "preload/loader/real.h"

rt_dlsym_function *rt_route_dlsym(void *handle, const char *name);
rt_dlvsym_function *rt_route_dlvsym(void *handle, const char *name);

static void *next_dlsym, *next_dlvsym;

/* Another preload may wrap these too. */
static void *next(void **cache, const char *name, void *from_libc)
{
	void *function = RT_READ(*cache);

	if (!function) {
		function = rt_next_symbol(name) ?: from_libc;
		RT_WRITE(*cache, function);
	}
	return function;
}

static rt_dlsym_function *real_dlsym(void)
{
	return next(&next_dlsym, "dlsym", rt_libc_dlsym());
}

static rt_dlvsym_function *real_dlvsym(void)
{
	return next(&next_dlvsym, "dlvsym", rt_libc_dlvsym());
}

static void *substitute(const char *name, void *found)
{
	return found ? rt_wrapper_for(rt_symbol_named(name), found) : NULL;
}

static void *wrapped_dlsym(void *handle, const char *name)
{
	return substitute(name, real_dlsym()(handle, name));
}

static void *wrapped_dlvsym(void *handle, const char *name, const char *version)
{
	return substitute(name, real_dlvsym()(handle, name, version));
}

/* RTLD_NEXT and RTLD_DEFAULT depend on who asks, so they must keep their return address. */
static bool is_ours(void *handle, const char *name)
{
	const char *level;

	if (handle == RTLD_NEXT || handle == RTLD_DEFAULT ||
	    rt_symbol_named(name) == RT_SYMBOL_COUNT)
		return false;
	level = getenv("RDMATRACE_LEVEL");
	return !level || strcasecmp(level, "off") != 0;
}

rt_dlsym_function *rt_route_dlsym(void *handle, const char *name)
{
	return is_ours(handle, name) ? wrapped_dlsym : real_dlsym();
}

rt_dlvsym_function *rt_route_dlvsym(void *handle, const char *name)
{
	return is_ours(handle, name) ? wrapped_dlvsym : real_dlvsym();
}
