/* The sequence diagram of a finding: both ends of its connection, up to the failure. */
#include "tools/render/html/page.h"

#define MOST_DIAGRAMS 100
#define FIRST_STEPS 14 /* per end: enough for any set-up */
#define LAST_STEPS 8
#define STEPS_ALONE 6 /* before a failure that concerns no connection */

struct step {
	int side;
	int64_t time;
	uint64_t seq;
	char *title, *details;
	const char *site;
	bool failed;
	bool listed;	   /* a request, which can be listed long after it was posted */
	const char *arrow; /* what arrived here, or NULL */
	bool leaves;	   /* the arrow is a request's, and starts here instead */
	guint left_out;	   /* steps just before this one */
};

struct side {
	struct rt_end end;
	GPtrArray *steps;
	struct rt_hop hops[RT_MOST_HOPS]; /* that arrive here */
	size_t hop_count;
	const struct rt_failure *failure; /* its own first sign of the trouble, or NULL */
	uint64_t last_seq;
	int64_t until;
};

struct sequence {
	const struct rt_failure *failure;
	struct side sides[2]; /* the first is where the finding is */
};

static void free_step(void *data)
{
	struct step *step = data;

	g_free(step->title);
	g_free(step->details);
	g_free(step);
}

static void free_sequence(void *data)
{
	struct sequence *sequence = data;

	for (int i = 0; i < 2; i++)
		g_ptr_array_unref(sequence->sides[i].steps);
	g_free(sequence);
}

static const struct rt_failure *consequence_at(struct rt_end end, const struct rt_failure *root)
{
	RT_EACH_FAILURE(failure, end.engine)
		if (failure != root && rt_root_of(failure) == root &&
		    ((end.qp && rt_failed_qp(failure) == end.qp) ||
		     (end.id && rt_failed_id(failure) == end.id)))
			return failure;
	return NULL;
}

static struct sequence *plan(struct rt_page *page, const struct rt_failure *failure)
{
	struct sequence *sequence = g_new0(struct sequence, 1);
	struct side *ours = &sequence->sides[0], *theirs = &sequence->sides[1];
	int64_t time = rt_job_time(page->reader, failure->engine, failure->event.time);

	sequence->failure = ours->failure = failure;
	ours->end = rt_end_of_failure(failure);
	theirs->end = rt_other_end(page->reader->job, ours->end);
	if (theirs->end.engine == ours->end.engine && theirs->end.qp == ours->end.qp &&
	    theirs->end.id == ours->end.id)
		theirs->end.engine = NULL; /* it is connected to itself */
	if (theirs->end.engine)
		theirs->failure = consequence_at(theirs->end, failure);
	for (int i = 0; i < 2; i++) {
		struct side *side = &sequence->sides[i];

		side->steps = g_ptr_array_new_with_free_func(free_step);
		side->until = time;
		if (!side->end.engine)
			continue;
		rt_traced_process_of(page->reader, side->end.engine)->selected = true;
		if (theirs->end.engine)
			side->hop_count =
				rt_list_hops(sequence->sides[!i].end, side->end, side->hops);
		side->last_seq = side->failure ? side->failure->event.seq : 0;
	}
	return sequence;
}

static struct step *make_step(struct rt_traced_process *process, const struct rt_event *event,
			      int64_t time, bool in_full)
{
	struct step *step = g_new0(struct step, 1);
	GString *details = g_string_new("");

	*step = (struct step){ .time = time,
			       .seq = event->seq,
			       .title = g_strdup(rt_event_title(event).text) };
	if (in_full)
		rt_append_arguments(details, process, event, NULL);
	else
		rt_append_key_arguments(details, process, event);
	if (event->error)
		g_string_append_printf(details, " = %s", rt_result_text(process, event).text);
	step->details = g_string_free(details, FALSE);
	step->site = rt_event_site(process, event);
	return step;
}

/* True if this event is the program's own call, and the stamp is that call or one inside it. */
static bool includes(const struct rt_event *event, const struct rt_stamp *stamp)
{
	return !event->depth && event->begin_seq < stamp->seq && stamp->seq <= event->seq &&
	       rt_event_layout(event->type) == rt_event_layout(stamp->call);
}

static bool concerns(const struct sequence *sequence, const struct side *side,
		     const struct rt_traced_process *process, const struct rt_event *event)
{
	const struct rt_mr *region = sequence->failure->region;
	const struct rt_label *qp = rt_qp_in(&process->labels, event);
	const struct rt_label *id = rt_id_in(&process->labels, event);

	if (region && sequence->failure->region_engine == process->engine &&
	    (side == &sequence->sides[1] || process->engine != sequence->sides[1].end.engine) &&
	    (includes(event, &region->object.created) ||
	     includes(event, &region->object.destroyed)))
		return true;
	if (!side->end.qp && !side->end.id)
		return !event->depth && rt_event_is_return(event->type);
	if (event->type == RT_EV_process_exit)
		return true;
	return (qp && qp->qp && qp->qp == side->end.qp) || (id && id->id && id->id == side->end.id);
}

/* rdma_connect and the like are shown where they began, since the peer acts before they return. */
static bool is_step(const struct rt_event *event)
{
	switch (event->type) {
	case RT_EV_rdma_resolve_addr_entry:
	case RT_EV_rdma_resolve_route_entry:
	case RT_EV_rdma_connect_entry:
	case RT_EV_rdma_accept_entry:
	case RT_EV_rdma_disconnect_entry:
	case RT_EV_request:
	case RT_EV_completion_error:
	case RT_EV_process_exit:
	case RT_EV_rdma_get_cm_event:
		return true;
	case RT_EV_rdma_resolve_addr:
	case RT_EV_rdma_resolve_route:
	case RT_EV_rdma_connect:
	case RT_EV_rdma_accept:
	case RT_EV_rdma_disconnect:
	case RT_EV_rdma_create_qp:
	case RT_EV_rdma_create_qp_ex:
		return event->error;
	case RT_EV_rdma_create_id:
	case RT_EV_rdma_ack_cm_event:
	case RT_EV_ibv_ack_async_event:
	case RT_EV_ibv_query_qp:
		return false;
	default:
		return rt_event_is_return(event->type) &&
		       (!event->depth || rt_event_layout(event->type) == RT_LAYOUT_create_qp);
	}
}

/* Snapshots list a request again and again. */
static bool repeats(const struct side *side, const struct step *step, const struct rt_event *event)
{
	for (guint i = 0; event->type == RT_EV_request && i < side->steps->len; i++) {
		const struct step *earlier = side->steps->pdata[i];

		if (g_str_equal(earlier->title, step->title) &&
		    g_str_equal(earlier->details, step->details))
			return true;
	}
	return false;
}

/* A call that fails at once needs only one step. */
static void drop_own_entry(struct side *side, const struct rt_event *event)
{
	const struct step *last =
		side->steps->len ? side->steps->pdata[side->steps->len - 1] : NULL;

	if (last && event->error && last->seq > event->begin_seq && !last->left_out &&
	    g_str_equal(last->title, rt_event_name(event->type)))
		g_ptr_array_remove_index(side->steps, side->steps->len - 1);
}

static void add_step(struct side *side, struct step *step)
{
	bool alone = !side->end.qp && !side->end.id;
	guint first = alone ? 0 : FIRST_STEPS;
	const struct step *dropped;

	g_ptr_array_add(side->steps, step);
	if (side->steps->len <= first + (alone ? STEPS_ALONE : LAST_STEPS))
		return;
	dropped = side->steps->pdata[first];
	((struct step *)side->steps->pdata[first + 1])->left_out = dropped->left_out + 1;
	g_ptr_array_remove_index(side->steps, first);
}

/* The trace also lists innocent requests, such as the first with each opcode. */
static bool is_blamed_request(const struct rt_failure *failure, const struct rt_event *event)
{
	const struct rt_ev_request *wr =
		failure->requests.count == 1 ? &failure->requests.item[0].wr : NULL;

	return wr && event->type == RT_EV_request && wr->index == event->request.index &&
	       wr->queue == event->request.queue;
}

static void offer(struct sequence *sequence, int index, struct rt_traced_process *process,
		  const struct rt_event *event, int64_t time)
{
	struct side *side = &sequence->sides[index];
	bool is_failure = side->last_seq && event->seq == side->last_seq;
	const char *arrow = NULL;
	struct step *step;

	if (side->end.engine != process->engine ||
	    (side->last_seq ? event->seq > side->last_seq : time > side->until))
		return;
	for (size_t i = 0; i < side->hop_count; i++)
		if (side->hops[i].received->seq == event->seq)
			arrow = side->hops[i].what;
	if (!is_failure && !arrow && !(is_step(event) && concerns(sequence, side, process, event)))
		return;
	step = make_step(process, event, time, is_failure && rt_event_is_return(event->type));
	step->side = index;
	step->failed = is_failure;
	step->listed = event->type == RT_EV_request;
	step->arrow = arrow;
	if (!index && event->type == RT_EV_request && event->request.queue == RT_QUEUE_SEND &&
	    is_blamed_request(sequence->failure, event)) {
		step->arrow = rt_operation(event->request.opcode);
		step->leaves = true;
	}
	drop_own_entry(side, event);
	if (repeats(side, step, event))
		free_step(step);
	else
		add_step(side, step);
}

static bool on_event(void *data, struct rt_traced_process *process, const struct rt_event *event,
		     int64_t time)
{
	const struct rt_page *page = data;

	for (guint i = 0; i < page->sequences->len; i++)
		for (int side = 0; side < 2; side++)
			offer(page->sequences->pdata[i], side, process, event, time);
	return true;
}

bool rt_gather_sequences(struct rt_page *page)
{
	page->sequences = g_ptr_array_new_with_free_func(free_sequence);
	RT_EACH_ITEM(process, page->reader->processes)
		process->selected = false;
	for (guint i = 0; i < MIN(page->findings->len, MOST_DIAGRAMS); i++)
		g_ptr_array_add(page->sequences, plan(page, page->findings->pdata[i]));
	return !page->sequences->len ||
	       rt_reader_replay(page->reader,
				&(struct rt_replay){ .on_event = on_event, .data = page });
}

static void write_cell(struct rt_page *page, const struct step *step, int side)
{
	if (step->side != side) {
		rt_html(page, "<td></td>");
		return;
	}
	rt_html(page, "<td class='step%s'><b>%s</b> <span class='site'>%s</span><div>%s</div></td>",
		step->failed ? " failed" : "", step->title, step->site ?: "", step->details);
}

static void write_step(struct rt_page *page, const struct step *step, bool two_sided)
{
	if (step->left_out)
		rt_html(page,
			"<tr class='left-out'><td></td><td>%s</td><td "
			"class='lines'></td><td>%s</td></tr>",
			step->side ? "" : rt_counted(step->left_out, "more step").text,
			step->side ? rt_counted(step->left_out, "more step").text : "");
	rt_html(page, "<tr><td class='time'>%s%s</td>", step->listed ? "by " : "",
		rt_time_text(step->time).text);
	write_cell(page, step, 0);
	rt_html(page, "<td class='lines'>");
	if (step->arrow && two_sided)
		rt_html(page, "<div class='arrow %s%s'>%s</div>",
			step->leaves == !step->side ? "right" : "left",
			step->leaves ? " guilty" : "", step->arrow);
	rt_html(page, "</td>");
	write_cell(page, step, 1);
	fputs("</tr>\n", page->out);
}

static struct rt_text end_title(struct rt_end end)
{
	struct rt_text title = rt_who(&end.engine->process);

	if (end.qp)
		rt_extend(&title, ", QP 0x%x", end.qp->made.qp_num);
	return title;
}

static struct rt_text far_title(const struct sequence *sequence)
{
	struct rt_end ours = sequence->sides[0].end, theirs = sequence->sides[1].end;

	if (theirs.engine)
		return end_title(theirs);
	if (theirs.qp)
		return rt_format("the same QP");
	if (ours.id && ours.id->dst.port && !rt_happened(&ours.id->established))
		return rt_format("%s, never connected", rt_endpoint(&ours.id->dst).text);
	return rt_format(ours.qp || ours.id ? "no other end in the traces" : "no connection");
}

static void add_last_step(struct side *side, struct step step, const char *title,
			  const char *details)
{
	step.title = g_strdup(title);
	step.details = g_strdup(details);
	g_ptr_array_add(side->steps, g_memdup2(&step, sizeof(step)));
}

/* A stall, or a peer's death, has no event of its own. */
static void add_unrecorded_steps(const struct rt_page *page, struct side *ours, struct side *theirs)
{
	const struct step *last =
		ours->steps->len ? ours->steps->pdata[ours->steps->len - 1] : NULL;
	const struct rt_engine *peer = theirs->end.engine;
	int64_t end = peer ? rt_job_time(page->reader, peer, peer->process.last_time) : 0;

	if (!last || !last->failed)
		add_last_step(ours, (struct step){ .time = ours->until, .failed = true },
			      ours->failure->finding.summary ?: "", "");
	if (peer && !peer->process.exited && !peer->process.still_recording &&
	    !peer->process.left_running && end <= theirs->until)
		add_last_step(
			theirs,
			(struct step){ .side = 1, .time = end, .failed = peer->process.signal },
			"its trace ends", rt_end_text(&peer->process).text);
}

/* A request is recorded only after it fails, but must be drawn before the peer's failure. */
static bool goes_first(const struct side *ours, guint at, const struct step *theirs)
{
	const struct step *step = ours->steps->pdata[at];

	for (guint i = at; theirs->failed && i + 1 < ours->steps->len; i++)
		if (((const struct step *)ours->steps->pdata[i])->leaves)
			return true;
	return step->time <= theirs->time;
}

void rt_html_sequence(struct rt_page *page, guint finding)
{
	struct sequence *sequence;
	struct side *ours, *theirs;

	if (finding >= page->sequences->len)
		return;
	sequence = page->sequences->pdata[finding];
	ours = &sequence->sides[0];
	theirs = &sequence->sides[1];
	add_unrecorded_steps(page, ours, theirs);
	rt_html(page,
		"<h3>Up to the failure</h3><div class='wide'><table class='sequence'><thead><tr>"
		"<th class='time'>seconds</th><th>%s</th><th "
		"class='lines'></th><th>%s</th></tr></thead><tbody>",
		end_title(ours->end).text, far_title(sequence).text);
	for (guint a = 0, b = 0; a < ours->steps->len || b < theirs->steps->len;) {
		bool first = b == theirs->steps->len ||
			     (a < ours->steps->len && goes_first(ours, a, theirs->steps->pdata[b]));

		write_step(page, first ? ours->steps->pdata[a++] : theirs->steps->pdata[b++],
			   theirs->end.engine);
	}
	rt_html(page, "</tbody></table></div>");
}
