/*
 * Side tables, from a provider's object to what the tracer keeps about it. Lookups take no lock.
 * Changes are made under the tracer's lock, and entries are reused but never freed, so a lookup
 * that races with one can only miss, and then looks again.
 */
#ifndef RT_TABLE_H
#define RT_TABLE_H

#include <stdbool.h>
#include <stddef.h>

#include "preload/core/shared.h"

struct rt_entry {
	struct rt_entry *next_in_bucket;
	const void *key;
	uint32_t number;
	unsigned int epoch; /* of the process that announced it; 0 while it is spare */
	struct rt_entry *next, *previous;
};

struct rt_table {
	struct rt_entry *all, *first_spare, *last_spare;
	unsigned int removals;
	struct rt_entry *buckets[8192]; /* untouched pages cost nothing */
};

#define RT_EACH_TRACKED(type, item, table) \
	for (type *item = (type *)(table)->all; (item); (item) = (type *)(item)->entry.next)

RT_INLINE struct rt_entry **rt_bucket(struct rt_table *table, const void *key, uint32_t number)
{
	uintptr_t bits = (uintptr_t)key;

	return &table->buckets[((bits >> 6 ^ bits >> 19) + number) %
			       (sizeof(table->buckets) / sizeof(void *))];
}

RT_INLINE struct rt_entry *rt_table_try(struct rt_table *table, const void *key, uint32_t number)
{
	struct rt_entry *entry = RT_ACQUIRE(*rt_bucket(table, key, number));

	while (entry && RT_UNLIKELY(RT_READ(entry->key) != key || RT_READ(entry->number) != number))
		entry = RT_ACQUIRE(entry->next_in_bucket);
	return entry;
}

void *rt_table_retry(struct rt_table *table, const void *key, uint32_t number);

RT_INLINE void *rt_table_find(struct rt_table *table, const void *key, uint32_t number)
{
	struct rt_entry *entry = rt_table_try(table, key, number);

	return RT_UNLIKELY(!entry) ? rt_table_retry(table, key, number) : entry;
}

/* A zeroed entry of `size` bytes that lookups do not find yet, or NULL. */
void *rt_table_allocate(struct rt_table *table, size_t size);
/* The newest entry hides any older one with its key. */
void rt_table_insert(struct rt_table *table, struct rt_entry *entry, const void *key,
		     uint32_t number);
void rt_table_remove(struct rt_table *table, struct rt_entry *entry);

#endif
