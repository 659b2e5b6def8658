/* Who records this process, and what they ask of it. With the lock held, unless it says otherwise.
 */
#pragma once

#include <stdbool.h>

/* Without the lock: finds a session daemon or an attach that has begun since the last call. */
void rt_find_recorders(void);
/* Those that are there now see the process from its first event, and need no dump. */
void rt_begin_with_recorders(void);
/* True once for each request. Looking at LTTng's sessions is the slower part. */
bool rt_dump_is_wanted(bool look_at_sessions);
bool rt_recording_is_filling(void);
void rt_count_event(void);
/* Tells the recorders that the process lives. Returns false if one can hear only a heartbeat. */
bool rt_leave_sign_of_life(void);
void rt_end_with_recorders(void);
