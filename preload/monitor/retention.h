/* For how long the journal keeps each event. With the lock held. */
#pragma once

#include "tracepoints/event.h"

enum rt_tie {
	RT_KEEP_FOR_GOOD,
	RT_KEEP_BESIDE_PREAMBLES, /* for good, though it can come amid another event's preambles */
	RT_KEEP_WITH_NEXT,	  /* it only gives details of the event that follows */
	RT_KEEP_WHILE_RECENT,
	RT_KEEP_WITH_OBJECT,	  /* until the live model forgets the object */
	RT_KEEP_WITH_CONNECTIONS, /* until it forgets the last connection of this QP */
	RT_KEEP_WHILE_CURRENT,	  /* a snapshot, until its queue has another */
	RT_KEEP_WHILE_LATEST,	  /* among the latest few that say the same kind of thing */
};

struct __attribute__((packed)) rt_retention {
	uint64_t key;	/* an object's serial, or a kind of thing */
	uint32_t stamp; /* its age, its place among those of its kind, or a part of its time */
	uint8_t tie;
	bool is_failure;
};

void rt_restart_retention(void);
/* The first goes before the model has the event, and the second after. */
struct rt_retention rt_retention_before(const struct rt_event *event);
void rt_settle_retention(struct rt_retention *retention, const struct rt_event *event);
bool rt_is_retained(const struct rt_retention *retention);
void rt_release_retention(const struct rt_retention *retention);
/* The objects that exist now keep their later events too, forgotten or not. */
void rt_retain_present_objects(void);
/* While it is stopped, an event that is recent stays so. */
void rt_stop_ageing(bool stopped);
