/*
 * Reads symbol tables directly, where dlsym cannot help: to find the C library's dlsym and dlvsym,
 * which are both wrapped, and to find which of the loaded libraries defines a name.
 */
#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <string.h>

#include "preload/core/shared.h"
#include "preload/loader/real.h"

/* Weak, so that the library does not list the dynamic loader as a dependency. */
#pragma weak _r_debug

struct tables {
	const uint32_t *gnu_hash;
	const ElfW(Sym) * symbols;
	const char *names;
};

static struct tables tables_of(const ElfW(Dyn) * dynamic, uintptr_t base)
{
	struct tables tables = { 0 };

	for (const ElfW(Dyn) *entry = dynamic; entry->d_tag != DT_NULL; entry++) {
		/* The loader relocates these in place on most architectures, but not on all. */
		uintptr_t address = entry->d_un.d_ptr + (entry->d_un.d_ptr < base ? base : 0);

		if (entry->d_tag == DT_GNU_HASH)
			tables.gnu_hash = (const void *)address;
		else if (entry->d_tag == DT_SYMTAB)
			tables.symbols = (const void *)address;
		else if (entry->d_tag == DT_STRTAB)
			tables.names = (const void *)address;
	}
	return tables;
}

int rt_compare(const char *text, const char *start, size_t limit)
{
	for (; limit && *text && *text == *start; limit--, text++, start++)
		;
	return limit ? *text - *start : 0;
}

static void *find_symbol(const ElfW(Dyn) * dynamic, uintptr_t base, const char *name)
{
	struct tables tables = tables_of(dynamic, base);
	/* Buckets, first hashed symbol, bloom words, shift. */
	const uint32_t *header = tables.gnu_hash, *buckets, *chain;
	uint32_t hash = 5381;

	if (!header || !header[0] || !tables.symbols || !tables.names)
		return NULL;
	buckets = (const void *)((const ElfW(Addr) *)(header + 4) + header[2]);
	chain = buckets + header[0];
	for (const char *c = name; *c; c++)
		hash = hash * 33 + (unsigned char)*c;
	for (uint32_t index = buckets[hash % header[0]]; index && index >= header[1]; index++) {
		const ElfW(Sym) *symbol = &tables.symbols[index];

		if (symbol->st_shndx != SHN_UNDEF &&
		    !rt_compare(tables.names + symbol->st_name, name, SIZE_MAX))
			return (void *)(base + symbol->st_value);
		if (chain[index - header[1]] & 1)
			break;
	}
	return NULL;
}

static void *find_in(const struct link_map *library, const char *name)
{
	const char *file = library->l_name;

	for (const char *c = file; *c; c++)
		file = *c == '/' ? c + 1 : file;
	/* They moved from libdl to libc in glibc 2.34. */
	if (rt_compare(file, "libc.so.", 8) && rt_compare(file, "libdl.so.", 9))
		return NULL;
	return find_symbol(library->l_ld, library->l_addr, name);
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

struct search {
	const char *name;
	bool past_tracer;
	char *path;
};

static int search_library(struct dl_phdr_info *library, size_t size, void *data)
{
	struct search *search = data;

	(void)size;
	for (int i = 0; i < library->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
		const ElfW(Dyn) *dynamic = (const void *)(library->dlpi_addr + segment->p_vaddr);

		if (segment->p_type != PT_DYNAMIC)
			continue;
		/* What was loaded before the tracer may be a preload that forwards to it. */
		if (search->past_tracer && find_symbol(dynamic, library->dlpi_addr, search->name)) {
			search->path = strdup(library->dlpi_name);
			return 1;
		}
		search->past_tracer |= dynamic == _DYNAMIC;
	}
	return 0;
}

char *rt_library_defining(const char *name)
{
	struct search search = { .name = name };

	dl_iterate_phdr(search_library, &search);
	return search.path;
}
