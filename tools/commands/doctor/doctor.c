#include "tools/commands/doctor/doctor.h"

#include <stdlib.h>

#include "tools/common/command.h"

static int run(int argc, char **argv)
{
	static const struct option options[] = { { "json", no_argument, NULL, 'j' }, { 0 } };
	struct rt_checkup checkup = { 0 };
	bool json = false;
	int status = 0;

	while (rt_next_option(argc, argv, "", options) != -1)
		json = true;
	if (optind < argc)
		rt_usage_error("doctor takes no argument, but got %s", argv[optind]);

	rt_examine_host(&checkup);
	rt_try_recording(&checkup);
	(json ? rt_print_checkup_json : rt_print_checkup)(&checkup);
	RT_EACH_ITEM(finding, checkup.findings) {
		status = finding->severity == RT_ERROR ? RT_EXIT_FOUND : status;
		rt_finding_release(finding);
	}
	free(checkup.findings.item);
	rt_host_release(&checkup.host);
	return status;
}

const struct rt_command rt_doctor_command = {
	.name = "doctor",
	.purpose = "check this host before a job runs",
	.help = "usage: rdmatrace doctor [--json]\n"
		"\n"
		"Checks devices, providers, device nodes, modules, ports and limits, lists the\n"
		"addresses and GID indexes that work, and tries a recording. Run it as the job\n"
		"will run: as the same user, in the same container, through the same launcher.\n"
		"\n"
		"  --json  print one JSON object\n"
		"\n"
		"Exits 0 with no error finding, and 1 with one.\n"
		"\n"
		"example: srun -N 16 rdmatrace doctor\n",
	.run = run,
};
