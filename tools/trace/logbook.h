/*
 * The file that `record` keeps beside each host's CTF folders, for what LTTng cannot hold: where
 * the buffers are, and how the recording ended. Its keeper holds a lock on it.
 */
#ifndef RT_LOGBOOK_H
#define RT_LOGBOOK_H

#include <glib.h>

#include "diagnosis/finding.h"

#define RT_LOGBOOK "rdmatrace-recording"

struct rt_logbook {
	struct rt_name host, boot_id, session;
	struct rt_name buffers, home; /* temporary folders on that host */
	uint64_t run, max_size;
	uint64_t system_daemon; /* and not a private one */
	uint64_t finished;	/* by its keeper, or by `recover` */
	uint64_t recovered;	/* the recorder was killed, and `recover` has run */
	uint64_t buffers_gone;	/* ... but too late */
	uint64_t daemon_died;	/* before the keeper asked it to */
	uint64_t jammed;	/* buffers with an unfinished event */
	uint64_t overflowed;	/* buffers that were full at the end */
	uint64_t unsaved;	/* bytes in the buffers that could not be read */
	uint64_t disk_full;
	uint64_t traffic_stopped; /* because the disk was about to fill */
};

bool rt_logbook_read(const char *folder, struct rt_logbook *logbook);
/* Opens and locks it. Returns -1, with errno EWOULDBLOCK if a keeper has it. */
int rt_logbook_take(const char *folder, bool create);
/* Only the first write needs room on the disk. */
bool rt_logbook_write(int fd, const struct rt_logbook *logbook);
/* Adds what it knows to be missing. Returns true if the recording is still going on. */
bool rt_logbook_tell(const char *folder, const struct rt_logbook *logbook, rt_lines *gaps);
struct rt_name rt_boot_id(void);

#endif
