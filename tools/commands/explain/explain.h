/* What a pasted symptom means, and its causes. */
#pragma once

#include <glib.h>
#include <stdio.h>

#include "diagnosis/engine/finding.h"
#include "adapters/adapter.h"

enum rt_reading_kind {
	RT_READING_CAUSE,
	RT_READING_STATUS,
	RT_READING_ERRNO,
	RT_READING_REJECT,
	RT_READING_CM_EVENT,
	RT_READING_ASYNC_EVENT,
	RT_READING_WORD, /* hang, silent, crash or slow */
};

/* One way to understand the text. An errno of 0 is any failure of the call. */
struct rt_reading {
	enum rt_reading_kind kind;
	int value;
	const char *name; /* the call or the word, or NULL */
};

/* parse.c. Reads what a person types, such as `wc 12`. The array of readings can be empty. */
GArray *rt_readings_of(const char *text);
/* From a number, a name or a phrase. Returns -1 if there is no such value. */
int rt_value_named(enum rt_reading_kind kind, const char *text);

/* Where a message comes in a failure. What comes earlier is more likely to be its cause. */
enum rt_stage {
	RT_STAGE_DEVICE,  /* an adapter or a link failed */
	RT_STAGE_OWN,	  /* a call, a request or a process failed for a reason of its own */
	RT_STAGE_DEATH,	  /* a process was ended by something else than RDMA */
	RT_STAGE_SILENCE, /* a peer did not answer */
	RT_STAGE_FLUSH,
	RT_STAGE_TIMEOUT,
	RT_STAGE_AFTERMATH,
	RT_STAGE_REMARK, /* healthy runs print it too */
	RT_STAGES
};

extern const struct rt_stage_text {
	const char *key, *meaning;
} rt_stage_texts[RT_STAGES];

/* What one line of a log says. A text that it lacks is empty, and a number -1. */
struct rt_log_message {
	const char *source;
	bool has_reading;
	struct rt_reading reading; /* its name is interned */
	enum rt_stage stage;
	const char *causes, *note, *garbage; /* interned, or NULL */
	int64_t vendor, port, qp, rank;
	struct rt_name family, device, host, peer, local_gid, remote_gid, operation;
	bool dump_follows;
};

/* messages.c */
bool rt_read_message(const char *line, struct rt_log_message *message);
/* Completes the message that announced these 16 words of a CQE. */
bool rt_read_cqe_dump(const uint32_t *words, struct rt_log_message *message);

/* The lines of a log that say the same. */
struct rt_log_group {
	struct rt_log_message first;
	char *line;
	uint64_t line_number, count;
	GHashTable *hosts, *peers, *devices, *ranks; /* how often each was named */
};

struct rt_log {
	GPtrArray *groups; /* the likely cause comes first */
	uint64_t lines, known;
	/* What the errors have in common, or NULL. */
	const char *common_host, *common_peer, *common_device;
	GArray *silent_ranks; /* those below the highest that timed out, which did not */
};

/* log.c */
void rt_read_log(FILE *in, struct rt_log *log);
void rt_release_log(struct rt_log *log);

/* print.c */
struct rt_text rt_reading_text(const struct rt_reading *reading);
void rt_print_reading(const struct rt_reading *reading);
void rt_print_cause(enum rt_cause id);
void rt_print_log(const struct rt_log *log);
/* json.c */
void rt_print_readings_json(const GArray *readings);
void rt_print_log_json(const struct rt_log *log);

/* advice.c. The ids that fit the message, most likely first. */
GArray *rt_causes_of(const struct rt_log_message *message);
/* Never NULL. */
const struct rt_vendor_code *rt_vendor_code_in(const struct rt_log_message *message);
/* The command that would settle it, and what that shows. */
struct rt_next_step {
	struct rt_text command, purpose;
};
struct rt_next_step rt_next_step_for(const struct rt_log *log);

/* meanings.c */
const char *rt_meaning_of(const struct rt_reading *reading);
/* What ibv_wc_status_str() prints, or NULL. */
const char *rt_status_phrase(int status);
/* What ibv_event_type_str() prints, or NULL. */
const char *rt_event_phrase(int event);

/* catalogue.c */
struct rt_catalogue_entry {
	const char *id, *meaning, *symptoms, *sign, *fix;
};

extern const struct rt_catalogue_entry rt_catalogue[RT_CAUSE_COUNT];
bool rt_can_cause(enum rt_cause id, const struct rt_reading *reading);
/* The caller frees the result. */
char *rt_symptoms_text(enum rt_cause id);
void rt_print_catalogue(void);
