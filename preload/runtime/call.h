/* The frame of every wrapper: find the real function, call it, record what happened. */
#pragma once

#include "preload/loader/real.h"
#include "preload/runtime/site.h"
#include "tracepoints/event_table.h"
#include "preload/runtime/inject.h"

struct rt_call {
	enum rt_event_type type;
	bool traced;
	uint32_t depth;
	uint64_t begin_seq;
	int64_t began, ret;
	int error;
	struct rt_site site; /* of the outermost call */
};

/* The outermost call that a thread is in, for the heartbeat to see. Records are never freed. */
struct rt_thread {
	struct rt_thread *next;
	uint32_t tid;		 /* 0 while the record is spare */
	enum rt_event_type call; /* RT_EV_NONE between calls */
	uint64_t subject, caller;
	int64_t began;
	int64_t reported_seconds; /* the heartbeat's own */
};

extern struct rt_thread *rt_threads;
void rt_forget_threads(void);

struct rt_outcome {
	int64_t ret;
	int error;
};

/* The return conventions. These read errno, so they come straight after the call. */
struct rt_outcome rt_pointer(const void *result);
/* 0 for success, and otherwise an errno, its negative, or -1 with errno set. */
struct rt_outcome rt_status(int result);
/* A value that is negative only on failure. */
struct rt_outcome rt_count(int64_t result);

/* Every control call passes through these two, just before and just after the real function. */
void rt_call_begin(struct rt_call *call, enum rt_event_type type, uint64_t subject,
		   struct rt_caller caller);
/* Returns true if the call is to be recorded. Polling an empty channel is not. */
bool rt_call_returned(struct rt_call *call, struct rt_outcome outcome);
/* Fills in the call's part of the event, unless it is an entry, and records it. */
void rt_call_record(const struct rt_call *call, struct rt_event *event);
/* Its two halves, for a wrapper that records more under the same hold of the lock. */
bool rt_call_lock(const struct rt_call *call, struct rt_event *event);
void rt_call_record_locked(const struct rt_call *call, struct rt_event *event);

/* The traced calls that this thread is in, and where the outermost was made. */
uint32_t rt_call_depth(void);
struct rt_site rt_current_site(void);

/* The real function's call, for a wrapper that has begun `call`. */
#define RT_REAL(...) RT_UNLESS_INJECTED(call.type, real(__VA_ARGS__))

#define RT_FIRST(first, ...) first

/* Declares `real`. If the library is not loaded, the wrapper fails as an old one would. */
#define RT_FIND_REAL(symbol, ...) RT_FIND_REAL_AS(symbol, symbol, __VA_ARGS__)
#define RT_FIND_REAL_AS(like, symbol, ...)                    \
	__typeof__(like) *real = rt_real(RT_SYMBOL_##symbol); \
	if (!real) {                                          \
		errno = ENOSYS;                               \
		return __VA_ARGS__;                           \
	}

/* Declares `call`. */
#define RT_BEGIN(name, subject) \
	struct rt_call call;    \
	rt_call_begin(&call, RT_EV_##name, RT_HANDLE(subject), RT_CALLER())

#define RT_ENTRY(name, ...)                                                                     \
	do {                                                                                    \
		if (call.traced)                                                                \
			rt_call_record(&call, &(struct rt_event){ .type = RT_EV_##name##_entry, \
								  __VA_ARGS__ });               \
	} while (0)

/* The event's initializer is evaluated only if the call is recorded. */
#define RT_END(outcome, ...)                                                                  \
	do {                                                                                  \
		if (rt_call_returned(&call, outcome))                                         \
			rt_call_record(&call,                                                 \
				       &(struct rt_event){ .type = call.type, __VA_ARGS__ }); \
	} while (0)

/* For a call that is made too often, or matters too little, to be recorded when it works. */
#define RT_IF_FAILED(name, outcome, object)            \
	do {                                           \
		struct rt_outcome failed = outcome;    \
		if (failed.error) {                    \
			RT_BEGIN(name, object);        \
			RT_END(failed, RT_ON(object)); \
		}                                      \
	} while (0)

/* Whole wrappers for calls that need nothing else. The initializer can use `result`. */
#define RT_FORWARD(type, name, convention, args, ...) \
	RT_BEGIN(name, RT_FIRST args);                \
	type result = RT_REAL args;                   \
	RT_END(convention(result), __VA_ARGS__);      \
	return result

#define RT_WRAP_POINTER(type, name, params, args, ...)                 \
	RT_API type name params                                        \
	{                                                              \
		RT_FIND_REAL(name, NULL);                              \
		RT_FORWARD(type, name, rt_pointer, args, __VA_ARGS__); \
	}

#define RT_WRAP_INT(name, convention, if_missing, params, args, ...)  \
	RT_API int name params                                        \
	{                                                             \
		RT_FIND_REAL(name, if_missing);                       \
		RT_FORWARD(int, name, convention, args, __VA_ARGS__); \
	}

/* Verbs return an errno; librdmacm returns -1. */
#define RT_WRAP_VERB(name, ...) RT_WRAP_INT(name, rt_status, ENOSYS, __VA_ARGS__)
#define RT_WRAP_CM(name, ...) RT_WRAP_INT(name, rt_status, -1, __VA_ARGS__)

#define RT_WRAP_VOID(name, params, args, ...)            \
	RT_API void name params                          \
	{                                                \
		RT_FIND_REAL(name);                      \
		RT_BEGIN(name, RT_FIRST args);           \
		rt_inject(call.type); /* only a delay */ \
		real args;                               \
		RT_END(rt_status(0), __VA_ARGS__);       \
	}

#define RT_ON(object) .subject = RT_HANDLE(object)
#define RT_MADE(by) .create_object = { RT_HANDLE(by), RT_HANDLE(result) }
