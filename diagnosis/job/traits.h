/* The things about a process that should be the same in its fellow ranks, and in its next run. */
#pragma once

#include "diagnosis/job/index.h"

/* The most telling comes first. */
enum rt_trait_kind {
	RT_TRAIT_HOST,
	RT_TRAIT_VARIABLE,
	RT_TRAIT_QP,
	RT_TRAIT_COUNTER,
};

typedef void rt_trait_taker(void *data, enum rt_trait_kind kind, const char *name,
			    const char *value);

/* A name comes once for each port or QP that has it. */
void rt_list_traits(const struct rt_process *process, rt_trait_taker *take, void *data);
