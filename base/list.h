/* A growing array of any type. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define RT_LIST(type)         \
	struct {              \
		type *item;   \
		size_t count; \
	}

/* Makes room for one more item in the array that items points to. */
bool rt_list_reserve(void *items, size_t count, size_t size);

/* Evaluates to false, and does not evaluate the value, when out of memory. */
#define RT_APPEND(list, ...)                                                                \
	(rt_list_reserve(&(list).item, (list).count, sizeof(__typeof__((list).item[0]))) && \
	 ((list).item[(list).count] = (__VA_ARGS__), ++(list).count))

/* A pointer to the first item for which the condition holds, or NULL. */
#define RT_FIND(list, name, ...)                                              \
	({                                                                    \
		__typeof__((list).item[0]) *found_ = NULL;                    \
		for (size_t at_ = 0; !found_ && at_ < (list).count; at_++) {  \
			__typeof__((list).item[0]) *name = &(list).item[at_]; \
			found_ = (__VA_ARGS__) ? name : NULL;                 \
		}                                                             \
		found_;                                                       \
	})

#define RT_EACH_ITEM(name, list)                             \
	for (__typeof__((list).item[0]) *name = (list).item; \
	     (list).count && (name) < (list).item + (list).count; (name)++)
