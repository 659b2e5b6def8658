#include "preload/loader/real.h"

#include <dlfcn.h>
#include <errno.h>

#include "base/compiler.h"
#include "tracepoints/symbols.h"

/* Declared under other names, so that this needs no prototypes. The link binds them locally. */
#define RT_EXPORT(name, version) extern char wrapper_##name[] __asm__(#name);
#include "preload/loader/exports.def"
#undef RT_EXPORT

static const struct {
	const char *name, *version;
	void *wrapper;
} symbols[RT_SYMBOL_COUNT] = {
#define RT_EXPORT(name, version) { #name, #version, wrapper_##name },
#include "preload/loader/exports.def"
};

static void *real[RT_SYMBOL_COUNT];

static struct library {
	const char *version_prefix, *soname;
	void *private_copy; /* the handle of the one in use, if it is not in the global scope */
} libraries[] = {
	{ "IBVERBS_", "libibverbs.so.1", NULL },
	{ "RDMACM_", "librdmacm.so.1", NULL },
	{ "MLX5_", "libmlx5.so.1", NULL },
	{ "EFA_", "libefa.so.1", NULL },
};

static struct library *library_of(enum rt_symbol symbol)
{
	struct library *library = libraries;

	while (library->version_prefix[0] != symbols[symbol].version[0])
		library++;
	return library;
}

/* The handle is never closed, so a dlclose by the application cannot leave the pointer dangling. */
static void *keep(enum rt_symbol symbol, void *function)
{
	Dl_info info;

	if (dladdr(function, &info))
		dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
	RT_RELEASE(real[symbol], function);
	return function;
}

static void *look_up(void *handle, enum rt_symbol symbol)
{
	void *function = rt_libc_dlvsym()(handle, symbols[symbol].name, symbols[symbol].version);

	return function == symbols[symbol].wrapper ? NULL : function;
}

/* A later preload's wrapper has no version, so dlvsym would pass it by. */
static void *next_preloaded(enum rt_symbol symbol, void *versioned)
{
	void *any = rt_next_symbol(symbols[symbol].name);
	Dl_info any_in, versioned_in;

	if (!any || (versioned && dladdr(any, &any_in) && dladdr(versioned, &versioned_in) &&
		     any_in.dli_fbase == versioned_in.dli_fbase))
		return versioned;
	return any;
}

/*
 * RTLD_NEXT cannot see a library that a plug-in loaded for itself. It need not have its usual name
 * either: Python wheels rename the copies that they bundle, and a stub may have no versions.
 */
static void *look_up_private(enum rt_symbol symbol)
{
	struct library *library = library_of(symbol);
	void *handle = dlopen(library->soname, RTLD_LAZY | RTLD_NOLOAD);
	void *function = handle ? look_up(handle, symbol) : NULL;
	Dl_info info;

	/* What was loaded before the tracer may be a preload that forwards to it. */
	if (!function &&
	    dladdr(rt_find_definition(symbols[symbol].name, NULL, symbols, true), &info) &&
	    (handle = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD)))
		function = look_up(handle, symbol) ?: rt_libc_dlsym()(handle, symbols[symbol].name);
	if (function && !RT_ACQUIRE(library->private_copy))
		RT_RELEASE(library->private_copy, handle);
	return function;
}

/* A failure is not remembered: the library may be loaded later. */
static RT_COLD void *resolve(enum rt_symbol symbol)
{
	int saved_errno = errno;
	void *in_use = RT_ACQUIRE(library_of(symbol)->private_copy);
	void *global = look_up(RTLD_NEXT, symbol);
	void *function = next_preloaded(symbol, global);

	/* One copy's objects must not reach another copy that was loaded since. */
	if (in_use && function == global)
		function = look_up(in_use, symbol) ?: global;
	if (!function)
		function = look_up_private(symbol);
	if (function)
		keep(symbol, function);
	dlerror();
	errno = saved_errno;
	return function;
}

void *rt_real(enum rt_symbol symbol)
{
	return RT_ACQUIRE(real[symbol]) ?: resolve(symbol);
}

enum rt_symbol rt_symbol_named(const char *name)
{
	int symbol = 0;

	while (symbol < RT_SYMBOL_COUNT && rt_compare(symbols[symbol].name, name, SIZE_MAX))
		symbol++;
	return symbol;
}

/*
 * What is found may be an older version, or be in a second copy of the library, or be asked for by
 * the very preload that we forward to. In each case the wrapper would call something else.
 */
void *rt_wrapper_for(enum rt_symbol symbol, void *found)
{
	return found == rt_real(symbol) ? symbols[symbol].wrapper : found;
}

bool rt_is_unbacked_wrapper(enum rt_symbol symbol, const void *found)
{
	return found == symbols[symbol].wrapper && !rt_real(symbol);
}
