/* Finds what a command has left running, by the variable that all its descendants inherit. */
#include <stdlib.h>
#include <string.h>

#include "tools/commands/record/record.h"
#include "tools/common/proc.h"

#define LONGEST_LIST 4096
#define FIELDS_BEFORE_START_TIME 19 /* in /proc/PID/stat, counted from the state */

/* In clock ticks since boot, or 0. */
static uint64_t start_time(pid_t pid)
{
	g_autofree char *text = rt_proc_file(pid, "stat", NULL);
	const char *field = strrchr(text ?: "", ')');

	for (int i = 0; field && i <= FIELDS_BEFORE_START_TIME; i++)
		field = strchr(field + 1, ' ');
	return field ? strtoull(field, NULL, 10) : 0;
}

/* In a container, a process knows itself by the last of the pids on this line. */
static long own_pid(pid_t pid)
{
	g_autofree char *status = rt_proc_file(pid, "status", NULL);
	char *line = strstr(status ?: "", "\nNSpid:\t");

	if (!line)
		return pid;
	*strchrnul(line + 1, '\n') = '\0';
	return strtol(strrchr(line, '\t'), NULL, 10);
}

char *rt_find_survivors(const char *setting)
{
	g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
	GString *pids = g_string_new(NULL);
	/* Not getpid(), which is wrong if /proc belongs to another pid namespace. */
	g_autofree char *self = g_file_read_link("/proc/self", NULL);
	uint64_t since = start_time((pid_t)strtol(self ?: "", NULL, 10));
	const char *name;

	while (processes && pids->len < LONGEST_LIST && (name = g_dir_read_name(processes))) {
		pid_t pid = (pid_t)strtol(name, NULL, 10);

		/* Reading an environment can block, so skip processes too old to be descendants. */
		if (pid && start_time(pid) >= since && rt_has_setting(pid, setting))
			g_string_append_printf(pids, "%s%ld", pids->len ? " " : "", own_pid(pid));
	}
	return g_string_free(pids, FALSE);
}
