#include "tools/trace/view.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/trace/abridge.h"

struct rt_view {
	const struct rt_survey *survey;
	char *folder, *original;
	GSList *paths;
	pid_t owner;
};

static GSList *views;

static void unlink_view(const struct rt_view *view)
{
	if (view->owner != getpid())
		return;
	for (const GSList *path = view->paths; path; path = path->next)
		unlink(path->data);
	rmdir(view->folder);
}

static void unlink_views(void)
{
	for (const GSList *view = views; view; view = view->next)
		unlink_view(view->data);
}

static void die_tidily(int number)
{
	unlink_views();
	raise(number);
}

/* `rdmatrace show | head` ends with a signal, and so does a crash of Babeltrace. */
static void remove_views_at_any_end(void)
{
	static const int fatal[] = { SIGHUP,  SIGINT, SIGPIPE, SIGTERM, SIGALRM,
				     SIGABRT, SIGBUS, SIGSEGV, SIGTRAP };
	const struct sigaction tidy = { .sa_handler = die_tidily, .sa_flags = SA_RESETHAND };
	static bool arranged;
	struct sigaction old;

	if (arranged)
		return;
	arranged = true;
	atexit(unlink_views);
	for (size_t i = 0; i < G_N_ELEMENTS(fatal); i++)
		if (!sigaction(fatal[i], NULL, &old) && old.sa_handler == SIG_DFL)
			sigaction(fatal[i], &tidy, NULL);
}

static const char *new_path(struct rt_view *view, const char *name)
{
	view->paths = g_slist_prepend(view->paths, g_build_filename(view->folder, name, NULL));
	return view->paths->data;
}

bool rt_view_link(struct rt_view *view, const char *name)
{
	g_autofree char *target = g_build_filename(view->original, name, NULL);

	return !symlink(target, new_path(view, name));
}

static bool add_metadata(struct rt_view *view)
{
	g_autoptr(GString) text = rt_abridge_metadata(view->survey->metadata.text->str);

	return g_file_set_contents_full(new_path(view, "metadata"), text->str, (gssize)text->len,
					G_FILE_SET_CONTENTS_NONE, 0600, NULL);
}

static struct rt_view *make_in(const char *parent, const struct rt_survey *survey)
{
	char *folder = g_build_filename(parent, "rdmatrace-view-XXXXXX", NULL);
	struct rt_view *view;
	int error;

	if (!mkdtemp(folder)) {
		g_free(folder);
		return NULL;
	}
	view = g_new0(struct rt_view, 1);
	*view = (struct rt_view){ .survey = survey,
				  .folder = folder,
				  .original = realpath(survey->folder, NULL),
				  .owner = getpid() };
	views = g_slist_prepend(views, view);
	if (view->original && add_metadata(view))
		return view;
	error = errno;
	rt_view_remove(view);
	errno = error;
	return NULL;
}

struct rt_view *rt_view_new(const struct rt_survey *survey)
{
	const char *const parents[] = { g_get_tmp_dir(), "/tmp", "/dev/shm", "/var/tmp" };
	struct rt_view *view = NULL;

	remove_views_at_any_end();
	for (size_t i = 0; !view && i < G_N_ELEMENTS(parents); i++)
		view = make_in(parents[i], survey);
	return view;
}

static bool add_copy(struct rt_view *view, const struct rt_stream_file *file, guint first)
{
	g_autofree char *path = g_build_filename(view->original, file->name, NULL);
	int from = open(path, O_RDONLY | O_CLOEXEC), error;
	const char *copy = new_path(view, file->name);
	int to = open(copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	bool copied = from >= 0 && to >= 0;

	for (guint i = first; copied && i < file->packets->len; i++)
		copied = rt_copy_packet(from, RT_PACKET(file, i), to);
	error = errno;
	if (from >= 0)
		close(from);
	if (to >= 0)
		close(to);
	if (!copied)
		unlink(copy);
	errno = error;
	return copied;
}

static bool is_whole(const struct rt_stream_file *file)
{
	for (guint i = 0; i < file->packets->len; i++)
		if (RT_PACKET(file, i)->cut)
			return false;
	return !file->damaged;
}

bool rt_view_add(struct rt_view *view, const struct rt_stream *stream, uint64_t first_packet)
{
	for (guint i = 0; i < stream->files->len; i++) {
		const struct rt_stream_file *file = stream->files->pdata[i];

		if (first_packet >= file->packets->len) {
			first_packet -= file->packets->len;
			continue;
		}
		if (first_packet || !is_whole(file) || view->survey->still_recording
			    ? !add_copy(view, file, first_packet)
			    : !rt_view_link(view, file->name))
			return false;
		first_packet = 0;
	}
	return true;
}

const char *rt_view_folder(const struct rt_view *view)
{
	return view->folder;
}

void rt_view_remove(struct rt_view *view)
{
	if (!view)
		return;
	unlink_view(view);
	views = g_slist_remove(views, view);
	g_slist_free_full(view->paths, g_free);
	g_free(view->folder);
	free(view->original);
	g_free(view);
}
