#include "tools/lttng/recording.h"
#include "tools/lttng/trace.h"

static int run(int argc, char **argv)
{
	static const struct option no_options[] = { { 0 } };
	size_t outcomes[RT_RECOVERY_FAILED + 1] = { 0 };
	g_autoptr(GPtrArray) recordings = NULL;

	rt_next_option(argc, argv, "", no_options);
	rt_need_folders(argc);
	recordings = rt_find_recordings(argv + optind, argc - optind);
	if (!recordings)
		return RT_EXIT_TROUBLE;
	if (!recordings->len) {
		rt_message("nothing in %s was made by `rdmatrace record`",
			   argc - optind == 1 ? argv[optind] : "these folders");
		return RT_EXIT_TROUBLE;
	}
	for (guint i = 0; i < recordings->len; i++) {
		enum rt_recovery outcome = rt_recover(recordings->pdata[i]);

		outcomes[outcome]++;
		if (outcome == RT_RECOVERED)
			rt_say_what_is_missing(recordings->pdata[i]);
	}
	if (outcomes[RT_WAS_COMPLETE] == recordings->len)
		rt_message("the trace is complete, so there is nothing to recover");
	return outcomes[RT_RECOVERY_FAILED] ? RT_EXIT_TROUBLE : 0;
}

const struct rt_command rt_recover_command = {
	.name = "recover",
	.purpose = "finish a trace whose recorder was killed",
	.help = "usage: rdmatrace recover DIR...\n"
		"\n"
		"After `rdmatrace record` and LTTng's daemons were killed, adds what is left in "
		"this\n"
		"host's buffers to the trace, and frees them. Run it on each host, as the user "
		"who\n"
		"recorded, before the host restarts. Complete and running recordings are left "
		"alone.\n"
		"\n"
		"Exits 2 if DIR holds no recording, or one of this host's could not be finished.\n"
		"\n"
		"example: srun --ntasks-per-node=1 rdmatrace recover trace\n",
	.run = run,
};
