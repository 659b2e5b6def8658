/*
 * Memory that the data path touches. What one pool gives out lies side by side, in the order in
 * which it was taken, so a loop over many queues runs at a stride that the CPU can prefetch.
 */
#ifndef RT_POOL_H
#define RT_POOL_H

#include <stddef.h>

#define RT_CACHE_LINE 64

struct rt_pool {
	char *next;
	size_t left, allocated; /* in items */
};

/* With the lock held, and always the same size. The item is not zeroed, and is never freed. */
void *rt_pool_take(struct rt_pool *pool, size_t size);

#endif
