/* What the traces cannot show, and what to record next time. */
#include "diagnosis/job/job.h"

#define NAMED_PER_GAP 3

static const char *const blind_spots[] = {
	[RT_BLIND_DIRECT_QUEUES] = "drives queue memory directly, so those requests and "
				   "completions bypass verbs and are not seen. "
				   "With UCX, UCX_TLS=rc_verbs,ud_verbs,self,sm makes them "
				   "visible; with libfabric on EFA, FI_EFA_USE_DATA_PATH_DIRECT=0; "
				   "with NVSHMEM, NVSHMEM_IB_ENABLE_IBGDA=0",
	[RT_BLIND_DEVX] = "makes objects through DEVX, which bypasses verbs, so they and their "
			  "traffic are not seen. "
			  "With UCX, UCX_IB_MLX5_DEVX=n and UCX_TLS=rc_verbs,ud_verbs,self,sm make "
			  "them visible; queues driven by a GPU stay invisible",
	[RT_BLIND_FOREIGN_KEYS] = "makes memory keys outside verbs, so a key that is not in the "
				  "trace may still be valid",
	[RT_BLIND_DRIVER_REQUESTS] = "builds requests with its provider's own calls, so "
				     "completions cannot always be tied to requests",
	[RT_BLIND_OUT_OF_MEMORY] = "left the tracer without memory, so it recorded less",
};

static void list_blind_spot(struct rt_job *job, unsigned int spot)
{
	struct rt_text who = { "" };
	size_t count = 0;

	RT_EACH_PROCESS(engine, job)
		if (engine->process.blind_spots >> spot & 1 && count++ < NAMED_PER_GAP)
			rt_extend(&who, "%s%s", count > 1 ? ", " : "",
				  rt_who(&engine->process).text);
	if (count > NAMED_PER_GAP)
		rt_extend(&who, " and %zu more", count - NAMED_PER_GAP);
	if (count)
		rt_add_line(&job->gaps, "%s%s %s.", count > 1 ? "each of " : "", who.text,
			    blind_spots[spot]);
}

void rt_list_gaps(struct rt_job *job)
{
	size_t control_only = 0;

	RT_EACH_PROCESS(engine, job) {
		const struct rt_process *process = &engine->process;

		if (!process->started)
			rt_add_line(&job->gaps,
				    "the trace of %s began late, so what it set up earlier is "
				    "unknown. Start recording before the program.",
				    rt_who(process).text);
		else if (process->lost_events)
			rt_add_line(
				&job->gaps,
				"%s of %s are missing, so nothing is concluded from their absence.",
				rt_counted(process->lost_events, "event").text,
				rt_who(process).text);
		control_only += process->started && process->start.level == RT_LEVEL_CONTROL;
	}
	if (control_only)
		rt_add_line(&job->gaps,
			    "requests and completions were not seen in %s recorded at the "
			    "`control` level. Record at `errors` to see them.",
			    rt_counted(control_only, "process").text);
	for (unsigned int spot = 0; spot < RT_COUNT(blind_spots); spot++)
		list_blind_spot(job, spot);
}
