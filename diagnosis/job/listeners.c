/* Where and when the server did listen, for a client that found nobody. */
#include <stdlib.h>

#include "diagnosis/job/job.h"

enum fit {
	FIT_OTHER_PORT,
	FIT_OTHER_SPACE,
	FIT_OTHER_ADDRESS,
	FIT_OTHER_TIME,
};

struct listener {
	const struct rt_engine *engine;
	const struct rt_id *id;
	enum fit fit;
	int64_t started, stopped; /* after the rejection, by the two hosts' clocks */
};

static bool owns_address(const struct rt_process *process, const struct rt_name *address)
{
	for (size_t i = 0; i < process->host.addresses.count; i++)
		if (rt_address_equal(&process->host.addresses.item[i].address, address))
			return true;
	return false;
}

static enum fit fit_of(const struct rt_id *listener, const struct rt_failure *failure)
{
	const struct rt_id *client = rt_failed_id(failure);

	if (listener->src.port != failure->peer.port)
		return FIT_OTHER_PORT;
	if (client && listener->ps != client->ps)
		return FIT_OTHER_SPACE;
	if (!rt_address_is_wildcard(&listener->src.addr) &&
	    !rt_address_equal(&listener->src.addr, &failure->peer.addr))
		return FIT_OTHER_ADDRESS;
	/* 0.0.0.0 stands for every IPv4 address, and no others. */
	if (rt_address_is_ipv4(&listener->src.addr) && !rt_address_is_ipv4(&failure->peer.addr))
		return FIT_OTHER_ADDRESS;
	return FIT_OTHER_TIME;
}

static struct listener measure(const struct rt_engine *engine, const struct rt_id *id,
			       const struct rt_failure *failure)
{
	const struct rt_process *ours = &failure->engine->process, *theirs = &engine->process;
	int64_t shift = rt_same_kernel(ours, theirs) ? 0 : theirs->wall_offset - ours->wall_offset;
	struct listener listener = { engine, id, fit_of(id, failure),
				     id->listening.time + shift - failure->event.time, INT64_MAX };

	if (rt_happened(&id->closed))
		listener.stopped = id->closed.time + shift - failure->event.time;
	else if (theirs->exited || theirs->signal)
		listener.stopped = theirs->last_time + shift - failure->event.time;
	return listener;
}

static void state_time(struct rt_failure *failure, const struct listener *listener, const char *who)
{
	struct rt_finding *finding = &failure->finding;
	bool one_clock = rt_same_kernel(&failure->engine->process, &listener->engine->process);
	const char *caveat = one_clock ? "" : ", by the two hosts' clocks";

	if (listener->stopped < 0) {
		rt_evidence(finding, "%s, but had stopped listening %s before the request%s.", who,
			    rt_seconds(-listener->stopped).text, caveat);
		rt_set_text(&finding->cause, "%s The server had already stopped listening.",
			    finding->cause ?: "");
		return;
	}
	if (listener->started > 0)
		rt_evidence(finding, "%s, too late: %s after the rejection%s.", who,
			    rt_seconds(listener->started).text, caveat);
	else
		rt_evidence(finding,
			    "%s. The rejection shows that this was too late, though the clocks put "
			    "it %s earlier.",
			    who, rt_seconds(-listener->started).text);
	rt_set_text(&finding->cause, "%s The server began to listen too late.",
		    finding->cause ?: "");
}

static void state_listener(struct rt_failure *failure, const struct listener *listener)
{
	const struct rt_id *id = listener->id;
	struct rt_finding *finding = &failure->finding;
	struct rt_text who =
		rt_format("%s listened on %s, at %s", rt_who(&listener->engine->process).text,
			  rt_endpoint(&id->src).text,
			  rt_site_text(listener->engine, &id->listening.site).text);

	if (listener->fit == FIT_OTHER_TIME) {
		state_time(failure, listener, who.text);
		return;
	}
	rt_evidence(finding, "%s.", who.text);
	if (listener->fit == FIT_OTHER_PORT)
		rt_set_text(&finding->cause, "%s The server listened on another port, %u.",
			    finding->cause ?: "", id->src.port);
	else if (listener->fit == FIT_OTHER_ADDRESS)
		rt_set_text(&finding->cause, "%s The server listened on another address, %s.",
			    finding->cause ?: "", id->src.addr.text);
	else
		rt_set_text(&finding->cause, "%s The server listened in another port space, %s.",
			    finding->cause ?: "", rt_named(rt_port_space_names, id->ps).text);
}

/* One that was there at the time says more than one from an earlier or later run. */
static int64_t distance(const struct listener *listener)
{
	return listener->started > 0   ? listener->started
	       : listener->stopped < 0 ? -listener->stopped
				       : 0;
}

static bool is_better(const struct listener *next, const struct listener *best)
{
	if (!best->id)
		return true;
	/* A server with the right port that stopped earlier is an earlier run, if another is up. */
	if ((next->stopped < 0) != (best->stopped < 0))
		return best->stopped < 0;
	return next->fit != best->fit ? next->fit > best->fit : distance(next) < distance(best);
}

void rt_add_listeners(const struct rt_job *job, struct rt_failure *failure)
{
	const struct rt_engine *silent = NULL;
	struct listener best = { 0 };

	RT_EACH_PROCESS(engine, job) {
		if (!owns_address(&engine->process, &failure->peer.addr))
			continue;
		if (engine != failure->engine)
			silent = engine;
		RT_EACH_OBJECT(const struct rt_id, id, &engine->process, RT_KIND_ID) {
			struct listener next = measure(engine, id, failure);

			if (rt_happened(&id->listening) && is_better(&next, &best))
				best = next;
		}
	}
	if (best.id)
		state_listener(failure, &best);
	else if (silent)
		rt_evidence(&failure->finding, "no rdma_listen was recorded on host %s.",
			    silent->process.start.host.text);
}
