/* What show, stats, export and the HTML report share: a judged job, replayed event by event. */
#ifndef RT_VIEW_VIEW_H
#define RT_VIEW_VIEW_H

#include "diagnosis/job/job.h"
#include "tools/command.h"
#include "tools/view/hops.h"
#include "tools/view/things.h"

#define RT_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* A process, as the views know it. */
struct rt_actor {
	struct rt_engine *engine;
	guint index; /* in order of host, rank and start */
	bool selected;
	struct rt_things things; /* at the current point of the replay */
	GList *open_calls;	 /* the entry events of calls that have not returned there */
	GHashTable *sites;
	void *data; /* the view's own */

	/* Two sessions can record the same process. */
	uint64_t last_seq;
	guint traffic_source;
	bool recorded_twice;
};

/* Processes match if they are in every list that is not NULL. */
struct rt_selection {
	GPtrArray *hosts;
	GArray *pids, *ranks; /* of guint64 */
	const char *job_id;
	int64_t from, to; /* ns since the origin */
};

#define RT_EVERYTHING ((struct rt_selection){ .from = INT64_MIN, .to = INT64_MAX })

struct rt_view {
	struct rt_job *job;
	GPtrArray *traces, *actors;
	GHashTable *by_process, *gaps;
	int64_t origin; /* the corrected wall time of the job's first event */
};

#define RT_EACH_ACTOR(actor, view)                                                             \
	for (struct rt_actor **at_ = (struct rt_actor **)(view)->actors->pdata, *actor = NULL; \
	     (view)->actors->len &&                                                            \
	     at_ < (struct rt_actor **)(view)->actors->pdata + (view)->actors->len &&          \
	     ((actor) = *at_);                                                                 \
	     at_++)

/* view.c. These return false after saying what is wrong. */
bool rt_view_load(struct rt_view *view, struct rt_job *job, char *const *folders, int count,
		  const struct rt_selection *selection);
/* For a job that is already judged. */
bool rt_view_open(struct rt_view *view, struct rt_job *job, char *const *folders, int count);
void rt_view_close(struct rt_view *view);
/* Babeltrace opens every stream of a trace at once, and there is one per CPU and channel. */
void rt_raise_descriptor_limit(void);
/* Adds to the job's gaps, unless it is among them. */
void rt_view_add_gap(struct rt_view *view, const char *gap);
void rt_view_print_gaps(const struct rt_view *view);
struct rt_actor *rt_actor_of(const struct rt_view *view, const struct rt_engine *engine);
/* From one of the process's own times to ns since the origin. */
int64_t rt_view_time(const struct rt_view *view, const struct rt_engine *engine, int64_t time);
struct rt_text rt_actor_label(const struct rt_actor *actor);
/* rt_site_text(), remembered, and safe to print. */
const char *rt_actor_site(struct rt_actor *actor, const struct rt_site *site);
/* Every failure with its finding, in order of time. */
GPtrArray *rt_view_failures(const struct rt_view *view);
bool rt_is_routine(const struct rt_failure *failure);

/* replay.c */
struct rt_replay {
	/* The actor's things already include what the event made. Returns false to stop. */
	bool (*on_event)(void *data, struct rt_actor *actor, const struct rt_event *event,
			 int64_t time);
	void *data;
	bool with_traffic;
	bool merged;		 /* all hosts in corrected time, and not one trace after another */
	bool writes_to_terminal; /* from the first trace on, so that a progress bar has no room */
};

/* Delivers the selected processes' events. It can be called again. */
bool rt_view_replay(struct rt_view *view, const struct rt_replay *replay);

/* options.c */
enum {
	RT_OPTION_HOST = 256,
	RT_OPTION_PID,
	RT_OPTION_RANK,
	RT_OPTION_JOB,
	RT_OPTION_BINARIES,
	RT_OPTION_FROM,
	RT_OPTION_TO,
};

// clang-format off
#define RT_PROCESS_OPTIONS					\
	{ "host", required_argument, NULL, RT_OPTION_HOST },	\
	{ "pid", required_argument, NULL, RT_OPTION_PID },	\
	{ "rank", required_argument, NULL, RT_OPTION_RANK },	\
	{ "job", required_argument, NULL, RT_OPTION_JOB },	\
	{ "binaries", required_argument, NULL, RT_OPTION_BINARIES }
#define RT_TIME_OPTIONS						\
	{ "from", required_argument, NULL, RT_OPTION_FROM },	\
	{ "to", required_argument, NULL, RT_OPTION_TO }

#define RT_JOB_HELP \
	"  --job ID         only the processes with this job id, such as SLURM_JOB_ID\n" \
	"  --binaries DIR   also look here for the traced programs, to give file:line\n"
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
void rt_selection_release(struct rt_selection *selection);

#endif
