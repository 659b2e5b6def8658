/*
 * A recording's status file, which lies beside each host's CTF folders. It says what LTTng cannot:
 * where the buffers are, and how the recording ended. The keeper, the process that owns the LTTng
 * session, holds a lock on it for as long as it lives.
 */
#pragma once

#include <glib.h>

#include "base/text.h"
#include "tracepoints/event_table.h"

#define RT_STATUS_FILE "rdmatrace-recording"

struct rt_status {
	struct rt_name host, boot_id, session;
	struct rt_name buffers, home; /* temporary folders on that host */
	uint64_t run;
	uint64_t max_size;	/* of its traffic, or 0 */
	uint64_t deleted;	/* bytes of its oldest set-up and error events */
	uint64_t short_of_room; /* they were deleted to leave room on the disk */
	uint64_t system_daemon; /* and not a private one */
	uint64_t finished;	/* by its keeper, or by `recover` */
	uint64_t recovered;	/* the recorder was killed, and `recover` has run */
	uint64_t buffers_gone;	/* before `recover` ran */
	uint64_t daemon_died;	/* before the keeper asked it to */
	uint64_t jammed;	/* buffers blocked by an event whose writer died */
	uint64_t overflowed;	/* buffers that were full at the end */
	uint64_t unsaved;	/* bytes in the buffers that could not be read */
	uint64_t disk_full;
	uint64_t traffic_stopped; /* because the disk was about to fill */
};

bool rt_status_read(const char *folder, struct rt_status *status);
/* Opens and locks it. Returns -1, with errno EWOULDBLOCK if a keeper has it. */
int rt_status_lock(const char *folder, bool create);
/* The file has a fixed size, so a later write works even when the disk is full. */
bool rt_status_write(int fd, const struct rt_status *status);
/* Adds a gap for each recorded loss. Returns true if the recording is still going on. */
bool rt_status_list_gaps(const char *folder, const struct rt_status *status, rt_lines *gaps);
struct rt_name rt_boot_id(void);
