/* A hash map from (kind, number) to a pointer. This code is preloaded, so it can use only libc. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rt_map {
	struct rt_map_slot *slots;
	size_t capacity, used;
};

void *rt_map_get(const struct rt_map *map, uint32_t kind, uint64_t key);
/* value must not be NULL. Returns false when out of memory. */
bool rt_map_put(struct rt_map *map, uint32_t kind, uint64_t key, void *value);
void rt_map_remove(struct rt_map *map, uint32_t kind, uint64_t key);
void rt_map_free(struct rt_map *map);
