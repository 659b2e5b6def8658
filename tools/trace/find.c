#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/command.h"
#include "tools/trace/trace.h"

struct walk {
	GPtrArray *traces;
	GQueue folders;
	GHashTable *seen; /* real paths, so that neither repeats nor link loops matter */
};

static void visit_later(struct walk *walk, const char *folder)
{
	char *real = realpath(folder, NULL);

	if (real && g_hash_table_add(walk->seen, real))
		g_queue_push_tail(&walk->folders, g_strdup(folder));
}

static void visit(struct walk *walk, const char *folder, rt_lines *gaps)
{
	g_autofree char *metadata = g_build_filename(folder, "metadata", NULL);
	struct dirent *entry;
	DIR *list;

	if (g_file_test(metadata, G_FILE_TEST_IS_REGULAR))
		g_ptr_array_add(walk->traces, g_strdup(folder));
	list = opendir(folder);
	if (!list) {
		rt_add_line(gaps, "%s was skipped: %s.", folder, strerror(errno));
		return;
	}
	while ((entry = readdir(list))) {
		g_autofree char *path = g_build_filename(folder, entry->d_name, NULL);

		if (entry->d_type != DT_REG && strcmp(entry->d_name, ".") != 0 &&
		    strcmp(entry->d_name, "..") != 0 && g_file_test(path, G_FILE_TEST_IS_DIR))
			visit_later(walk, path);
	}
	closedir(list);
}

static bool is_folder(const char *path)
{
	struct stat status;

	if (stat(path, &status) || access(path, R_OK))
		rt_message("cannot open %s: %s", path, strerror(errno));
	else if (!S_ISDIR(status.st_mode))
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

GPtrArray *rt_find_traces(char *const *folders, int count, rt_lines *gaps)
{
	struct walk walk = { .folders = G_QUEUE_INIT };
	char *folder;

	for (int i = 0; i < count; i++)
		if (!is_folder(folders[i]))
			return NULL;
	walk.traces = g_ptr_array_new_with_free_func(g_free);
	walk.seen = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
	for (int i = 0; i < count; i++)
		visit_later(&walk, folders[i]);
	while ((folder = g_queue_pop_head(&walk.folders))) {
		visit(&walk, folder, gaps);
		g_free(folder);
	}
	g_hash_table_unref(walk.seen);
	g_ptr_array_sort(walk.traces, by_path);
	return walk.traces;
}
