/* Reads the loaded libraries' symbol tables directly, for the times when dlsym cannot be called. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* As strncmp. A sanitizer asks for dlsym before its own string functions work. */
int rt_compare(const char *text, const char *start, size_t limit);

/* In one library, given its dynamic section and load address. NULL is the default version. */
void *rt_find_symbol(const ElfW(Dyn) * dynamic, uintptr_t base, const char *name,
		     const char *version);

/*
 * The first definition outside the library that holds `asker`, in any scope, or NULL. It does not
 * wait for a dlopen that is running constructors.
 */
void *rt_find_definition(const char *name, const char *version, const void *asker,
			 bool loaded_later);
