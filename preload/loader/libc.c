/* Finds the C library's dlsym and dlvsym. Both are wrapped, so neither can find the other. */
#include <dlfcn.h>

#include "base/compiler.h"
#include "preload/loader/real.h"
#include "tracepoints/symbols.h"

/* Weak, so that the library does not list the dynamic loader as a dependency. */
#pragma weak _r_debug

static void *find_in(const struct link_map *library, const char *name)
{
	const char *file = library->l_name;

	for (const char *c = file; *c; c++)
		file = *c == '/' ? c + 1 : file;
	/* They moved from libdl to libc in glibc 2.34. */
	if (rt_compare(file, "libc.so.", 8) && rt_compare(file, "libdl.so.", 9))
		return NULL;
	return rt_find_symbol(library->l_ld, library->l_addr, name, NULL);
}

/* Everything up to libc in the loader's list was loaded at start-up, and so never changes. */
static void *find_once(void **cache, const char *name)
{
	void *function = RT_READ(*cache);

	if (function)
		return function;
	for (const struct link_map *library = _r_debug.r_map; library && !function;
	     library = library->l_next)
		function = find_in(library, name);
	RT_WRITE(*cache, function);
	return function;
}

rt_dlsym_function *rt_libc_dlsym(void)
{
	static void *function;

	return find_once(&function, "dlsym");
}

rt_dlvsym_function *rt_libc_dlvsym(void)
{
	static void *function;

	return find_once(&function, "dlvsym");
}

void *rt_next_symbol(const char *name)
{
	/* dlsym tells what is next by its return address, so this must not be a tail call. */
	void *volatile function = rt_libc_dlsym()(RTLD_NEXT, name);

	return function;
}
