#include "tools/common/command.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct rt_command *current;

int rt_run_command(const struct rt_command *command, int argc, char **argv)
{
	current = command;
	return command->run(argc, argv);
}

void rt_message(const char *format, ...)
{
	g_autofree char *text = NULL;
	va_list args;

	va_start(args, format);
	text = g_strdup_vprintf(format, args);
	va_end(args);
	fprintf(stderr, "rdmatrace: %s\n", rt_make_printable(text));
}

void rt_usage_error(const char *format, ...)
{
	g_autofree char *text = NULL;
	va_list args;

	va_start(args, format);
	text = g_strdup_vprintf(format, args);
	va_end(args);
	rt_message("%s. See `rdmatrace %s%s--help`.", text, current ? current->name : "",
		   current ? " " : "");
	exit(RT_EXIT_TROUBLE);
}

int rt_next_option(int argc, char **argv, const char *letters, const struct option *options)
{
	bool in_order = letters[0] == '+';
	g_autofree char *spec = g_strconcat(in_order ? "+:h" : ":h", letters + in_order, NULL);
	int option = getopt_long(argc, argv, spec, options, NULL);

	if (option == 'h' || (option == '?' && !strcmp(argv[optind - 1], "--help"))) {
		fputs(current->help, stdout);
		exit(0);
	}
	if (option == ':')
		rt_usage_error("option %s needs a value", argv[optind - 1]);
	if (option == '?' && optopt && !g_str_has_prefix(argv[optind - 1], "--"))
		rt_usage_error("unknown option -%c", optopt);
	if (option == '?')
		rt_usage_error("unknown option %s", argv[optind - 1]);
	return option;
}

void rt_need_folders(int argc)
{
	if (optind == argc)
		rt_usage_error("%s needs the folder of a trace", current->name);
}

char *rt_library_folder(void)
{
	g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *folder = g_path_get_dirname(program ?: ".");

	return g_canonicalize_filename(RT_BIN_TO_LIB, folder[0] == '/' ? folder : NULL);
}

void rt_out_of_memory(void)
{
	fputs("rdmatrace: out of memory. Give it fewer hosts' folders, or run it where more is "
	      "allowed\n",
	      stderr);
	exit(RT_EXIT_TROUBLE);
}
