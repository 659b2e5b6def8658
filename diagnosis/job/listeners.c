/* Finds, among all the traced listeners, the one that a failed request or bind concerns. */
#include "diagnosis/job/steps.h"
#include "tracepoints/address.h"

static enum rt_fit fit_of(const struct rt_id *listener, const struct rt_failure *failure)
{
	const struct rt_id *client = rt_failed_id(failure);

	if (listener->src.port != failure->peer.port)
		return RT_FIT_OTHER_PORT;
	if (client && listener->ps != client->ps)
		return RT_FIT_OTHER_SPACE;
	if (!rt_address_is_wildcard(&listener->src.addr) &&
	    !rt_address_equal(&listener->src.addr, &failure->peer.addr))
		return RT_FIT_OTHER_ADDRESS;
	/* 0.0.0.0 stands for every IPv4 address, and no others. */
	if (rt_address_is_ipv4(&listener->src.addr) && !rt_address_is_ipv4(&failure->peer.addr))
		return RT_FIT_OTHER_ADDRESS;
	return RT_FIT_OTHER_TIME;
}

static struct rt_listener measure(const struct rt_job *job, const struct rt_side *end,
				  const struct rt_failure *failure)
{
	struct rt_listener listener = { rt_as_peer(job, &failure->engine->process, end),
					fit_of(end->id, failure), .stopped = INT64_MAX };
	int64_t shift = listener.peer.shift - failure->event.time;

	listener.started = end->id->listening.time + shift;
	if (rt_happened(&end->id->closed))
		listener.stopped = end->id->closed.time + shift;
	else if (rt_end_is_recorded(&end->engine->process))
		listener.stopped = rt_ended_by(&end->engine->process) + shift;
	return listener;
}

/* How long before or after the failure it listened, or 0 if it listened at the time. */
static int64_t distance(const struct rt_listener *listener)
{
	return listener->started > 0   ? listener->started
	       : listener->stopped < 0 ? -listener->stopped
				       : 0;
}

static bool is_better(const struct rt_listener *next, const struct rt_listener *best)
{
	if (!best->peer.id)
		return true;
	/* A listener that had already stopped is probably from an earlier run. */
	if ((next->stopped < 0) != (best->stopped < 0))
		return best->stopped < 0;
	return next->fit != best->fit ? next->fit > best->fit : distance(next) < distance(best);
}

static uint32_t port_bound_by(const struct rt_event *event)
{
	return event->type == RT_EV_rdma_listen ? event->listen.src.port : event->address.src.port;
}

static bool is_failed_bind(const struct rt_failure *failure, uint32_t port)
{
	return rt_is_open_error(failure) &&
	       (failure->event.type == RT_EV_rdma_bind_addr ||
		failure->event.type == RT_EV_rdma_listen) &&
	       port_bound_by(&failure->event) == port;
}

struct rt_server rt_find_server(const struct rt_job *job, const struct rt_failure *failure)
{
	const struct rt_process *client = &failure->engine->process;
	const struct rt_name *address = &failure->peer.addr;
	RT_SCOPED RT_LIST(const struct rt_engine *) seen = { 0 };
	struct rt_server server = { 0 };

	RT_EACH_MATCH(owner, &job->joined->addresses, rt_address_hash(address)) {
		struct rt_engine *engine = owner->engine;

		/* A process can be listed twice, and every host has the loopback addresses. */
		if (RT_FIND(seen, each, *each == engine) ||
		    (rt_address_is_loopback(address) && !rt_same_kernel(&engine->process, client)))
			continue;
		RT_KEEP(seen, engine);
		RT_EACH_OBJECT(const struct rt_id, id, &engine->process, RT_KIND_ID) {
			struct rt_listener next;

			if (!rt_happened(&id->listening))
				continue;
			next = measure(job, &(struct rt_side){ engine, NULL, id }, failure);
			if (is_better(&next, &server.best))
				server.best = next;
		}
		if (engine == failure->engine)
			continue;
		server.other = server.other ?: engine;
		if (!server.failed && !rt_other_jobs(&engine->process, client))
			server.failed = RT_FIND_FAILURE(bind, engine,
							is_failed_bind(bind, failure->peer.port));
	}
	return server;
}

struct rt_listener rt_port_holder(const struct rt_job *job, const struct rt_failure *failure)
{
	uint32_t port = port_bound_by(&failure->event);

	RT_EACH_PROCESS(engine, job) {
		if (engine == failure->engine ||
		    !rt_same_kernel(&engine->process, &failure->engine->process))
			continue;
		RT_EACH_OBJECT(const struct rt_id, id, &engine->process, RT_KIND_ID) {
			struct rt_listener holder;

			if (!rt_happened(&id->listening) || id->src.port != port)
				continue;
			holder = measure(job, &(struct rt_side){ engine, NULL, id }, failure);
			if (!distance(&holder))
				return holder;
		}
	}
	return (struct rt_listener){ 0 };
}
