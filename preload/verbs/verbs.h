/* What the verbs wrappers share. */
#pragma once

#include "preload/queues/tracked.h"
#include "preload/runtime/call.h"

/* These are macros in verbs.h, in front of the functions that are wrapped here. */
#undef ibv_query_port
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

/* An inline verb reaches the provider through a context's tables. Each file hooks its own slots. */
#define RT_REAL_OP(context, slot) __auto_type real = rt_context_of(context)->ops.slot
#define RT_REAL_EX(context, slot) __auto_type real = rt_context_of(context)->extended.slot

#define RT_HOOK_POINTER(type, name, slot, context, params, args, ...)  \
	static type hook_##slot params                                 \
	{                                                              \
		RT_REAL_EX(context, slot);                             \
		RT_FORWARD(type, name, rt_pointer, args, __VA_ARGS__); \
	}

#define RT_HOOK_VERB(name, slot, context, params, args, ...)         \
	static int hook_##slot params                                \
	{                                                            \
		RT_REAL_EX(context, slot);                           \
		RT_FORWARD(int, name, rt_status, args, __VA_ARGS__); \
	}

/* The hook for a call that destroys one of rt_objects, or a context. */
#define RT_FORWARD_DESTROY(name, table, object)          \
	RT_BEGIN(name, object);                          \
	void *tracked = rt_table_find(table, object, 0); \
	int result = RT_REAL(object);                    \
	if (!result)                                     \
		rt_table_untrack(table, tracked);        \
	RT_END(rt_status(result), RT_ON(object));        \
	return result

struct rt_hooking {
	struct ibv_context *context;
	struct verbs_context *extended; /* NULL if the provider has none */
	struct rt_tracked_context *saved;
};

/* Callers test these slots for NULL, so an empty one stays empty. */
#define RT_SET_OP(hooking, slot, function)                                  \
	do {                                                                \
		if ((hooking)->context->ops.slot)                           \
			RT_RELEASE((hooking)->context->ops.slot, function); \
	} while (0)

/* The table grows downwards from the context, so an older library's lacks the first slots. */
#define RT_SET_EX(hooking, slot)                                                                   \
	do {                                                                                       \
		struct verbs_context *table = (hooking)->extended;                                 \
		if (table && table->sz >= sizeof(*table) - offsetof(struct verbs_context, slot) && \
		    table->slot) {                                                                 \
			(hooking)->saved->extended.slot = table->slot;                             \
			RT_RELEASE(table->slot, hook_##slot);                                      \
		}                                                                                  \
	} while (0)

void rt_hook_device_verbs(const struct rt_hooking *hooking);
void rt_hook_memory_verbs(const struct rt_hooking *hooking);
void rt_hook_cq_verbs(const struct rt_hooking *hooking);
void rt_hook_qp_verbs(const struct rt_hooking *hooking);
void rt_hook_srq_verbs(const struct rt_hooking *hooking);
void rt_hook_steering_verbs(const struct rt_hooking *hooking);

/* Hooks and records a context the first time that it is seen. */
void rt_see_context(struct ibv_context *context);

struct rt_name rt_gid_text(const union ibv_gid *gid);
struct rt_ev_open_device rt_opened(struct ibv_context *context, const struct ibv_device *device);
struct rt_ev_reg_mr rt_region(const struct ibv_pd *pd, struct rt_ev_reg_mr asked,
			      const struct ibv_mr *mr);
struct rt_ev_create_object rt_device_memory(const struct ibv_context *context, struct ibv_dm *dm);
/* These end a call that makes a queue. */
void rt_end_create_qp(struct rt_call *call, struct ibv_pd *pd, const struct ibv_qp_init_attr *attr,
		      struct ibv_qp *qp, enum rt_transport transport);
void rt_end_create_qp_ex(struct rt_call *call, struct ibv_context *context,
			 const struct ibv_qp_init_attr_ex *attr, struct ibv_qp *qp,
			 enum rt_transport transport);
void rt_end_create_cq_ex(struct rt_call *call, struct ibv_context *context,
			 const struct ibv_cq_init_attr_ex *attr, struct ibv_cq_ex *cq);

/* For a few objects whose function pointers are their own: device memory, work queues, DCIs. */
struct rt_tracked_object {
	struct rt_entry entry;
	union {
		struct ibv_dm dm;
		struct ibv_wq wq;
		struct {
			const struct ibv_qp_ex *qp;
			void (*set_address)(void *own, struct ibv_ah *ah, uint32_t dct,
					    uint64_t key);
		} dci;
	} real;
};

extern struct rt_table rt_objects;
/* Returns NULL if the object is not to be hooked. */
struct rt_tracked_object *rt_track_object(const void *object, size_t size);
