/* How long connections took to set up, how much memory was pinned, and what was left behind. */
#include "tools/commands/stats/stats.h"
#include "diagnosis/engine/stack.h"

const struct rt_phase_name rt_phase_names[RT_PHASE_COUNT] = {
	[RT_PHASE_ADDRESS] = { "resolve_addr", "rdma_resolve_addr to ADDR_RESOLVED" },
	[RT_PHASE_ROUTE] = { "resolve_route", "rdma_resolve_route to ROUTE_RESOLVED" },
	[RT_PHASE_CONNECT] = { "connect", "rdma_connect to ESTABLISHED" },
	[RT_PHASE_PREPARE] = { "prepare", "CONNECT_REQUEST to rdma_accept" },
	[RT_PHASE_ACCEPT] = { "accept", "rdma_accept to ESTABLISHED" },
	[RT_PHASE_RTR] = { "qp_to_rtr", "creating or resetting a QP to RTR" },
	[RT_PHASE_RTS] = { "qp_to_rts", "RTR to RTS" },
};

struct rt_object_figures *rt_figures_of(struct rt_label *label)
{
	label->data = label->data ?: g_new0(struct rt_object_figures, 1);
	return label->data;
}

static void begin(struct rt_label *label, enum rt_phase phase, int64_t time)
{
	if (label) {
		rt_figures_of(label)->phase = phase;
		rt_figures_of(label)->phase_began = time;
	}
}

static void end(struct rt_stats *stats, struct rt_label *label, enum rt_phase phase, int64_t time)
{
	struct rt_object_figures *figures = label ? label->data : NULL;

	if (figures && figures->phase_began && figures->phase == phase) {
		rt_histogram_add(&stats->phases[phase], time - figures->phase_began);
		figures->phase_began = 0;
	}
}

static void time_cm_event(struct rt_stats *stats, struct rt_label *id, const struct rt_event *event)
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
static void begin_with_endpoint(const struct rt_traced_process *process, struct rt_label *id,
				uint32_t tid)
{
	for (const GList *link = process->open_calls; link; link = link->next) {
		const struct rt_event *entry = link->data;

		if (entry->type == RT_EV_rdma_create_ep_entry && entry->tid == tid && id &&
		    !id->data)
			begin(id, RT_PHASE_ADDRESS, entry->time);
	}
}

static void time_qp_move(struct rt_stats *stats, struct rt_label *qp, const struct rt_event *event)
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

void rt_time_phases(struct rt_stats *stats, struct rt_traced_process *process,
		    const struct rt_event *event)
{
	struct rt_label *subject = rt_label_at(&process->labels, event->subject);

	if (event->error)
		return;
	switch (rt_verb_of(event->type)) {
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
		begin_with_endpoint(process, subject, event->tid);
		time_cm_event(stats, subject, event);
		break;
	case RT_EV_ibv_modify_qp:
		time_qp_move(stats, subject, event);
		break;
	default:
		if (rt_event_layout(event->type) == RT_LAYOUT_create_qp)
			begin(rt_label_at(&process->labels, event->create_qp.qp), RT_PHASE_RTR,
			      event->time - (int64_t)event->duration);
		break;
	}
}

void rt_watch_pinned(struct rt_stats *stats, const struct rt_traced_process *process, int64_t time)
{
	struct rt_pinned *pinned = &stats->pinned[process->index];

	if (process->labels.pinned > pinned->peak)
		*pinned = (struct rt_pinned){ process, process->labels.pinned,
					      process->labels.pinned_regions, .time = time };
	pinned->at_end = process->labels.pinned;
}

/* Of what librdmacm makes for itself, the program must destroy only QPs and SRQs. */
static bool is_leak(const struct rt_label *label)
{
	return !label->destroyed_seq && rt_happened(&label->made) &&
	       label->made.call != RT_EV_qp_adopted && label->made.call != RT_EV_cq_adopted &&
	       (!label->made_by_library || g_str_equal(label->kind, "qp") ||
		g_str_equal(label->kind, "srq"));
}

/* The frames as text, so that the stacks of different processes compare equal. */
static const char *callers_of(struct rt_traced_process *process, const struct rt_site *site)
{
	rt_call_frames frames = rt_frames_of(process->engine, site);
	g_autoptr(GString) text = g_string_new("");

	for (size_t i = 1; i < frames.count; i++)
		g_string_append_printf(text, "%s%s", i > 1 ? " < " : "",
				       rt_frame_text(&frames.item[i]).text);
	free(frames.item);
	return g_intern_string(text->str);
}

static void add_leak(struct rt_stats *stats, struct rt_traced_process *process,
		     const struct rt_label *label)
{
	const char *site = rt_cached_site(process, &label->made.site);
	bool certain = process->model->exited && rt_sequence_unbroken(process->model);
	const char *callers = callers_of(process, &label->made.site);
	char *key = g_strdup_printf("%d %d %s %p", label->made.call, certain, site,
				    (const void *)callers);
	struct rt_leak *leak = g_hash_table_lookup(stats->leaks_by_place, key);

	if (!leak) {
		leak = g_new(struct rt_leak, 1);
		*leak = (struct rt_leak){ label->kind,
					  site,
					  label->made.call,
					  certain,
					  .first = process,
					  .callers = callers,
					  .engine = process->engine,
					  .made = label->made.site };
		g_ptr_array_add(stats->leaks, leak);
	}
	g_hash_table_insert(stats->leaks_by_place, key, leak);
	leak->count++;
	if (process->index < leak->first->index)
		leak->first = process;
	leak->bytes += rt_pinned_by(rt_find(process->labels.now, RT_KIND_MR, label->handle));
	leak->processes += leak->last != process;
	leak->last = process;
}

void rt_find_leaks(void *stats, struct rt_traced_process *process)
{
	GHashTableIter labels;
	void *label;

	g_hash_table_iter_init(&labels, process->labels.by_handle);
	while (g_hash_table_iter_next(&labels, NULL, &label))
		if (is_leak(label))
			add_leak(stats, process, label);
}
