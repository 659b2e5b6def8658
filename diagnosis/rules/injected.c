/* A failure or a delay that RDMATRACE_INJECT made. */
#include "diagnosis/rules/list.h"

bool rt_rule_injected(struct rt_failure *failure)
{
	const struct rt_process *process = &failure->engine->process;
	struct rt_finding *finding = &failure->finding;

	if (!process->injected.text[0])
		return false;
	if (failure->event.type == RT_EV_injected)
		finding->severity = RT_WARNING;
	rt_conclude(finding, RT_CAUSE_INJECTED, RT_CONFIRMED,
		    "rdmatrace made this happen, as it was asked to with %s.",
		    process->injected.text);
	rt_evidence(finding, "it was occurrence %" PRIu64 " in this process.", process->occurrence);
	rt_state_requests(failure);
	rt_values(finding, RT_TEXT("fault", process->injected.text),
		  RT_NUMBER("occurrence", process->occurrence));
	rt_fix(finding,
	       "nothing, if the program dealt with it as it should. Otherwise see what followed.");
	return true;
}
