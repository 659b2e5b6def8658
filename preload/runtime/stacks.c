#include "preload/runtime/stacks.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unwind.h>

#include "preload/loader/real.h"
#include "preload/runtime/config.h"
#include "preload/runtime/fork.h"
#include "preload/runtime/lock.h"
#include "preload/runtime/process.h"
#include "preload/runtime/record.h"

#define MOST_STACKS 4096
#define BUCKETS 512
#define OWN_FRAMES 64 /* at most this many lie between the unwinder and the caller */

struct frame {
	uint64_t address;
	uint64_t height; /* of its stack pointer, above that of the first frame */
};

struct stack {
	struct stack *next; /* in its bucket */
	uint32_t id, count;
	unsigned int recorded_in; /* an epoch */
	struct frame frames[];
};

struct walk {
	struct rt_caller caller;
	uint32_t skipped, count;
	struct frame frames[RT_STACK_FRAMES];
};

static struct {
	__typeof__(_Unwind_Backtrace) *walk;
	__typeof__(_Unwind_GetIP) *address;
	__typeof__(_Unwind_GetCFA) *stack_pointer;
} unwinder;

/* These only grow, so they are read without a lock. */
static struct stack *buckets[BUCKETS], *by_id[MOST_STACKS + 1];
static uint32_t last_id;

static RT_THREAD_LOCAL struct {
	uintptr_t bottom, top;
	bool asked;
} own;

void rt_load_unwinder(void)
{
	void *library = rt_config.stacks && !RT_READ(unwinder.walk)
				? dlopen("libgcc_s.so.1", RTLD_NOW | RTLD_LOCAL)
				: NULL;

	if (!library)
		return;
	RT_WRITE(unwinder.address, rt_libc_dlsym()(library, "_Unwind_GetIP"));
	RT_WRITE(unwinder.stack_pointer, rt_libc_dlsym()(library, "_Unwind_GetCFA"));
	RT_RELEASE(unwinder.walk, rt_libc_dlsym()(library, "_Unwind_Backtrace"));
}

static RT_COLD void find_own_stack(void)
{
	pthread_attr_t attributes;
	size_t size = 0;
	void *bottom;

	own.asked = true;
	rt_enter();
	if (!pthread_getattr_np(pthread_self(), &attributes)) {
		if (!pthread_attr_getstack(&attributes, &bottom, &size)) {
			own.bottom = (uintptr_t)bottom;
			own.top = own.bottom + size;
		}
		pthread_attr_destroy(&attributes);
	}
	rt_leave();
}

/*
 * Unwinding takes microseconds. But on x86-64 each return address lies just below its frame, so a
 * known stack is recognised by looking at those places. This reads the padding between variables.
 */
__attribute__((no_sanitize("address", "thread"))) static bool is_current(const struct stack *stack,
									 struct rt_caller caller)
{
	if (stack->frames[0].address != RT_HANDLE(caller.address))
		return false;
	for (uint32_t i = 1; i < stack->count; i++) {
		uintptr_t above = (uintptr_t)caller.stack + stack->frames[i].height;

		if (above > own.top || above <= (uintptr_t)caller.stack ||
		    ((const uint64_t *)above)[-1] != stack->frames[i].address)
			return false;
	}
	return true;
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *data)
{
	struct walk *walk = data;
	struct frame frame = { RT_READ(unwinder.address)(context),
			       RT_READ(unwinder.stack_pointer)(context) -
				       (uintptr_t)walk->caller.stack };

	if (!walk->count && frame.address != RT_HANDLE(walk->caller.address))
		return ++walk->skipped < OWN_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
	if (frame.address)
		walk->frames[walk->count++] = frame;
	return frame.address && walk->count < RT_STACK_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static bool is_same(const struct stack *stack, const struct walk *walk)
{
	uint32_t i = 0;

	while (i < stack->count && i < walk->count &&
	       stack->frames[i].address == walk->frames[i].address)
		i++;
	return i == stack->count && i == walk->count;
}

static uint32_t store(struct stack **bucket, const struct walk *walk)
{
	struct stack *stack;

	for (stack = RT_ACQUIRE(*bucket); stack; stack = stack->next)
		if (is_same(stack, walk))
			return stack->id;
	stack = walk->count ? malloc(sizeof(*stack) + walk->count * sizeof(struct frame)) : NULL;
	if (!stack)
		return 0;
	*stack = (struct stack){ .next = RT_READ(*bucket),
				 .id = __atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED),
				 .count = walk->count };
	if (stack->id > MOST_STACKS) {
		free(stack);
		return 0;
	}
	memcpy(stack->frames, walk->frames, walk->count * sizeof(struct frame));
	RT_RELEASE(by_id[stack->id], stack);
	while (!__atomic_compare_exchange_n(bucket, &stack->next, stack, false, __ATOMIC_RELEASE,
					    __ATOMIC_RELAXED))
		;
	return stack->id;
}

/* The unwinder can hold the loader's lock, which a child must not inherit. */
static RT_COLD uint32_t unwind(struct stack **bucket, struct rt_caller caller)
{
	struct walk walk = { .caller = caller };
	uint32_t id;

	rt_enter();
	if (rt_hold_off_forks()) {
		RT_READ(unwinder.walk)(add_frame, &walk);
		rt_allow_forks();
	}
	id = store(bucket, &walk);
	rt_leave();
	return id;
}

uint32_t rt_take_stack(struct rt_caller caller, bool in_allocator)
{
	struct stack **bucket = &buckets[RT_HANDLE(caller.address) % BUCKETS];

	if (!RT_ACQUIRE(unwinder.walk) || rt_is_inside())
		return 0;
	if (!own.asked && !in_allocator)
		find_own_stack();
	/* A coroutine's stack can end in garbage, which would crash the unwinder. */
	if ((uintptr_t)caller.stack - own.bottom >= own.top - own.bottom)
		return 0;
	for (const struct stack *stack = RT_ACQUIRE(*bucket); stack; stack = stack->next)
		if (is_current(stack, caller))
			return stack->id;
	return RT_READ(last_id) < MOST_STACKS ? unwind(bucket, caller) : 0;
}

struct rt_site rt_site_with_stack(struct rt_caller caller)
{
	struct rt_origin origin = rt_origin(caller);
	struct rt_site site = rt_site_of(&origin);

	site.stack = rt_take_stack(caller, false);
	return site;
}

void rt_record_stack(uint32_t id)
{
	static char text[RT_STACK_FRAMES * sizeof("0123456789abcdef")];
	struct stack *stack = RT_ACQUIRE(by_id[id]);
	size_t length = 0;

	if (!stack || stack->recorded_in == rt_epoch)
		return;
	stack->recorded_in = rt_epoch;
	for (uint32_t i = 0; i < stack->count; i++) {
		rt_record_binary_at(stack->frames[i].address);
		length += snprintf(text + length, sizeof(text) - length, "%s%llx", i ? " " : "",
				   (unsigned long long)stack->frames[i].address);
	}
	RT_RECORD(call_stack, id, text);
}
