/* A finding: what failed, where, one cause, its evidence and a fix. */
#pragma once

#include "tracepoints/event_text.h"

struct rt_engine;

enum rt_cause {
#define RT_CAUSE(symbol, ...) RT_CAUSE_##symbol,
#include "diagnosis/causes.def"
#undef RT_CAUSE
	RT_CAUSE_COUNT
};

struct rt_cause_info {
	const char *id, *meaning;
};

extern const struct rt_cause_info rt_causes[RT_CAUSE_COUNT];

/* A fact that proves a finding, for programs to read. It is a number unless text is set. */
struct rt_value {
	const char *name; /* a literal, and a public JSON key */
	uint64_t number;
	const char *text;
	bool is_signed;	 /* number holds an int64_t */
	bool of_symptom; /* it says what failed, so it stays true whatever the cause is */
};

/* What is known of the other side. A field that is not known is 0 or empty. */
struct rt_finding_peer {
	struct rt_name address; /* its IP address, or else its GID */
	uint32_t port;		/* its rdma_cm port */
	uint32_t lid, qp;
	/* Only a job's report knows these. rank means nothing without a pid, and is -1 for none. */
	struct rt_name host;
	uint32_t pid;
	int32_t rank;
};

/* A call whose stack a finding shows. */
struct rt_cited_call {
	const char *what; /* a literal, such as "where the region was registered" */
	const struct rt_engine *engine;
	struct rt_site site;
};

/* Any text can be NULL: it has not been set, or memory ran out. */
struct rt_finding {
	enum rt_cause id;
	enum rt_severity severity;
	enum rt_confidence confidence;

	/* These are filled in from the failure, and are 0 or empty where they do not apply. */
	int64_t time; /* on the clock of its process's events */
	struct rt_name device;
	uint32_t port, qp; /* their numbers */
	struct rt_finding_peer peer;

	char *summary, *site, *where, *cause, *fix;
	rt_lines evidence, alternatives, consequences;
	RT_LIST(struct rt_value) values;
	struct rt_cited_call call;	     /* the one that `where` names */
	RT_LIST(struct rt_cited_call) cited; /* those that the evidence rests on */
	RT_LIST(int) ranks; /* in a job's report, all that have this finding, ascending */
};

/* Names the cause, dropping the evidence, values and fix of any earlier conclusion. */
RT_PRINTF(4)
void rt_conclude(struct rt_finding *finding, enum rt_cause id, enum rt_confidence confidence,
		 const char *format, ...);
#define rt_evidence(finding, ...) rt_add_line(&(finding)->evidence, __VA_ARGS__)
#define rt_fix(finding, ...) rt_set_text(&(finding)->fix, __VA_ARGS__)
/* Another possible cause, in words or by its id. */
#define rt_candidate(finding, ...) rt_add_line(&(finding)->alternatives, __VA_ARGS__)
void rt_alternative(struct rt_finding *finding, enum rt_cause id);

void rt_cite(struct rt_finding *finding, const char *what, const struct rt_engine *engine,
	     const struct rt_site *site);

/* These copy any text. A later value with the same name replaces the earlier one. */
void rt_set_values(struct rt_finding *finding, const struct rt_value *values);
#define rt_values(finding, ...) rt_set_values(finding, (struct rt_value[]){ __VA_ARGS__, { 0 } })
#define RT_NUMBER(key, value) ((struct rt_value){ .name = (key), .number = (value) })
#define RT_SIGNED(key, value) ((struct rt_value){ key, (int64_t)(value), .is_signed = true })
#define RT_TEXT(key, value) ((struct rt_value){ .name = (key), .text = (value) })
/* A constant by its name, from a table in constants.def: as a temporary text, and as a value. */
#define RT_NAME_OF(table, value) rt_named(rt_##table##_names, value).text
#define RT_CONSTANT(key, table, value) RT_TEXT(key, RT_NAME_OF(table, value))
#define rt_number_value(finding, key, value) rt_values(finding, RT_NUMBER(key, value))
#define rt_text_value(finding, key, value) rt_values(finding, RT_TEXT(key, value))
/* Moves these values in, in place of those that described the symptom. A rule's own values win. */
void rt_take_symptom_values(struct rt_finding *finding, struct rt_finding *symptom);

/* The same text live and in the report. The caller frees it. It is NULL when out of memory. */
char *rt_render(const struct rt_finding *finding, const char *prefix, bool colour);
void rt_finding_release(struct rt_finding *finding);
