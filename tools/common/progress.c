#include "tools/common/progress.h"

#include <glib.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define DRAWINGS_PER_SECOND 10
#define USUAL_COLUMNS 80
#define LONGEST_BAR 30
#define ERASE_LINE "\r\033[K"

struct rt_progress rt_progress_begin(void)
{
	/* A job in the background would draw over the shell's prompt. */
	pid_t foreground = tcgetpgrp(STDERR_FILENO);
	bool wanted = isatty(STDERR_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") &&
		      (foreground <= 0 || foreground == getpgrp());

	return (struct rt_progress){
		.next_drawing = wanted ? g_get_monotonic_time() + G_USEC_PER_SEC : INT64_MAX
	};
}

void rt_progress_show(struct rt_progress *progress, const char *activity, double done)
{
	int64_t now = g_get_monotonic_time();
	char bar[LONGEST_BAR + 1] = "", line[USUAL_COLUMNS];
	struct winsize size = { 0 };

	if (now < progress->next_drawing)
		return;
	progress->next_drawing = now + G_USEC_PER_SEC / DRAWINGS_PER_SECOND;
	progress->drawn = true;
	done = CLAMP(done, 0, 1);
	memset(bar, '#', (size_t)(done * LONGEST_BAR));
	g_snprintf(line, sizeof(line), "%3d%% [%-*s] %s", (int)(done * 100), LONGEST_BAR, bar,
		   activity);
	ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
	fprintf(stderr, ERASE_LINE "%.*s", (size.ws_col ?: USUAL_COLUMNS) - 1, line);
}

void rt_progress_end(struct rt_progress *progress)
{
	if (progress->drawn)
		fputs(ERASE_LINE, stderr);
	progress->drawn = false;
}
