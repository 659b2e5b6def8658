/* What /proc says about other processes. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The contents of /proc/PID/NAME, which the caller frees, or NULL. `size` can be NULL. */
char *rt_proc_file(pid_t pid, const char *name, size_t *size);
/* True from SIGKILL until the process has given back its memory, which can take seconds. */
bool rt_is_being_killed(pid_t pid);
/* True if it was started with this NAME=VALUE. */
bool rt_has_setting(pid_t pid, const char *setting);
/* As ps shows it, such as R, T or Z; or 0 if there is no such process. */
char rt_state_of(pid_t pid);
