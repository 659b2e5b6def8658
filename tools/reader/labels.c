#include "tools/reader/labels.h"

#include "diagnosis/job/index.h"

static void free_label(void *data)
{
	for (struct rt_label *label = data, *next; label; label = next) {
		next = label->previous;
		g_free(label->data);
		g_free(label);
	}
}

/* The event that began this connection of the QP: its creation, or a move to RESET. */
static const uint64_t *first_seq_of(const struct rt_process *model, const struct rt_qp *qp)
{
	const struct rt_object *before = rt_by_serial(model, qp->object.predecessor);

	return before && before->created.seq == qp->object.created.seq ? &before->destroyed.seq
								       : &qp->object.created.seq;
}

void rt_labels_start(struct rt_labels *labels, const struct rt_process *judged)
{
	labels->now = g_new0(struct rt_process, 1);
	labels->now->history_limit = 1; /* no destroyed object is needed, and 0 would keep all */
	labels->by_handle = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_label);
	labels->last_numbers = g_hash_table_new(g_str_hash, g_str_equal);
	labels->judged_by_seq = g_hash_table_new(g_int64_hash, g_int64_equal);
	RT_EACH_OBJECT(struct rt_qp, qp, judged, RT_KIND_QP)
		g_hash_table_insert(labels->judged_by_seq, (void *)first_seq_of(judged, qp), qp);
	RT_EACH_OBJECT(struct rt_id, id, judged, RT_KIND_ID)
		g_hash_table_insert(labels->judged_by_seq, &id->object.created.seq, id);
}

void rt_labels_finish(struct rt_labels *labels)
{
	if (labels->now)
		rt_process_release(labels->now);
	g_clear_pointer(&labels->now, g_free);
	g_clear_pointer(&labels->last_numbers, g_hash_table_unref);
	g_clear_pointer(&labels->judged_by_seq, g_hash_table_unref);
	rt_map_free(&labels->qp_handles);
	*labels = (struct rt_labels){ .by_handle = labels->by_handle };
}

void rt_labels_release(struct rt_labels *labels)
{
	rt_labels_finish(labels);
	g_clear_pointer(&labels->by_handle, g_hash_table_unref);
}

struct rt_label *rt_label_at(const struct rt_labels *labels, uint64_t handle)
{
	return g_hash_table_lookup(labels->by_handle, &handle);
}

struct rt_label *rt_label_in(const struct rt_labels *labels, const struct rt_event *event,
			     const struct rt_field *field)
{
	struct rt_label *label = rt_kind_of(event->type, field)
					 ? rt_label_at(labels, rt_field_number(event, field))
					 : NULL;

	/* Another thread was given the freed pointer, and its call was recorded first. */
	if (label && label->previous && label->first_seq > event->begin_seq &&
	    rt_destroys_subject(event->type))
		return label->previous;
	return label;
}

uint64_t rt_pinned_by(const struct rt_mr *mr)
{
	bool pins = mr && mr->region.kind == RT_MR_MEMORY &&
		    !(mr->region.access & IBV_ACCESS_ON_DEMAND);

	return pins ? mr->region.length : 0;
}

/* True if the handle, in this event, stands for another object than the one with this label. */
static bool is_another(const struct rt_label *label, const struct rt_event *event, const char *kind,
		       bool makes)
{
	/* One object can be made by nested calls, as ibv_reg_mr's is by ibv_reg_mr_iova2. */
	if (makes)
		return label->destroyed_seq || !g_str_equal(label->kind, kind) ||
		       label->first_seq <= event->begin_seq;
	if (!label->destroyed_seq)
		return event->type == RT_EV_device;
	/* rdma_create_ep makes its id without a call that we see, perhaps where an old one was. */
	return event->type == RT_EV_device || !g_str_equal(label->kind, kind) ||
	       (event->depth && label->destroyed_seq <= event->begin_seq &&
		!rt_destroys_subject(event->type));
}

static struct rt_label *add(struct rt_labels *labels, const char *kind, uint64_t handle,
			    const struct rt_event *event)
{
	struct rt_label *label = g_new(struct rt_label, 1), *old = rt_label_at(labels, handle);
	guint number = GPOINTER_TO_UINT(g_hash_table_lookup(labels->last_numbers, kind)) + 1;

	*label = (struct rt_label){ kind, number, handle, .first_seq = event->seq };
	g_hash_table_insert(labels->last_numbers, (void *)kind, GUINT_TO_POINTER(number));
	if (old && !old->destroyed_seq) {
		g_hash_table_steal(labels->by_handle, &handle);
		g_clear_pointer(&old->previous, free_label);
		label->previous = old;
	}
	g_hash_table_replace(labels->by_handle, &label->handle, label);
	return label;
}

/* Objects made before the trace began, or inside librdmacm, get a label when they first appear. */
static void label_field(struct rt_labels *labels, const struct rt_event *event,
			const struct rt_field *field)
{
	const char *kind = rt_kind_of(event->type, field);
	uint64_t handle = kind && *kind ? rt_field_number(event, field) : 0;
	struct rt_label *label = handle ? rt_label_at(labels, handle) : NULL;
	bool makes = handle && rt_field_is_made(event, field);

	if (handle && (!label || is_another(label, event, kind, makes)))
		label = add(labels, kind, handle, event);
	if (makes) {
		label->made = rt_stamp_of(event);
		label->made_by_library = event->depth;
	}
}

static void link_to_judged(struct rt_labels *labels, const struct rt_event *event)
{
	const struct rt_object *judged = g_hash_table_lookup(labels->judged_by_seq, &event->seq);
	struct rt_label *label = judged ? rt_label_at(labels, judged->handle) : NULL;

	if (label && judged->kind == RT_KIND_QP)
		label->qp = (const struct rt_qp *)judged;
	else if (label)
		label->id = (const struct rt_id *)judged;
}

static void apply(struct rt_labels *labels, const struct rt_event *event)
{
	enum rt_layout layout = rt_event_layout(event->type);
	uint64_t handle = layout == RT_LAYOUT_reg_mr	  ? event->reg_mr.mr
			  : layout == RT_LAYOUT_create_qp ? event->create_qp.qp
							  : event->subject;
	uint64_t before = rt_pinned_by(rt_find(labels->now, RT_KIND_MR, handle)), after;
	const struct rt_qp *qp;

	rt_apply_event(labels->now, event);
	after = rt_pinned_by(rt_find(labels->now, RT_KIND_MR, handle));
	labels->pinned += after - before;
	labels->pinned_regions += (int)(after > 0) - (int)(before > 0);
	qp = rt_find(labels->now, RT_KIND_QP, handle);
	if (qp) {
		rt_remember(&labels->qp_handles, qp->made.qp_num, qp->made.send_cq, (void *)handle);
		rt_remember(&labels->qp_handles, qp->made.qp_num, qp->made.recv_cq, (void *)handle);
	}
}

void rt_labels_follow(struct rt_labels *labels, const struct rt_event *event)
{
	const struct rt_field *fields = rt_payload_fields(event->type);
	struct rt_label *subject;

	for (const struct rt_field *field = fields; field->name; field++)
		label_field(labels, event, field);
	if (!event->seq || event->error)
		return;
	link_to_judged(labels, event);
	/* Only calls make, change or destroy objects. Host facts would just take memory. */
	if (rt_event_is_return(event->type) || rt_made_field(event->type))
		apply(labels, event);
	subject = rt_destroys_subject(event->type) ? rt_label_in(labels, event, fields) : NULL;
	if (subject && !subject->destroyed_seq)
		subject->destroyed_seq = event->seq;
}

static struct rt_label *first_of_kind(const struct rt_labels *labels, const struct rt_event *event,
				      const char *kind)
{
	struct rt_label *label;

	for (const struct rt_field *field = rt_payload_fields(event->type); field->name; field++)
		if ((label = rt_label_in(labels, event, field)) && g_str_equal(label->kind, kind))
			return label;
	return NULL;
}

struct rt_label *rt_qp_in(const struct rt_labels *labels, const struct rt_event *event)
{
	const struct rt_qp *qp;

	if (event->type != RT_EV_wc)
		return first_of_kind(labels, event, "qp");
	/* A completion names its QP only by number. */
	qp = rt_find(labels->now, RT_KIND_QP,
		     (uint64_t)rt_map_get(&labels->qp_handles, event->wc.qp_num, event->wc.cq));
	return qp && qp->made.qp_num == event->wc.qp_num ? rt_label_at(labels, qp->object.handle)
							 : NULL;
}

struct rt_label *rt_id_in(const struct rt_labels *labels, const struct rt_event *event)
{
	return first_of_kind(labels, event, "id");
}

struct rt_text rt_label_text(const struct rt_label *label)
{
	return rt_format("%s#%u", label->kind, label->number);
}
