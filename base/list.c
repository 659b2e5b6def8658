#include "base/list.h"

#include <stdlib.h>
#include <string.h>

bool rt_list_reserve(void *items, size_t count, size_t size)
{
	void *array;

	/* The capacity is implied: it doubles whenever count reaches a power of two. */
	if (count & (count - 1))
		return true;
	memcpy(&array, items, sizeof(array));
	array = reallocarray(array, count ? count * 2 : 1, size);
	if (array)
		memcpy(items, &array, sizeof(array));
	return array;
}
