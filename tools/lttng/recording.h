/* One host's LTTng session, with its daemon and its buffers. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "tools/common/command.h"
#include "tools/lttng/mailbox.h"

#define RT_MIB ((uint64_t)1 << 20)
#define RT_BUFFERS_FOLDER "buffers" /* in a scratch folder */
#define RT_CONTROL_CHANNEL "control"
#define RT_TRAFFIC_CHANNEL "traffic"
/* Later versions refuse a timer for the metadata, so the keeper copies it while they run. */
#define RT_HAS_METADATA_TIMER (RT_LTTNG_NUMBER < 214)

struct rt_run {
	uint64_t id;
	const char *folder; /* absolute */
	enum rt_level level;
	uint64_t budget, max_size; /* bytes of buffers, and on disk; 0 if not given */
	uint64_t descriptors;	   /* the command's limit */
};

/* What the keeper tells each `record`. */
struct rt_welcome {
	char folder[PATH_MAX]; /* this host's, inside the run's */
	struct rt_status status;
	char problem[PATH_MAX]; /* empty if it records */
};

#define RT_PROBLEM(welcome, ...) \
	(g_snprintf((welcome)->problem, sizeof((welcome)->problem), __VA_ARGS__), false)

/* The limit on a recording's set-up and error events. */
struct rt_bound {
	int64_t looked_at; /* at the files, which then had this total */
	uint64_t total, events_at_look;
	uint64_t limit;
	uint64_t written_at_order, events_at_order; /* when dumps were last asked for */
	GHashTable *spared;			    /* the files to delete last */
};

/* One host's part of a run, as its keeper or `recover` holds it. */
struct rt_recording {
	const char *folder;
	struct rt_status status;
	int status_fd;
	pid_t daemon;	  /* 0 unless it is this process's private one */
	int system_lock;  /* stops other keepers from ending the system's daemon too early */
	uint64_t cpus;	  /* how many sets of buffers there are */
	uint64_t reserve; /* of the disk, for the application */
	bool has_traffic;
	struct rt_bound bound;
	struct rt_mailbox *mailbox;
	int64_t signs_saved_at;
};

/* recording.c */
bool rt_recording_begin(struct rt_recording *recording, const struct rt_run *run,
			struct rt_welcome *welcome);
/* Returns the milliseconds after which to call it again. */
int rt_recording_watch(struct rt_recording *recording);
void rt_recording_end(struct rt_recording *recording);

enum rt_recovery {
	RT_RECOVERED,
	RT_WAS_COMPLETE,
	RT_LEFT_ALONE,
	RT_RECOVERY_FAILED
};
/* Ends a recording whose keeper is dead, or prints why it cannot. */
enum rt_recovery rt_recover(const char *folder);
void rt_say_what_is_missing(const char *folder);

/* bound.c. Returns the milliseconds after which to call it again. */
int rt_keep_within_bound(struct rt_recording *recording);

/* scratch.c. Private temporary folders, marked with the name of their session. */
bool rt_scratch_make(const char *const *parents, uint64_t room, const char *session,
		     struct rt_name *folder);
bool rt_scratch_is_ours(const char *folder, const char *session);
void rt_scratch_remove(const char *folder, const char *session);
uint64_t rt_room_in(const char *folder);

/* daemon.c */
bool rt_daemon_start(struct rt_recording *recording, const struct rt_run *run,
		     struct rt_welcome *welcome);
/* The LTTNG_HOME of a private daemon. The caller frees it. */
char *rt_daemon_home(const struct rt_status *status);
void rt_daemon_unlock(struct rt_recording *recording);
bool rt_daemon_has_died(const struct rt_recording *recording);
void rt_daemon_kill_private(struct rt_recording *recording);
/* Stops the system's daemon if a keeper started it and no session is left. */
void rt_daemon_leave_system(struct rt_recording *recording);

/* session.c */
bool rt_session_start(struct rt_recording *recording, const struct rt_run *run,
		      struct rt_welcome *welcome);
void rt_session_stop_traffic(const char *session);
/* Stops it, and waits a few seconds at most for the disk. Returns false if the daemon is gone. */
bool rt_session_stop(const char *session);
void rt_session_destroy(const char *session);
/* True if the daemon answers and still has a session. */
bool rt_daemon_serves_others(void);

/* salvage.c. Adds what only the buffers hold to the trace. Returns false with errno. */
bool rt_salvage(const char *folder, struct rt_status *status);
/* Copies the daemon's metadata to the trace, if it has grown. */
void rt_update_metadata(const char *folder, const struct rt_status *status);
/* The folders of a recording's CTF traces, of which each user has one. */
GPtrArray *rt_traces_with_buffers(const char *folder, const struct rt_status *status);
/* From LTTng 2.15 on they have another layout, and only LTTng itself can empty them. */
bool rt_can_read_buffers(const struct rt_status *status);
/* False if a buffer is unreadable or may have overflowed: only LTTng can count such losses. */
bool rt_salvage_is_enough(const struct rt_status *status);
/* Waits briefly for full buffers of this channel, or of any if it is "", to take events again. */
void rt_wait_for_room(const struct rt_status *status, const char *channel);
