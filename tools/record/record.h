/* Recording: each `record` runs one command, and a keeper per host and run owns the LTTng side. */
#ifndef RT_RECORD_H
#define RT_RECORD_H

#include <limits.h>
#include <sys/types.h>

#include "tools/command.h"

struct rt_run {
	uint64_t id;
	const char *folder; /* absolute */
	enum rt_level level;
};

/* What the keeper tells each `record`. */
struct rt_welcome {
	char lttng_home[96]; /* empty with the system's daemon */
	char problem[400];   /* empty if it records */
};

/* keeper.c. Joins the run's keeper, starting it if need be. Returns a descriptor, or -1. */
int rt_join_keeper(const struct rt_run *run, struct rt_welcome *welcome);
/* For the last `record` of a run, this returns once the trace is complete. */
void rt_leave_keeper(int keeper);

struct rt_daemon {
	char home[64];
	pid_t pid; /* 0 unless it is private */
	int system_lock;
};

/* daemon.c. Between start and release, and again in stop, other keepers are held off. */
bool rt_daemon_start(struct rt_daemon *daemon, struct rt_welcome *welcome);
void rt_daemon_release(struct rt_daemon *daemon);
void rt_daemon_stop(struct rt_daemon *daemon, const char *stuck_session);

/* session.c */
bool rt_session_start(const char *name, const struct rt_run *run, struct rt_welcome *welcome);
/* Returns false if LTTng did not finish in time. */
bool rt_session_finish(const char *name);
/* Counts the daemon's sessions other than this one, or returns -1. */
int rt_other_sessions(const char *name);

/* child.c. Runs the command, forwarding signals to it, and returns its wait status. */
int rt_run_child(char *const *argv, char *const *environment, pid_t *pid);
_Noreturn void rt_exit_like(int wait_status);

#define RT_PROBLEM(welcome, ...) \
	(g_snprintf((welcome)->problem, sizeof((welcome)->problem), __VA_ARGS__), false)

#endif
