/* Records which binary a call site is in, so that the analyzer can find its line later. */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "preload/core/tracer.h"

struct search {
	uint64_t address;
	struct rt_ev_module found;
	char path[PATH_MAX];
};

static unsigned long long unloads_seen;
static size_t first_trusted; /* binaries before this may have been unloaded */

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

static int find_binary(struct dl_phdr_info *info, size_t size, void *data)
{
	struct search *search = data;
	struct rt_ev_module module = { .path = search->path,
				       .base = info->dlpi_addr,
				       .start = UINT64_MAX };

	(void)size;
	for (int i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
		uint64_t start = info->dlpi_addr + segment->p_vaddr;

		if (segment->p_type == PT_LOAD && start < module.start)
			module.start = start;
		if (segment->p_type == PT_LOAD && start + segment->p_memsz > module.end)
			module.end = start + segment->p_memsz;
	}
	if (search->address < module.start || search->address >= module.end)
		return 0;
	for (int i = 0; i < info->dlpi_phnum; i++)
		if (info->dlpi_phdr[i].p_type == PT_NOTE)
			read_build_id((const void *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr),
				      info->dlpi_phdr[i].p_memsz, &module.build_id);
	if (!realpath(info->dlpi_name[0] ? info->dlpi_name : "/proc/self/exe", search->path))
		snprintf(search->path, sizeof(search->path), "%s",
			 info->dlpi_name[0] ? info->dlpi_name : program_invocation_name);
	search->found = module;
	return 1;
}

static int count_unloads(struct dl_phdr_info *info, size_t size, void *count)
{
	(void)size;
	*(unsigned long long *)count = info->dlpi_subs;
	return 1;
}

void rt_announce_binary(uint64_t address)
{
	static struct search search; /* under the lock, and too large for a small thread's stack */
	const struct rt_process *process = &rt_live.process;
	const struct rt_binary *known = rt_binary_at(process, address);
	unsigned long long unloads = 0;

	dl_iterate_phdr(count_unloads, &unloads);
	if (unloads != unloads_seen || first_trusted > process->binaries.count)
		first_trusted = process->binaries.count;
	unloads_seen = unloads;
	if (known && known >= process->binaries.item + first_trusted)
		return;
	search.address = address;
	if (dl_iterate_phdr(find_binary, &search))
		rt_record(&(struct rt_event){ .type = RT_EV_module, .module = search.found });
}

bool rt_own_folder(char *folder, size_t size)
{
	void *handle;
	Dl_info info;

	/* The loader's own record stays right after a chdir; a relative LD_PRELOAD path does not.
	 */
	if (size < PATH_MAX || !dladdr1((void *)rt_own_folder, &info, &handle, RTLD_DL_LINKMAP))
		return false;
	if (info.dli_fname[0] == '/' && realpath(info.dli_fname, folder)) {
		*strrchr(folder, '/') = '\0';
		return true;
	}
	return !dlinfo(handle, RTLD_DI_ORIGIN, folder);
}
