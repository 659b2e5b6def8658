/*
 * Side tables, from a provider's object to what the tracer keeps about it. Lookups take no lock.
 * Changes are made under the tracer's lock, and entries are reused but never freed, so a lookup
 * that races with one can only miss, and then looks again.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/compiler.h"

struct rt_entry {
	struct rt_entry *next; /* among all, spare or not */
	struct rt_entry *next_in_bucket;
	const void *key; /* of a spare entry, the next spare */
	uint32_t number;
	unsigned int epoch; /* of the process that recorded it; 0 while it is spare */
};

#define RT_BUCKET_BITS 13

struct rt_table {
	struct rt_entry *buckets[1 << RT_BUCKET_BITS]; /* untouched pages cost nothing */
	struct rt_entry *all, *first_spare, *last_spare;
	unsigned int removals;
};

static inline void *rt_first_in_use(struct rt_entry *entry)
{
	while (entry && !entry->epoch)
		entry = entry->next;
	return entry;
}

/* With the lock held. Its body may free the lock and take it again. */
#define RT_EACH_TRACKED(type, item, table)                       \
	for (type *item = rt_first_in_use((table)->all); (item); \
	     (item) = rt_first_in_use((item)->entry.next))

/* QP numbers are mostly consecutive, so adding them last keeps a device's QPs apart. */
RT_INLINE struct rt_entry **rt_bucket(struct rt_table *table, const void *key, uint32_t number)
{
	uint32_t address = (uint32_t)(uintptr_t)key;
	uint32_t spread = address >> 4 ^ address >> (4 + RT_BUCKET_BITS);

	return &table->buckets[(spread + number) % (1 << RT_BUCKET_BITS)];
}

RT_INLINE void *rt_table_find(struct rt_table *table, const void *key, uint32_t number)
{
	unsigned int removals;

	do {
		removals = RT_ACQUIRE(table->removals);
		for (struct rt_entry *entry = RT_ACQUIRE(*rt_bucket(table, key, number)); entry;
		     entry = RT_ACQUIRE(entry->next_in_bucket))
			if (RT_LIKELY(RT_READ(entry->key) == key &&
				      RT_READ(entry->number) == number))
				return entry;
	} while (removals != RT_ACQUIRE(table->removals));
	return NULL;
}

/* A zeroed entry of `size` bytes that lookups do not find yet, or NULL. */
void *rt_table_allocate(struct rt_table *table, size_t size);
/* The newest entry hides any older one with its key. */
void rt_table_insert(struct rt_table *table, struct rt_entry *entry, const void *key,
		     uint32_t number);
void rt_table_renumber(struct rt_table *table, struct rt_entry *entry, uint32_t number);
void rt_table_remove(struct rt_table *table, struct rt_entry *entry);
/* This one takes the lock itself, and accepts NULL. */
void rt_table_untrack(struct rt_table *table, void *entry);
