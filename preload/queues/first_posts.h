/* A post is too quick for a stack of its own, so each call site has that of its first. */
#pragma once

#include "preload/runtime/site.h"

#define RT_SIGNATURE_BITS 11

/* An open hash table of the posts that have been seen. It only grows. */
extern RT_HIDDEN uint64_t rt_signatures[1 << RT_SIGNATURE_BITS];

RT_INLINE uint64_t rt_signature(const struct rt_origin *origin, uint32_t opcodes)
{
	uint64_t sum = origin->caller + ((uint64_t)opcodes << 32);

	for (int i = 0; RT_UNLIKELY(origin->parents[0]) && i < RT_SITE_PARENTS; i++)
		sum = sum * 31 + origin->parents[i];
	return sum;
}

RT_INLINE uint32_t rt_place_of_signature(uint64_t signature)
{
	return (uint32_t)(signature ^ signature >> 32) % (1 << RT_SIGNATURE_BITS);
}

/* False for a new one, and for the few that are not in their first place in the table. */
RT_INLINE bool rt_is_usual_site(uint64_t signature)
{
	return RT_READ(rt_signatures[rt_place_of_signature(signature)]) == signature;
}

/* Returns true if it was new, and there was room for it. */
bool rt_add_signature(uint64_t signature);

/* With the lock held. The second does nothing to a site that has a stack. */
void rt_note_first_post(const struct rt_site *site, int opcode, uint32_t stack);
void rt_add_first_stack(struct rt_site *site, int opcode);
void rt_forget_first_posts(void);
