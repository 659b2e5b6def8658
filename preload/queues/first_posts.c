#include "preload/queues/first_posts.h"

#include "base/list.h"
#include "base/map.h"
#include "tracepoints/event_table.h"

#define PLACES_TRIED 8

uint64_t rt_signatures[1 << RT_SIGNATURE_BITS];
static struct rt_map stacks; /* their ids, by opcode and site */

bool rt_add_signature(uint64_t signature)
{
	for (uint32_t i = 0; i < PLACES_TRIED; i++) {
		uint64_t *place = &rt_signatures[(rt_place_of_signature(signature) + i) %
						 RT_COUNT(rt_signatures)];
		uint64_t there = RT_READ(*place);

		if (!there && __atomic_compare_exchange_n(place, &there, signature, false,
							  __ATOMIC_RELAXED, __ATOMIC_RELAXED))
			return true;
		if (there == signature)
			break;
	}
	return false;
}

static uint64_t key_of(const struct rt_site *site)
{
	uint64_t key = site->caller;

	for (unsigned int i = 0; i < site->parent_count; i++)
		key = key * 1000003 + site->parents[i];
	return key;
}

void rt_note_first_post(const struct rt_site *site, int opcode, uint32_t stack)
{
	if (stack && !rt_map_get(&stacks, opcode, key_of(site)))
		rt_map_put(&stacks, opcode, key_of(site), (void *)(uintptr_t)stack);
}

void rt_add_first_stack(struct rt_site *site, int opcode)
{
	if (site->stack)
		return;
	site->stack = (uintptr_t)rt_map_get(&stacks, opcode, key_of(site));
	site->stack_is_first = site->stack;
}

void rt_forget_first_posts(void)
{
	stacks = (struct rt_map){ 0 };
}
