/* The diagnosis of one process: events go in, failures with findings come out. It does no I/O. */
#ifndef RT_ENGINE_H
#define RT_ENGINE_H

#include "diagnosis/finding.h"
#include "diagnosis/model/model.h"

struct rt_text {
	char text[320];
};

/* What would show, later, that a failure did no harm. */
enum rt_excuse {
	RT_EXCUSE_NONE,
	RT_EXCUSE_RETRY,	    /* the same thing is tried again, and works */
	RT_EXCUSE_CARRIED_ON,	    /* the program goes on to other work, or exits with 0 */
	RT_EXCUSE_FALLBACK,	    /* it finds another device or address, or does without RDMA */
	RT_EXCUSE_CONNECTED,	    /* it connects to the same port after all */
	RT_EXCUSE_OTHER_CONNECTION, /* another connection with that host carries the job */
	RT_EXCUSE_POSTED,	    /* the queue accepts a later request */
	RT_EXCUSE_PROGRESS,	    /* the request completes after all */
};

struct rt_failure {
	struct rt_engine *engine;
	struct rt_event event; /* what failed; for nested calls, the innermost */
	uint64_t qp, id, cq;   /* serials, or 0 */
	struct rt_address peer;
	rt_requests requests; /* the guilty one is among these */
	struct rt_finding finding;
	/* The region that the request was checked against, if any. Valid only in the analyzer. */
	const struct rt_mr *region;
	const struct rt_engine *region_engine;

	enum rt_excuse excuse;
	bool held;	  /* healthy programs do this too, so wait for an excuse before alarming */
	int64_t patience; /* for how long to wait so, live */
	uint64_t waited_ms;   /* the length of a stall */
	int64_t abandoned_at; /* when the program stopped waiting, or 0 */
	bool secondary;	      /* any other failure on its connection explains it */
	bool narrowed;	      /* its request was singled out after it was first reported */
	struct rt_failure *root;
	unsigned int count;
	bool told; /* for whoever prints it */
	struct rt_failure *next;
};

struct rt_engine {
	struct rt_process process;
	struct rt_failure *failures, *last_failure; /* oldest first */
	size_t failure_count;
	RT_LIST(struct rt_failure *) unexcused; /* the latest that could still be excused */
	RT_LIST(struct rt_failure *) inner;	/* one per thread, until its outer call returns */

	uint64_t scanned_from; /* the site of the last call that worked and may be part of a scan */

	/* Optional. The first is called for each new or changed failure. */
	void (*on_failure)(struct rt_failure *failure);
	bool (*source_line)(const struct rt_process *process, const struct rt_site *site,
			    struct rt_text *line);
};

#define RT_EACH_FAILURE(failure, engine)                                 \
	for (struct rt_failure *failure = (engine)->failures; (failure); \
	     (failure) = (failure)->next)

/* In the live engine, this moves QPs: no pointer to one is valid afterwards. */
void rt_engine_feed(struct rt_engine *engine, const struct rt_event *event);
void rt_engine_release(struct rt_engine *engine);

/* True if the event reports something that went wrong, and so deserves fresh host facts. */
bool rt_is_failure(const struct rt_event *event);

/* For the rules. A new failure belongs to nobody until it is added or freed. */
struct rt_failure *rt_failure_new(struct rt_engine *engine, const struct rt_event *event,
				  const struct rt_qp *qp);
void rt_failure_add(struct rt_failure *failure);
void rt_failure_free(struct rt_failure *failure);
struct rt_qp *rt_failed_qp(const struct rt_failure *failure);
struct rt_id *rt_failed_id(const struct rt_failure *failure);
/* The errno of a failed call, or the status of a CM event as one. */
int rt_failure_errno(const struct rt_failure *failure);
/* Keeps only this request, and points the finding at where it was posted. */
void rt_blame_request(struct rt_failure *failure, const struct rt_request *request);
void rt_locate(struct rt_failure *failure, const char *verb, const struct rt_site *site);
/* The error that first struck this QP, or NULL. */
struct rt_failure *rt_first_error_on(const struct rt_engine *engine, uint64_t qp);

/* excuses.c */
void rt_hold_for(struct rt_failure *failure, enum rt_excuse excuse);
void rt_excuse_by_history(struct rt_failure *failure);
void rt_excuse_by(struct rt_engine *engine, const struct rt_event *event);

/* symptoms.c: says what failed, before the rules say why. */
void rt_describe_symptom(struct rt_failure *failure);

#endif
