/* Finds the functions that the wrappers stand in front of. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum rt_symbol {
#define RT_EXPORT(name, version) RT_SYMBOL_##name,
#include "preload/loader/exports.def"
#undef RT_EXPORT
	RT_SYMBOL_COUNT
};

/* Returns NULL if the library is not loaded, or lacks the function. errno is kept. */
void *rt_real(enum rt_symbol symbol);
/* Returns RT_SYMBOL_COUNT for a name that is not wrapped. */
enum rt_symbol rt_symbol_named(const char *name);
/* Given what a lookup in one library found, returns the wrapper that forwards to it, or itself. */
void *rt_wrapper_for(enum rt_symbol symbol, void *found);
/* True if what a lookup found is a wrapper with nothing behind it. */
bool rt_is_unbacked_wrapper(enum rt_symbol symbol, const void *found);

typedef void *rt_dlsym_function(void *handle, const char *name);
typedef void *rt_dlvsym_function(void *handle, const char *name, const char *version);

/* libc.c. The C library's own, found without calling either. */
rt_dlsym_function *rt_libc_dlsym(void);
rt_dlvsym_function *rt_libc_dlvsym(void);
void *rt_next_symbol(const char *name);

/* unlocked.c. Lookups for LTTng's threads, from the moment that those may exist. */
void rt_expect_lttng_threads(void);
bool rt_must_not_lock_loader(const void *handle);
/* Like the C library's, these must be reached by a jump. */
rt_dlsym_function rt_unlocked_dlsym;
rt_dlvsym_function rt_unlocked_dlvsym;
