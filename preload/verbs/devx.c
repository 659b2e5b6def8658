/* DEVX, through which a program sends the mlx5 firmware its own commands. */
#include "preload/verbs/devx.h"

#include <infiniband/mlx5dv.h>
#include <stdlib.h>

#include "adapters/mlx5_commands.h"
#include "preload/queues/snapshots.h"
#include "preload/queues/tracking.h"
#include "preload/runtime/config.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/record.h"
#include "preload/verbs/newer.h"

/* A DEVX object or a umem. These are reused and never freed, so a ring can point into one. */
struct object {
	struct rt_entry entry; /* by the program's pointer */
	struct ibv_context *context;
	enum rt_devx_command made_by;
	uint32_t number;
	uint64_t address, size; /* of a umem. The address is 0 if it is a dma-buf, or has gone */
};

struct command {
	struct rt_call call;
	struct ibv_context *context;
	const void *object;
	struct rt_mailbox in, out;
};

static struct rt_table objects;
static struct rt_map numbered;

void rt_note_number(const struct ibv_context *context, enum rt_numbered kind, uint32_t number,
		    void *object)
{
	if (!object)
		rt_map_remove(&numbered, number, RT_HANDLE(context) + kind);
	else if (!rt_map_put(&numbered, number, RT_HANDLE(context) + kind, object))
		rt_note_out_of_memory();
}

static void *with_number(const struct ibv_context *context, enum rt_numbered kind, uint32_t number)
{
	return rt_map_get(&numbered, number, RT_HANDLE(context) + kind);
}

static struct object *track(const void *pointer, struct ibv_context *context,
			    enum rt_devx_command made_by, uint32_t number)
{
	struct object *object = pointer ? rt_table_allocate(&objects, sizeof(*object)) : NULL;

	if (!object)
		return NULL;
	object->context = context;
	object->made_by = made_by;
	object->number = number;
	rt_table_insert(&objects, &object->entry, pointer, 0);
	return object;
}

static struct rt_memory_ring ring_at(const struct ibv_context *context, struct rt_umem_place place,
				     uint32_t entries, uint32_t entry_size)
{
	const struct object *umem = with_number(context, RT_NUMBERED_UMEM, place.umem);
	struct rt_memory_ring ring = { .entries = entries, .entry_size = entry_size };

	if (umem && umem->address && entries && place.offset <= umem->size &&
	    (uint64_t)entries * entry_size <= umem->size - place.offset) {
		ring.address = umem->address + place.offset;
		ring.registered = &umem->address;
	}
	return ring;
}

/* Takes the lock, and returns false if the call is not to be recorded. */
static bool begin_recording(struct command *command, struct rt_outcome outcome,
			    const struct rt_ev_modify_qp *move)
{
	struct rt_event coming = { .type = command->call.type, RT_ON(command->context) };

	if (move)
		coming = (struct rt_event){ .type = RT_EV_devx_modify_qp, .modify_qp = *move };
	if (!rt_call_returned(&command->call, outcome) || !rt_call_lock(&command->call, &coming))
		return false;
	if (outcome.error)
		rt_record(&(struct rt_event){ .type = RT_EV_firmware_status,
					      .firmware_status = rt_devx_status_of(
						      command->in, command->out, outcome.error) });
	return true;
}

#define RECORD_AS(command, name, ...)           \
	rt_call_record_locked(&(command)->call, \
			      &(struct rt_event){ .type = RT_EV_##name, __VA_ARGS__ })

static void record_plainly(const struct command *command, enum rt_devx_command opcode)
{
	rt_call_record_locked(&command->call,
			      &(struct rt_event){ .type = command->call.type,
						  .devx = { RT_HANDLE(command->context), opcode,
							    RT_HANDLE(command->object) } });
}

static void made_qp(struct command *command, uint32_t number)
{
	const struct ibv_context *context = command->context;
	struct rt_devx_qp asked = rt_devx_read_qp(command->in);
	struct rt_ev_modify_qp ready = rt_devx_read_move(command->in, asked.made.qp_type, false);
	struct rt_ev_create_qp *made = &asked.made;
	struct rt_tracked_qp *qp;

	made->context = RT_HANDLE(context);
	made->pd = RT_HANDLE(with_number(context, RT_NUMBERED_PD, asked.pdn));
	if (made->max_send_wr)
		made->send_cq = RT_HANDLE(with_number(context, RT_NUMBERED_CQ, asked.send_cqn));
	made->recv_cq = RT_HANDLE(with_number(context, RT_NUMBERED_CQ, asked.recv_cqn));
	/* An SRQ that was not seen gets a handle that is no object's, so that it still counts as
	 * one. */
	if (asked.has_srq)
		made->srq =
			RT_HANDLE(with_number(context, RT_NUMBERED_SRQ, asked.srqn)) ?: UINT64_MAX;
	made->qp = ready.qp = RT_HANDLE(command->object);
	made->qp_num = ready.qp_num = number;
	RECORD_AS(command, devx_create_qp, .create_qp = *made);
	qp = command->object ? rt_track_new_qp(NULL, made, asked.transport) : NULL;
	if (!qp)
		return;
	if (ready.attr_mask)
		RECORD_AS(command, devx_modify_qp, .modify_qp = ready);
	if (!asked.known)
		rt_note_blind_spot(RT_BLIND_DEVX, "mlx5dv_devx_obj_create");
	else if (rt_config.level >= RT_LEVEL_ERRORS)
		rt_read_qp_directly(
			qp,
			ring_at(context, asked.send_queue, made->max_send_wr, RT_MLX5_BLOCK_SIZE),
			ring_at(context, asked.doorbell, !ready.attr_mask, 2 * sizeof(uint32_t)));
}

static void made_cq(struct command *command, uint32_t number)
{
	struct rt_devx_cq asked = rt_devx_read_cq(command->in);
	struct rt_ev_create_cq made = { .context = RT_HANDLE(command->context),
					.cqe = (int32_t)asked.entries,
					.cq = RT_HANDLE(command->object),
					.granted_cqe = (int32_t)asked.entries };
	struct rt_tracked_cq *cq;

	RECORD_AS(command, devx_create_cq, .create_cq = made);
	cq = command->object ? rt_track_new_cq(&made, -1) : NULL;
	if (!cq)
		return;
	rt_note_number(command->context, RT_NUMBERED_CQ, number, (void *)command->object);
	cq->compressed = !asked.known;
	if (rt_config.level >= RT_LEVEL_ERRORS)
		rt_read_cq_directly(
			cq, ring_at(command->context, asked.ring, asked.entries, asked.entry_size));
}

static void made_srq(struct command *command, uint32_t number)
{
	uint32_t pdn;
	struct rt_ev_create_srq made = rt_devx_read_srq(command->in, &pdn);

	made.context = RT_HANDLE(command->context);
	made.pd = RT_HANDLE(with_number(command->context, RT_NUMBERED_PD, pdn));
	made.srq = RT_HANDLE(command->object);
	RECORD_AS(command, devx_create_srq, .create_srq = made);
	if (!command->object)
		return;
	rt_note_number(command->context, RT_NUMBERED_SRQ, number, (void *)command->object);
	RT_RECORD(direct_queue, made.srq);
}

static void made_key(struct command *command, uint32_t number, struct rt_devx_key *key)
{
	struct rt_ev_reg_mr *region = &key->region;

	region->pd = RT_HANDLE(with_number(command->context, RT_NUMBERED_PD, key->pdn));
	region->mr = key->inner.mr = RT_HANDLE(command->object);
	region->lkey = region->rkey = command->object ? number << 8 | region->lkey : 0;
	RECORD_AS(command, devx_create_key, .reg_mr = *region);
	if (command->object && key->inner.length)
		rt_record(&(struct rt_event){ .type = RT_EV_key_entry, .key_entry = key->inner });
}

static void record_creation(struct command *command)
{
	enum rt_devx_command opcode = rt_devx_command_of(command->in);
	uint32_t number = command->object ? rt_devx_number_of(command->out) : 0;
	struct rt_devx_key key = { 0 };

	if (opcode == RT_DEVX_CREATE_MKEY)
		key = rt_devx_read_key(command->in);
	track(command->object, command->context, key.configured_later ? 0 : opcode, number);
	if (opcode == RT_DEVX_CREATE_QP || opcode == RT_DEVX_CREATE_DCT)
		made_qp(command, number);
	else if (opcode == RT_DEVX_CREATE_CQ)
		made_cq(command, number);
	else if (opcode == RT_DEVX_CREATE_RMP)
		made_srq(command, number);
	else if (opcode == RT_DEVX_CREATE_MKEY && !key.configured_later)
		made_key(command, number, &key);
	else
		record_plainly(command, opcode);
	if (key.configured_later && command->object)
		rt_note_blind_spot(RT_BLIND_FOREIGN_KEYS, "mlx5dv_devx_obj_create");
}

#define MAILBOXES const void *in, size_t in_size, void *out, size_t out_size

/* Declares `command`. */
#define BEGIN_COMMAND(event, its_context, its_object)          \
	struct command command = { .context = (its_context),   \
				   .object = (its_object),     \
				   .in = { in, in_size },      \
				   .out = { out, out_size } }; \
	rt_call_begin(&command.call, RT_EV_##event, RT_HANDLE(command.object), RT_CALLER())

RT_NEWER(void *, mlx5dv_devx_obj_create, (struct ibv_context * context, MAILBOXES))
{
	RT_FIND_NEWER(mlx5dv_devx_obj_create, NULL);
	rt_see_context(context);
	BEGIN_COMMAND(mlx5dv_devx_obj_create, context, NULL);
	void *object =
		RT_UNLESS_INJECTED(command.call.type, real(context, in, in_size, out, out_size));

	command.object = object;
	if (begin_recording(&command, rt_pointer(object), NULL)) {
		record_creation(&command);
		rt_unlock();
	}
	return object;
}

static int end_plainly(struct command *command, int result)
{
	if (begin_recording(command, rt_status(result), NULL)) {
		record_plainly(command, rt_devx_command_of(command->in));
		rt_unlock();
	}
	return result;
}

RT_NEWER(int, mlx5dv_devx_general_cmd, (struct ibv_context * context, MAILBOXES))
{
	RT_FIND_NEWER(mlx5dv_devx_general_cmd, ENOSYS);
	BEGIN_COMMAND(mlx5dv_devx_general_cmd, context, NULL);
	return end_plainly(&command, RT_UNLESS_INJECTED(command.call.type,
							real(context, in, in_size, out, out_size)));
}

/* Returns what the command does to a QP. Its attr_mask is 0 if it moves none. */
static struct rt_ev_modify_qp begin_move(struct command *command, struct rt_tracked_qp **qp)
{
	const struct rt_tracked_context *context = rt_context_of(command->context);
	struct rt_ev_modify_qp move = { 0 };

	*qp = NULL;
	if (!context || !command->call.traced || !rt_lock())
		return move;
	*qp = rt_qp_with_handle(RT_HANDLE(command->object));
	if (*qp) {
		move = rt_devx_read_move(command->in, (*qp)->made.qp_type, context->roce);
		move.qp = (*qp)->made.qp;
		move.qp_num = (*qp)->entry.number;
	}
	rt_unlock();
	if (move.attr_mask && rt_begin_qp_move(command->object, move.qp_state))
		rt_call_record(&command->call,
			       &(struct rt_event){ .type = RT_EV_devx_modify_qp_entry,
						   .modify_qp = move });
	return move;
}

static int end_move(struct command *command, struct rt_tracked_qp *qp,
		    const struct rt_ev_modify_qp *move, int result)
{
	struct rt_outcome outcome = rt_status(result);

	if (!move->attr_mask)
		return end_plainly(command, result);
	if (!result && move->qp_state == IBV_QPS_RESET)
		rt_reset_qp(qp);
	if (begin_recording(command, outcome, move)) {
		RECORD_AS(command, devx_modify_qp, .modify_qp = *move);
		rt_unlock();
	}
	return result;
}

static struct ibv_context *context_of(const void *pointer)
{
	const struct object *object = rt_table_find(&objects, pointer, 0);

	return object ? object->context : NULL;
}

/* A QP that verbs has made can be given DEVX commands too, through calls of its own. */
#define WRAP_OBJECT_COMMANDS(modify, query, kind, its_context)                                    \
	RT_NEWER(int, modify, (kind * object, MAILBOXES))                                         \
	{                                                                                         \
		RT_FIND_NEWER(modify, ENOSYS);                                                    \
		BEGIN_COMMAND(mlx5dv_devx_obj_modify, its_context, object);                       \
		struct rt_tracked_qp *qp;                                                         \
		struct rt_ev_modify_qp move = begin_move(&command, &qp);                          \
		return end_move(&command, qp, &move,                                              \
				RT_UNLESS_INJECTED(command.call.type,                             \
						   real(object, in, in_size, out, out_size)));    \
	}                                                                                         \
	RT_NEWER(int, query, (kind * object, MAILBOXES))                                          \
	{                                                                                         \
		RT_FIND_NEWER(query, ENOSYS);                                                     \
		rt_look_before_call(RT_HANDLE(object), false);                                    \
		BEGIN_COMMAND(mlx5dv_devx_obj_query, its_context, object);                        \
		return end_plainly(&command,                                                      \
				   RT_UNLESS_INJECTED(command.call.type,                          \
						      real(object, in, in_size, out, out_size))); \
	}

WRAP_OBJECT_COMMANDS(mlx5dv_devx_obj_modify, mlx5dv_devx_obj_query, void, context_of(object))
WRAP_OBJECT_COMMANDS(mlx5dv_devx_qp_modify, mlx5dv_devx_qp_query, struct ibv_qp, object->context)

static enum rt_event_type destroy_event(enum rt_devx_command made_by)
{
	switch (made_by) {
	case RT_DEVX_CREATE_QP:
	case RT_DEVX_CREATE_DCT:
		return RT_EV_devx_destroy_qp;
	case RT_DEVX_CREATE_CQ:
		return RT_EV_devx_destroy_cq;
	case RT_DEVX_CREATE_RMP:
		return RT_EV_devx_destroy_srq;
	case RT_DEVX_CREATE_MKEY:
		return RT_EV_devx_destroy_key;
	default:
		return RT_EV_mlx5dv_devx_obj_destroy;
	}
}

RT_NEWER(int, mlx5dv_devx_obj_destroy, (void *pointer))
{
	RT_FIND_NEWER(mlx5dv_devx_obj_destroy, ENOSYS);
	struct object *object = rt_table_find(&objects, pointer, 0);
	struct rt_event event = { .type = destroy_event(object ? object->made_by : 0),
				  RT_ON(pointer) };
	struct rt_tracked_qp *qp = NULL;
	struct rt_tracked_cq *cq = NULL;
	struct rt_call call;
	int result;

	rt_call_begin(&call, event.type, event.subject, RT_CALLER());
	if (event.type == RT_EV_devx_destroy_qp) {
		qp = rt_begin_qp_destroy(pointer);
		RT_ENTRY(devx_destroy_qp, RT_ON(pointer));
	} else if (event.type == RT_EV_devx_destroy_cq) {
		cq = rt_begin_cq_destroy(pointer);
	} else if (event.type == RT_EV_mlx5dv_devx_obj_destroy) {
		event.devx = (struct rt_ev_devx){ RT_HANDLE(context_of(pointer)), 0,
						  RT_HANDLE(pointer) };
	}
	result = RT_UNLESS_INJECTED(RT_EV_mlx5dv_devx_obj_destroy, real(pointer));
	if (!result) {
		rt_untrack_qp(qp);
		rt_untrack_cq(cq);
		rt_table_untrack(&objects, object);
	}
	if (rt_call_returned(&call, rt_status(result)))
		rt_call_record(&call, &event);
	return result;
}

static struct rt_ev_umem registered(struct ibv_context *context, const void *address, size_t size,
				    const struct mlx5dv_devx_umem *umem, bool readable)
{
	struct object *object;

	if (umem && rt_lock()) {
		object = track(umem, context, 0, umem->umem_id);
		if (object) {
			object->address = readable ? RT_HANDLE(address) : 0;
			object->size = size;
			rt_note_number(context, RT_NUMBERED_UMEM, umem->umem_id, object);
		}
		rt_unlock();
	}
	return (struct rt_ev_umem){ RT_HANDLE(context), RT_HANDLE(address), size, RT_HANDLE(umem) };
}

/* The start of struct mlx5dv_devx_umem_in. Its one flag says that the memory is a dma-buf. */
struct umem_in {
	void *addr;
	size_t size;
	uint32_t access;
	uint64_t pgsz_bitmap, comp_mask;
};

RT_WRAP_NEWER(struct mlx5dv_devx_umem *, mlx5dv_devx_umem_reg, rt_pointer, NULL,
	      (struct ibv_context * context, void *addr, size_t size, uint32_t access),
	      (context, addr, size, access), .umem = registered(context, addr, size, result, true))
RT_WRAP_NEWER(struct mlx5dv_devx_umem *, mlx5dv_devx_umem_reg_ex, rt_pointer, NULL,
	      (struct ibv_context * context, struct umem_in *in), (context, in),
	      .umem = registered(context, in->addr, in->size, result, !in->comp_mask))

RT_NEWER(int, mlx5dv_devx_umem_dereg, (void *umem))
{
	RT_FIND_NEWER(mlx5dv_devx_umem_dereg, ENOSYS);
	struct object *object = rt_table_find(&objects, umem, 0);

	/* From here on the program may free the memory, so the rings in it are not read again. */
	if (object && rt_lock()) {
		object->address = 0;
		rt_note_number(object->context, RT_NUMBERED_UMEM, object->number, NULL);
		rt_unlock();
	}
	RT_FORWARD_DESTROY(mlx5dv_devx_umem_dereg, &objects, umem);
}
