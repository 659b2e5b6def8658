#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "diagnosis/render.h"
#include "tools/command.h"

static const struct rt_command *const commands[] = { &rt_record_command,  &rt_report_command,
						     &rt_show_command,	  &rt_stats_command,
						     &rt_export_command,  &rt_recover_command,
						     &rt_explain_command, &rt_doctor_command };
static const struct rt_command *current;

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

char *rt_library_folder(void)
{
	g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *folder = g_path_get_dirname(program ?: ".");

	return g_canonicalize_filename(RT_BIN_TO_LIB, folder[0] == '/' ? folder : NULL);
}

static void print_help(FILE *out)
{
	fputs("usage: rdmatrace COMMAND [ARGUMENT...]\n\nNames the cause of failures in RDMA "
	      "programs.\n\n",
	      out);
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		fprintf(out, "  %-8s %s\n", commands[i]->name, commands[i]->purpose);
	fputs("\nEach command takes --help. For live diagnosis alone, no command is needed:\n"
	      "  LD_PRELOAD=librdmatrace.so ./app\n",
	      out);
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return RT_EXIT_TROUBLE;
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
		print_help(stdout);
		return 0;
	}
	if (!strcmp(argv[1], "--version")) {
		puts("rdmatrace " RT_VERSION);
		return 0;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
		if (!strcmp(argv[1], commands[i]->name)) {
			current = commands[i];
			return current->run(argc - 1, argv + 1);
		}
	}
	rt_usage_error("unknown %s %s", argv[1][0] == '-' ? "option" : "command", argv[1]);
}

int main(int argc, char **argv)
{
	int status = dispatch(argc, argv);

	if (fflush(stdout) || ferror(stdout)) {
		rt_message("cannot write the output: %s", strerror(errno));
		return RT_EXIT_TROUBLE;
	}
	return status;
}
