#include "preload/queues/table.h"

#include <stdlib.h>
#include <string.h>

#include "preload/core/tracer.h"

#define LARGEST_BLOCK 64 /* entries */

static void add_spare(struct rt_table *table, struct rt_entry *entry)
{
	entry->next = NULL;
	*(table->first_spare ? &table->last_spare->next : &table->first_spare) = entry;
	table->last_spare = entry;
}

/* Entries lie side by side, so that a program with many queues needs few TLB entries for them. */
static void add_block(struct rt_table *table, size_t size)
{
	/* Whole cache lines, so that threads on different queues share none. */
	size_t stride = (size + RT_CACHE_LINE - 1) / RT_CACHE_LINE * RT_CACHE_LINE;
	size_t count =
		table->allocated / 8 < LARGEST_BLOCK ? table->allocated / 8 + 1 : LARGEST_BLOCK;
	char *block = aligned_alloc(RT_CACHE_LINE, count * stride);

	if (!block)
		return;
	memset(block, 0, count * stride);
	table->allocated += count;
	for (size_t i = 0; i < count; i++)
		add_spare(table, (struct rt_entry *)(block + i * stride));
}

void *rt_table_allocate(struct rt_table *table, size_t size)
{
	struct rt_entry *entry;

	if (!table->first_spare)
		add_block(table, size);
	entry = table->first_spare;
	if (!entry) {
		rt_note_blind_spot(RT_BLIND_OUT_OF_MEMORY, "");
		return NULL;
	}
	table->first_spare = entry->next;
	memset(entry + 1, 0, size - sizeof(*entry));
	return entry;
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
	add_spare(table, entry);
}
