/* The inline verbs that neither software device offers, on a context whose every slot is filled. */
#include <stddef.h>

#include "rig.h"

#define SLOTS (offsetof(struct verbs_context, _ABI_placeholder3) / sizeof(void *))

/* Passes for any kind of object: wherever its context field is, that is set. */
static struct ibv_context *object[64];

static int calls;

/* Stands for every provider function: NULL from a constructor, success from the others. */
static void *provider_function(void)
{
	calls++;
	errno = EDOM;
	return NULL;
}

/* The tracer first sees this context in ibv_alloc_pd. */
static struct verbs_context *filled_context(size_t missing_slots)
{
	struct verbs_context *verbs = calloc(1, sizeof(*verbs));

	for (size_t i = 0; i < SLOTS; i++)
		((void **)verbs)[i] = provider_function;
	verbs->sz = sizeof(*verbs) - missing_slots * sizeof(void *);
	verbs->context = (struct ibv_context){ .device = ibv_get_device_list(NULL)[0],
					       .ops.alloc_mw = (void *)provider_function,
					       .ops.dealloc_mw = (void *)provider_function,
					       .abi_compat = __VERBS_ABI_IS_EXTENDED };
	MUST(ibv_alloc_pd(&verbs->context));
	return verbs;
}

#define CALL(verb, ...)                                    \
	do {                                               \
		int before = calls;                        \
		errno = 0;                                 \
		MUST(!verb(__VA_ARGS__) && errno == EDOM); \
		MUST(calls == before + 1);                 \
		puts(#verb);                               \
	} while (0)

static void call_on_context(struct ibv_context *context)
{
	static uint64_t zeros[128];
	void *attr = zeros;

	CALL(ibv_query_device_ex, context, NULL, attr);
	CALL(ibv_query_rt_values_ex, context, attr);
	CALL(ibv_alloc_td, context, attr);
	CALL(ibv_alloc_parent_domain, context, attr);
	CALL(ibv_alloc_dm, context, attr);
	CALL(ibv_open_xrcd, context, attr);
	CALL(ibv_open_qp, context, attr);
	CALL(ibv_create_qp_ex, context, attr);
	CALL(ibv_create_cq_ex, context, attr);
	CALL(ibv_create_srq_ex, context, attr);
	CALL(ibv_create_wq, context, attr);
	CALL(ibv_create_rwq_ind_table, context, attr);
	CALL(ibv_create_counters, context, attr);
	CALL(ibv_create_flow_action_esp, context, attr);
}

static void call_on_objects(void *any)
{
	static uint64_t zeros[128];
	void *attr = zeros;

	CALL(ibv_alloc_mw, any, IBV_MW_TYPE_1);
	CALL(ibv_dealloc_mw, any);
	CALL(ibv_alloc_null_mr, any);
	CALL(ibv_advise_mr, any, IBV_ADVISE_MR_ADVICE_PREFETCH, 0, attr, 1);
	CALL(ibv_reg_dm_mr, any, any, 0, 8, IBV_ACCESS_ZERO_BASED);
	CALL(ibv_free_dm, any);
	CALL(ibv_dealloc_td, any);
	CALL(ibv_close_xrcd, any);
	CALL(ibv_get_srq_num, any, attr);
	CALL(ibv_modify_cq, any, attr);
	CALL(ibv_modify_qp_rate_limit, any, attr);
	CALL(ibv_modify_wq, any, attr);
	CALL(ibv_destroy_wq, any);
	CALL(ibv_destroy_rwq_ind_table, any);
	CALL(ibv_create_flow, any, attr);
	CALL(ibv_destroy_flow, any);
	CALL(ibv_modify_flow_action_esp, any, attr);
	CALL(ibv_destroy_flow_action, any);
	CALL(ibv_attach_counters_point_flow, any, attr, NULL);
	CALL(ibv_read_counters, any, attr, 1, 0);
	CALL(ibv_destroy_counters, any);
}

/* Prints the name of each verb that it calls. */
CASE(inline_verbs)
{
	rig->context = &filled_context(0)->context;
	for (size_t i = 0; i < sizeof(object) / sizeof(*object); i++)
		object[i] = rig->context;
	call_on_context(rig->context);
	call_on_objects(object);
}

/* An older library's table starts later, and what lies before it is someone else's memory. */
CASE(short_table)
{
	struct verbs_context *verbs = filled_context(SLOTS / 2);

	rig->context = &verbs->context;
	for (size_t i = 0; i < SLOTS / 2; i++)
		MUST(((void **)verbs)[i] == provider_function);
	MUST(!verbs->context.ops.bind_mw && !verbs->context.ops.post_srq_recv);
}
