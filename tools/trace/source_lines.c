/* From a return address to file:line, through the binary's debug info. */
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <stdlib.h>
#include <string.h>

#include <glib.h>
#include "tools/trace/load.h"

enum place {
	PLACE_UNKNOWN,
	PLACE_IN_HELPER, /* in an rdma-core header's function that was not inlined */
	PLACE_FOUND,
};

static GPtrArray *search_folders;
static GHashTable *modules; /* by build id and path; NULL where the binary was not found */

void rt_look_for_binaries_in(const char *folder)
{
	if (!search_folders)
		search_folders = g_ptr_array_new();
	g_ptr_array_add(search_folders, g_strdup(folder));
}

static bool has_build_id(Dwfl_Module *module, const char *wanted)
{
	g_autoptr(GString) text = g_string_new("");
	const unsigned char *bytes;
	GElf_Addr address;
	int length = dwfl_module_build_id(module, &bytes, &address);

	for (int i = 0; i < length; i++)
		g_string_append_printf(text, "%02x", bytes[i]);
	return *wanted ? g_str_has_prefix(text->str, wanted) : !text->len;
}

/* A binary that has been rebuilt since would give wrong lines, so the build id must match. */
static Dwfl *open_binary(const char *path, const char *build_id)
{
	static const Dwfl_Callbacks callbacks = { .find_elf = dwfl_build_id_find_elf,
						  .find_debuginfo = dwfl_standard_find_debuginfo,
						  .section_address = dwfl_offline_section_address };
	Dwfl *dwfl = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? dwfl_begin(&callbacks) : NULL;
	Dwfl_Module *module = dwfl ? dwfl_report_elf(dwfl, path, path, -1, 0, true) : NULL;

	if (module && !dwfl_report_end(dwfl, NULL, NULL) && has_build_id(module, build_id))
		return dwfl;
	dwfl_end(dwfl);
	return NULL;
}

/* A trace that was copied from another host often has its binaries beside it. */
static Dwfl *find_binary(const struct rt_binary *binary)
{
	const char *build_id = binary->map.build_id.text;
	Dwfl *dwfl = open_binary(binary->path, build_id);

	for (guint i = 0; !dwfl && *build_id && search_folders && i < search_folders->len; i++) {
		for (const char *tail = binary->path; !dwfl && tail; tail = strchr(tail + 1, '/')) {
			g_autofree char *path =
				g_build_filename(search_folders->pdata[i], tail, NULL);

			dwfl = *tail ? open_binary(path, build_id) : NULL;
		}
	}
	return dwfl;
}

static Dwfl *cached_binary(const struct rt_binary *binary)
{
	char *key = g_strconcat(binary->map.build_id.text, binary->path, NULL);
	void *dwfl;

	if (!modules)
		modules = g_hash_table_new(g_str_hash, g_str_equal);
	if (g_hash_table_lookup_extended(modules, key, NULL, &dwfl)) {
		g_free(key);
		return dwfl;
	}
	dwfl = find_binary(binary);
	g_hash_table_insert(modules, key, dwfl);
	return dwfl;
}

static bool is_rdma_header(const char *file)
{
	return g_str_has_suffix(file, "infiniband/verbs.h") ||
	       g_str_has_suffix(file, "infiniband/mlx5dv.h") ||
	       g_str_has_suffix(file, "rdma/rdma_verbs.h") ||
	       g_str_has_suffix(file, "rdma/rdma_cma.h");
}

static enum place name_place(const char *file, uint64_t number, struct rt_text *line)
{
	if (!file || !number)
		return PLACE_UNKNOWN;
	if (is_rdma_header(file))
		return PLACE_IN_HELPER;
	*line = rt_format("%s:%" PRIu64, basename(file), number);
	return PLACE_FOUND;
}

static uint64_t attribute_of(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) ? 0 : value;
}

/* Goes out through the functions that were inlined at this address, to the program's own line. */
static enum place place_of_inlined(Dwarf_Die *unit, Dwarf_Addr address, struct rt_text *line)
{
	Dwarf_Die *innermost = NULL, *scopes = NULL;
	enum place place = PLACE_IN_HELPER;
	Dwarf_Files *files;
	int count = 0;

	if (!dwarf_getsrcfiles(unit, &files, NULL) &&
	    dwarf_getscopes(unit, address, &innermost) > 0)
		count = dwarf_getscopes_die(innermost, &scopes);
	for (int i = 0; i < count && place == PLACE_IN_HELPER; i++)
		if (dwarf_tag(&scopes[i]) == DW_TAG_inlined_subroutine)
			place = name_place(dwarf_filesrc(files,
							 attribute_of(&scopes[i], DW_AT_call_file),
							 NULL, NULL),
					   attribute_of(&scopes[i], DW_AT_call_line), line);
	free(innermost);
	free(scopes);
	return place;
}

static enum place place_of(Dwfl *dwfl, Dwarf_Addr address, struct rt_text *line)
{
	Dwfl_Module *module = dwfl_addrmodule(dwfl, address);
	Dwarf_Addr bias = 0;
	Dwarf_Die *unit = NULL;
	enum place place;
	Dwarf_Line *row;
	int number = 0;

	/* Not dwfl_module_addrdie, which needs an index that clang does not write. */
	while (module && (unit = dwfl_module_nextcu(module, unit, &bias)) &&
	       dwarf_haspc(unit, address - bias) <= 0)
		;
	row = unit ? dwarf_getsrc_die(unit, address - bias) : NULL;
	if (!row || dwarf_lineno(row, &number))
		return PLACE_UNKNOWN;
	place = name_place(dwarf_linesrc(row, NULL, NULL), number, line);
	return place == PLACE_IN_HELPER ? place_of_inlined(unit, address - bias, line) : place;
}

bool rt_source_line(const struct rt_process *process, const struct rt_site *site,
		    struct rt_text *line)
{
	const struct rt_binary *binary = rt_binary_at(process, site->caller);
	Dwfl *dwfl = binary ? cached_binary(binary) : NULL;
	enum place place;

	if (!dwfl)
		return false;
	place = place_of(dwfl, site->caller - 1 - binary->map.base, line);
	for (unsigned int i = 0; place == PLACE_IN_HELPER && i < site->parent_count; i++)
		place = place_of(dwfl, site->parents[i] - 1 - binary->map.base, line);
	return place == PLACE_FOUND;
}
