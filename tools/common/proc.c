#include "tools/common/proc.h"

#include <glib.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define PENDING_SIGNALS "\nShdPnd:"

char *rt_proc_file(pid_t pid, const char *name, size_t *size)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
	char *text = NULL;

	return g_file_get_contents(path, &text, size, NULL) ? text : NULL;
}

bool rt_is_being_killed(pid_t pid)
{
	g_autofree char *status = rt_proc_file(pid, "status", NULL);
	const char *line = strstr(status ?: "", PENDING_SIGNALS);

	return line && strtoull(line + strlen(PENDING_SIGNALS), NULL, 16) >> (SIGKILL - 1) & 1;
}

bool rt_has_setting(pid_t pid, const char *setting)
{
	size_t size;
	g_autofree char *environment = rt_proc_file(pid, "environ", &size);

	return environment && memmem(environment, size, setting, strlen(setting) + 1);
}

char rt_state_of(pid_t pid)
{
	g_autofree char *text = rt_proc_file(pid, "stat", NULL);
	const char *name_end = strrchr(text ?: "", ')');

	return name_end && name_end[1] ? name_end[2] : '\0';
}
