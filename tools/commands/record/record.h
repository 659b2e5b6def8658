/* Recording: each `record` runs one command, and a keeper per host and run owns the LTTng side. */
#pragma once

#include "tools/lttng/recording.h"
#include "tracepoints/module.h"

/* keeper.c. Joins the run's keeper, starting it if need be. Returns a descriptor, or -1. */
int rt_join_keeper(const struct rt_run *run, struct rt_welcome *welcome);

enum rt_leaving {
	RT_OTHERS_REMAIN,
	RT_LEFT_LAST,
	RT_KEEPER_DIED
};
/* For the last `record` of a run, this returns once the trace is complete. */
enum rt_leaving rt_leave_keeper(int keeper);

/* client.c. A command that records. Its options set `run`, `folder` and `report`. */
struct rt_client {
	struct rt_run run;
	const char *folder; /* as the user gave it, or NULL */
	bool report;

	struct rt_welcome welcome;
	uint64_t id, notes;
	char *library_folder;
	const struct rt_lttng *lttng; /* the command loads this when it suits it */
	int keeper;
};

void rt_prepare_client(struct rt_client *client);
/* Returns false with the welcome's problem. Otherwise it has set LTTng's variables. */
bool rt_begin_client(struct rt_client *client);
bool rt_is_recording(const struct rt_client *client);
void rt_emit_note(struct rt_client *client, struct rt_event *event);
void rt_end_client(const struct rt_client *client);
void rt_say_where(const struct rt_client *client);

/* size.c. Takes 4096, 64K, 1.5G or 2GiB, in powers of 1024, or ends with a usage error. */
uint64_t rt_size_option(const char *option, const char *text);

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
