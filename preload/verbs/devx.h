/* What the wrappers of mlx5dv_init_obj and of DEVX share. With the lock held. */
#pragma once

#include "preload/queues/direct.h"

/* DEVX commands name objects by the firmware's numbers, which are unique only in their kind. */
enum rt_numbered {
	RT_NUMBERED_PD,
	RT_NUMBERED_CQ,
	RT_NUMBERED_SRQ,
	RT_NUMBERED_UMEM,
};

void rt_note_number(const struct ibv_context *context, enum rt_numbered kind, uint32_t number,
		    void *object);
