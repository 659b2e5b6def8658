/* The evidence that a SIGKILL came from the OOM killer. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/commands/record/record.h"

#define CGROUPS "/sys/fs/cgroup"
#define KILLS "\noom_kill "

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

uint64_t rt_oom_kills(int counter)
{
	char text[512] = "";
	const char *line =
		pread(counter, text, sizeof(text) - 1, 0) > 0 ? strstr(text, KILLS) : NULL;

	return line ? strtoull(line + strlen(KILLS), NULL, 10) : 0;
}
