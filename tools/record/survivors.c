/* Finds what a command has left running, by the variable that all its descendants inherit. */
#include <stdlib.h>
#include <string.h>

#include "tools/record/record.h"

#define LONGEST_LIST 4096
#define FIELDS_BEFORE_START_TIME 19 /* in /proc/PID/stat, counted from the state */

/* In clock ticks since boot, or 0. */
static uint64_t start_time(const char *process)
{
	g_autofree char *path = g_strdup_printf("/proc/%s/stat", process);
	g_autofree char *text = NULL;
	const char *field =
		g_file_get_contents(path, &text, NULL, NULL) ? strrchr(text, ')') : NULL;

	for (int i = 0; field && i <= FIELDS_BEFORE_START_TIME; i++)
		field = strchr(field + 1, ' ');
	return field ? strtoull(field, NULL, 10) : 0;
}

static bool has_setting(const char *process, const char *setting)
{
	g_autofree char *path = g_strdup_printf("/proc/%s/environ", process);
	g_autofree char *environment = NULL;
	size_t size;

	return g_file_get_contents(path, &environment, &size, NULL) &&
	       memmem(environment, size, setting, strlen(setting) + 1);
}

/* In a container, a process knows itself by the last of the pids on this line. */
static const char *own_pid(const char *process, char **status)
{
	g_autofree char *path = g_strdup_printf("/proc/%s/status", process);
	char *line = g_file_get_contents(path, status, NULL, NULL) ? strstr(*status, "\nNSpid:\t")
								   : NULL;

	if (!line)
		return process;
	*strchrnul(line + 1, '\n') = '\0';
	return strrchr(line, '\t') + 1;
}

char *rt_find_survivors(const char *setting)
{
	g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
	GString *pids = g_string_new(NULL);
	uint64_t since = start_time("self");
	const char *name;

	while (processes && pids->len < LONGEST_LIST && (name = g_dir_read_name(processes))) {
		g_autofree char *status = NULL;

		/* Reading an environment waits for its process's memory map, so older ones are
		 * spared. */
		if (g_ascii_isdigit(*name) && start_time(name) >= since &&
		    has_setting(name, setting))
			g_string_append_printf(pids, "%s%s", pids->len ? " " : "",
					       own_pid(name, &status));
	}
	return g_string_free(pids, FALSE);
}
