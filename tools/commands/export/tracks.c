/* A track per thread, with its calls, and one per QP, with its states and traffic. */
#include <unistd.h>

#include "tools/commands/export/export.h"
#include "tools/reader/send_queue.h"

#define FIRST_QP_TRACK 10000000 /* above any thread id */
#define DEPTHS 16

/* When the earliest call at each depth began, of those whose outer call has not returned. */
struct thread {
	int64_t earliest[DEPTHS];
};

/* Kept in the traced process's `data`. */
struct process_tracks {
	struct rt_ev_throughput totals;
	GHashTable *threads;
	uint64_t pinned;
};

/* Kept in the `data` of a QP's label. */
struct qp_track {
	const char *state; /* NULL once its last state is written */
	int64_t since;
	struct rt_send_queue send_queue;
};

static struct thread *thread_named(struct rt_export *export,
				   const struct rt_traced_process *process, uint32_t tid,
				   const char *name)
{
	GHashTable *threads = ((struct process_tracks *)process->data)->threads;
	struct thread *thread = g_hash_table_lookup(threads, GUINT_TO_POINTER(tid));

	if (thread)
		return thread;
	thread = g_new(struct thread, 1);
	for (int i = 0; i < DEPTHS; i++)
		thread->earliest[i] = INT64_MAX;
	g_hash_table_insert(threads, GUINT_TO_POINTER(tid), thread);
	rt_timeline_name_track(export, (struct rt_track){ process, tid },
			       tid == process->model->pid ? "main thread" : name);
	return thread;
}

static struct thread *thread_of(struct rt_export *export, const struct rt_traced_process *process,
				uint32_t tid)
{
	return thread_named(export, process, tid, "thread");
}

static struct rt_track track_of(const struct rt_traced_process *process, const struct rt_label *qp)
{
	return (struct rt_track){ process, FIRST_QP_TRACK + qp->number };
}

static json_object *arguments_of(struct rt_traced_process *process, const struct rt_event *event)
{
	json_object *arguments = rt_json_arguments(process, event);
	const char *site = rt_event_site(process, event);

	if (rt_event_is_return(event->type))
		RT_SET_TEXT(arguments, "result", rt_result_text(process, event).text);
	if (site)
		RT_SET_TEXT(arguments, "site", site);
	return arguments;
}

/*
 * An event is stamped a little after its call ended, so a call can seem to begin after one that it
 * made. Perfetto drops slices that do not nest, so such a call is begun earlier.
 */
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

static void write_call(struct rt_export *export, struct rt_traced_process *process,
		       const struct rt_event *event, int64_t end, const char *category)
{
	int64_t begin = begin_of(thread_of(export, process, event->tid), event, end);

	if (rt_timeline_wants(export, begin, end))
		rt_timeline_write(export,
				  rt_timeline_slice(category, rt_call_name(event->type).text,
						    (struct rt_track){ process, event->tid }, begin,
						    end),
				  arguments_of(process, event));
}

static void enter_state(struct rt_export *export, const struct rt_traced_process *process,
			struct rt_label *qp, const char *state, int64_t time)
{
	struct qp_track *track = qp->data;

	if (!g_strcmp0(state, track->state))
		return;
	if (track->state && rt_timeline_wants(export, track->since, time))
		rt_timeline_write(export,
				  rt_timeline_slice("qp_state",
						    rt_without_prefix(track->state, "IBV_QPS_"),
						    track_of(process, qp), track->since, time),
				  NULL);
	track->state = state;
	track->since = time;
	if (!state || g_str_equal(state, "IBV_QPS_RESET"))
		rt_send_queue_clear(&track->send_queue);
}

static void start_track(struct rt_export *export, const struct rt_traced_process *process,
			struct rt_label *qp)
{
	const struct rt_qp *now = rt_find(process->labels.now, RT_KIND_QP, qp->handle);
	struct rt_text name =
		rt_format("%s (0x%x)", rt_label_text(qp).text, now ? now->made.qp_num : 0);
	struct rt_end peer = { 0 };

	if (qp->qp)
		peer = rt_other_end(export->reader.job, rt_end_of_qp(process->engine, qp->qp));
	if (peer.engine)
		rt_extend(&name, " to %s",
			  rt_process_name(rt_traced_process_of(&export->reader, peer.engine)).text);
	qp->data = g_new0(struct qp_track, 1);
	rt_timeline_name_track(export, track_of(process, qp), name.text);
}

static void follow_state(struct rt_export *export, const struct rt_traced_process *process,
			 struct rt_label *qp, const struct rt_event *event, int64_t time)
{
	if (event->error)
		return;
	if (rt_event_layout(event->type) == RT_LAYOUT_create_qp) {
		((struct qp_track *)qp->data)->send_queue.capacity = event->create_qp.max_send_wr;
		enter_state(export, process, qp, "IBV_QPS_RESET", time);
	} else if (rt_verb_of(event->type) == RT_EV_ibv_modify_qp &&
		   event->modify_qp.attr_mask & IBV_QP_STATE) {
		enter_state(export, process, qp,
			    rt_constant_name(rt_qp_state_names, event->modify_qp.qp_state), time);
	} else if (rt_verb_of(event->type) == RT_EV_ibv_destroy_qp) {
		enter_state(export, process, qp, NULL, time);
	}
}

/* Requests overlap, so they are asynchronous slices, which Perfetto stacks under their name. */
static void write_request(struct rt_export *export, const struct rt_traced_process *process,
			  const struct rt_label *qp, const struct rt_in_flight *request,
			  int64_t end)
{
	struct rt_text name =
		rt_format("%s %s", rt_label_text(qp).text, rt_operation(request->opcode));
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
					  track_of(process, qp), ends ? end : request->posted);
		json_object *id = json_object_new_object();

		RT_SET_TEXT(id, "local", rt_format("0x%" PRIx64, export->last_id).text);
		RT_SET(entry, "id2", id);
		rt_timeline_write(export, entry, ends ? NULL : arguments);
	}
}

static void follow_qp(struct rt_export *export, const struct rt_traced_process *process,
		      struct rt_label *qp, const struct rt_event *event, int64_t time)
{
	const struct rt_in_flight *request;
	struct qp_track *track;

	if (!qp->data)
		start_track(export, process, qp);
	track = qp->data;
	if (event->type == RT_EV_send_wr) {
		rt_send_queue_post(&track->send_queue, &event->send_wr, time);
	} else if (event->type == RT_EV_wc) {
		if ((request = rt_send_queue_complete(&track->send_queue, &event->wc)))
			write_request(export, process, qp, request, time);
	} else if (event->seq) {
		follow_state(export, process, qp, event, time);
		if (qp->qp)
			g_hash_table_insert(export->qp_tracks, (void *)qp->qp,
					    GUINT_TO_POINTER(track_of(process, qp).tid));
	}
}

static void follow_pinned(struct rt_export *export, const struct rt_traced_process *process,
			  int64_t time)
{
	struct process_tracks *tracks = process->data;
	json_object *arguments;

	if (tracks->pinned == process->labels.pinned || !rt_timeline_wants(export, time, time))
		return;
	tracks->pinned = process->labels.pinned;
	arguments = json_object_new_object();
	RT_SET_NUMBER(arguments, "bytes", tracks->pinned);
	rt_timeline_write(
		export,
		rt_timeline_entry("C", "memory", "pinned", (struct rt_track){ process, 0 }, time),
		arguments);
}

static bool is_worth_a_mark(enum rt_event_type type)
{
	return rt_is_traffic(type) || rt_is_incident(type) || type == RT_EV_qp_snapshot;
}

static void write_fact(struct rt_export *export, struct rt_traced_process *process,
		       const struct rt_label *qp, const struct rt_event *event, int64_t time)
{
	struct rt_track track =
		qp ? track_of(process, qp) : (struct rt_track){ process, rt_thread_of(event) };

	if (!qp)
		thread_of(export, process, track.tid);
	rt_timeline_write(export,
			  rt_timeline_instant(rt_is_traffic(event->type) ? "traffic" : "event",
					      rt_event_name(event->type), track, time),
			  arguments_of(process, event));
}

/* Ends what was still going on when the process's trace ended. */
static void finish_process(struct rt_export *export, struct rt_traced_process *process)
{
	int64_t end = rt_job_time(&export->reader, process->engine, process->model->last_time);
	g_autoptr(GList) labels = g_hash_table_get_values(process->labels.by_handle);
	struct process_tracks *tracks = process->data;

	for (GList *link = g_list_last(process->open_calls); link; link = link->prev) {
		struct rt_event *entry = link->data;

		entry->duration += process->model->last_time - entry->time;
		write_call(export, process, entry, end, "call,unfinished");
	}
	for (GList *link = labels; link; link = link->next)
		if (((struct rt_label *)link->data)->data)
			enter_state(export, process, link->data, NULL, end);
	g_hash_table_unref(tracks->threads);
	g_clear_pointer(&process->data, g_free);
}

static bool on_event(void *data, struct rt_traced_process *process, const struct rt_event *event,
		     int64_t time)
{
	struct rt_export *export = data;
	struct rt_label *qp = rt_qp_in(&process->labels, event);
	struct process_tracks *tracks = process->data;

	if (event->type == RT_EV_thread)
		thread_named(export, process, event->tid, event->thread.name.text);
	else if (event->type == RT_EV_throughput)
		rt_export_totals(export, process, &tracks->totals, &event->throughput, time);
	else if (event->type == RT_EV_counter)
		rt_export_counter(export, process, &event->counter, time);
	if (qp)
		follow_qp(export, process, qp, event, time);
	if (rt_event_is_return(event->type))
		write_call(export, process, event, time,
			   rt_shows_failure(event) ? "call,failed" : "call");
	else if (is_worth_a_mark(event->type) && rt_timeline_wants(export, time, time))
		write_fact(export, process, qp, event, time);
	follow_pinned(export, process, time);
	return !ferror(export->out);
}

bool rt_export_tracks(struct rt_export *export)
{
	bool whole;

	RT_EACH_ITEM(process, export->reader.processes) {
		struct process_tracks *tracks;

		if (!process->selected)
			continue;
		process->data = tracks = g_new0(struct process_tracks, 1);
		tracks->threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
		rt_timeline_name_process(export, process,
					 rt_format("%s %s", rt_process_name(process).text,
						   process->model->start.command ?: "")
						 .text);
	}
	whole = rt_reader_replay(
		&export->reader,
		&(struct rt_replay){ .on_event = on_event,
				     .data = export,
				     .with_traffic = true,
				     .writes_to_terminal = isatty(fileno(export->out)) });
	RT_EACH_ITEM(process, export->reader.processes)
		if (process->selected)
			finish_process(export, process);
	return whole;
}
