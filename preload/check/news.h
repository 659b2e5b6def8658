/*
 * The checker's lock, and what it has noticed. It runs under a queue's guard or inside the
 * program's allocator, where nothing can be recorded, so its news waits for the tracer's lock.
 */
#pragma once

#include "base/compiler.h"
#include "tracepoints/event.h"

struct rt_news {
	struct rt_news *next;
	int64_t time;
	struct rt_event event; /* a `check` or `pages_gone` */
	void *details;	       /* freed with it */
};

/* False if this thread has it already, as in a signal handler. It comes after the tracer's lock. */
bool rt_lock_checker(void);
void rt_unlock_checker(void);
/* A child has none of its parent's pinned pages or queues, so it begins afresh. */
void rt_checker_after_fork(void);

/* With the checker's lock. Returns the copy, or NULL if there is no room. */
struct rt_news *rt_add_news(const struct rt_event *event, bool urgent);
struct rt_news *rt_take_news(void);
/* Without it. Gives the stack to the news from this caller that has none. */
void rt_add_stack_to_news(uint64_t caller, uint32_t stack);

extern RT_HIDDEN bool rt_news_is_urgent;
#define rt_has_news() RT_READ(rt_news_is_urgent)
