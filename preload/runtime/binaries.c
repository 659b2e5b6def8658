#include "preload/runtime/binaries.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/syscall.h"
#include "base/text.h"
#include "preload/runtime/fork.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/process.h"

struct binary {
	struct rt_ev_module module; /* its path is owned here, and is as the loader has it */
	bool recorded;
};

struct listing {
	RT_LIST(struct binary) binaries;
	unsigned long long loads, unloads; /* the loader's counts when it was made */
};

static struct listing known;
/* These say when `known` was made, for threads that do not hold the lock. */
static unsigned long long known_changes;
static unsigned int known_epoch;

static size_t padded(size_t size)
{
	return (size + 3) & ~(size_t)3;
}

static void read_build_id(const unsigned char *notes, size_t size, struct rt_name *id)
{
	for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
		const ElfW(Nhdr) *note = (const void *)(notes + at);
		size_t value = at + sizeof(*note) + padded(note->n_namesz);

		at = value + padded(note->n_descsz);
		if (at > size || note->n_type != NT_GNU_BUILD_ID || note->n_namesz != sizeof("GNU"))
			continue;
		for (size_t i = 0; i < note->n_descsz && 2 * i + 2 < sizeof(id->text); i++)
			snprintf(id->text + 2 * i, 3, "%02x", notes[value + i]);
	}
}

static int add_binary(struct dl_phdr_info *info, size_t size, void *data)
{
	struct rt_ev_module module = { .base = info->dlpi_addr, .start = UINT64_MAX };
	struct listing *listing = data;
	char *path;

	(void)size;
	listing->loads = info->dlpi_adds;
	listing->unloads = info->dlpi_subs;
	if (RT_READ(known_epoch) == rt_epoch && !listing->binaries.count &&
	    RT_READ(known_changes) == listing->loads + listing->unloads)
		return 1;
	for (int i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
		uint64_t start = info->dlpi_addr + segment->p_vaddr;

		if (segment->p_type == PT_LOAD && start < module.start)
			module.start = start;
		if (segment->p_type == PT_LOAD && start + segment->p_memsz > module.end)
			module.end = start + segment->p_memsz;
		if (segment->p_type == PT_NOTE)
			read_build_id((const void *)start, segment->p_memsz, &module.build_id);
	}
	module.path = path = strdup(info->dlpi_name);
	if (path && !RT_APPEND(listing->binaries, (struct binary){ .module = module }))
		free(path);
	return 0;
}

static struct binary *binary_at(const struct listing *listing, uint64_t address)
{
	return RT_FIND(listing->binaries, each,
		       address >= each->module.start && address < each->module.end);
}

/* Returns the listing that is no longer needed. */
static struct listing adopt(struct listing newer)
{
	/* A parent's listing may have been half replaced at the time of the fork. */
	struct listing older = known_epoch == rt_epoch ? known : (struct listing){ 0 };

	if (older.loads + older.unloads >= newer.loads + newer.unloads)
		return newer;
	/* After an unload another library can be at the same address, so all are recorded again. */
	RT_EACH_ITEM(binary, newer.binaries) {
		const struct binary *before = binary_at(&older, binary->module.start);

		binary->recorded = before && before->recorded && older.unloads == newer.unloads;
	}
	known = newer;
	RT_WRITE(known_changes, newer.loads + newer.unloads);
	RT_WRITE(known_epoch, rt_epoch);
	return older;
}

void rt_list_binaries(void)
{
	struct listing listing = { 0 };

	if (!rt_hold_off_forks())
		return;
	dl_iterate_phdr(add_binary, &listing);
	rt_allow_forks();
	if (!listing.binaries.count)
		return;
	rt_take_lock();
	listing = adopt(listing);
	rt_free_lock();
	RT_EACH_ITEM(binary, listing.binaries)
		free((char *)binary->module.path);
	free(listing.binaries.item);
}

/* As realpath does, but with no call that can be hooked. The program itself has an empty name. */
static bool resolve(const char *name, char path[PATH_MAX])
{
	long fd = RT_SYSCALL(openat, AT_FDCWD, (long)name, O_PATH | O_CLOEXEC), length;
	struct rt_text link = rt_format("/proc/thread-self/fd/%ld", fd);

	length = RT_SYSCALL(readlinkat, AT_FDCWD, (long)(*name ? link.text : "/proc/self/exe"),
			    (long)path, PATH_MAX - 1);
	if (fd >= 0)
		RT_SYSCALL(close, fd);
	path[length > 0 ? length : 0] = '\0';
	return length > 0;
}

const struct rt_ev_module *rt_unrecorded_binary_at(uint64_t address)
{
	static struct rt_ev_module module;
	static char path[PATH_MAX];
	struct binary *binary =
		address && known_epoch == rt_epoch ? binary_at(&known, address) : NULL;

	if (!binary || binary->recorded)
		return NULL;
	binary->recorded = true;
	module = binary->module;
	if (resolve(module.path, path))
		module.path = path;
	else if (!module.path[0])
		module.path = program_invocation_name;
	return &module;
}
