#include "tools/view/things.h"

#define GONE_KEPT 64 /* an outer call, or a faulty program, still names them */

/* Devices number their QPs independently, so a completion's CQ is part of the key. */
static uint64_t *qp_key(uint64_t *key, uint64_t cq, uint32_t qp_num)
{
	*key = cq ^ (uint64_t)qp_num << 40;
	return key;
}

static void free_thing(void *data)
{
	for (struct rt_thing *thing = data, *next; thing; thing = next) {
		next = thing->predecessor;
		g_free(thing->data);
		g_free(thing);
	}
}

/* The event that began this connection of the QP: its creation, or a move to RESET. */
static const uint64_t *first_seq_of(const struct rt_process *model, const struct rt_qp *qp)
{
	const struct rt_object *before = rt_by_serial(model, qp->object.predecessor);

	return before && before->created.seq == qp->object.created.seq ? &before->destroyed.seq
								       : &qp->object.created.seq;
}

void rt_things_start(struct rt_things *things, const struct rt_process *model)
{
	rt_things_release(things);
	things->by_handle = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_thing);
	things->by_qp_num = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free);
	things->last_numbers = g_hash_table_new(NULL, NULL);
	things->modelled = g_hash_table_new(g_int64_hash, g_int64_equal);
	RT_EACH_OBJECT(struct rt_qp, qp, model, RT_KIND_QP)
		g_hash_table_insert(things->modelled, (void *)first_seq_of(model, qp), qp);
	RT_EACH_OBJECT(struct rt_id, id, model, RT_KIND_ID)
		g_hash_table_insert(things->modelled, &id->object.created.seq, id);
}

void rt_things_release(struct rt_things *things)
{
	g_clear_pointer(&things->by_handle, g_hash_table_unref);
	g_clear_pointer(&things->by_qp_num, g_hash_table_unref);
	g_clear_pointer(&things->last_numbers, g_hash_table_unref);
	g_clear_pointer(&things->modelled, g_hash_table_unref);
	g_queue_clear(&things->gone);
	things->pinned = things->pinned_regions = 0;
}

struct rt_thing *rt_thing_at(const struct rt_things *things, uint64_t handle)
{
	return g_hash_table_lookup(things->by_handle, &handle);
}

static uint64_t handle_in(const struct rt_event *event, const struct rt_field *field)
{
	return *(const uint64_t *)((const char *)event + field->offset);
}

struct rt_thing *rt_thing_in(const struct rt_things *things, const struct rt_event *event,
			     const struct rt_field *field)
{
	struct rt_thing *thing = rt_kind_of(event->type, field)
					 ? rt_thing_at(things, handle_in(event, field))
					 : NULL;

	/* Another thread was given the freed pointer, and its call was recorded first. */
	if (thing && thing->predecessor && thing->first_seq > event->begin_seq &&
	    rt_ends_its_subject(event->type))
		return thing->predecessor;
	return thing;
}

static void pin(struct rt_things *things, struct rt_thing *thing, uint64_t bytes)
{
	things->pinned += bytes - thing->pinned;
	things->pinned_regions += (int)(bytes > 0) - (int)(thing->pinned > 0);
	thing->pinned = bytes;
}

static struct rt_thing *add(struct rt_things *things, const char *kind, uint64_t handle,
			    const struct rt_event *event)
{
	struct rt_thing *thing = g_new0(struct rt_thing, 1), *old = rt_thing_at(things, handle);

	thing->kind = kind;
	thing->number = GPOINTER_TO_UINT(g_hash_table_lookup(things->last_numbers, kind)) + 1;
	thing->handle = handle;
	thing->first_seq = event->seq;
	g_hash_table_insert(things->last_numbers, (void *)kind, GUINT_TO_POINTER(thing->number));
	if (old) {
		g_hash_table_steal(things->by_handle, &handle);
		g_queue_remove(&things->gone, old);
		g_clear_pointer(&old->predecessor, free_thing);
		pin(things, old, 0); /* its memory is in use again, so it has gone */
		if (old->gone_seq)
			free_thing(old);
		else
			thing->predecessor = old;
	}
	g_hash_table_insert(things->by_handle, &thing->handle, thing);
	return thing;
}

static void make(struct rt_things *things, const struct rt_event *event, uint64_t handle,
		 const char *kind)
{
	struct rt_thing *thing = rt_thing_at(things, handle);

	/* One object can be made by nested calls, as ibv_reg_mr's is by ibv_reg_mr_iova2. */
	if (!thing || thing->gone_seq || thing->kind != kind ||
	    thing->first_seq <= event->begin_seq)
		thing = add(things, kind, handle, event);
	thing->made = rt_stamp_of(event);
	thing->depth = event->depth;
}

static void end(struct rt_things *things, struct rt_thing *thing, const struct rt_event *event)
{
	if (!thing || thing->gone_seq)
		return;
	thing->gone_seq = event->seq;
	pin(things, thing, 0);
	if (thing != rt_thing_at(things, thing->handle))
		return;
	g_queue_push_tail(&things->gone, thing);
	if (things->gone.length > GONE_KEPT) {
		thing = g_queue_pop_head(&things->gone);
		g_hash_table_remove(things->by_handle, &thing->handle);
	}
}

/* Objects made before the trace began, or inside librdmacm, get a name when they first appear. */
static void notice(struct rt_things *things, const struct rt_event *event, uint64_t handle,
		   const char *kind)
{
	const struct rt_thing *thing = rt_thing_at(things, handle);
	/* rdma_create_ep makes its id unseen, perhaps where an old one was. */
	bool reused =
		thing && thing->gone_seq && event->depth && thing->gone_seq <= event->begin_seq;

	if (handle && *kind &&
	    (!thing || (reused && !rt_ends_its_subject(event->type)) ||
	     (thing->gone_seq && thing->kind != kind)))
		add(things, kind, handle, event);
}

static void number_qp(struct rt_things *things, struct rt_thing *thing, uint32_t qp_num)
{
	uint64_t key;

	thing->qp_num = qp_num;
	for (size_t i = 0; i < RT_COUNT(thing->cqs); i++)
		g_hash_table_replace(things->by_qp_num,
				     g_memdup2(qp_key(&key, thing->cqs[i], qp_num), sizeof(key)),
				     g_memdup2(&thing->handle, sizeof(thing->handle)));
}

static void forget_number(struct rt_things *things, const struct rt_thing *thing)
{
	uint64_t key;

	if (!thing || thing != rt_thing_at(things, thing->handle))
		return;
	for (size_t i = 0; i < RT_COUNT(thing->cqs); i++)
		g_hash_table_remove(things->by_qp_num, qp_key(&key, thing->cqs[i], thing->qp_num));
}

static uint64_t pinned_by(int kind, uint32_t access, uint64_t length)
{
	return kind == RT_MR_MEMORY && !(access & IBV_ACCESS_ON_DEMAND) ? length : 0;
}

static void note_details(struct rt_things *things, const struct rt_event *event)
{
	const struct rt_object *modelled = g_hash_table_lookup(things->modelled, &event->seq);
	struct rt_thing *thing = modelled ? rt_thing_at(things, modelled->handle) : NULL;

	if (thing && modelled->kind == RT_KIND_QP)
		thing->qp = (const struct rt_qp *)modelled;
	else if (thing)
		thing->id = (const struct rt_id *)modelled;

	switch (rt_event_layout(event->type)) {
	case RT_LAYOUT_create_qp:
		if ((thing = rt_thing_at(things, event->create_qp.qp))) {
			thing->cqs[0] = event->create_qp.send_cq;
			thing->cqs[1] = event->create_qp.recv_cq;
			number_qp(things, thing, event->create_qp.qp_num);
		}
		break;
	case RT_LAYOUT_modify_qp:
		thing = rt_thing_at(things, event->subject);
		if (thing && thing->qp_num != event->modify_qp.qp_num)
			number_qp(things, thing, event->modify_qp.qp_num);
		break;
	case RT_LAYOUT_reg_mr:
		if ((thing = rt_thing_at(things, event->reg_mr.mr)))
			pin(things, thing,
			    pinned_by(event->reg_mr.kind, event->reg_mr.access,
				      event->reg_mr.length));
		break;
	case RT_LAYOUT_rereg_mr:
		thing = rt_thing_at(things, event->subject);
		if (thing && thing->pinned &&
		    event->rereg_mr.flags & IBV_REREG_MR_CHANGE_TRANSLATION)
			pin(things, thing, event->rereg_mr.length);
		break;
	default:
		break;
	}
}

void rt_things_follow(struct rt_things *things, const struct rt_event *event)
{
	const struct rt_field *fields = rt_payload_fields(event->type);
	const struct rt_field *made = event->error ? NULL : rt_made_field(event->type);

	if (made && handle_in(event, made))
		make(things, event, handle_in(event, made), rt_kind_of(event->type, made));
	else if (event->type == RT_EV_rdma_get_cm_event &&
		 event->cm_event.event == RDMA_CM_EVENT_CONNECT_REQUEST)
		make(things, event, event->subject, rt_kind_of(event->type, fields));
	else if (event->type == RT_EV_device)
		add(things, rt_kind_of(event->type, fields), event->subject, event);
	for (const struct rt_field *field = fields; field->name; field++)
		if (rt_kind_of(event->type, field))
			notice(things, event, handle_in(event, field),
			       rt_kind_of(event->type, field));
	if (!event->seq || event->error)
		return;
	note_details(things, event);
	if (event->type == RT_EV_ibv_destroy_qp)
		forget_number(things, rt_thing_in(things, event, fields));
	if (rt_ends_its_subject(event->type))
		end(things, rt_thing_in(things, event, fields), event);
}

static struct rt_thing *first_of_kind(const struct rt_things *things, const struct rt_event *event,
				      const char *kind)
{
	struct rt_thing *thing;

	for (const struct rt_field *field = rt_payload_fields(event->type); field->name; field++)
		if ((thing = rt_thing_in(things, event, field)) && g_str_equal(thing->kind, kind))
			return thing;
	return NULL;
}

struct rt_thing *rt_qp_in(const struct rt_things *things, const struct rt_event *event)
{
	struct rt_thing *thing;
	const uint64_t *handle;
	uint64_t key;

	if (event->type != RT_EV_wc)
		return first_of_kind(things, event, "qp");
	handle = g_hash_table_lookup(things->by_qp_num,
				     qp_key(&key, event->wc.cq, event->wc.qp_num));
	thing = handle ? rt_thing_at(things, *handle) : NULL;
	return thing && thing->qp_num == event->wc.qp_num ? thing : NULL;
}

struct rt_thing *rt_id_in(const struct rt_things *things, const struct rt_event *event)
{
	return first_of_kind(things, event, "id");
}

struct rt_text rt_thing_name(const struct rt_thing *thing)
{
	return rt_format("%s#%u", thing->kind, thing->number);
}
