/* `rdmatrace show`: show.c chooses the events, and text.c or json.c prints them. */
#pragma once

#include "tools/render/event.h"

struct rt_show {
	struct rt_reader reader;
	GPtrArray *calls;
	const char *qp;
	bool only_failed, all, json, colour, wall, stacks;

	GHashTable *connection; /* the model's QPs and ids that --qp chose */
	GPtrArray *failures;
	guint failures_passed;

	/* text.c's own */
	GHashTable *held, *root_causes;
	int label_width, time_width;
};

/* Only event() and finding() are required. */
struct rt_printer {
	void (*start)(struct rt_show *show);
	/* An entry is passed only if its call never returned, or with --all. */
	void (*event)(struct rt_show *show, struct rt_traced_process *process,
		      const struct rt_event *event, int64_t time, bool unfinished);
	/* An event that is not to be printed. */
	void (*hidden)(struct rt_show *show, struct rt_traced_process *process,
		       const struct rt_event *event);
	void (*finding)(struct rt_show *show, const struct rt_failure *failure, int64_t time);
	void (*finish)(struct rt_show *show);
};

extern const struct rt_printer rt_text_printer, rt_json_printer;

/* connection.c. Resolves --qp, and selects the processes at both ends. False after saying why. */
bool rt_choose_connection(struct rt_show *show);
bool rt_is_on_connection(const struct rt_show *show, const struct rt_traced_process *process,
			 const struct rt_event *event);
