/* What a pasted symptom means, and its causes. */
#ifndef RT_EXPLAIN_H
#define RT_EXPLAIN_H

#include <glib.h>

#include "diagnosis/finding.h"

enum rt_reading_kind {
	RT_READING_CAUSE,
	RT_READING_STATUS,
	RT_READING_ERRNO,
	RT_READING_REJECT,
	RT_READING_CM_EVENT,
	RT_READING_ASYNC_EVENT,
	RT_READING_WORD, /* hang, silent or crash */
};

/* One way to understand the text. An errno of 0 is any failure of the call. */
struct rt_reading {
	enum rt_reading_kind kind;
	int value;
	const char *name; /* the call or the word, or NULL */
};

/* parse.c. Returns an array of readings, which is empty if there is none. */
GArray *rt_readings_of(const char *text);

/* meanings.c */
const char *rt_meaning_of(const struct rt_reading *reading);
/* What ibv_wc_status_str() prints, or NULL. */
const char *rt_status_phrase(int status);

/* catalogue.c */
struct rt_catalogue_entry {
	const char *id, *meaning, *symptoms, *sign, *fix;
};

extern const struct rt_catalogue_entry rt_catalogue[RT_CAUSE_COUNT];
bool rt_can_cause(enum rt_cause id, const struct rt_reading *reading);
/* The caller frees the result. */
char *rt_symptoms_text(enum rt_cause id);
void rt_print_catalogue(void);

#endif
