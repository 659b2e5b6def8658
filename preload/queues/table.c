#include "preload/queues/table.h"

#include <string.h>

#include "preload/core/tracer.h"

void *rt_table_allocate(struct rt_table *table, size_t size)
{
	struct rt_entry *entry = table->first_spare;

	if (entry) {
		table->first_spare = (struct rt_entry *)entry->key;
	} else if ((entry = rt_pool_take(&table->pool, size))) {
		*entry = (struct rt_entry){ .next = table->all };
		table->all = entry;
	} else {
		rt_note_blind_spot(RT_BLIND_OUT_OF_MEMORY, "");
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

void rt_table_remove(struct rt_table *table, struct rt_entry *entry)
{
	struct rt_entry **link = rt_bucket(table, entry->key, entry->number);

	while (*link != entry)
		link = &(*link)->next_in_bucket;
	RT_RELEASE(table->removals, table->removals + 1);
	RT_RELEASE(*link, entry->next_in_bucket);
	RT_WRITE(entry->epoch, 0);

	RT_WRITE(entry->key, NULL);
	if (table->first_spare)
		RT_WRITE(table->last_spare->key, entry);
	else
		table->first_spare = entry;
	table->last_spare = entry;
}
