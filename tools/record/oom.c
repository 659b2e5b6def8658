/* The evidence that a SIGKILL came from the OOM killer. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/record/record.h"

#define CGROUPS "/sys/fs/cgroup"

/* A cgroup without the memory controller is counted in its nearest ancestor that has it. */
static int open_nearest(const char *root, char *cgroup, const char *file)
{
	for (;;) {
		g_autofree char *path = g_strconcat(root, cgroup, "/", file, NULL);
		int fd = open(path, O_RDONLY | O_CLOEXEC);
		char *slash = strrchr(cgroup, '/');

		if (fd >= 0 || !slash)
			return fd;
		*slash = '\0';
	}
}

int rt_oom_counter_open(void)
{
	g_autofree char *text = NULL;
	g_auto(GStrv) lines = NULL;
	int fd = -1;

	if (!g_file_get_contents("/proc/self/cgroup", &text, NULL, NULL))
		return -1;
	lines = g_strsplit(text, "\n", 0);
	for (char **line = lines; *line && fd < 0; line++) {
		char *version1 = strstr(*line, ":memory:");

		if (version1)
			fd = open_nearest(CGROUPS "/memory", version1 + strlen(":memory:"),
					  "memory.oom_control");
		else if (g_str_has_prefix(*line, "0::"))
			fd = open_nearest(CGROUPS, *line + strlen("0::"), "memory.events");
	}
	return fd;
}

static uint64_t number_after(const char *text, const char *key, int base)
{
	const char *at = strstr(text, key);

	return at ? strtoull(at + strlen(key), NULL, base) : 0;
}

uint64_t rt_oom_kills(int counter)
{
	char text[512] = "";

	return pread(counter, text, sizeof(text) - 1, 0) > 0 ? number_after(text, "\noom_kill ", 10)
							     : 0;
}

/* The signal stays pending for as long as the process takes to give back its memory. */
bool rt_is_being_killed(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/status", pid);
	g_autofree char *text = NULL;

	return g_file_get_contents(path, &text, NULL, NULL) &&
	       number_after(text, "\nShdPnd:", 16) >> (SIGKILL - 1) & 1;
}
