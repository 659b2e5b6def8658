/*
 * The one reader of traces, which report, show, stats and export share. Opening it feeds the set-up
 * and error events to the diagnosis, and judges the job. A command that needs the events themselves
 * then replays them from disk, so that traffic never has to fit in memory.
 */
#pragma once

#include "tools/common/command.h"
#include "tools/common/merge.h"
#include "tools/common/output.h"
#include "tools/common/temporary.h"
#include "tools/reader/hops.h"
#include "tools/reader/labels.h"

struct rt_traced_process {
	struct rt_engine *engine;
	struct rt_process *model; /* the engine's: what is known after the last event */
	guint index;		  /* in order of host, rank and start */
	bool selected;
	GHashTable *sites;
	void *data; /* for the command */

	/* These are as of the current event of a replay. */
	struct rt_labels labels;
	GList *open_calls; /* the entry events of calls that have not returned */
	uint64_t last_seq;
	guint traffic_source; /* 1 + the index of the trace that its traffic is taken from */
	bool is_from_store;   /* its control events are, as its traces have them out of order */
	bool recorded_twice;  /* by two sessions */
};

/* Processes match if they are in every list that is not NULL. */
struct rt_selection {
	GPtrArray *hosts;
	GArray *pids, *ranks; /* of guint64 */
	const char *job_id;
	int64_t from, to; /* ns since the origin */
};

struct rt_reader {
	/* Set these before opening it. */
	struct rt_selection selection;
	bool whole; /* keep every connection of a very large job, too */
	/* Optional. It sees each process before any connection is left out. */
	void (*on_whole_process)(void *data, const struct rt_engine *engine);
	void *data;

	struct rt_job *job;
	GPtrArray *traces;
	struct rt_store *store;
	RT_LIST(struct rt_traced_process) processes;
	GHashTable *by_id;
	int64_t origin; /* the corrected wall time of the job's first event */
};

#define RT_NEW_READER ((struct rt_reader){ .selection = { .from = INT64_MIN, .to = INT64_MAX } })

/* reader.c. Returns false after saying what is wrong. Close the reader either way. */
bool rt_reader_open(struct rt_reader *reader, char *const *folders, int count);
void rt_reader_close(struct rt_reader *reader);
void rt_print_gaps(const struct rt_reader *reader);
struct rt_traced_process *rt_traced_process_of(const struct rt_reader *reader,
					       const struct rt_engine *engine);
/* From one of the process's own times to ns since the origin. */
int64_t rt_job_time(const struct rt_reader *reader, const struct rt_engine *engine, int64_t time);
struct rt_text rt_process_name(const struct rt_traced_process *process);
/* rt_site_text(), remembered, and safe to print. */
const char *rt_cached_site(struct rt_traced_process *process, const struct rt_site *site);
/* Every failure with its finding, in order of time. */
GPtrArray *rt_all_failures(const struct rt_reader *reader);
bool rt_is_routine(const struct rt_failure *failure);

/* load.c. Feeds every process to an engine of its own. `where` names the folders in messages. */
bool rt_load_job(struct rt_reader *reader, const char *where);

/* source_lines.c */
void rt_look_for_binaries_in(const char *folder);
/* Lets libdw ask the servers of DEBUGINFOD_URLS, which it otherwise does not. */
void rt_allow_debuginfod(void);
const struct rt_call_frame *rt_frames_at(const struct rt_binary *binary, uint64_t offset);

/* replay.c */
struct rt_replay {
	/* The process's labels already include what the event made. Returns false to stop. */
	bool (*on_event)(void *data, struct rt_traced_process *process,
			 const struct rt_event *event, int64_t time);
	/* Optional. It follows the last event of each selected process. */
	void (*on_end)(void *data, struct rt_traced_process *process);
	void *data;
	bool with_traffic;
	bool merged;		 /* all hosts in corrected time, and not one trace after another */
	bool writes_to_terminal; /* so a progress bar would mix with the output */
};

/* Delivers the selected processes' events. It can be called again. */
bool rt_reader_replay(struct rt_reader *reader, const struct rt_replay *replay);

/* selection.c */
enum {
	RT_OPTION_HOST = 256,
	RT_OPTION_PID,
	RT_OPTION_RANK,
	RT_OPTION_JOB,
	RT_OPTION_BINARIES,
	RT_OPTION_DEBUGINFOD,
	RT_OPTION_FROM,
	RT_OPTION_TO,
};

// clang-format off
#define RT_PROCESS_OPTIONS					\
	{ "host", required_argument, NULL, RT_OPTION_HOST },	\
	{ "pid", required_argument, NULL, RT_OPTION_PID },	\
	{ "rank", required_argument, NULL, RT_OPTION_RANK },	\
	{ "job", required_argument, NULL, RT_OPTION_JOB },	\
	{ "binaries", required_argument, NULL, RT_OPTION_BINARIES },	\
	{ "debuginfod", no_argument, NULL, RT_OPTION_DEBUGINFOD }
#define RT_TIME_OPTIONS						\
	{ "from", required_argument, NULL, RT_OPTION_FROM },	\
	{ "to", required_argument, NULL, RT_OPTION_TO }

#define RT_JOB_HELP \
	"  --job ID         only the processes with this job id, such as SLURM_JOB_ID\n" \
	"  --binaries DIR   also look here for the traced programs, to give file:line\n" \
	"  --debuginfod     ask the servers in DEBUGINFOD_URLS for debug information\n"
#define RT_PROCESS_HELP \
	"  --host NAME,...  only these hosts; * and ? are wildcards\n" \
	"  --pid N,...      only these process ids\n" \
	"  --rank N,...     only these ranks\n" \
	RT_JOB_HELP
#define RT_TIME_HELP \
	"  --from SECONDS   start this long after the job's first event\n" \
	"  --to SECONDS     stop this long after the job's first event\n"
// clang-format on

/* Takes one of the options above, with its value in optarg, and ignores any other. */
void rt_take_selection_option(struct rt_selection *selection, int option);
void rt_add_patterns(GPtrArray **patterns, const char *option, const char *list);
bool rt_matches_any(const GPtrArray *patterns, const char *text);
bool rt_selects(const struct rt_selection *selection, const struct rt_process *process);
