#include "tracepoints/symbols.h"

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

void *rt_find_symbol(const ElfW(Dyn) * dynamic, uintptr_t base, const char *name)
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

struct search {
	const char *name;
	bool skipping;
	void *found;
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
		if (dynamic == _DYNAMIC)
			search->skipping = false;
		else if (!search->skipping)
			search->found = rt_find_symbol(dynamic, library->dlpi_addr, search->name);
	}
	return search->found != NULL;
}

void *rt_find_definition(const char *name, bool loaded_later)
{
	struct search search = { name, loaded_later, NULL };

	dl_iterate_phdr(search_library, &search);
	return search.found;
}
