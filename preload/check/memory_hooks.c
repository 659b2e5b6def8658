/*
 * The hooks are written into each binary's global offset table. UCX and libfabric patch the code of
 * libc's functions instead, so theirs run as before, behind these. An entry that somebody else has
 * hooked is left alone.
 */
#include "preload/check/memory_hooks.h"

#include <stdarg.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <fcntl.h>

#include "base/syscall.h"
#include "preload/check/regions.h"
#include "preload/runtime/fork.h"
#include "tracepoints/event_table.h"
#include "tracepoints/symbols.h"

#ifdef __aarch64__
#define CALL_SLOT R_AARCH64_JUMP_SLOT
#define DATA_SLOT R_AARCH64_GLOB_DAT
#else
#define CALL_SLOT R_X86_64_JUMP_SLOT
#define DATA_SLOT R_X86_64_GLOB_DAT
#endif

static struct {
	int (*munmap)(void *address, size_t length);
	void *(*mmap)(void *address, size_t length, int access, int flags, int fd, off_t offset);
	void *(*mremap)(void *address, size_t length, size_t new_length, int flags, ...);
	int (*madvise)(void *address, size_t length, int advice);
	int (*shmdt)(const void *address);
	int (*brk)(void *end);
	void *(*sbrk)(intptr_t change);
	void (*free)(void *block);
	void *(*realloc)(void *block, size_t size);
	int (*malloc_trim)(size_t padding);
	size_t (*malloc_usable_size)(void *block);
} next;

#define RANGE(address, length) \
	((struct rt_range){ RT_HANDLE(address), RT_HANDLE(address) + (length) })
#define FROM(address) ((struct rt_range){ RT_HANDLE(address), UINT64_MAX })
#define LOOK(name, range) rt_look_for_gone_pages(range, false, name, RT_CALLER())

static int hook_munmap(void *address, size_t length)
{
	int result = next.munmap(address, length);

	LOOK("munmap", RANGE(address, length));
	return result;
}

static void *hook_mmap(void *address, size_t length, int access, int flags, int fd, off_t offset)
{
	void *result = next.mmap(address, length, access, flags, fd, offset);

	if (flags & MAP_FIXED)
		LOOK("mmap", RANGE(address, length));
	return result;
}

static void *hook_mremap(void *address, size_t length, size_t new_length, int flags, ...)
{
	void *wanted, *result;
	va_list args;

	va_start(args, flags);
	wanted = va_arg(args, void *);
	va_end(args);
	result = next.mremap(address, length, new_length, flags, wanted);
	LOOK("mremap", RANGE(address, length));
	return result;
}

static int hook_madvise(void *address, size_t length, int advice)
{
	int result = next.madvise(address, length, advice);

	if (advice == MADV_DONTNEED || advice == MADV_REMOVE)
		LOOK("madvise", RANGE(address, length));
	return result;
}

static int hook_shmdt(const void *address)
{
	int result = next.shmdt(address);

	LOOK("shmdt", FROM(address));
	return result;
}

static int hook_brk(void *end)
{
	char *before = next.sbrk(0);
	int result = next.brk(end);

	if (before > (char *)end)
		LOOK("brk", RANGE(end, before - (char *)end));
	return result;
}

static void *hook_sbrk(intptr_t change)
{
	char *before = next.sbrk(change);

	if (change < 0 && (intptr_t)before != -1)
		LOOK("sbrk", RANGE(before + change, -change));
	return before;
}

static void hook_free(void *block)
{
	struct rt_range range = RANGE(block, block ? next.malloc_usable_size(block) : 0);

	next.free(block);
	if (range.start)
		rt_look_for_gone_pages(range, true, "free", RT_CALLER());
}

static void *hook_realloc(void *block, size_t size)
{
	struct rt_range range = RANGE(block, block ? next.malloc_usable_size(block) : 0);
	void *result = next.realloc(block, size);

	if (range.start)
		rt_look_for_gone_pages(range, RT_HANDLE(result) != range.start, "realloc",
				       RT_CALLER());
	return result;
}

static int hook_malloc_trim(size_t padding)
{
	int result = next.malloc_trim(padding);

	LOOK("malloc_trim", FROM(NULL));
	return result;
}

#define HOOK(name)                                      \
	{                                               \
#name, (void **)&next.name, hook_##name \
	}
static const struct {
	const char *name;
	void **next, *hook;
} hooks[] = { HOOK(munmap),  HOOK(mmap),       { "mmap64", (void **)&next.mmap, hook_mmap },
	      HOOK(mremap),  HOOK(madvise),    HOOK(shmdt),
	      HOOK(brk),     HOOK(sbrk),       HOOK(free),
	      HOOK(realloc), HOOK(malloc_trim) };

static const ElfW(Phdr) *
	segment_with(const struct dl_phdr_info *binary, uint32_t type, const void *address)
{
	for (const ElfW(Phdr) *segment = binary->dlpi_phdr;
	     segment < binary->dlpi_phdr + binary->dlpi_phnum; segment++)
		if (segment->p_type == type &&
		    (!address ||
		     (uintptr_t)address - binary->dlpi_addr - segment->p_vaddr < segment->p_memsz))
			return segment;
	return NULL;
}

/*
 * Through the kernel, which writes to read-only pages too. Changing their protection could crash
 * another thread that is loading the same binary.
 */
static void write_slot(void **slot, void *hook)
{
	long fd = RT_SYSCALL(openat, AT_FDCWD, (long)"/proc/self/mem", O_WRONLY | O_CLOEXEC);

	if (fd < 0)
		return;
	RT_SYSCALL(pwrite64, fd, (long)&hook, sizeof(hook), (long)slot);
	RT_SYSCALL(close, fd);
}

static uintptr_t entry_of(const ElfW(Dyn) * dynamic, ElfW(Sxword) tag)
{
	while (dynamic->d_tag != DT_NULL && dynamic->d_tag != tag)
		dynamic++;
	return dynamic->d_tag == tag ? dynamic->d_un.d_ptr : 0;
}

static void hook_table(const struct dl_phdr_info *binary, const ElfW(Dyn) * dynamic, int table_tag,
		       int size_tag)
{
#define TABLE(tag)                              \
	(const void *)(entry_of(dynamic, tag) + \
		       (entry_of(dynamic, tag) < binary->dlpi_addr ? binary->dlpi_addr : 0))
	const ElfW(Rela) *relocations = TABLE(table_tag);
	const ElfW(Sym) *symbols = TABLE(DT_SYMTAB);
	const char *names = TABLE(DT_STRTAB);
	size_t count = entry_of(dynamic, size_tag) / sizeof(*relocations);
#undef TABLE

	for (const ElfW(Rela) *each = relocations; each < relocations + count; each++) {
		void **slot = (void **)(binary->dlpi_addr + each->r_offset);
		uint32_t type = ELF64_R_TYPE(each->r_info);

		for (size_t i = 0; (type == CALL_SLOT || type == DATA_SLOT) && i < RT_COUNT(hooks);
		     i++) {
			if (!*hooks[i].next ||
			    strcmp(names + symbols[ELF64_R_SYM(each->r_info)].st_name,
				   hooks[i].name) != 0)
				continue;
			/* A call that has not been bound yet leads into the binary's own stubs. */
			if (*slot == *hooks[i].next ||
			    (type == CALL_SLOT && *slot &&
			     !symbols[ELF64_R_SYM(each->r_info)].st_shndx &&
			     segment_with(binary, PT_LOAD, *slot)))
				write_slot(slot, hooks[i].hook);
		}
	}
}

/* Only the allocator that made a block can say how large it is. */
static int match_allocator(struct dl_phdr_info *binary, size_t size, void *unused)
{
	(void)size, (void)unused;
	if (!segment_with(binary, PT_LOAD, next.free) !=
	    !segment_with(binary, PT_LOAD, next.malloc_usable_size)) {
		next.free = NULL;
		next.realloc = NULL;
	}
	return !next.free;
}

/* The loader's lock makes this run in one thread at a time. */
static int hook_binary(struct dl_phdr_info *binary, size_t size, void *is_first)
{
	static unsigned long long loads;
	const ElfW(Phdr) *dynamic = segment_with(binary, PT_DYNAMIC, NULL);

	(void)size;
	if (*(bool *)is_first && loads == binary->dlpi_adds)
		return 1;
	if (!loads) {
		for (size_t i = 0; i < RT_COUNT(hooks); i++)
			*hooks[i].next =
				*hooks[i].next
					?: rt_find_definition(hooks[i].name, NULL, &next, false);
		next.malloc_usable_size =
			rt_find_definition("malloc_usable_size", NULL, &next, false);
		dl_iterate_phdr(match_allocator, NULL);
	}
	*(bool *)is_first = false;
	loads = binary->dlpi_adds;
	if (dynamic && !segment_with(binary, PT_LOAD, &next) &&
	    binary->dlpi_addr != (getauxval(AT_BASE) ?: UINTPTR_MAX)) {
		hook_table(binary, (const void *)(binary->dlpi_addr + dynamic->p_vaddr), DT_JMPREL,
			   DT_PLTRELSZ);
		hook_table(binary, (const void *)(binary->dlpi_addr + dynamic->p_vaddr), DT_RELA,
			   DT_RELASZ);
	}
	return 0;
}

void rt_hook_memory_calls(void)
{
	if (!rt_hold_off_forks())
		return;
	dl_iterate_phdr(hook_binary, &(bool){ true });
	rt_allow_forks();
}
