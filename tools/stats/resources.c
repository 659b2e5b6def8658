/* How long connections took to set up, how much memory was pinned, and what was left behind. */
#include "tools/stats/stats.h"

const struct rt_phase_name rt_phase_names[RT_PHASE_COUNT] = {
	[RT_PHASE_ADDRESS] = { "resolve_addr", "rdma_resolve_addr to ADDR_RESOLVED" },
	[RT_PHASE_ROUTE] = { "resolve_route", "rdma_resolve_route to ROUTE_RESOLVED" },
	[RT_PHASE_CONNECT] = { "connect", "rdma_connect to ESTABLISHED" },
	[RT_PHASE_PREPARE] = { "prepare", "CONNECT_REQUEST to rdma_accept" },
	[RT_PHASE_ACCEPT] = { "accept", "rdma_accept to ESTABLISHED" },
	[RT_PHASE_RTR] = { "qp_to_rtr", "creating or resetting a QP to RTR" },
	[RT_PHASE_RTS] = { "qp_to_rts", "RTR to RTS" },
};

struct rt_thing_figures *rt_figures_of(struct rt_thing *thing)
{
	thing->data = thing->data ?: g_new0(struct rt_thing_figures, 1);
	return thing->data;
}

static void begin(struct rt_thing *thing, enum rt_phase phase, int64_t time)
{
	if (thing) {
		rt_figures_of(thing)->phase = phase;
		rt_figures_of(thing)->phase_began = time;
	}
}

static void end(struct rt_stats *stats, struct rt_thing *thing, enum rt_phase phase, int64_t time)
{
	struct rt_thing_figures *figures = thing ? thing->data : NULL;

	if (figures && figures->phase_began && figures->phase == phase) {
		rt_histogram_add(&stats->phases[phase], time - figures->phase_began);
		figures->phase_began = 0;
	}
}

static void time_cm_event(struct rt_stats *stats, struct rt_thing *id, const struct rt_event *event)
{
	switch (event->cm_event.event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		end(stats, id, RT_PHASE_ADDRESS, event->time);
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		end(stats, id, RT_PHASE_ROUTE, event->time);
		break;
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		begin(id, RT_PHASE_PREPARE, event->time);
		break;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
	case RDMA_CM_EVENT_ESTABLISHED:
		end(stats, id, RT_PHASE_CONNECT, event->time);
		end(stats, id, RT_PHASE_ACCEPT, event->time);
		break;
	default:
		break;
	}
}

/* rdma_create_ep resolves the address by a call that cannot be seen. */
static void begin_with_endpoint(const struct rt_actor *actor, struct rt_thing *id, uint32_t tid)
{
	for (const GList *link = actor->open_calls; link; link = link->next) {
		const struct rt_event *entry = link->data;

		if (entry->type == RT_EV_rdma_create_ep_entry && entry->tid == tid && id &&
		    !id->data)
			begin(id, RT_PHASE_ADDRESS, entry->time);
	}
}

static void time_qp_move(struct rt_stats *stats, struct rt_thing *qp, const struct rt_event *event)
{
	if (!(event->modify_qp.attr_mask & IBV_QP_STATE))
		return;
	if (event->modify_qp.qp_state == IBV_QPS_RESET) {
		begin(qp, RT_PHASE_RTR, event->time);
	} else if (event->modify_qp.qp_state == IBV_QPS_RTR) {
		end(stats, qp, RT_PHASE_RTR, event->time);
		begin(qp, RT_PHASE_RTS, event->time);
	} else if (event->modify_qp.qp_state == IBV_QPS_RTS) {
		end(stats, qp, RT_PHASE_RTS, event->time);
	}
}

void rt_time_phases(struct rt_stats *stats, struct rt_actor *actor, const struct rt_event *event)
{
	struct rt_thing *subject = rt_thing_at(&actor->things, event->subject);

	if (event->error)
		return;
	switch (event->type) {
	case RT_EV_rdma_resolve_addr_entry:
		begin(subject, RT_PHASE_ADDRESS, event->time);
		break;
	case RT_EV_rdma_resolve_route_entry:
		begin(subject, RT_PHASE_ROUTE, event->time);
		break;
	case RT_EV_rdma_connect_entry:
		begin(subject, RT_PHASE_CONNECT, event->time);
		break;
	case RT_EV_rdma_accept_entry:
		end(stats, subject, RT_PHASE_PREPARE, event->time);
		begin(subject, RT_PHASE_ACCEPT, event->time);
		break;
	case RT_EV_rdma_get_cm_event:
		begin_with_endpoint(actor, subject, event->tid);
		time_cm_event(stats, subject, event);
		break;
	case RT_EV_ibv_modify_qp:
		time_qp_move(stats, subject, event);
		break;
	default:
		if (rt_event_layout(event->type) == RT_LAYOUT_create_qp)
			begin(rt_thing_at(&actor->things, event->create_qp.qp), RT_PHASE_RTR,
			      event->time - (int64_t)event->duration);
		break;
	}
}

void rt_watch_pinned(struct rt_stats *stats, const struct rt_actor *actor, int64_t time)
{
	struct rt_pinned *pinned = &stats->pinned[actor->index];

	if (actor->things.pinned > pinned->peak)
		*pinned = (struct rt_pinned){ actor, actor->things.pinned,
					      actor->things.pinned_regions, .time = time };
	pinned->at_end = actor->things.pinned;
}

/* librdmacm keeps devices and PDs for good. What it makes for an id, it destroys with the id. */
static bool is_programs_own(const struct rt_thing *thing)
{
	return rt_happened(&thing->made) && thing->made.call != RT_EV_qp_adopted &&
	       thing->made.call != RT_EV_cq_adopted &&
	       (!thing->depth || g_str_equal(thing->kind, "qp") || g_str_equal(thing->kind, "srq"));
}

static void add_leak(struct rt_stats *stats, GHashTable *groups, struct rt_actor *actor,
		     const struct rt_thing *thing)
{
	const struct rt_process *process = &actor->engine->process;
	const char *site = rt_actor_site(actor, &thing->made.site);
	bool certain = process->exited && rt_sequence_unbroken(process);
	char *key = g_strdup_printf("%d %d %s", thing->made.call, certain, site);
	struct rt_leak *leak = g_hash_table_lookup(groups, key);

	if (!leak) {
		leak = g_new(struct rt_leak, 1);
		*leak = (struct rt_leak){ thing->kind, site, thing->made.call, certain,
					  .first = actor };
		g_ptr_array_add(stats->leaks, leak);
	}
	g_hash_table_insert(groups, key, leak);
	leak->count++;
	leak->bytes += thing->pinned;
	leak->processes += leak->last != actor;
	leak->last = actor;
}

void rt_find_leaks(struct rt_stats *stats)
{
	g_autoptr(GHashTable) groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	GHashTableIter things;
	void *value;

	RT_EACH_ACTOR(actor, &stats->view) {
		if (!actor->selected)
			continue;
		g_hash_table_iter_init(&things, actor->things.by_handle);
		while (g_hash_table_iter_next(&things, NULL, &value)) {
			const struct rt_thing *thing = value;

			if (!thing->gone_seq && is_programs_own(thing))
				add_leak(stats, groups, actor, thing);
		}
	}
}
