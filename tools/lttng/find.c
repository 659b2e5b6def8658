#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/common/command.h"
#include "tools/lttng/status.h"
#include "tools/lttng/trace.h"

#define MAX_DEPTH 64

struct walk {
	GPtrArray *traces, *recordings;
	GHashTable *seen; /* by device and inode, so that neither repeats nor link loops matter */
	rt_lines *gaps;
	char *first_empty;
	size_t empty;
};

/* What a folder holds. */
struct contents {
	GPtrArray *folders;
	bool anything, metadata, status, index;
};

static bool is_new(struct walk *walk, const char *folder)
{
	struct stat info;

	return !stat(folder, &info) && S_ISDIR(info.st_mode) &&
	       g_hash_table_add(walk->seen, g_strdup_printf("%jx:%jx", (uintmax_t)info.st_dev,
							    (uintmax_t)info.st_ino));
}

static bool list(const char *folder, struct contents *contents)
{
	DIR *entries = opendir(folder);
	struct dirent *entry;

	if (!entries)
		return false;
	while ((entry = readdir(entries))) {
		const char *name = entry->d_name;

		if (!strcmp(name, ".") || !strcmp(name, ".."))
			continue;
		contents->anything = true;
		contents->status |= !strcmp(name, RT_STATUS_FILE);
		contents->metadata |= !strcmp(name, "metadata") && entry->d_type != DT_DIR;
		contents->index |= !strcmp(name, "index");
		if (entry->d_type != DT_REG)
			g_ptr_array_add(contents->folders, g_build_filename(folder, name, NULL));
	}
	closedir(entries);
	return true;
}

static void list_empty_recording(const char *folder, rt_lines *gaps)
{
	struct rt_status status;

	if (!rt_status_read(folder, &status))
		return;
	rt_add_line(gaps, "the recording of host %s in %s holds no trace.", status.host.text,
		    folder);
	rt_status_list_gaps(folder, &status, gaps);
}

// NOLINTNEXTLINE(misc-no-recursion)
static void visit(struct walk *walk, const char *folder, int depth)
{
	g_autoptr(GPtrArray) folders = g_ptr_array_new_with_free_func(g_free);
	struct contents contents = { .folders = folders };
	guint found = walk->traces->len;
	bool of_streams;

	if (depth > MAX_DEPTH || !list(folder, &contents)) {
		rt_add_line(walk->gaps, "%s was skipped: %s.", folder,
			    strerror(depth > MAX_DEPTH ? ELOOP : errno));
		return;
	}
	of_streams = contents.metadata || (contents.index && g_str_has_suffix(folder, "-bit"));
	if (contents.status && walk->recordings)
		g_ptr_array_add(walk->recordings, g_strdup(folder));
	if (contents.metadata)
		g_ptr_array_add(walk->traces, g_strdup(folder));
	else if (of_streams)
		rt_add_line(walk->gaps, "skipped the trace in %s, which has no metadata.", folder);
	else if (!contents.anything && !walk->empty++)
		walk->first_empty = g_strdup(folder);
	for (guint i = 0; i < folders->len; i++)
		if (!(of_streams && g_str_has_suffix(folders->pdata[i], "/index")) &&
		    !(walk->recordings && g_file_test(folders->pdata[i], G_FILE_TEST_IS_SYMLINK)) &&
		    is_new(walk, folders->pdata[i]))
			visit(walk, folders->pdata[i], depth + 1);
	if (contents.status && found == walk->traces->len)
		list_empty_recording(folder, walk->gaps);
}

static void visit_given(struct walk *walk, const char *folder, bool alone)
{
	size_t before = walk->traces->len + walk->gaps->count + walk->empty;

	if (!is_new(walk, folder)) {
		rt_add_line(walk->gaps, "%s was given twice, and read once.", folder);
		return;
	}
	visit(walk, folder, 0);
	if (!alone && before == walk->traces->len + walk->gaps->count + walk->empty)
		rt_add_line(walk->gaps, "%s holds no further trace.", folder);
}

static bool is_folder(const char *path)
{
	struct stat info;

	if (stat(path, &info) || access(path, R_OK))
		rt_message("cannot open %s: %s", path, strerror(errno));
	else if (!S_ISDIR(info.st_mode))
		rt_message("%s is not a folder; give the folder that the trace was recorded to",
			   path);
	else
		return true;
	return false;
}

static int by_path(const void *a, const void *b)
{
	return strverscmp(*(char *const *)a, *(char *const *)b);
}

static GPtrArray *find(char *const *folders, int count, rt_lines *gaps, GPtrArray *recordings)
{
	struct walk walk = { .gaps = gaps, .recordings = recordings };

	for (int i = 0; i < count; i++)
		if (!is_folder(folders[i]))
			return NULL;
	walk.traces = g_ptr_array_new_with_free_func(g_free);
	walk.seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	for (int i = 0; i < count; i++)
		visit_given(&walk, folders[i], count == 1);
	if (walk.empty == 1 && walk.traces->len)
		rt_add_line(gaps, "skipped the empty folder %s.", walk.first_empty);
	else if (walk.empty > 1 && walk.traces->len)
		rt_add_line(gaps, "skipped %zu empty folders, such as %s.", walk.empty,
			    walk.first_empty);
	g_free(walk.first_empty);
	g_hash_table_unref(walk.seen);
	g_ptr_array_sort(walk.traces, by_path);
	return walk.traces;
}

GPtrArray *rt_find_traces(char *const *folders, int count, rt_lines *gaps)
{
	return find(folders, count, gaps, NULL);
}

GPtrArray *rt_find_recordings(char *const *folders, int count)
{
	g_autoptr(GPtrArray) recordings = g_ptr_array_new_with_free_func(g_free);
	rt_lines ignored = { 0 };
	g_autoptr(GPtrArray) traces = find(folders, count, &ignored, recordings);

	rt_free_lines(&ignored);
	g_ptr_array_sort(recordings, by_path);
	return traces ? g_steal_pointer(&recordings) : NULL;
}

void rt_take_gaps(rt_lines *all, rt_lines *more)
{
	for (size_t i = 0; i < more->count; i++) {
		size_t at = 0;

		while (at < all->count && strcmp(all->item[at], more->item[i]) != 0)
			at++;
		if (at < all->count || !RT_APPEND(*all, more->item[i]))
			free(more->item[i]);
	}
	free(more->item);
	*more = (rt_lines){ 0 };
}
