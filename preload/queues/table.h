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
#include "preload/queues/pool.h"

struct rt_entry {
	struct rt_entry *next_in_bucket;
	const void *key; /* of a spare entry, the next spare */
	uint32_t number;
	unsigned int epoch;    /* of the process that announced it; 0 while it is spare */
	struct rt_entry *next; /* among all, spare or not */
};

#define RT_BUCKET_BITS 13

struct rt_table {
	struct rt_entry *buckets[1 << RT_BUCKET_BITS]; /* untouched pages cost nothing */
	struct rt_entry *all, *first_spare, *last_spare;
	unsigned int removals;
	struct rt_pool pool;
};

static inline void *rt_first_in_use(struct rt_entry *entry)
{
	while (entry && !entry->epoch)
		entry = entry->next;
	return entry;
}

#define RT_EACH_TRACKED(type, item, table)                       \
	for (type *item = rt_first_in_use((table)->all); (item); \
	     (item) = rt_first_in_use((item)->entry.next))

/*
 * Every hook waits for this, so it does without a multiplication. QP numbers are mostly
 * consecutive, so adding them last keeps a device's QPs apart.
 */
RT_INLINE struct rt_entry **rt_bucket(struct rt_table *table, const void *key, uint32_t number)
{
	uint32_t address = (uint32_t)(uintptr_t)key;
	uint32_t spread = address >> 4 ^ address >> (4 + RT_BUCKET_BITS);

	return &table->buckets[(spread + number) % (1 << RT_BUCKET_BITS)];
}

/* Can miss an entry that is there, while another is being removed. */
RT_INLINE void *rt_table_try(struct rt_table *table, const void *key, uint32_t number)
{
	struct rt_entry *entry = RT_ACQUIRE(*rt_bucket(table, key, number));

	while (entry && (RT_UNLIKELY(!RT_HOLDS(entry->key, key)) ||
			 RT_UNLIKELY(!RT_HOLDS(entry->number, number))))
		entry = RT_ACQUIRE(entry->next_in_bucket);
	return entry;
}

/* The same, for a table in which every number is 0. */
RT_INLINE void *rt_table_try_key(struct rt_table *table, const void *key)
{
	struct rt_entry *entry = RT_ACQUIRE(*rt_bucket(table, key, 0));

	while (entry && RT_UNLIKELY(!RT_HOLDS(entry->key, key)))
		entry = RT_ACQUIRE(entry->next_in_bucket);
	return entry;
}

/* It makes no call, so that a hook that ends in the provider's function saves no registers. */
RT_INLINE void *rt_table_find(struct rt_table *table, const void *key, uint32_t number)
{
	void *entry = rt_table_try(table, key, number);

	while (RT_UNLIKELY(!entry)) {
		unsigned int removals = RT_ACQUIRE(table->removals);

		entry = rt_table_try(table, key, number);
		if (removals == RT_ACQUIRE(table->removals))
			break;
	}
	return entry;
}

/* A zeroed entry of `size` bytes that lookups do not find yet, or NULL. */
void *rt_table_allocate(struct rt_table *table, size_t size);
/* The newest entry hides any older one with its key. */
void rt_table_insert(struct rt_table *table, struct rt_entry *entry, const void *key,
		     uint32_t number);
void rt_table_remove(struct rt_table *table, struct rt_entry *entry);

#endif
