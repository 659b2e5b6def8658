#include "tracepoints/symbols.h"

#include <sys/auxv.h>

#define NOT_THE_DEFAULT_VERSION 0x8000

struct tables {
	const uint32_t *gnu_hash;
	const ElfW(Sym) * symbols;
	const char *names;
	const ElfW(Versym) * symbol_versions;
	const ElfW(Verdef) * versions;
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
		else if (entry->d_tag == DT_VERSYM)
			tables.symbol_versions = (const void *)address;
		else if (entry->d_tag == DT_VERDEF)
			tables.versions = (const void *)address;
	}
	return tables;
}

int rt_compare(const char *text, const char *start, size_t limit)
{
	for (; limit && *text && *text == *start; limit--, text++, start++)
		;
	return limit ? *text - *start : 0;
}

static bool has_version(const struct tables *tables, uint32_t index, const char *wanted)
{
	const ElfW(Verdef) *version = tables->versions;
	const ElfW(Verdaux) * title;

	if (!tables->symbol_versions)
		return true;
	if (!wanted)
		return !(tables->symbol_versions[index] & NOT_THE_DEFAULT_VERSION);
	while (version &&
	       version->vd_ndx != (tables->symbol_versions[index] & ~NOT_THE_DEFAULT_VERSION))
		version = version->vd_next
				  ? (const void *)((const char *)version + version->vd_next)
				  : NULL;
	if (!version)
		return false;
	title = (const void *)((const char *)version + version->vd_aux);
	return !rt_compare(tables->names + title->vda_name, wanted, SIZE_MAX);
}

static void *address_of(const ElfW(Sym) * symbol, uintptr_t base)
{
	void *address = (void *)(base + symbol->st_value);
	void *(*choose_for_cpu)(unsigned long capabilities) = address;

	return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ? choose_for_cpu(getauxval(AT_HWCAP))
							       : address;
}

void *rt_find_symbol(const ElfW(Dyn) * dynamic, uintptr_t base, const char *name,
		     const char *version)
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
		    !rt_compare(tables.names + symbol->st_name, name, SIZE_MAX) &&
		    has_version(&tables, index, version))
			return address_of(symbol, base);
		if (chain[index - header[1]] & 1)
			break;
	}
	return NULL;
}

struct search {
	const char *name, *version;
	const void *asker;
	bool skipping;
	void *found;
};

static bool holds(const struct dl_phdr_info *library, const void *address)
{
	for (int i = 0; i < library->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &library->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD &&
		    (uintptr_t)address - library->dlpi_addr - segment->p_vaddr < segment->p_memsz)
			return true;
	}
	return false;
}

static int search_library(struct dl_phdr_info *library, size_t size, void *data)
{
	struct search *search = data;

	(void)size;
	if (holds(library, search->asker)) {
		search->skipping = false;
		return 0;
	}
	/* The vDSO is in no scope. Its functions have libc's names, but set no errno. */
	if (search->skipping || holds(library, (const void *)getauxval(AT_SYSINFO_EHDR)))
		return 0;
	for (int i = 0; i < library->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
		const ElfW(Dyn) *dynamic = (const void *)(library->dlpi_addr + segment->p_vaddr);

		if (segment->p_type == PT_DYNAMIC)
			search->found = rt_find_symbol(dynamic, library->dlpi_addr, search->name,
						       search->version);
	}
	return search->found != NULL;
}

void *rt_find_definition(const char *name, const char *version, const void *asker,
			 bool loaded_later)
{
	struct search search = { name, version, asker, loaded_later, NULL };

	dl_iterate_phdr(search_library, &search);
	return search.found;
}
