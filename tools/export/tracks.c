/* A track per thread, with its calls, and one per QP, with its states and traffic. */
#include <unistd.h>

#include "tools/export/export.h"
#include "tools/view/flight.h"

#define FIRST_QP_TRACK 10000000 /* above any thread id */
#define DEPTHS 16

/* When the earliest call at each depth began, of those whose outer call has not returned. */
struct thread {
	int64_t earliest[DEPTHS];
};

/* An actor's data. */
struct process {
	GHashTable *threads;
	uint64_t pinned;
};

/* A QP's thing's data. */
struct qp_track {
	const char *state; /* NULL once its last state is written */
	int64_t since;
	struct rt_flight flight;
};

static struct thread *thread_of(struct rt_export *export, const struct rt_actor *actor,
				uint32_t tid)
{
	GHashTable *threads = ((struct process *)actor->data)->threads;
	struct thread *thread = g_hash_table_lookup(threads, GUINT_TO_POINTER(tid));

	if (thread)
		return thread;
	thread = g_new(struct thread, 1);
	for (int i = 0; i < DEPTHS; i++)
		thread->earliest[i] = INT64_MAX;
	g_hash_table_insert(threads, GUINT_TO_POINTER(tid), thread);
	rt_timeline_name_track(export, (struct rt_track){ actor, tid },
			       tid == actor->engine->process.pid ? "main thread" : "thread");
	return thread;
}

static struct rt_track track_of(const struct rt_actor *actor, const struct rt_thing *qp)
{
	return (struct rt_track){ actor, FIRST_QP_TRACK + qp->number };
}

static json_object *arguments_of(struct rt_actor *actor, const struct rt_event *event)
{
	json_object *arguments = rt_json_arguments(actor, event);
	const char *site = rt_event_site(actor, event);

	if (rt_event_is_return(event->type))
		RT_SET_TEXT(arguments, "result", rt_result_text(actor, event).text);
	if (site)
		RT_SET_TEXT(arguments, "site", site);
	return arguments;
}

/* An event is stamped a little after its call ended, and Perfetto drops slices that do not nest. */
static int64_t begin_of(struct thread *thread, const struct rt_event *event, int64_t end)
{
	uint32_t depth = MIN(event->depth, DEPTHS - 2);
	int64_t begin = end - (int64_t)event->duration;

	for (uint32_t inner = depth + 1; inner < DEPTHS; inner++) {
		begin = MIN(begin, thread->earliest[inner] - 1);
		thread->earliest[inner] = INT64_MAX;
	}
	thread->earliest[depth] = MIN(thread->earliest[depth], begin);
	return begin;
}

static void write_call(struct rt_export *export, struct rt_actor *actor,
		       const struct rt_event *event, int64_t end, const char *category)
{
	int64_t begin = begin_of(thread_of(export, actor, event->tid), event, end);

	if (rt_timeline_wants(export, begin, end))
		rt_timeline_write(export,
				  rt_timeline_slice(category, rt_call_name(event->type).text,
						    (struct rt_track){ actor, event->tid }, begin,
						    end),
				  arguments_of(actor, event));
}

static void enter_state(struct rt_export *export, const struct rt_actor *actor, struct rt_thing *qp,
			const char *state, int64_t time)
{
	struct qp_track *track = qp->data;

	if (!g_strcmp0(state, track->state))
		return;
	if (track->state && rt_timeline_wants(export, track->since, time))
		rt_timeline_write(export,
				  rt_timeline_slice("qp_state",
						    rt_without_prefix(track->state, "IBV_QPS_"),
						    track_of(actor, qp), track->since, time),
				  NULL);
	track->state = state;
	track->since = time;
	if (!state || g_str_equal(state, "IBV_QPS_RESET"))
		rt_flight_clear(&track->flight);
}

static void start_track(struct rt_export *export, const struct rt_actor *actor, struct rt_thing *qp)
{
	struct rt_text name = rt_format("%s (0x%x)", rt_thing_name(qp).text, qp->qp_num);
	struct rt_end peer = { 0 };

	if (qp->qp)
		peer = rt_other_end(export->view.job, rt_end_of_qp(actor->engine, qp->qp));
	if (peer.engine)
		rt_extend(&name, " to %s",
			  rt_actor_label(rt_actor_of(&export->view, peer.engine)).text);
	qp->data = g_new0(struct qp_track, 1);
	rt_timeline_name_track(export, track_of(actor, qp), name.text);
}

static void follow_state(struct rt_export *export, const struct rt_actor *actor,
			 struct rt_thing *qp, const struct rt_event *event, int64_t time)
{
	if (event->error)
		return;
	if (rt_event_layout(event->type) == RT_LAYOUT_create_qp) {
		((struct qp_track *)qp->data)->flight.capacity = event->create_qp.max_send_wr;
		enter_state(export, actor, qp, "IBV_QPS_RESET", time);
	} else if (event->type == RT_EV_ibv_modify_qp &&
		   event->modify_qp.attr_mask & IBV_QP_STATE) {
		enter_state(export, actor, qp,
			    rt_constant_name(rt_qp_state_names, event->modify_qp.qp_state), time);
	} else if (event->type == RT_EV_ibv_destroy_qp) {
		enter_state(export, actor, qp, NULL, time);
	}
}

/* Requests overlap, so they are asynchronous slices, which Perfetto stacks under their name. */
static void write_flight(struct rt_export *export, const struct rt_actor *actor,
			 const struct rt_thing *qp, const struct rt_in_flight *request, int64_t end)
{
	struct rt_text name =
		rt_format("%s %s", rt_thing_name(qp).text, rt_operation(request->opcode));
	json_object *arguments;

	if (!rt_timeline_wants(export, request->posted, end))
		return;
	arguments = json_object_new_object();
	RT_SET_TEXT(arguments, "wr_id", rt_format("0x%" PRIx64, request->wr_id).text);
	RT_SET_NUMBER(arguments, "length", request->length);
	export->last_id++;
	for (int ends = 0; ends <= 1; ends++) {
		json_object *entry =
			rt_timeline_entry(ends ? "e" : "b", "request", name.text,
					  track_of(actor, qp), ends ? end : request->posted);
		json_object *id = json_object_new_object();

		RT_SET_TEXT(id, "local", rt_format("0x%" PRIx64, export->last_id).text);
		RT_SET(entry, "id2", id);
		rt_timeline_write(export, entry, ends ? NULL : arguments);
	}
}

static void follow_qp(struct rt_export *export, const struct rt_actor *actor, struct rt_thing *qp,
		      const struct rt_event *event, int64_t time)
{
	const struct rt_in_flight *request;
	struct qp_track *track;

	if (!qp->data)
		start_track(export, actor, qp);
	track = qp->data;
	if (event->type == RT_EV_send_wr) {
		rt_flight_post(&track->flight, &event->send_wr, time);
	} else if (event->type == RT_EV_wc) {
		if ((request = rt_flight_complete(&track->flight, &event->wc)))
			write_flight(export, actor, qp, request, time);
	} else if (event->seq) {
		follow_state(export, actor, qp, event, time);
		if (qp->qp)
			g_hash_table_insert(export->qp_tracks, (void *)qp->qp,
					    GUINT_TO_POINTER(track_of(actor, qp).tid));
	}
}

static void follow_pinned(struct rt_export *export, const struct rt_actor *actor, int64_t time)
{
	struct process *process = actor->data;
	json_object *arguments;

	if (process->pinned == actor->things.pinned || !rt_timeline_wants(export, time, time))
		return;
	process->pinned = actor->things.pinned;
	arguments = json_object_new_object();
	RT_SET_NUMBER(arguments, "bytes", process->pinned);
	rt_timeline_write(
		export,
		rt_timeline_entry("C", "memory", "pinned", (struct rt_track){ actor, 0 }, time),
		arguments);
}

static bool is_worth_a_mark(enum rt_event_type type)
{
	return rt_is_traffic(type) || rt_is_news(type) || type == RT_EV_qp_snapshot;
}

static void write_fact(struct rt_export *export, struct rt_actor *actor, const struct rt_thing *qp,
		       const struct rt_event *event, int64_t time)
{
	struct rt_track track =
		qp ? track_of(actor, qp) : (struct rt_track){ actor, rt_thread_of(event) };

	if (!qp)
		thread_of(export, actor, track.tid);
	rt_timeline_write(export,
			  rt_timeline_instant(rt_is_traffic(event->type) ? "traffic" : "event",
					      rt_event_name(event->type), track, time),
			  arguments_of(actor, event));
}

/* Ends what was still going on when the process's trace ended. */
static void finish_process(struct rt_export *export, struct rt_actor *actor)
{
	int64_t end = rt_view_time(&export->view, actor->engine, actor->engine->process.last_time);
	g_autoptr(GList) things = g_hash_table_get_values(actor->things.by_handle);
	struct process *process = actor->data;

	for (GList *link = g_list_last(actor->open_calls); link; link = link->prev) {
		struct rt_event *entry = link->data;

		entry->duration += actor->engine->process.last_time - entry->time;
		write_call(export, actor, entry, end, "call,unfinished");
	}
	for (GList *link = things; link; link = link->next)
		if (((struct rt_thing *)link->data)->data)
			enter_state(export, actor, link->data, NULL, end);
	g_hash_table_unref(process->threads);
	g_clear_pointer(&actor->data, g_free);
}

static bool on_event(void *data, struct rt_actor *actor, const struct rt_event *event, int64_t time)
{
	struct rt_export *export = data;
	struct rt_thing *qp = rt_qp_in(&actor->things, event);

	if (qp)
		follow_qp(export, actor, qp, event, time);
	if (rt_event_is_return(event->type))
		write_call(export, actor, event, time,
			   rt_shows_failure(event) ? "call,failed" : "call");
	else if (is_worth_a_mark(event->type) && rt_timeline_wants(export, time, time))
		write_fact(export, actor, qp, event, time);
	follow_pinned(export, actor, time);
	return !ferror(export->out);
}

bool rt_export_tracks(struct rt_export *export)
{
	bool whole;

	RT_EACH_ACTOR(actor, &export->view) {
		struct process *process;

		if (!actor->selected)
			continue;
		actor->data = process = g_new0(struct process, 1);
		process->threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
		rt_timeline_name_process(export, actor,
					 rt_format("%s %s", rt_actor_label(actor).text,
						   actor->engine->process.start.command ?: "")
						 .text);
	}
	whole = rt_view_replay(&export->view, &(struct rt_replay){ .on_event = on_event,
								   .data = export,
								   .with_traffic = true,
								   .writes_to_terminal = isatty(
									   fileno(export->out)) });
	RT_EACH_ACTOR(actor, &export->view)
		if (actor->selected)
			finish_process(export, actor);
	return whole;
}
