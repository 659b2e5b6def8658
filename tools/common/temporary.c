#include "tools/common/temporary.h"

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Newest first, so each file comes before its folder. It changes only with signals blocked. */
static GSList *paths;
static bool closed_pipe_is_success;

int rt_open_unnamed_file(void)
{
	g_autofree char *path = g_build_filename(g_get_tmp_dir(), "rdmatrace-XXXXXX", NULL);
	sigset_t old = rt_block_signals();
	int file = g_mkstemp(path);

	if (file >= 0)
		unlink(path);
	sigprocmask(SIG_SETMASK, &old, NULL);
	return file;
}

sigset_t rt_block_signals(void)
{
	sigset_t all, old;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &old);
	return old;
}

static void remove_all(void)
{
	for (const GSList *path = paths; path; path = path->next)
		if (unlink(path->data))
			rmdir(path->data);
}

static void remove_all_and_end(int number)
{
	remove_all();
	if (number == SIGPIPE && closed_pipe_is_success)
		_exit(0);
	raise(number);
}

static void handle(int number)
{
	struct sigaction action = { .sa_handler = remove_all_and_end, .sa_flags = SA_RESETHAND };

	sigfillset(&action.sa_mask);
	sigaction(number, &action, NULL);
}

/* The list includes crashes, because a damaged trace can crash Babeltrace. */
static void remove_all_at_any_end(void)
{
	static const int fatal[] = {
		SIGHUP,	 SIGINT,  SIGQUIT, SIGPIPE, SIGTERM, SIGALRM, SIGUSR1,
		SIGUSR2, SIGXCPU, SIGXFSZ, SIGABRT, SIGBUS,  SIGSEGV, SIGTRAP
	};
	static bool arranged;
	struct sigaction old;

	if (arranged)
		return;
	arranged = true;
	atexit(remove_all);
	for (size_t i = 0; i < G_N_ELEMENTS(fatal); i++)
		if (!sigaction(fatal[i], NULL, &old) && old.sa_handler == SIG_DFL)
			handle(fatal[i]);
}

void rt_end_quietly_on_closed_pipe(void)
{
	sigset_t only;

	closed_pipe_is_success = true;
	handle(SIGPIPE);
	sigemptyset(&only);
	sigaddset(&only, SIGPIPE);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
}

char *rt_temporary_folder(const char *parent)
{
	char *folder = g_build_filename(parent, "rdmatrace-XXXXXX", NULL);
	sigset_t old = rt_block_signals();

	remove_all_at_any_end();
	if (mkdtemp(folder))
		paths = g_slist_prepend(paths, g_strdup(folder));
	else
		g_clear_pointer(&folder, g_free);
	sigprocmask(SIG_SETMASK, &old, NULL);
	return folder;
}

const char *rt_temporary_path(const char *folder, const char *name)
{
	sigset_t old = rt_block_signals();

	paths = g_slist_prepend(paths, g_build_filename(folder, name, NULL));
	sigprocmask(SIG_SETMASK, &old, NULL);
	return paths->data;
}

void rt_temporary_remove(char *folder)
{
	sigset_t old = rt_block_signals();

	for (GSList **link = &paths; folder && *link;) {
		if (g_str_has_prefix((*link)->data, folder)) {
			(void)remove((*link)->data);
			g_free((*link)->data);
			*link = g_slist_delete_link(*link, *link);
		} else {
			link = &(*link)->next;
		}
	}
	sigprocmask(SIG_SETMASK, &old, NULL);
	g_free(folder);
}
