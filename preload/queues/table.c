#include "preload/queues/table.h"

#include <stdlib.h>
#include <string.h>

#include "preload/runtime/lock.h"
#include "preload/runtime/process.h"
#include "preload/runtime/record.h"

void *rt_table_allocate(struct rt_table *table, size_t size)
{
	struct rt_entry *entry = table->first_spare;

	if (entry) {
		table->first_spare = (struct rt_entry *)entry->key;
	} else if ((entry = malloc(size))) {
		*entry = (struct rt_entry){ .next = table->all };
		RT_RELEASE(table->all, entry);
	} else {
		rt_note_out_of_memory();
		return NULL;
	}
	memset(entry + 1, 0, size - sizeof(*entry));
	return entry;
}

void rt_table_insert(struct rt_table *table, struct rt_entry *entry, const void *key,
		     uint32_t number)
{
	struct rt_entry **bucket = rt_bucket(table, key, number);

	RT_WRITE(entry->epoch, rt_epoch);
	RT_WRITE(entry->key, key);
	RT_WRITE(entry->number, number);
	RT_RELEASE(entry->next_in_bucket, *bucket);
	RT_RELEASE(*bucket, entry);
}

static void unlink_entry(struct rt_table *table, struct rt_entry *entry)
{
	struct rt_entry **link = rt_bucket(table, entry->key, entry->number);

	while (*link != entry)
		link = &(*link)->next_in_bucket;
	RT_RELEASE(table->removals, table->removals + 1);
	RT_RELEASE(*link, entry->next_in_bucket);
}

void rt_table_renumber(struct rt_table *table, struct rt_entry *entry, uint32_t number)
{
	unlink_entry(table, entry);
	rt_table_insert(table, entry, entry->key, number);
}

void rt_table_remove(struct rt_table *table, struct rt_entry *entry)
{
	unlink_entry(table, entry);
	RT_WRITE(entry->epoch, 0);
	RT_WRITE(entry->key, NULL);
	if (table->first_spare)
		RT_WRITE(table->last_spare->key, entry);
	else
		table->first_spare = entry;
	table->last_spare = entry;
}

void rt_table_untrack(struct rt_table *table, void *entry)
{
	if (!entry || !rt_lock())
		return;
	rt_table_remove(table, entry);
	rt_unlock();
}
