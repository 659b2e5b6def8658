#include "diagnosis/job/index.h"

void (*rt_when_out_of_memory)(void) __attribute__((noreturn)) = abort;

void rt_free_items(void *list)
{
	free(*(void **)list);
}

void *rt_checked(void *allocated)
{
	if (!allocated)
		rt_when_out_of_memory();
	return allocated;
}

void rt_remember(struct rt_map *map, uint32_t kind, uint64_t key, void *value)
{
	if (!rt_map_put(map, kind, key, value))
		rt_when_out_of_memory();
}

uint64_t rt_mix(uint64_t hash, uint64_t value)
{
	hash = (hash * 0x9e3779b97f4a7c15 + value + 1) * 0xbf58476d1ce4e5b9;
	return hash ^ hash >> 31;
}

uint64_t rt_mix_text(uint64_t hash, const char *text)
{
	for (; text && *text; text++)
		hash = rt_mix(hash, (unsigned char)*text);
	return rt_mix(hash, 0);
}

void rt_enter(rt_index *index, uint64_t key, uint64_t minor, struct rt_engine *engine,
	      const void *item)
{
	RT_KEEP(*index, (struct rt_entry){ key, minor, engine, item });
}

static int by_key(const void *first, const void *second)
{
	const struct rt_entry *a = first, *b = second;

	return RT_COMPARE(a->key, b->key) ?: RT_COMPARE(a->minor, b->minor);
}

void rt_sort_index(rt_index *index)
{
	RT_SORT(*index, by_key);
}

const struct rt_entry *rt_first_match(const rt_index *index, uint64_t key)
{
	size_t low = 0, high = index->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (index->item[middle].key < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low < index->count && index->item[low].key == key ? &index->item[low] : NULL;
}
