#include "preload/queues/pool.h"

#include <stdlib.h>

#define LARGEST_BLOCK 1024 /* items */

void *rt_pool_take(struct rt_pool *pool, size_t size)
{
	/* Whole cache lines, so that threads on different queues share none. */
	size_t stride = (size + RT_CACHE_LINE - 1) / RT_CACHE_LINE * RT_CACHE_LINE;

	if (!pool->left) {
		/* Blocks can double, since their pages cost nothing until they are used. */
		size_t count =
			pool->allocated < LARGEST_BLOCK ? pool->allocated ?: 1 : LARGEST_BLOCK;

		pool->next = aligned_alloc(RT_CACHE_LINE, count * stride);
		if (!pool->next)
			return NULL;
		pool->left = count;
		pool->allocated += count;
	}
	pool->left--;
	pool->next += stride;
	return pool->next - stride;
}
