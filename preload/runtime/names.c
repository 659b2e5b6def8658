#include "preload/runtime/names.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/syscall.h"
#include "base/text.h"
#include "preload/runtime/fork.h"
#include "tracepoints/event_text.h"
#include "tracepoints/symbols.h"

#define SYMBOLS_PER_READ 2048
#define HEADER_COMPARED 1024 /* this reaches the build id */
#define LONGEST_NAME 1024

struct search {
	uint64_t address; /* it becomes the one that the file has */
	long fd;
	ElfW(Sym) symbols[SYMBOLS_PER_READ];
	char name[LONGEST_NAME];
};

static bool read_at(long fd, void *to, size_t size, uint64_t offset)
{
	return RT_SYSCALL(pread64, fd, (long)to, size, offset) == (long)size;
}

/* The file may have been built again since it was loaded. */
static int open_binary(struct dl_phdr_info *binary, size_t size, void *data)
{
	struct search *search = data;
	const void *header = NULL;
	bool holds = false;

	(void)size;
	for (const ElfW(Phdr) *each = binary->dlpi_phdr;
	     each < binary->dlpi_phdr + binary->dlpi_phnum; each++) {
		if (each->p_type != PT_LOAD)
			continue;
		holds |= search->address - binary->dlpi_addr - each->p_vaddr < each->p_memsz;
		if (!each->p_offset && each->p_flags & PF_R)
			header = (const void *)(binary->dlpi_addr + each->p_vaddr);
	}
	if (!holds || !header)
		return holds;
	search->address -= binary->dlpi_addr;
	search->fd = RT_SYSCALL(openat, AT_FDCWD,
				(long)(*binary->dlpi_name ? binary->dlpi_name : "/proc/self/exe"),
				O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (search->fd >= 0 && !(read_at(search->fd, search->symbols, HEADER_COMPARED, 0) &&
				 !memcmp(search->symbols, header, HEADER_COMPARED))) {
		RT_SYSCALL(close, search->fd);
		search->fd = -1;
	}
	return 1;
}

static void search_table(struct search *search, const ElfW(Shdr) * table, const ElfW(Shdr) * names)
{
	for (uint64_t at = 0, size; at < table->sh_size && !search->name[0]; at += size) {
		size = table->sh_size - at < sizeof(search->symbols) ? table->sh_size - at
								     : sizeof(search->symbols);
		if (!read_at(search->fd, search->symbols, size, table->sh_offset + at))
			return;
		for (const ElfW(Sym) *each = search->symbols;
		     each < search->symbols + size / sizeof(*each); each++)
			if (ELF64_ST_TYPE(each->st_info) == STT_FUNC &&
			    search->address - each->st_value < each->st_size)
				RT_SYSCALL(pread64, search->fd, (long)search->name,
					   sizeof(search->name) - 1,
					   names->sh_offset + each->st_name);
	}
}

static void search_file(struct search *search)
{
	ElfW(Shdr) table = { 0 }, names;
	ElfW(Ehdr) file = { 0 };

	read_at(search->fd, &file, sizeof(file), 0);
	for (unsigned int i = 0; i < file.e_shnum && !search->name[0]; i++)
		if (read_at(search->fd, &table, sizeof(table), file.e_shoff + i * sizeof(table)) &&
		    (table.sh_type == SHT_SYMTAB || table.sh_type == SHT_DYNSYM) &&
		    read_at(search->fd, &names, sizeof(names),
			    file.e_shoff + table.sh_link * sizeof(names)))
			search_table(search, &table, &names);
	RT_SYSCALL(close, search->fd);
}

/* A program with C++ names has the C++ library's demangler, which uses the program's allocator. */
static struct rt_text name_at(uint64_t address)
{
	char *(*demangle)(const char *name, char *to, size_t *size, int *status) = NULL;
	struct search *search = calloc(1, sizeof(*search));
	struct rt_text name = { "" };
	void (*release)(void *block) = NULL;
	char *plain = NULL;

	if (search && rt_hold_off_forks()) {
		search->address = address;
		search->fd = -1;
		dl_iterate_phdr(open_binary, search);
		demangle = rt_find_definition("__cxa_demangle", NULL, name_at, false);
		release = rt_find_definition("free", NULL, name_at, false);
		rt_allow_forks();
		if (search->fd >= 0)
			search_file(search);
		if (demangle && release && !strncmp(search->name, "_Z", 2))
			plain = demangle(search->name, NULL, NULL, &(int){ 0 });
		name = rt_format("%.300s", plain ?: search->name);
	}
	if (plain)
		release(plain);
	free(search);
	/* So that it can stand in JSON as it is. */
	for (char *c = rt_make_printable(name.text); (c = strpbrk(c, "\"\\"));)
		*c = '\'';
	return name;
}

char *rt_name_functions(char *text)
{
	char *mark, *end;

	for (size_t done = 0; text && (mark = strstr(text + done, RT_NAME_MARK));) {
		uint64_t address = strtoull(mark + strlen(RT_NAME_MARK), &end, 16);
		struct rt_text name;

		done = mark - text + 1;
		if (*end != '}')
			continue;
		name = name_at(address);
		rt_set_text(&text, "%.*s%s%s", (int)(mark - text), text,
			    name.text[0] ? name.text : "??", end + 1);
	}
	return text;
}
