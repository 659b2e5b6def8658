#include "preload/queues/table.h"

#include <stdlib.h>
#include <string.h>

#include "preload/core/tracer.h"

#define CACHE_LINE 64

void *rt_table_retry(struct rt_table *table, const void *key, uint32_t number)
{
	struct rt_entry *entry;
	unsigned int removals;

	do {
		removals = RT_ACQUIRE(table->removals);
		entry = rt_table_try(table, key, number);
	} while (!entry && removals != RT_ACQUIRE(table->removals));
	return entry;
}

void *rt_table_allocate(struct rt_table *table, size_t size)
{
	struct rt_entry *entry = table->first_spare;
	void *fresh;

	if (entry) {
		table->first_spare = entry->next;
		memset(entry + 1, 0, size - sizeof(*entry));
		return entry;
	}
	/* Whole cache lines, so that threads on different queues share none. */
	if (!posix_memalign(&fresh, CACHE_LINE, (size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE))
		return memset(fresh, 0, size);
	rt_note_blind_spot(RT_BLIND_OUT_OF_MEMORY, "");
	return NULL;
}

void rt_table_insert(struct rt_table *table, struct rt_entry *entry, const void *key,
		     uint32_t number)
{
	struct rt_entry **bucket = rt_bucket(table, key, number);

	RT_WRITE(entry->epoch, rt_epoch);
	entry->previous = NULL;
	entry->next = table->all;
	if (entry->next)
		entry->next->previous = entry;
	table->all = entry;

	RT_WRITE(entry->key, key);
	RT_WRITE(entry->number, number);
	RT_RELEASE(entry->next_in_bucket, *bucket);
	RT_RELEASE(*bucket, entry);
}

void rt_table_remove(struct rt_table *table, struct rt_entry *entry)
{
	struct rt_entry **link = rt_bucket(table, entry->key, entry->number);

	while (*link != entry)
		link = &(*link)->next_in_bucket;
	RT_RELEASE(table->removals, table->removals + 1);
	RT_RELEASE(*link, entry->next_in_bucket);
	RT_WRITE(entry->epoch, 0);

	*(entry->previous ? &entry->previous->next : &table->all) = entry->next;
	if (entry->next)
		entry->next->previous = entry->previous;
	entry->next = NULL;
	*(table->first_spare ? &table->last_spare->next : &table->first_spare) = entry;
	table->last_spare = entry;
}
