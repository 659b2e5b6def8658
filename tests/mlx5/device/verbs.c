/* The table of uverbs write() commands, and those for PDs, regions, CQs and SRQs. */
#include <errno.h>
#include <rdma/mlx5-abi.h>

#include "tests/mlx5/device/kernel.h"
#include "tests/mlx5/device/transport.h"

static int alloc_pd(struct call *call, struct command command)
{
	struct object *pd = NEW_OBJECT(call, KIND_PD, struct object);

	((struct ib_uverbs_alloc_pd_resp *)command.out)->pd_handle = pd->handle;
	((struct mlx5_ib_alloc_pd_resp *)command.driver_out)->pdn = pd->number;
	return 0;
}

struct mkey *region_new(struct call *call, struct object *pd, uint32_t access)
{
	struct mkey *mkey = NEW_OBJECT(call, KIND_MKEY, struct mkey);

	mkey->object.pd = object_use(&mkey->object, pd);
	/* The kernel varies the low byte from key to key. */
	mkey->key = mkey->object.number << 8 | (uint8_t)(mkey->object.number * 37);
	mkey->access = access;
	return mkey;
}

static int reg_mr(struct call *call, struct command command)
{
	const struct ib_uverbs_reg_mr *request = command.in;
	struct object *pd = by_handle(call->context, KIND_PD, request->pd_handle);
	bool writable = request->access_flags & IBV_ACCESS_LOCAL_WRITE;
	struct mkey *mkey;

	if (request->access_flags & IBV_ACCESS_ON_DEMAND)
		return EOPNOTSUPP;
	if (!pd || !request->length || request->start + request->length < request->start ||
	    (request->access_flags & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) &&
	     !writable))
		return EINVAL;
	if (!can_pin(call->pid, request->start, request->length, writable))
		return EFAULT;
	mkey = region_new(call, pd, request->access_flags);
	mkey->address = request->start;
	mkey->iova = request->hca_va;
	mkey->length = request->length;
	*(struct ib_uverbs_reg_mr_resp *)command.out = (struct ib_uverbs_reg_mr_resp){
		.mr_handle = mkey->object.handle, .lkey = mkey->key, .rkey = mkey->key
	};
	return 0;
}

static int create_comp_channel(struct call *call, struct command command)
{
	call->new_channel = channel_new(call->context);
	call->descriptor_address = command.out_address;
	return 0;
}

static int create_cq(struct call *call, struct command command)
{
	const struct ib_uverbs_ex_create_cq *request = command.in;
	const struct mlx5_ib_create_cq *driver = command.driver_in;
	struct ib_uverbs_create_cq_resp *response = command.out;
	struct channel *channel = channel_of(call->context, call->pid, request->comp_channel);
	struct cq *cq;

	if (request->cqe >= MAX_CQ_ENTRIES || (request->comp_channel >= 0 && !channel))
		return EINVAL;
	cq = NEW_OBJECT(call, KIND_CQ, struct cq);
	cq->object.user_handle = request->user_handle;
	cq->channel = channel;
	cq->ring = (struct ring){ driver->buf_addr, request->cqe + 1, driver->cqe_size, 0 };
	cq->doorbell = driver->db_addr;
	cq->ignore_overrun = request->flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN;
	cq_start(cq);
	response->cq_handle = cq->object.handle;
	response->cqe = request->cqe;
	((struct mlx5_ib_create_cq_resp *)command.driver_out)->cqn = cq->object.number;
	return 0;
}

static uint32_t power_of_two_above(uint32_t value)
{
	return 1U << g_bit_storage(value);
}

static int create_srq(struct call *call, struct command command)
{
	const struct ib_uverbs_create_srq *request = command.in;
	const struct mlx5_ib_create_srq *driver = command.driver_in;
	struct object *pd = by_handle(call->context, KIND_PD, request->pd_handle);
	struct ring ring = { driver->buf_addr, power_of_two_above(request->max_wr),
			     SEGMENT_SIZE * power_of_two_above(request->max_sge), 0 };
	struct srq *srq;

	if (!pd)
		return EINVAL;
	srq = NEW_OBJECT(call, KIND_SRQ, struct srq);
	srq->object.user_handle = request->user_handle;
	srq->object.pd = object_use(&srq->object, pd);
	srq->queue = (struct receive_queue){ ring, driver->db_addr };
	srq->linked_list = true;
	*(struct ib_uverbs_create_srq_resp *)command.out =
		(struct ib_uverbs_create_srq_resp){ .srq_handle = srq->object.handle,
						    .max_wr = ring.count - 1,
						    .max_sge = request->max_sge,
						    .srqn = srq->object.number };
	((struct mlx5_ib_create_srq_resp *)command.driver_out)->srqn = srq->object.number;
	return 0;
}

static int modify_srq(struct call *call, struct command command)
{
	const struct ib_uverbs_modify_srq *request = command.in;
	struct srq *srq = by_handle(call->context, KIND_SRQ, request->srq_handle);

	if (!srq || request->attr_mask != IBV_SRQ_LIMIT ||
	    request->srq_limit >= srq->queue.ring.count)
		return EINVAL;
	srq->limit = request->srq_limit;
	return 0;
}

/* The request is the handle. For a queue, the response counts the events that were read. */
static int destroy(struct call *call, struct command command)
{
	struct object *object = by_handle(call->context, KINDS, *(uint32_t *)command.in);
	struct cq *cq = (struct cq *)object;
	uint32_t *events_read = command.out;

	if (!object)
		return EINVAL;
	if (object->users)
		return EBUSY;
	if (object->kind == KIND_CQ)
		*events_read++ = retract_events(cq->channel, object, cq->completion_events_sent);
	*events_read = retract_events(call->context->async, object, object->events_sent);
	return object_destroy(object);
}

#define PLAIN(name) IB_USER_VERBS_CMD_##name
#define EXTENDED(name) (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_CMD_##name)
#define NOTHING KINDS
/* Without its leading pointer to the response, a plain request is laid out as the handler wants. */
#define POINTER sizeof(uint64_t)

static const struct {
	uint32_t number;
	enum kind creates;
	int (*run)(struct call *call, struct command command);
	size_t skip;
} commands[] = {
	{ PLAIN(GET_CONTEXT), NOTHING, get_context, 0 },
	{ PLAIN(QUERY_DEVICE), NOTHING, query_device, 0 },
	{ EXTENDED(QUERY_DEVICE), NOTHING, query_device, 0 },
	{ PLAIN(QUERY_PORT), NOTHING, query_port, 0 },
	{ PLAIN(ALLOC_PD), KIND_PD, alloc_pd, 0 },
	{ PLAIN(REG_MR), KIND_MKEY, reg_mr, 0 },
	{ PLAIN(CREATE_AH), KIND_AH, create_ah, 0 },
	{ PLAIN(CREATE_COMP_CHANNEL), NOTHING, create_comp_channel, 0 },
	{ PLAIN(CREATE_CQ), KIND_CQ, create_cq, POINTER },
	{ EXTENDED(CREATE_CQ), KIND_CQ, create_cq, 0 },
	{ PLAIN(CREATE_SRQ), KIND_SRQ, create_srq, 0 },
	{ PLAIN(MODIFY_SRQ), NOTHING, modify_srq, 0 },
	{ PLAIN(CREATE_QP), KIND_QP, create_qp, POINTER },
	{ EXTENDED(CREATE_QP), KIND_QP, create_qp, 0 },
	{ PLAIN(MODIFY_QP), NOTHING, modify_qp, 0 },
	{ EXTENDED(MODIFY_QP), NOTHING, modify_qp, 0 },
	{ PLAIN(QUERY_QP), NOTHING, query_qp, 0 },
	{ PLAIN(DEALLOC_PD), NOTHING, destroy, 0 },
	{ PLAIN(DEREG_MR), NOTHING, destroy, 0 },
	{ PLAIN(DESTROY_AH), NOTHING, destroy, 0 },
	{ PLAIN(DESTROY_CQ), NOTHING, destroy, POINTER },
	{ PLAIN(DESTROY_SRQ), NOTHING, destroy, POINTER },
	{ PLAIN(DESTROY_QP), NOTHING, destroy, POINTER },
};

int run_command(struct call *call, uint32_t number, struct command command)
{
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
		enum kind creates = commands[i].creates;

		if (commands[i].number != number)
			continue;
		/* The driver lets a program take down what it had on a dead adapter. */
		if (call->adapter->dead && commands[i].run != destroy &&
		    commands[i].run != modify_qp)
			return EIO;
		if (creates != NOTHING && resource_error(call->adapter, creates))
			return resource_error(call->adapter, creates);
		command.in = (char *)command.in + commands[i].skip;
		return commands[i].run(call, command);
	}
	return EOPNOTSUPP;
}
