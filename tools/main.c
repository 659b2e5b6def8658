#include <stdio.h>
#include <string.h>

#include "tools/common/command.h"
#include "diagnosis/job/index.h"

extern const struct rt_command rt_record_command, rt_attach_command, rt_report_command,
	rt_show_command, rt_stats_command, rt_export_command, rt_recover_command,
	rt_explain_command, rt_doctor_command, rt_diff_command;

static const struct rt_command *const commands[] = { &rt_record_command,  &rt_attach_command,
						     &rt_report_command,  &rt_diff_command,
						     &rt_show_command,	  &rt_stats_command,
						     &rt_export_command,  &rt_recover_command,
						     &rt_explain_command, &rt_doctor_command };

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
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		if (!strcmp(argv[1], commands[i]->name))
			return rt_run_command(commands[i], argc - 1, argv + 1);
	rt_usage_error("unknown %s %s", argv[1][0] == '-' ? "option" : "command", argv[1]);
}

/* GLib's own end to a failed allocation is a core dump. */
static void on_glib_error(const char *domain, GLogLevelFlags level, const char *text, void *data)
{
	if (strstr(text, "failed to allocate"))
		rt_out_of_memory();
	g_log_default_handler(domain, level, text, data);
}

int main(int argc, char **argv)
{
	int status;

	rt_when_out_of_memory = rt_out_of_memory;
	g_log_set_handler("GLib", G_LOG_LEVEL_ERROR | G_LOG_FLAG_FATAL, on_glib_error, NULL);
	status = dispatch(argc, argv);
	if (fflush(stdout) || ferror(stdout)) {
		rt_message("cannot write the output: %s", strerror(errno));
		return RT_EXIT_TROUBLE;
	}
	return status;
}
