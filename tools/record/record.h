/* Recording: each `record` runs one command, and a keeper per host and run owns the LTTng side. */
#ifndef RT_RECORD_H
#define RT_RECORD_H

#include <limits.h>
#include <sys/types.h>

#include "tools/command.h"
#include "tools/trace/logbook.h"

#define RT_MIB ((uint64_t)1 << 20)
#define RT_BUFFERS_FOLDER "buffers" /* in a scratch folder */
#define RT_CONTROL_CHANNEL "control"
#define RT_TRAFFIC_CHANNEL "traffic"

struct rt_run {
	uint64_t id;
	const char *folder; /* absolute */
	enum rt_level level;
	uint64_t budget, max_size; /* bytes of buffers, and of traffic on disk; 0 if not given */
	uint64_t descriptors;	   /* the command's limit */
};

/* What the keeper tells each `record`. */
struct rt_welcome {
	char folder[PATH_MAX]; /* this host's, inside the run's */
	struct rt_logbook logbook;
	char problem[PATH_MAX]; /* empty if it records */
};

#define RT_PROBLEM(welcome, ...) \
	(g_snprintf((welcome)->problem, sizeof((welcome)->problem), __VA_ARGS__), false)

/* keeper.c. Joins the run's keeper, starting it if need be. Returns a descriptor, or -1. */
int rt_join_keeper(const struct rt_run *run, struct rt_welcome *welcome);

enum rt_leaving {
	RT_OTHERS_REMAIN,
	RT_LEFT_LAST,
	RT_KEEPER_DIED
};
/* For the last `record` of a run, this returns once the trace is complete. */
enum rt_leaving rt_leave_keeper(int keeper);

/* One host's part of a run, as its keeper or `recover` holds it. */
struct rt_recording {
	const char *folder;
	struct rt_logbook logbook;
	int logbook_fd;
	pid_t daemon;	  /* 0 unless it is this process's private one */
	int system_lock;  /* holds off other keepers while the system's daemon has no session */
	uint64_t cpus;	  /* how many sets of buffers there are */
	uint64_t reserve; /* traffic stops when the disk has less room than this */
};

/* recording.c */
bool rt_recording_begin(struct rt_recording *recording, const struct rt_run *run,
			struct rt_welcome *welcome);
/* Returns the milliseconds after which to call it again, or -1. */
int rt_recording_watch_disk(struct rt_recording *recording);
void rt_recording_end(struct rt_recording *recording);

enum rt_recovery {
	RT_RECOVERED,
	RT_WAS_COMPLETE,
	RT_LEFT_ALONE,
	RT_RECOVERY_FAILED
};
/* Ends a recording whose keeper is dead, and says what stands in the way. */
enum rt_recovery rt_recover(const char *folder);
void rt_say_what_is_missing(const char *folder);

/* size.c. Takes 4096, 64K, 1.5G or 2GiB. Units are powers of 1024. */
bool rt_parse_size(const char *text, uint64_t *size);

/* scratch.c. Private temporary folders, marked with the name of their session. */
bool rt_scratch_make(const char *const *parents, uint64_t room, const char *session,
		     struct rt_name *folder);
bool rt_scratch_is_ours(const char *folder, const char *session);
void rt_scratch_remove(const char *folder, const char *session);
uint64_t rt_room_in(const char *folder);

/* daemon.c */
bool rt_daemon_start(struct rt_recording *recording, const struct rt_run *run,
		     struct rt_welcome *welcome);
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
/* False if it has no session, or no longer answers. */
bool rt_daemon_serves_others(void);

/* salvage.c. Adds what only the buffers hold to the trace. Returns false with errno. */
bool rt_salvage(const char *folder, struct rt_logbook *logbook);
/* True if the buffers can be read, and none has been full: only LTTng knows what one dropped. */
bool rt_salvage_is_enough(const struct rt_logbook *logbook);
/* Waits briefly for full buffers of this channel, or of any if it is "", to take events again. */
void rt_wait_for_room(const struct rt_logbook *logbook, const char *channel);

struct rt_child {
	pid_t pid;
	int status; /* as from waitpid */
	bool oom_killed;
};

/* child.c. Runs the command, and forwards signals to it. `meanwhile` runs in a thread. */
struct rt_child rt_run_child(char *const *argv, char *const *environment, GThreadFunc meanwhile,
			     void *data);
_Noreturn void rt_exit_like(int wait_status);

/* survivors.c. The pids of the newer processes that have this NAME=VALUE in their environment. */
char *rt_find_survivors(const char *setting);

/* oom.c. The file in which this process's cgroup counts the OOM killer's victims, or -1. */
int rt_oom_counter_open(void);
uint64_t rt_oom_kills(int counter);
bool rt_is_being_killed(pid_t pid);

#endif
