/*
 * The journal: those of the process's past events from which its state and its findings can be
 * rebuilt. A state dump sends them again. With the lock held.
 */
#pragma once

#include "diagnosis/engine/engine.h"

/* The first goes before the live engine is fed the event, and the second after. */
void rt_journal_add(const struct rt_event *event);
void rt_journal_settle(const struct rt_event *event);
/* Keeps for good all that is in the journal now, and the events that follow at once. */
void rt_journal_freeze(void);
void rt_journal_note_excuse(const struct rt_failure *failure);
/* For a new process. A parent's entries stay unfreed. */
void rt_journal_restart(void);

/* Between these nothing is dropped. The first returns false if the journal had to be given up. */
bool rt_journal_begin_reading(void);
void rt_journal_end_reading(void);
/* The event's strings last until the reading ends. */
bool rt_journal_read(struct rt_event *event);
uint64_t rt_journal_failures_dropped(void);
