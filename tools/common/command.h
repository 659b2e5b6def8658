/* The subcommands, and what they share. */
#pragma once

#include <getopt.h>
#include <glib.h>

#include "base/text.h"

#define RT_EXIT_FOUND 1	  /* there is an error finding */
#define RT_EXIT_TROUBLE 2 /* bad usage, or nothing that can be analysed */

struct rt_command {
	const char *name, *purpose, *help;
	int (*run)(int argc, char **argv);
};

int rt_run_command(const struct rt_command *command, int argc, char **argv);
/* One line on stderr. */
RT_PRINTF(1) void rt_message(const char *format, ...);
RT_PRINTF(1) _Noreturn void rt_usage_error(const char *format, ...);
/* getopt_long that handles --help and bad options itself. `letters` may begin with '+'. */
int rt_next_option(int argc, char **argv, const char *letters, const struct option *options);
/* Ends with a usage error unless arguments, the folders of traces, follow the options. */
void rt_need_folders(int argc);
/* The folder that holds librdmatrace.so. The caller frees it. */
char *rt_library_folder(void);
/* Says so, and exits. */
_Noreturn void rt_out_of_memory(void);
