/* Prints the QP number and cause of every failure in a trace, before the report groups them. */
#include <stdio.h>

#include "tools/command.h"
#include "tools/trace/load.h"

void rt_message(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
}

int main(int argc, char **argv)
{
	struct rt_job job = { .whole = true };

	if (!rt_load_job(argv + 1, argc - 1, &job))
		return RT_EXIT_TROUBLE;
	rt_judge(&job);
	RT_EACH_PROCESS(engine, &job)
		RT_EACH_FAILURE(failure, engine)
			if (failure->finding.severity != RT_INFO)
				printf("%u %s %s\n",
				       rt_failed_qp(failure) ? rt_failed_qp(failure)->made.qp_num
							     : 0,
				       rt_causes[failure->finding.id].id,
				       rt_constant_name(rt_confidence_names,
							failure->finding.confidence));
	rt_job_release(&job);
	return 0;
}
