/* The diagnosis of one process: its model, and its failures, each with a finding. */
#pragma once

#include "diagnosis/engine/finding.h"
#include "diagnosis/model/process.h"

/* What would show, later, that a failure did no harm. */
enum rt_excuse {
	RT_EXCUSE_NONE,
	RT_EXCUSE_RETRY,	    /* the same call is tried again, and works */
	RT_EXCUSE_CARRIED_ON,	    /* the program goes on to other work, or exits with 0 */
	RT_EXCUSE_FALLBACK,	    /* it finds another device or address, or does without RDMA */
	RT_EXCUSE_CONNECTED,	    /* it connects to the same port after all */
	RT_EXCUSE_OTHER_CONNECTION, /* another connection with that host carries the job */
	RT_EXCUSE_POSTED,	    /* the queue accepts a later request */
	RT_EXCUSE_FINISHED,	    /* the program exits with 0 */
	RT_EXCUSE_PROGRESS,	    /* the request completes after all */
};

/* Where a process stood in a chain of waits. Only a job's report knows this. */
struct rt_wait_place {
	const struct rt_engine *awaited; /* or NULL */
	unsigned int hops;		 /* to a culprit; in a cycle, its place there */
	bool is_culprit;
};

struct rt_failure {
	struct rt_engine *engine;
	struct rt_event event; /* what failed; for nested calls, the innermost */
	uint64_t qp, id, cq;   /* serials, or 0 */
	struct rt_address peer;
	rt_requests requests; /* the one that failed is among these */
	struct rt_finding finding;
	/* The region that the request was checked against, if any. Valid only in the analyzer. */
	const struct rt_mr *region;
	const struct rt_engine *region_engine;
	struct rt_wait_place place;

	enum rt_excuse excuse; /* what could still excuse it */
	bool held;	  /* healthy programs do this too, so wait for an excuse before alarming */
	bool quiet;	  /* and so often that the live log does not even note it */
	int64_t patience; /* how long the live log waits for that excuse, in ns */
	uint64_t waited_ms;   /* the length of a stall */
	uint64_t awaited_ms;  /* for how long the program had waited for a completion that failed */
	int64_t abandoned_at; /* when the program stopped waiting, or 0 */
	bool secondary;	      /* a mere symptom, if its connection has any other failure */
	bool narrowed;	      /* its request was singled out after it was first reported */
	struct rt_failure *root; /* the failure that this one is a consequence of, or NULL */
	unsigned int count;	 /* how many identical failures it stands for */
	bool told;		 /* the live log has printed it */
	uint64_t listed_qp;	 /* the QP in whose list it is */
	struct rt_failure *next;
};

typedef RT_LIST(struct rt_failure *) rt_failures;

/* What is not known of it is NULL or 0. */
struct rt_call_frame {
	const char *function, *file;
	uint32_t line;
	bool inlined; /* into the next frame */
	const char *binary;
	uint64_t offset;
	uint64_t address; /* in a live process, which looks the function up later */
};

struct rt_engine {
	struct rt_process process;
	struct rt_failure *failures, *last_failure; /* oldest first */
	size_t failure_count;
	struct rt_map failures_on; /* the rt_failures of each QP and id, by its serial */
	RT_LIST(struct rt_failure *) unexcused; /* the latest that could still be excused */
	/* Failures of nested calls, one per thread, each kept until the outer call returns. */
	RT_LIST(struct rt_failure *) inner;

	/* The site of the last successful call that may be trying each device, port or address. */
	uint64_t scanned_from;

	/* Optional: called for each new or changed failure. */
	void (*on_failure)(struct rt_failure *failure);
	/* Optional: called as a failure is excused. If it is held, it was routine. */
	void (*on_excuse)(const struct rt_failure *failure);
	/* Optional: the functions at an address, up to the first that is not inlined; or NULL. */
	const struct rt_call_frame *(*frames_at)(const struct rt_binary *binary, uint64_t offset);
};

#define RT_EACH_FAILURE(failure, engine)                                 \
	for (struct rt_failure *failure = (engine)->failures; (failure); \
	     (failure) = (failure)->next)

/* The engine's oldest failure for which the condition holds, or NULL. */
#define RT_FIND_FAILURE(name, engine, ...)                    \
	({                                                    \
		struct rt_failure *name = (engine)->failures; \
		while ((name) && !(__VA_ARGS__))              \
			(name) = (name)->next;                \
		(name);                                       \
	})

/* The same among the failures of one QP or id, which is far quicker. */
const rt_failures *rt_failures_on(const struct rt_engine *engine, uint64_t serial);
#define RT_FIND_FAILURE_ON(name, engine, serial, ...)                                     \
	({                                                                                \
		const rt_failures *list_ = rt_failures_on(engine, serial);                \
		struct rt_failure *name = NULL;                                           \
		size_t at_ = 0;                                                           \
		while (at_ < list_->count && ((name) = list_->item[at_], !(__VA_ARGS__))) \
			at_++;                                                            \
		at_ < list_->count ? (name) : NULL;                                       \
	})

/* A wait that is this long counts as a hang. */
#define RT_HANG_MS 2000

void rt_engine_release(struct rt_engine *engine);

/* True if the event reports something that went wrong, and so deserves fresh host facts. */
bool rt_is_failure(const struct rt_event *event);
/* True for a call that makes an object on a device. */
bool rt_makes_object(const struct rt_event *event);
