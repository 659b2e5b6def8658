/* The subcommands, and what they share. */
#ifndef RT_COMMAND_H
#define RT_COMMAND_H

#include <getopt.h>
#include <glib.h>

#include "diagnosis/finding.h"

#define RT_EXIT_FOUND 1	  /* there is an error finding */
#define RT_EXIT_TROUBLE 2 /* bad usage, or nothing that can be analysed */

struct rt_command {
	const char *name, *purpose, *help;
	int (*run)(int argc, char **argv);
};

extern const struct rt_command rt_record_command, rt_report_command, rt_show_command,
	rt_stats_command, rt_export_command, rt_recover_command, rt_explain_command,
	rt_doctor_command;

/* One line on stderr. */
RT_PRINTF(1) void rt_message(const char *format, ...);
RT_PRINTF(1) _Noreturn void rt_usage_error(const char *format, ...);
/* getopt_long that handles --help and bad options itself. `letters` may begin with '+'. */
int rt_next_option(int argc, char **argv, const char *letters, const struct option *options);
/* The folder that holds librdmatrace.so. The caller frees it. */
char *rt_library_folder(void);

#endif
