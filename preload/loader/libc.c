/* Finds the C library's dlsym and dlvsym. Both are wrapped, so neither can find the other. */
#include <dlfcn.h>
#include <link.h>

#include "preload/core/shared.h"
#include "preload/loader/real.h"

/* Weak, so that the library does not list the dynamic loader as a dependency. */
#pragma weak _r_debug

struct tables {
	const uint32_t *gnu_hash;
	const ElfW(Sym) * symbols;
	const char *names;
};

static struct tables tables_of(const struct link_map *library)
{
	struct tables tables = { 0 };

	for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++) {
		/* The loader relocates these in place on most architectures, but not on all. */
		uintptr_t address = entry->d_un.d_ptr +
				    (entry->d_un.d_ptr < library->l_addr ? library->l_addr : 0);

		if (entry->d_tag == DT_GNU_HASH)
			tables.gnu_hash = (const void *)address;
		else if (entry->d_tag == DT_SYMTAB)
			tables.symbols = (const void *)address;
		else if (entry->d_tag == DT_STRTAB)
			tables.names = (const void *)address;
	}
	return tables;
}

/* No libc calls here: a sanitizer asks for dlsym before its own string functions work. */
static int compare(const char *text, const char *start, size_t limit)
{
	for (; limit && *text && *text == *start; limit--, text++, start++)
		;
	return limit ? *text - *start : 0;
}

static const ElfW(Sym) * find_symbol(const struct tables *tables, const char *name)
{
	const uint32_t *header =
		tables->gnu_hash; /* buckets, first hashed symbol, bloom words, shift */
	const uint32_t *buckets = (const void *)((const ElfW(Addr) *)(header + 4) + header[2]);
	const uint32_t *chain = buckets + header[0];
	uint32_t hash = 5381;

	for (const char *c = name; *c; c++)
		hash = hash * 33 + (unsigned char)*c;
	for (uint32_t index = buckets[hash % header[0]]; index && index >= header[1]; index++) {
		if (!compare(tables->names + tables->symbols[index].st_name, name, SIZE_MAX))
			return &tables->symbols[index];
		if (chain[index - header[1]] & 1)
			break;
	}
	return NULL;
}

static void *find_in(const struct link_map *library, const char *name)
{
	const char *file = library->l_name;
	const ElfW(Sym) * symbol;
	struct tables tables;

	for (const char *c = file; *c; c++)
		file = *c == '/' ? c + 1 : file;
	/* They moved from libdl to libc in glibc 2.34. */
	if (compare(file, "libc.so.", 8) && compare(file, "libdl.so.", 9))
		return NULL;
	tables = tables_of(library);
	symbol = tables.gnu_hash && tables.symbols && tables.names ? find_symbol(&tables, name)
								   : NULL;
	return symbol ? (void *)(library->l_addr + symbol->st_value) : NULL;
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
	/* dlsym decides what "next" means by its return address, so this must not be a tail call.
	 */
	void *volatile function = rt_libc_dlsym()(RTLD_NEXT, name);

	return function;
}
