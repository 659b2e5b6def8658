/* The file that RDMATRACE_LOG names. In a pattern, %h is the host and %p the pid. */
#pragma once

#include <stdbool.h>

/* These fail with errno, which is ELOOP for a path through another user's symbolic link. */
int rt_open_log(const char *pattern);
/* It makes no file. */
bool rt_log_is_writable(const char *pattern);
