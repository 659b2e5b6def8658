/* What a process did whenever its queues stood still. */
#pragma once

#include "diagnosis/model/objects.h"

/* A stretch of time in which no queue moved, and the process did one thing. */
struct rt_spell {
	enum rt_activity doing;
	int64_t quiet_since;
	int64_t from, until; /* until is 0 while it lasts */
	int64_t polled_at;   /* its last poll in vain, or 0 */
	bool resumed;	     /* a queue has moved since */
	uint32_t occupied_threads;
	char *threads;
	rt_requests last_request; /* at most one */
};

struct rt_activity_log {
	RT_LIST(struct rt_spell) spells; /* the latest few, oldest first */
	int64_t longest_wait;		 /* of those that ended because a queue moved */
	bool polls_unseen;		 /* it drives queues itself */
	uint64_t posted, completed;	 /* on all its queues, at the last heartbeat */
};

struct rt_process;

/* Where polls cannot be seen, a process that keeps a CPU busy may be waiting. */
bool rt_is_waiting(const struct rt_process *process, const struct rt_spell *spell);
int64_t rt_spell_end(const struct rt_process *process, const struct rt_spell *spell);
/* These return NULL if there is none. */
const struct rt_spell *rt_spell_at(const struct rt_process *process, int64_t time);
/* The wait that the process was still in when it was last seen, or had only just given up. */
const struct rt_spell *rt_last_wait(const struct rt_process *process);
/* For how long no queue had moved when it was last seen. */
int64_t rt_quiet_for(const struct rt_process *process);
