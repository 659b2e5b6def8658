#include "preload/loader/real.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "preload/core/shared.h"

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

static const char *library_of(enum rt_symbol symbol)
{
	switch (symbols[symbol].version[0]) {
	case 'I':
		return "libibverbs.so.1";
	case 'R':
		return "librdmacm.so.1";
	case 'M':
		return "libmlx5.so.1";
	default:
		return "libefa.so.1";
	}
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

/* A failure is not remembered: the library may be loaded later. */
static RT_COLD void *resolve(enum rt_symbol symbol)
{
	int saved_errno = errno;
	void *function = next_preloaded(symbol, look_up(RTLD_NEXT, symbol));
	void *library;

	/* RTLD_NEXT cannot see a library that a plug-in loaded for itself. */
	if (!function && (library = dlopen(library_of(symbol), RTLD_LAZY | RTLD_NOLOAD)))
		function = look_up(library, symbol);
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

	if (!strstr(name, "ibv_") && !strstr(name, "rdma_") && !strstr(name, "dv_"))
		return RT_SYMBOL_COUNT;
	while (symbol < RT_SYMBOL_COUNT && strcmp(symbols[symbol].name, name) != 0)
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
