#include "tools/common/merge.h"

static int by_key(const void *first, const void *second, G_GNUC_UNUSED void *unused)
{
	const struct rt_merge_key *a = first, *b = second;

	return RT_COMPARE(a->time, b->time) ?: RT_COMPARE(a->tiebreak, b->tiebreak);
}

void rt_merge_add(struct rt_merge *merge, void *input)
{
	merge->waiting = merge->waiting ?: g_sequence_new(NULL);
	g_sequence_insert_sorted(merge->waiting, input, by_key, NULL);
}

static struct rt_merge_key *earliest(const struct rt_merge *merge)
{
	if (!merge->waiting || g_sequence_is_empty(merge->waiting))
		return NULL;
	return g_sequence_get(g_sequence_get_begin_iter(merge->waiting));
}

void *rt_merge_next(struct rt_merge *merge)
{
	if (merge->current && merge->advance(merge->data, merge->current)) {
		/* Items usually come in long runs from one input, which need no sorting. */
		if (merge->current->time < merge->next_time)
			return merge->current;
		rt_merge_add(merge, merge->current);
	}
	merge->current = earliest(merge);
	if (merge->current)
		g_sequence_remove(g_sequence_get_begin_iter(merge->waiting));
	merge->next_time = earliest(merge) ? earliest(merge)->time : INT64_MAX;
	return merge->current;
}

void rt_merge_release(struct rt_merge *merge)
{
	g_clear_pointer(&merge->waiting, g_sequence_free);
}
