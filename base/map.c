#include "base/map.h"

#include <stdlib.h>

/* Without padding, as each object of the live model pays for up to five of these. */
struct __attribute__((packed, aligned(4))) rt_map_slot {
	uint64_t key;
	void *value;
	uint32_t kind;
};

static size_t home(const struct rt_map *map, uint32_t kind, uint64_t key)
{
	return ((key + ((uint64_t)kind << 24)) * 0x9e3779b97f4a7c15ULL >> 32) & (map->capacity - 1);
}

/* The slot that holds the key, or the empty one where it would go. */
static struct rt_map_slot *probe(const struct rt_map *map, uint32_t kind, uint64_t key)
{
	size_t i = home(map, kind, key);

	while (map->slots[i].value && (map->slots[i].key != key || map->slots[i].kind != kind))
		i = (i + 1) & (map->capacity - 1);
	return &map->slots[i];
}

static bool grow(struct rt_map *map)
{
	struct rt_map larger = { .capacity = map->capacity ? map->capacity * 2 : 32,
				 .used = map->used };

	larger.slots = calloc(larger.capacity, sizeof(*larger.slots));
	if (!larger.slots)
		return false;
	for (size_t i = 0; i < map->capacity; i++)
		if (map->slots[i].value)
			*probe(&larger, map->slots[i].kind, map->slots[i].key) = map->slots[i];
	free(map->slots);
	*map = larger;
	return true;
}

void *rt_map_get(const struct rt_map *map, uint32_t kind, uint64_t key)
{
	return map->capacity ? probe(map, kind, key)->value : NULL;
}

bool rt_map_put(struct rt_map *map, uint32_t kind, uint64_t key, void *value)
{
	struct rt_map_slot *slot;

	if (map->used * 4 >= map->capacity * 3 && !grow(map))
		return false;
	slot = probe(map, kind, key);
	map->used += !slot->value;
	*slot = (struct rt_map_slot){ key, value, kind };
	return true;
}

void rt_map_remove(struct rt_map *map, uint32_t kind, uint64_t key)
{
	size_t mask = map->capacity - 1, i;

	if (!rt_map_get(map, kind, key))
		return;
	i = probe(map, kind, key) - map->slots;
	map->slots[i].value = NULL;
	map->used--;

	/* Placing the rest of the run again leaves no tombstones to pile up. */
	for (i = (i + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
		struct rt_map_slot moved = map->slots[i];

		map->slots[i].value = NULL;
		*probe(map, moved.kind, moved.key) = moved;
	}
}

void rt_map_free(struct rt_map *map)
{
	free(map->slots);
	*map = (struct rt_map){ 0 };
}
