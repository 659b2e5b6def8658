/* Leaks that have not reached a limit yet. Only hindsight shows that the objects stayed. */
#include "diagnosis/job/steps.h"
#include "diagnosis/rules/list.h"

#define WORTH_A_WARNING 256

void rt_warn_of_piles(struct rt_engine *engine)
{
	if (engine->process.last_serial < WORTH_A_WARNING ||
	    !rt_sequence_unbroken(&engine->process) ||
	    RT_FIND_FAILURE(each, engine, each->finding.id == RT_CAUSE_LEAK))
		return;
	for (int kind = 0; kind < RT_KIND_COUNT; kind++) {
		struct rt_pile pile = rt_find_pile(&engine->process, kind, false);
		struct rt_failure *failure;

		if (!pile.sign || pile.count < WORTH_A_WARNING)
			continue;
		failure = rt_checked(
			rt_failure_new(engine,
				       &(struct rt_event){ .type = pile.newest->created.call,
							   .time = pile.newest->created.time,
							   .site = pile.newest->created.site },
				       NULL));
		failure->finding.severity = RT_WARNING;
		rt_set_text(&failure->finding.summary, "objects from %s pile up",
			    rt_call_name(pile.newest->created.call).text);
		rt_state_pile(failure, &pile);
		rt_failure_add(failure);
	}
}
