/* From a return address to functions and lines, through the binary's debug info. */
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <stdlib.h>
#include <string.h>

#include <glib.h>
#include "tools/reader/reader.h"

#define DEBUGINFOD_SECONDS 60 /* for all requests together */
#define DEBUGINFOD_SILENCE "5"

/* One address in one binary. */
struct resolved {
	Dwfl *dwfl;
	Dwarf_Addr address;
	struct rt_call_frame *frames;
};

/* From the C++ library. */
char *demangle(const char *name, char *to, size_t *size, int *status) __asm__("__cxa_demangle");

static int64_t debuginfod_until;
static GPtrArray *search_folders;
static GHashTable *modules; /* by build id and path; NULL where the binary was not found */

void rt_look_for_binaries_in(const char *folder)
{
	if (!search_folders)
		search_folders = g_ptr_array_new();
	g_ptr_array_add(search_folders, g_strdup(folder));
}

void rt_allow_debuginfod(void)
{
	debuginfod_until = rt_now() + DEBUGINFOD_SECONDS * RT_NS_PER_SECOND;
}

/* A request tells the server which binaries the job ran, and a dead server would stall the report.
 */
static void limit_debuginfod(void)
{
	int64_t left = (debuginfod_until - rt_now()) / RT_NS_PER_SECOND;

	if (left < 1)
		unsetenv("DEBUGINFOD_URLS");
	setenv("DEBUGINFOD_MAXTIME", rt_format("%" PRId64, MAX(left, 1)).text, 1);
	setenv("DEBUGINFOD_TIMEOUT", DEBUGINFOD_SILENCE, 0);
	setenv("DEBUGINFOD_RETRY_LIMIT", "0", 0);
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

/* A trace from another host often has its binaries beside it, so try each tail of the path. */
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

static const char *plain_name(const char *name)
{
	g_autofree char *plain = name && g_str_has_prefix(name, "_Z")
					 ? demangle(name, NULL, NULL, &(int){ 0 })
					 : NULL;

	return g_intern_string(plain ?: name);
}

static const char *name_of(Dwarf_Die *function)
{
	Dwarf_Attribute attribute;

	return plain_name(
		dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute))
			?: dwarf_diename(function));
}

static uint64_t attribute_of(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) ? 0 : value;
}

/* Adds the functions that were inlined at this address. `frame` becomes the one that holds them. */
static void add_inlined(GArray *frames, struct rt_call_frame *frame, Dwarf_Die *unit,
			Dwarf_Addr address)
{
	Dwarf_Die *innermost = NULL, *scopes = NULL;
	Dwarf_Files *files;
	int count = 0;

	if (!dwarf_getsrcfiles(unit, &files, NULL) &&
	    dwarf_getscopes(unit, address, &innermost) > 0)
		count = dwarf_getscopes_die(innermost, &scopes);
	for (int i = 0; i < count && dwarf_tag(&scopes[i]) != DW_TAG_subprogram; i++) {
		if (dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
			continue;
		frame->function = name_of(&scopes[i]);
		frame->inlined = true;
		g_array_append_vals(frames, frame, 1);
		frame->line = attribute_of(&scopes[i], DW_AT_call_line);
		frame->file = frame->line ? dwarf_filesrc(files,
							  attribute_of(&scopes[i], DW_AT_call_file),
							  NULL, NULL)
					  : NULL;
	}
	free(innermost);
	free(scopes);
}

static struct rt_call_frame *resolve(Dwfl *dwfl, Dwarf_Addr address)
{
	GArray *frames = g_array_new(FALSE, FALSE, sizeof(struct rt_call_frame));
	Dwfl_Module *module = dwfl_addrmodule(dwfl, address);
	struct rt_call_frame frame = { 0 };
	Dwarf_Addr bias = 0;
	Dwarf_Die *unit = NULL;
	GElf_Off offset = 0;
	GElf_Sym symbol;
	const char *name;
	Dwarf_Line *row;
	int number = 0;

	/* Not dwfl_module_addrdie, which needs an index that clang does not write. */
	while (module && (unit = dwfl_module_nextcu(module, unit, &bias)) &&
	       dwarf_haspc(unit, address - bias) <= 0)
		;
	row = unit ? dwarf_getsrc_die(unit, address - bias) : NULL;
	if (row && !dwarf_lineno(row, &number) && number) {
		frame = (struct rt_call_frame){ .file = dwarf_linesrc(row, NULL, NULL),
						.line = number };
		add_inlined(frames, &frame, unit, address - bias);
	}
	name = module ? dwfl_module_addrinfo(module, address, &offset, &symbol, NULL, NULL, NULL)
		      : NULL;
	frame.function = name && offset < symbol.st_size ? plain_name(name) : NULL;
	frame.inlined = false;
	g_array_append_vals(frames, &frame, 1);
	return (void *)g_array_free(frames, FALSE);
}

static guint hash_address(const void *key)
{
	return (guint)((const struct resolved *)key)->address;
}

static gboolean same_address(const void *first, const void *second)
{
	const struct resolved *a = first, *b = second;

	return a->dwfl == b->dwfl && a->address == b->address;
}

const struct rt_call_frame *rt_frames_at(const struct rt_binary *binary, uint64_t offset)
{
	static GHashTable *cache;
	struct resolved wanted = { cached_binary(binary), offset, NULL }, *known;

	if (!wanted.dwfl)
		return NULL;
	cache = cache ?: g_hash_table_new(hash_address, same_address);
	known = g_hash_table_lookup(cache, &wanted);
	if (!known) {
		limit_debuginfod();
		wanted.frames = resolve(wanted.dwfl, offset);
		g_hash_table_add(cache, known = g_memdup2(&wanted, sizeof(wanted)));
	}
	return known->frames;
}
