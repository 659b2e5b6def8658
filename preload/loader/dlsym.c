/*
 * NCCL and others load libibverbs with dlopen and look in that handle, which passes a preload by.
 * trampolines.S asks these routers where each dlsym or dlvsym should go, and jumps there.
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <strings.h>

#include "base/compiler.h"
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

/* Fails as a lookup of a missing name does, with dlerror() set, since nothing after us has it. */
static void *missing_dlsym(void *handle, const char *name)
{
	(void)handle;
	return rt_next_symbol(name);
}

static void *missing_dlvsym(void *handle, const char *name, const char *version)
{
	(void)version;
	return missing_dlsym(handle, name);
}

static bool is_off(void)
{
	const char *level = getenv("RDMATRACE_LEVEL");

	return level && !strcasecmp(level, "off");
}

static void *substitute(const char *name, void *found)
{
	enum rt_symbol symbol = rt_symbol_named(name);

	if (rt_is_unbacked_wrapper(symbol, found))
		return missing_dlsym(NULL, name);
	return found && !is_off() ? rt_wrapper_for(symbol, found) : found;
}

static void *wrapped_dlsym(void *handle, const char *name)
{
	return substitute(name, real_dlsym()(handle, name));
}

static void *wrapped_dlvsym(void *handle, const char *name, const char *version)
{
	return substitute(name, real_dlvsym()(handle, name, version));
}

enum route {
	AS_IT_IS,
	WRAPPED,
	MISSING,
	UNLOCKED
};

/*
 * RTLD_NEXT and RTLD_DEFAULT depend on who asks, so they must keep their return address. Programs
 * use them to test for a feature, and a wrapper alone must not make that test succeed.
 */
static enum route route(void *handle, const char *name)
{
	enum rt_symbol symbol = rt_symbol_named(name);

	if (rt_must_not_lock_loader(handle))
		return UNLOCKED;
	if (symbol == RT_SYMBOL_COUNT)
		return AS_IT_IS;
	if (handle != RTLD_NEXT && handle != RTLD_DEFAULT)
		return WRAPPED;
	return rt_is_unbacked_wrapper(symbol, rt_libc_dlsym()(RTLD_DEFAULT, name)) ? MISSING
										   : AS_IT_IS;
}

rt_dlsym_function *rt_route_dlsym(void *handle, const char *name)
{
	static rt_dlsym_function *const detours[] = {
		[WRAPPED] = wrapped_dlsym, [MISSING] = missing_dlsym, [UNLOCKED] = rt_unlocked_dlsym
	};

	return detours[route(handle, name)] ?: real_dlsym();
}

rt_dlvsym_function *rt_route_dlvsym(void *handle, const char *name)
{
	static rt_dlvsym_function *const detours[] = { [WRAPPED] = wrapped_dlvsym,
						       [MISSING] = missing_dlvsym,
						       [UNLOCKED] = rt_unlocked_dlvsym };

	return detours[route(handle, name)] ?: real_dlvsym();
}
