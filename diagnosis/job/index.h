/* Sorted indexes, the hashes that key them, and allocation that cannot fail. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "diagnosis/job/job.h"

/* Appends to a list. Like the rest of the analyzer, it aborts when memory runs out. */
#define RT_KEEP(list, ...) (RT_APPEND(list, __VA_ARGS__) ? (void)0 : rt_when_out_of_memory())
#define RT_SORT(list, compare) \
	((list).count ? qsort((list).item, (list).count, sizeof((list).item[0]), compare) : (void)0)
/* Marks a local list whose items are freed when it goes out of scope. */
#define RT_SCOPED __attribute__((cleanup(rt_free_items)))
#define RT_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* An index is a list of these, sorted by key and then by minor. */
struct rt_entry {
	uint64_t key, minor;
	struct rt_engine *engine;
	const void *item;
};

typedef RT_LIST(struct rt_entry) rt_index;

void rt_free_items(void *list);
extern void (*rt_when_out_of_memory)(void) __attribute__((noreturn));
void *rt_checked(void *allocated);
#define rt_allocate(size) rt_checked(calloc(1, size))
void rt_remember(struct rt_map *map, uint32_t kind, uint64_t key, void *value);
uint64_t rt_mix(uint64_t hash, uint64_t value);
uint64_t rt_mix_text(uint64_t hash, const char *text);
void rt_enter(rt_index *index, uint64_t key, uint64_t minor, struct rt_engine *engine,
	      const void *item);
void rt_sort_index(rt_index *index);
/* The first entry with this key, or NULL. */
const struct rt_entry *rt_first_match(const rt_index *index, uint64_t key);
#define RT_EACH_MATCH(entry, index, wanted)                                                      \
	for (const struct rt_entry *entry = rt_first_match(index, wanted), *first_ = (entry);    \
	     (entry) && (entry) < (index)->item + (index)->count && (entry)->key == first_->key; \
	     (entry)++)
