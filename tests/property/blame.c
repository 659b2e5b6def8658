/* Prints the QP number and cause of every failure in a trace, before the report groups them. */
#include <stdio.h>

#include "tools/reader/reader.h"

int main(int argc, char **argv)
{
	struct rt_reader reader = RT_NEW_READER;

	reader.whole = true;
	if (!rt_reader_open(&reader, argv + 1, argc - 1))
		return RT_EXIT_TROUBLE;
	RT_EACH_PROCESS(engine, reader.job)
		RT_EACH_FAILURE(failure, engine)
			if (failure->finding.severity != RT_INFO)
				printf("%u %s %s\n",
				       rt_failed_qp(failure) ? rt_failed_qp(failure)->made.qp_num
							     : 0,
				       rt_causes[failure->finding.id].id,
				       rt_constant_name(rt_confidence_names,
							failure->finding.confidence));
	rt_reader_close(&reader);
	return 0;
}
